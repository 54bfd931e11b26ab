"""One run of `score`: score a file, check it, draw up its list, record it and write its outputs."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import IO, Any

import pandas as pd
from filelock import FileLock

from fairgate.alerts.raising import clear_alerts, raise_alerts
from fairgate.alerts.store import AlertStore, Problem
from fairgate.audits.case_file import errors_naming_file
from fairgate.audits.erasures import Erasures
from fairgate.audits.retention import sweep
from fairgate.audits.score_index import update_index
from fairgate.config.classes import correct_class
from fairgate.config.codes import column_key, unpadded_key
from fairgate.config.queries import is_sql
from fairgate.core.errors import FairgateError, did_you_mean
from fairgate.core.progress import bar, say
from fairgate.core.records import digest
from fairgate.intake.people import named_like_a_person, unnamed_person_warning
from fairgate.intake.sources import file_name, refuse_if_changed
from fairgate.promotion.version import ModelVersion
from fairgate.scoring import holding
from fairgate.scoring.check import Checker, CheckResult
from fairgate.scoring.flags import ACTION, LIST
from fairgate.scoring.groups import CaseGroups, group_warnings, run_counts
from fairgate.scoring.listing import Listing, draw_up
from fairgate.scoring.output import Outputs, check_targets, publish_files, table_writer
from fairgate.scoring.parts import Mapper, PartScorer, ScoredFile, Spool, in_threads
from fairgate.scoring.reading import CaseFile
from fairgate.scoring.reasons import Wording
from fairgate.scoring.results import ScoreResult, control_cases_needed
from fairgate.scoring.withdrawal import withdrawal_sheet, withdrawn_flags
from fairgate.scoring.worklist import HELD_BY, ListPlan, office_keys, worklist_sheet
from fairgate.scoring.worklist_table import mark_withdrawn, write_to_table
from fairgate.storage.events import Actor, CasesScored
from fairgate.storage.rows import put_rows
from fairgate.storage.workspace import Workspace

_ATTEMPTS = 5


class _StaleListError(FairgateError):
    """A list, a withdrawal or a finding was recorded while a list was being drawn up."""


def score_file(
    workspace: Workspace,
    source: str,
    out: str | None,
    *,
    actor: Actor,
    worklist: str | None = None,
    control_list: str | None = None,
    reasons: bool = True,
    control: float | None = None,
    mapper: Mapper = in_threads,
) -> ScoreResult:
    """Score a file and check it. Nothing is kept or written unless it passes, or has been released."""
    champion = ModelVersion.serving(workspace.snapshot())
    outputs, name = Outputs(out, worklist, control_list), file_name(source)
    outputs.check(champion.snapshot, source, control)
    say(f"Scoring {name} with version {champion.number}")
    with ExitStack() as stack:
        drafts = {out: stack.enter_context(workspace.scratch_file())} if out else {}
        with errors_naming_file(name, "was not scored"), refuse_if_changed(source):
            scored = _prepare(champion, source, outputs, stack, reasons=reasons, control=control)
            writer = table_writer(drafts[out], out) if out else nullcontext(lambda _: None)
            with writer as write, bar("Scoring", unit="rows") as advance:
                for part in mapper(scored.scorer, scored.file.keyed_parts()):
                    write(part.scores)
                    scored.add(part)
                    advance(len(part.scores))
            scored.file.check_rows()
            scored.run_hash = _run_hash(champion, scored.file, scored.scorer)
        file, checked = holding.check_file(champion, scored.scorer.checker, scored.file, scored.counts)
        if file.causes and not holding.release_of(workspace.state(), file):
            raise holding.hold(workspace, file)
        warnings = _warn_of_unnamed_person(workspace, scored.file) if worklist else []
        # Runs finish one at a time, so that each knows whom the one before it has sent.
        with FileLock(workspace.store / "score.lock"):
            for _ in range(_ATTEMPTS):  # The lock does not reach other machines.
                with errors_naming_file(name, "was not scored"):
                    listing = draw_up(scored, workspace.snapshot())
                with suppress(_StaleListError), _stage_outputs(scored, listing, outputs, drafts):
                    _record(champion, scored, listing, file, checked, actor)
                    break
            else:
                raise FairgateError(
                    "Other lists or findings kept arriving while this file was scored. Score it again."
                )
            if listing.plan:
                mark_withdrawn(workspace, set(listing.plan.withdrawn[LIST]), besides=worklist)
    holding.clear_holds(workspace, file)
    update_index(workspace)
    return _result(champion, scored, listing, outputs, checked, warnings)


def _prepare(
    champion: ModelVersion,
    source: str,
    outputs: Outputs,
    stack: ExitStack,
    *,
    reasons: bool,
    control: float | None,
) -> ScoredFile:
    """Open the file, and set up its scorer and an empty collection of parts."""
    workspace, config = champion.snapshot.workspace, champion.config_in_service
    features = champion.bundle.manifest.recipe.features
    file = CaseFile(source, config, features, Erasures(champion.snapshot))
    checker = Checker.of(champion, file.name)
    scorer = PartScorer(
        model=workspace.files.get(champion.recorded.model),
        version=champion.number,
        serves=config.serves,
        columns=file.columns,
        wording=Wording.of(config, features, checker.reference),
        reasons=reasons,
        control_share=config.scoring.control if control is None else control,
        seed=config.training.seed,
        groups=CaseGroups.of(champion.signed_config.groups, champion.gate_inputs.evidence),
        checker=checker,
        worklist=bool(outputs.worklist),
        control_list=bool(outputs.control_list),
    )
    scores, values = (Spool(stack.enter_context(workspace.scratch_file())) for _ in range(2))
    return ScoredFile(file, scorer, scores, values)


def _run_hash(champion: ModelVersion, file: CaseFile, scorer: PartScorer) -> str:
    """Hash everything that decides a run's result, so that a repeated run can be recognised."""
    used: dict[str, Any] = {"data": True, "sources": True, "serves": True}
    used["worklist"] = {"person", "rest_days", "must_work"}
    settings = file.config.model_dump(mode="json", include=used)
    control = [scorer.control_share, scorer.seed]
    run_hash = digest([file.sha256, champion.number, scorer.reasons, control, settings])
    readmitted_at = champion.snapshot.state.readmitted_at
    return digest([run_hash, readmitted_at]) if readmitted_at else run_hash


