"""Score cases, release a held file, withdraw a list and write a notice. See `Programme` for each."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

import pandas as pd

from fairgate.api.results import HeldFile
from fairgate.api.session import Session, log
from fairgate.audits.retention import check_reason
from fairgate.config.queries import is_sql
from fairgate.core.errors import HeldError, UsageError
from fairgate.intake.ids import clean_ids
from fairgate.intake.sources import file_system, sha256_of
from fairgate.promotion.signers import check_signer
from fairgate.promotion.version import ModelVersion
from fairgate.scoring import holding, targets
from fairgate.scoring.results import ListWithdrawal, Release, ScoreResult
from fairgate.scoring.targets import Outputs
from fairgate.storage.casework_figures import Caseworks
from fairgate.storage.data_events import LookedUp
from fairgate.storage.inputs import PathLike, Table


def absolute(target: PathLike | None) -> str | None:
    if not target:
        return None
    return str(target) if is_sql(target) else file_system(os.fspath(target))[1]


def score(
    session: Session,
    cases: Table,
    outputs: Outputs,
    *,
    reasons: bool,
    control: float | None,
    release: bool,
    reason: str | None,
) -> pd.DataFrame | ScoreResult:
    if control is not None and not 0 <= control <= 1:
        raise UsageError("`control` is a share from 0 to 1, such as 0.01.")
    if reason and not release:
        raise UsageError("A reason is recorded only with a release. Add --release, or leave --reason out.")
    snapshot = session.snapshot()
    if release:
        check_signer(snapshot.workspace, session.actor, reason or "")
    ModelVersion.serving(snapshot)
    with session.inputs() as given:
        source = given.one(cases)
        outputs.check(snapshot, source, control)  # Refuse before Prefect has to start.
        as_frame = outputs == Outputs()
        if as_frame:
            outputs = replace(outputs, scores=str(given.folder / "scores.parquet"))
        run = partial(_run_flow, session, source, outputs, reasons=reasons, control=control)
        result = _with_release(session, source, reason, run) if reason else run()
        if not as_frame:
            return result
        for caution in result.cautions():
            log.warning("%s", caution)
        scores = pd.read_parquet(str(outputs.scores))
    if not isinstance(cases, pd.DataFrame):
        return scores
    in_index = [name for name in cases.index.names if name in scores]
    return scores.drop(columns=in_index).set_axis(cases.index)


def release(session: Session, cases: Table, reason: str) -> Release:
    with session.inputs() as given:
        return release_by_hash(session, sha256_of(given.one(cases)), reason)


def held_files(session: Session) -> list[HeldFile]:
    snapshot, found = session.snapshot(), []
    for file in sorted(holding.held_by_champion(snapshot), key=lambda each: each.name):
        entry = holding.release_of(snapshot.state, file)
        by = entry.actor.name if entry else None
        found.append(HeldFile(file=file.name, file_hash=file.sha256, causes=file.causes, released_by=by))
    return found


def record_lookup(
    session: Session, case: str | None, person: str | None, shown: Literal["scores", "notice"], reason: str
) -> None:
    """Record a look-up before it is made, so that one which finds nothing is on the record too."""
    workspace = session.workspace()
    check_signer(workspace, session.actor, reason)
    check_reason(reason, clean_ids([case or person or ""]))
    with workspace.transaction() as ledger:
        event = LookedUp(by="person" if case is None else "case", shown=shown, reason=reason)
        ledger.append(event, session.actor)


def withdraw(session: Session, number: int, reason: str, out: PathLike | None) -> ListWithdrawal:
    from fairgate.scoring.withdrawal import withdraw_list

    with session.signing(reason) as workspace:
        done = withdraw_list(workspace, number, reason=reason, actor=session.actor, out=absolute(out))
        # The pages on findings count the flags that are outstanding.
        if Caseworks(workspace.database).get(str(done.version)):
            from fairgate.followup.casework_report import report_casework  # Evidently is slow to import.

            report_casework(workspace, done.version)
    return done


def write_notice(
    session: Session, case: str | None, person: str | None, out: PathLike, period: str | None
) -> str:
    from fairgate.scoring.notice import notice_page
    from fairgate.scoring.output import published

    snapshot = session.snapshot()
    target: str = file_system(os.fspath(out))[1]
    targets.check_suffix("--out", target, targets.PAGES)
    targets.check_targets(snapshot, {"--out": target})
    with published({target: io.BytesIO(notice_page(snapshot, case, person=person, period=period).encode())}):
        return target


def _run_flow(
    session: Session, source: str, outputs: Outputs, *, reasons: bool, control: float | None
) -> ScoreResult:
    with session.running_a_flow("score"):
        from fairgate.flows.score import score

        return score(
            str(session.root),
            source,
            outputs.scores,
            reasons,
            control,
            outputs.worklist,
            outputs.control_list,
        )


def _with_release(session: Session, source: str, reason: str, run: Callable[[], ScoreResult]) -> ScoreResult:
    """A release records its causes, so a file that has not been held yet is checked first."""
    sha256 = sha256_of(source)
    if holding.find_held(session.snapshot(), sha256) is None:
        with suppress(HeldError):
            return run()
    release_by_hash(session, sha256, reason)
    return run()


def release_by_hash(session: Session, sha256: str, reason: str) -> Release:
    with session.signing(reason) as workspace:
        event = holding.release(workspace, sha256, reason=reason, actor=session.actor)
    return Release(file=event.file, version=event.version, causes=event.causes)
