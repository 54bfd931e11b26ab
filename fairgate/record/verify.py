"""Check the record, and recompute a verdict."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from fairgate.audits.stored import StoredAudits
from fairgate.core.errors import RecordError, UsageError
from fairgate.gate.decision import Decision
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment
from fairgate.gate.verdict import METHOD, GateInputs
from fairgate.promotion.version import load_bundle, load_config_of, load_decision, load_dossier, load_policy
from fairgate.storage.events import DecisionMade
from fairgate.storage.files import StoredFile
from fairgate.storage.ledger import Link, check_head, replay
from fairgate.storage.rows import get_rows
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace


@dataclass
class Verification:
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    head: str | None = None

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except RecordError as error:
            self.problems.append(str(error))


def verify(
    workspace: Workspace, *, replay_version: int | None = None, head: str | None = None, repair: bool = False
) -> Verification:
    """`head` is one that was written down elsewhere, as a report prints it."""
    result = Verification()
    with result.noting():
        state, links = workspace.ledger.state(), workspace.ledger.links()
        result.head = state.numbered_head
        for stored in dict.fromkeys(_files(state)):
            with result.noting():
                workspace.files.get(stored)
        if head:
            with result.noting():
                entry = _check_witness(links, "".join(head.split()).lower(), "your copy")
                result.notes.append(f"The ledger is unchanged up to entry {entry}, as your copy saw it.")
        with result.noting():
            _check_registry(workspace, state, links, result, repair=repair)
        if replay_version is not None:
            _replay(workspace, state, replay_version, result)
    return result


def recompute(dossier: GateInputs, policy: Policy, decision: Decision) -> None:
    """Raise unless the count tables give the recorded verdict and checks."""
    if decision.method != METHOD:
        raise UsageError(
            f"This decision used gate method {decision.method}. Install the Fairgate that its report names."
        )
    if not _same_checks(dossier.judge(policy)[0], decision):
        raise RecordError(
            f"Version {decision.version} does not recompute to its recorded checks and verdict."
        )


def _same_checks(first: Assessment, second: Assessment) -> bool:
    def facts(assessment: Assessment) -> dict[tuple[str | None, ...], float]:
        return {(c.test, c.class_, c.attribute, c.group, c.status): c.value or 0 for c in assessment.checks}

    ours, theirs = facts(first), facts(second)
    same_values = ours.keys() == theirs.keys() and all(
        math.isclose(ours[key], theirs[key], abs_tol=1e-9) for key in ours
    )
    return first.verdict == second.verdict and same_values


def _files(state: State) -> Iterator[StoredFile]:
    released = {
        e.event.ids for e in state.entries if e.event.kind == "hold" and e.event.hold not in state.holds
    }
    for entry in state.entries:
        for _, value in entry.event:
            for stored in value if isinstance(value, tuple) else (value,):
                if (
                    isinstance(stored, StoredFile)
                    and stored not in released
                    and (left := state.after_purges(stored))
                ):
                    yield left


def _check_witness(links: list[Link], head: str, witness: str) -> int:
    number, _, digest = head.partition("-")
    if not re.fullmatch(r"\d+-[0-9a-f]{64}", head):
        raise UsageError(
            "A ledger head is an entry's number, a dash and all 64 characters of its hash. "
            "Copy it whole from the report."
        )
    check_head(links, int(number), digest, witness=witness)
    return int(number)


def _check_registry(
    workspace: Workspace, state: State, links: list[Link], result: Verification, *, repair: bool
) -> None:
    from fairgate.registry.sync import ALIAS, read_registry, sync_registry

    if not (state.decisions or workspace.settings.mlflow_url or (workspace.store / "mlflow.db").exists()):
        return
    registered = read_registry(workspace)
    seen = _check_witness(links, registered.head, "MLflow") if registered.head else 0
    if repair:
        sync_registry(workspace)
        result.notes.append("MLflow was set by the ledger.")
        return
    if registered.aliased == (state.serving and str(state.serving)):
        return
    # After a crash MLflow is only behind: its alias was right at the head that it last saw, or since.
    was_right = (replay(links[:end]) for end in range(seen, len(links) + 1))
    if any(
        registered.aliased == (None if each.suspended or not each.champion else str(each.champion))
        for each in was_right
    ):
        result.notes.append("MLflow is behind the ledger. The next run, or `verify --repair`, catches it up.")
        return
    raise RecordError(
        f"MLflow's alias '{ALIAS}' was moved by hand: it names {registered.aliased or 'nothing'}, "
        "and the ledger "
        f"{state.serving or 'nothing'}. Fairgate scores by the ledger. Run `fairgate verify --repair`."
    )


def _replay(workspace: Workspace, state: State, version: int, result: Verification) -> None:
    made, decision = state.decision(version), load_decision(workspace, state, version)
    dossier, policy = load_dossier(workspace, state, version), load_policy(workspace, state, version)
    recompute(dossier, policy, decision)
    rows = [made.caseload, *(state.batches[number].stored for number in made.batches)]
    if any(stored and stored.key in state.purged for stored in rows):
        result.notes.append(
            f"Rows behind version {version} were purged. Its count tables give the same verdict: "
            f"{made.verdict}."
        )
        return
    recompute(_dossier_from_rows(workspace, state, made, dossier), policy, decision)
    result.notes.append(
        f"The stored rows and model of version {version} give the same checks and verdict: {made.verdict}."
    )


def _dossier_from_rows(
    workspace: Workspace, state: State, made: DecisionMade, recorded: GateInputs
) -> GateInputs:
    from fairgate.evaluation.predictions import apply_bundle, compile_dossier

    audits = StoredAudits(
        workspace, state, config=load_config_of(workspace, state, made.version), batches=made.batches
    )
    caseload = get_rows(workspace.files, made.caseload) if made.caseload else None
    bundle = load_bundle(workspace, state, made.version)
    outcome = apply_bundle(bundle, audits, [made.test_year], caseload)
    if outcome is None or audits.data_hash([*made.train_years, made.test_year]) != made.data_hash:
        raise RecordError(f"The stored rows are not those that version {made.version} was gated on.")
    rival = None
    if made.champion and recorded.evidence.paired:
        rival = apply_bundle(load_bundle(workspace, state, made.champion), audits, [made.test_year], caseload)
    return compile_dossier(
        bundle,
        *outcome,
        rival=rival[0] if rival else None,
        champion=recorded.champion,
        references=recorded.references,
        today=recorded.today,
    )