@contextmanager
def _stage_outputs(
    scored: ScoredFile, listing: Listing, outputs: Outputs, drafts: dict[str, IO[bytes]]
) -> Iterator[None]:
    """Prepare every output, and let them appear only if the block succeeds."""
    config, plan = scored.file.config, listing.plan
    files: dict[str, IO[bytes] | pd.DataFrame] = dict(drafts)
    in_table: AbstractContextManager[None] = nullcontext()
    if plan and listing.number and (target := outputs.worklist):
        cases = pd.concat(scored.for_worklist)
        sheet = worklist_sheet(plan, cases, classes=list(config.classes), version=scored.scorer.version)
        if is_sql(target):
            in_table = write_to_table(listing.snapshot.workspace, target, listing.number, sheet, plan.sent)
        else:
            files[target] = sheet
        if target := _withdrawals_path(listing, outputs):
            check_targets(
                listing.snapshot, {"The file of withdrawn flags": target}, source=scored.file.source
            )
            files[target] = withdrawal_sheet(plan.withdrawn, config.data)
    if outputs.control_list:
        files[outputs.control_list] = pd.concat(scored.control_list)
    with publish_files(files), in_table:
        yield


def _withdrawals_path(listing: Listing, outputs: Outputs) -> str | None:
    """Name the file of withdrawn flags, as `january.withdrawn-3.csv`. A table marks them in its own rows."""
    if listing.plan and len(listing.plan.withdrawn) and outputs.worklist and not is_sql(outputs.worklist):
        return re.sub(r"\.\w+$", rf".withdrawn-{listing.number}\g<0>", outputs.worklist)
    return None


