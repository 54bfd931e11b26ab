"""Test the versions on any stored evidence that they have not been tested on. It is safe to repeat."""

from fairgate.core.clock import today
from fairgate.core.records import Record
from fairgate.promotion.retest import retest_versions
from fairgate.promotion.rules import due_for_shared_evidence
from fairgate.promotion.version import ModelVersion
from fairgate.storage.database import Documents
from fairgate.storage.workspace import Workspace

# The model's libraries are slow to import, so they are imported only when there is work for them.


class _RecallMeasurement(Record):
    entries_seen: int = 0
    """The `entries_seen` of the retest after which realised recall was last measured."""


def evaluate_on_new_audits(workspace: Workspace) -> None:
    """Retest the versions that are due, and update the champion's realised recall."""
    retest_versions(workspace)
    _measure_recall(workspace)
    evaluate_on_shared_evidence(workspace)


def evaluate_on_shared_evidence(workspace: Workspace) -> None:
    """Judge any findings that an interrupted run left, and test each version on the others' evidence."""
    state = workspace.state()
    if state.unjudged:
        from fairgate.followup.investigators import judge_findings
        from fairgate.followup.settle import judge_sample
        from fairgate.promotion.decide import Origin

        senders = {state.findings[number].sample: entry.actor for number, entry in state.unjudged.items()}
        for sample, actor in senders.items():
            if sample is None:
                judge_findings(workspace, list(state.promotions))
            else:
                judge_sample(workspace, sample, Origin(actor))
    if due_for_shared_evidence(workspace.state(), today()):
        from fairgate.followup.other_versions import share_evidence

        share_evidence(workspace)


def _measure_recall(workspace: Workspace) -> None:
    snapshot = workspace.snapshot()
    retest = snapshot.state.latest.get((snapshot.state.champion or 0, "later_audits"))
    if retest is None or not retest.years:
        return
    measured = Documents(workspace.database, "realised", _RecallMeasurement)
    current = _RecallMeasurement(entries_seen=retest.entries_seen)
    if measured.get(str(retest.version)) != current:
        from fairgate.monitoring.realised import measure_realised_recall

        measure_realised_recall(ModelVersion.champion(snapshot))
        with measured.write() as transaction:
            transaction.put(str(retest.version), current)
