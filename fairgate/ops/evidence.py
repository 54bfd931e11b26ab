"""Hold the versions to the stored audits, after those audits have changed."""

from fairgate.core.records import Record
from fairgate.promotion.retest import retest_versions
from fairgate.promotion.version import ModelVersion
from fairgate.storage.documents import Documents
from fairgate.storage.workspace import Workspace


class _Measured(Record):
    entries_seen: int = 0
    """That of the champion's retest after which its realised recall was last measured."""


def meet_new_audits(workspace: Workspace) -> None:
    """Retest the versions where that is due, and measure the champion's realised recall afresh."""
    retest_versions(workspace)
    snapshot = workspace.snapshot()
    retest = snapshot.state.retests.get(snapshot.state.champion or 0)
    if retest is None or not retest.years:
        return
    measured = Documents(workspace.database, "realised", _Measured)
    current = _Measured(entries_seen=retest.entries_seen)
    if measured.get(str(retest.version)) != current:
        from fairgate.monitoring.realised import measure_realised_recall  # Only now, as it imports CatBoost.

        measure_realised_recall(ModelVersion.champion(snapshot))
        with measured.write() as transaction:
            transaction.put(str(retest.version), current)