def _record(
    champion: ModelVersion,
    scored: ScoredFile,
    listing: Listing,
    file: holding.CheckedFile,
    checked: CheckResult,
    actor: Actor,
) -> None:
    """Store the run and append it to the ledger, unless what it rests on has changed meanwhile."""
    with champion.snapshot.workspace.transaction() as ledger:
        if ModelVersion.serving(ledger).number != champion.number:
            raise FairgateError("The champion changed while this file was scored. Score it again.")
        if ledger.state.purged_at != champion.snapshot.state.purged_at:
            raise FairgateError("Cases were purged while this file was scored. Score it again.")
        since = ledger.state.entries[len(listing.snapshot.state.entries) :]
        if any(entry.event.kind in ("scores", "list_withdrawal", "findings") for entry in since):
            raise _StaleListError
        if listing.is_repeat:
            return
        sweep(ledger, ["scores", "flags"])  # Remove any files of a run that was killed in this block.
        files, flags = ledger.files, listing.flags
        release = holding.release_of(ledger.state, file) if file.causes else None
        counts = run_counts(
            pd.concat(scored.unflagged),
            flags,
            list(scored.scorer.groups.attributes),
            correct=correct_class(scored.file.config.classes),
            must_work=listing.marking_chance,
        )
        event = CasesScored(
            version=file.version,
            file=file.name,
            run_hash=scored.run_hash,
            rows=scored.file.rows,
            flagged=len(flags),
            parts=scored.kept_scores.store(files, "scores"),
            flag_values=scored.kept_values.store(files, "flags"),
            referrals=put_rows(files, "flags", flags),
            wording=files.put_record("wordings", scored.scorer.wording),
            listed=listing.plan is not None,
            period=file.scope.span.period if file.scope and file.scope.span else None,
            replaces=listing.replaces,
            release=release.number if release else None,
            unchecked=checked.unchecked,
            counts=files.put_record("counts", counts),
            rescored=None if listing.rescored is None else put_rows(files, "flags", listing.rescored),
            twins=None if listing.twins is None else put_rows(files, "flags", listing.twins),
            **(_not_sent(listing.plan) if listing.plan else {}),
        )
        ledger.append(event, actor)


def _not_sent(plan: ListPlan) -> dict[str, Any]:
    """Count the flags that a list leaves off or withdraws, for both the ledger and the result."""
    counts = {name: int((plan.flags[ACTION] == name).sum()) for name in ("held_back", "over_limit", "closed")}
    return counts | {"withdrawn": len(plan.withdrawn)}


def _result(
    champion: ModelVersion,
    scored: ScoredFile,
    listing: Listing,
    outputs: Outputs,
    checked: CheckResult,
    warnings: list[str],
) -> ScoreResult:
    file, scorer = scored.file, scored.scorer
    return ScoreResult(
        rows=file.rows,
        version=champion.number,
        flagged=listing.flags["flag"].value_counts().sort_index().to_dict(),
        control=scored.control,
        not_served=file.rows - file.usable - file.bad - file.erased,
        unreadable=file.bad,
        erased=file.erased,
        blank=tuple(file.blank),
        out=outputs.scores,
        worklist=outputs.worklist,
        list=listing.number,
        withdrawn_file=_withdrawals_path(listing, outputs),
        rest_days=file.config.worklist.rest_days,
        control_list=outputs.control_list,
        control_needed=control_cases_needed(champion.decision.classes) if scorer.control_share else {},
        released=checked.causes,
        unchecked=checked.unchecked,
        not_in_force=champion.edits_not_in_force,
        warnings=(
            *warnings,
            *checked.warnings,
            *file.notes,
            *_config_warnings(scored, listing.plan),
            *group_warnings(scorer.groups.attributes, scored.unrecognised, file.usable),
        ),
        **(_list_figures(listing.plan) if listing.plan else {}),
    )


