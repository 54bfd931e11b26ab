"""Whether unattended retraining is due."""

from typing import Literal

from fairgate.alerts.store import AlertStore
from fairgate.audits.closing import stored_years
from fairgate.audits.years import Year, data_hash_of
from fairgate.core.errors import DataError
from fairgate.core.records import Record, digest
from fairgate.promotion.version import ModelVersion
from fairgate.storage.documents import Documents
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.workspace import Workspace


class Due(Record):
    year: int
    cause: Literal["year.closed", "audits.changed"]
    inputs_hash: str


def retraining_due(snapshot: Snapshot) -> Due | None:
    """A closed year that no candidate has met; or, on drift, one whose audits have changed since."""
    state = snapshot.state
    if not (state.closed_years and snapshot.config.features.names):
        return None
    try:
        years = stored_years(snapshot)
    except DataError:
        return None  # The config has moved on from the stored rows, and `status` says how to mend that.
    testable = [year for year in list(years)[1:] if year in state.closed_years and years[year].rows.served]
    if not testable:
        return None
    year = max(testable)
    tried = [
        each.version for each in state.decisions.values() if each.test_year >= year and not each.submitted
    ]
    if tried and not _worth_repeating(ModelVersion(snapshot, tried[-1]), year, years):
        return None
    fingerprints = [each.fingerprint for each in years.values()]
    inputs_hash = digest([year, fingerprints, snapshot.config.model_dump(mode="json")])
    if _refusals(snapshot.workspace).get(inputs_hash):
        return None
    return Due(year=year, cause="audits.changed" if tried else "year.closed", inputs_hash=inputs_hash)


def give_up(workspace: Workspace, due: Due) -> None:
    """Note that a retraining was refused. The same audits and config would only be refused again."""
    with _refusals(workspace).write() as transaction:
        transaction.put(due.inputs_hash, due)


def _worth_repeating(last: ModelVersion, year: int, years: dict[int, Year]) -> bool:
    data_hash = data_hash_of(years[each] for each in last.years if each in years)
    if last.recorded.test_year > year or data_hash == last.recorded.data_hash:
        return False
    open_alerts = AlertStore(last.snapshot.workspace.database).open()
    # A candidate that waits for a signature cannot get one once its audits have changed.
    if last.standing == "pending":
        return True
    return any(alert.kind in ("drift", "recall") and alert.against is None for alert in open_alerts)


def _refusals(workspace: Workspace) -> Documents[Due]:
    return Documents(workspace.database, "refused", Due)
