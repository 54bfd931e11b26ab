"""Recompute the looks at a version: the times that it was judged again on the results of flagged cases."""

from fairgate.config import Config
from fairgate.core.errors import RecordError
from fairgate.fairness.looks import Look
from fairgate.gate.decision import Decision
from fairgate.gate.policy import Policy
from fairgate.gate.settled import newly_cleared
from fairgate.gate.verdict import GateInputs
from fairgate.promotion.version import ModelVersion
from fairgate.storage.follow_up_events import LookedAt
from fairgate.storage.ledger import replay
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.state import State


def looks_at(state: State, version: int) -> dict[int, LookedAt]:
    """By the number of the ledger's entry."""
    return {
        entry.number: entry.event
        for entry in state.entries
        if isinstance(entry.event, LookedAt) and entry.event.version == version
    }


def recompute_look(
    entry: int, look: LookedAt, inputs: GateInputs, policy: Policy, decision: Decision
) -> None:
    """Raise unless the count tables give the recorded verdict, and clear the same checks."""
    again, _ = inputs.judge(policy)
    if (again.verdict, tuple(newly_cleared(decision, again))) != (look.verdict, look.cleared):
        raise RecordError(f"The look at version {look.version} in entry {entry} does not recompute.")


def replay_looks(version: ModelVersion) -> list[str]:
    """Recompute each look from its count tables, and the last from each source from the stored rows too."""
    snapshot, notes = version.snapshot, []
    looks = looks_at(snapshot.state, version.number)
    for entry, look in looks.items():
        inputs = snapshot.files.get_record(look.evidence, GateInputs)
        recompute_look(entry, look, inputs, version.policy, version.decision)
        if look is not snapshot.state.looks[version.number, look.source]:
            continue
        if snapshot.state.purged_at > entry:
            notes.append(
                f"There has been a purge since the look in entry {entry}, so its rows were not counted."
            )
            continue
        then = Snapshot(snapshot.workspace, replay(snapshot.workspace.ledger.links()[:entry]))
        if not _rows_give(ModelVersion(then, version.number), look, inputs):
            raise RecordError(f"The stored rows do not give the count tables of the look in entry {entry}.")
        notes.append(f"The stored rows give the count tables of the look in entry {entry}: {look.verdict}.")
    if looks:
        notes.insert(
            0, f"Later looks at version {version.number} that recompute to their verdicts: {len(looks)}."
        )
    return notes


def _rows_give(version: ModelVersion, look: LookedAt, inputs: GateInputs) -> bool:
    # Only now, so that checking an evidence pack does not import the model's libraries.
    from fairgate.followup.basis import add_findings
    from fairgate.followup.samples import add_samples, samples_for
    from fairgate.followup.sent_flags import VersionFlags

    snapshot, random = version.snapshot, version.random_inputs
    terms = snapshot.files.get_record(look.outcome_terms or version.recorded.config, Config)
    if look.source == "investigators":
        flags = VersionFlags(version, terms)
        again = flags.basis and add_findings(random.evidence, flags.runs, flags.basis)
        return again == (inputs.evidence, inputs.look)
    # A look stops at the first sample with which the model fails.
    samples = [
        each for count, each in enumerate(samples_for(version), start=1) if _within(count, inputs.look)
    ]
    followed = add_samples(snapshot, random, samples, findings=snapshot.state.findings, terms=terms)
    return (followed.evidence, followed.look) == (inputs.evidence, inputs.look)


def _within(count: int, look: Look | None) -> bool:
    return look is not None and Look.number(count).share >= look.share