def _list_figures(plan: ListPlan) -> dict[str, Any]:
    """Return the fields of `ScoreResult` that only a list has."""
    sent, held_back = plan.sent, plan.flags[plan.flags[ACTION] == "held_back"]
    all_held_back = not sent["flag"].isin(held_back["flag"]).any()
    holding_lists = held_back[HELD_BY].mode()
    return _not_sent(plan) | {
        "sent": len(sent),
        "already_sent": int(sent["already_sent"].sum()),
        "must_work": int(sent["must_work"].sum()),
        "flagged_before": int(sent["last_flagged"].count()),
        "held_by_list": int(holding_lists[0]) if all_held_back and len(holding_lists) else None,
        "withdrawn_cases": withdrawn_flags(plan.withdrawn),
    }


def _config_warnings(scored: ScoredFile, plan: ListPlan | None) -> Iterator[str]:
    """Yield a warning for each setting that the run lacked or could not follow."""
    file, counts = scored.file, scored.counts
    config, columns = file.config, file.columns
    # Labels are checked here and not with the config, as the champion may use a feature that it has lost.
    known = [name for each in (file.features, config.features) for name in (*each.names, *each.columns)]
    keys = set(map(column_key, known))
    for name in config.labels:
        if column_key(name) not in keys:
            yield f"`labels` has '{name}', which is not a feature.{did_you_mean(name, known)}"
    for name in config.scoring.split_by or ():
        if name in file.absent:
            yield f"`scoring.split_by` has '{name}', which the file lacks.{did_you_mean(name, known)}"
    for name in dict.fromkeys([*columns.shown, *columns.rests]):
        if name in file.absent and (plan or scored.scorer.control_list):
            yield f"The file lacks '{name}', which the config has under `worklist`."
    if scored.scorer.control_share and columns.ids and counts and not counts.dated:
        yield "The file has no period, so every such file draws the same ids for the control sample."
    if not plan:
        return
    blank_person = config.data.person and counts and not counts.named
    if blank_person and set(config.data.person).isdisjoint(file.reading.constants):
        yield "`data.person` is blank in every row, so people are known only by their case ids."
    if not (columns.ids or columns.rests):
        yield "Without `data.id`, nobody can be marked as flagged before, or held back."
    for name, limit in config.worklist.limit.items():
        if isinstance(limit, dict):
            offices = office_keys(plan.sent[plan.sent["flag"] == name])
            if len(unlisted := offices[~offices.isin(list(map(unpadded_key, limit)))]):
                names = ", ".join(each or "(blank)" for each in unlisted.value_counts().index[:5])
                yield (
                    f"{len(unlisted):,} flags were sent from offices that `worklist.limit.{name}` lacks: "
                    f"{names}."
                )


def _warn_of_unnamed_person(workspace: Workspace, file: CaseFile) -> list[str]:
    """Warn if the file identifies people and the config does not, and return the warning.

    It is an alert too, since nobody reads a scheduled run's output. Naming the person clears it.
    """
    if file.columns.person:
        if topics := [
            each.topic for each in AlertStore(workspace.database).open() if each.kind == "no_person"
        ]:
            clear_alerts(workspace, topics, because="The config now names the person.")
        return []
    shown = [name for name in file.columns.shown if name not in file.absent]
    columns = named_like_a_person([*file.ignored, *shown], but=file.config.data.not_person)
    if not (columns and file.config.worklist.rest_days):
        return []
    warning = unnamed_person_warning(columns[0])
    say(f"Warning: {warning}")
    raise_alerts(
        workspace, [Problem(kind="no_person", subject=columns[0], severity="warning", message=warning)]
    )
    return [warning]
