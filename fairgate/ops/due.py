"""What follows from a change in the stored audits, or from the passing of time.

All of it is safe to repeat.
"""

import logging

from fairgate.alerts.conditions import refresh_standing_alerts
from fairgate.alerts.store import Alerts
from fairgate.audits.years import close_due_years, stored_years
from fairgate.core.errors import DataError
from fairgate.core.hashes import digest
from fairgate.core.records import Record
from fairgate.gate.decision import data_hash_of
from fairgate.storage.documents import Documents
from fairgate.storage.workspace import Workspace

log = logging.getLogger(__name__)


class Due(Record):
    year: int
    cause: str
    inputs_hash: str


def follow_up(workspace: Workspace) -> None:
    try:
        close_due_years(workspace)
        if workspace.state().champion:
            from fairgate.monitoring.realised import assess_new_audits
            from fairgate.promotion.retest import regate_champion

            regate_champion(workspace)
            assess_new_audits(workspace)
    except DataError as error:
        log.warning("The stored audits could not be checked against the champion. %s", error)
    refresh_standing_alerts(workspace)


def retraining_due(workspace: Workspace) -> Due | None:
    """A closed year that no candidate has met; or, on drift, one whose audits have changed since."""
    state = workspace.state()
    try:
        years = stored_years(workspace, state)
    except DataError:
        return None  # The config has moved on from the stored rows, and `status` says how to mend that.
    closed = [
        year for year in state.closed_years if year in years and year > min(years) and years[year].rows.served
    ]
    if not closed:
        return None
    year = max(closed)
    tried = [made for made in state.decisions.values() if made.test_year >= year]
    if tried:
        last = tried[-1]
        now = data_hash_of(years[each] for each in (*last.train_years, last.test_year) if each in years)
        drifting = any(alert.kind in ("drift", "recall") for alert in Alerts(workspace.database).open())
        # A candidate that waits for a signature cannot get one once its audits have changed.
        if last.test_year > year or now == last.data_hash or not (drifting or last.version in state.pending):
            return None
    inputs_hash = digest(
        [year, [each.fingerprint for each in years.values()], workspace.config.model_dump(mode="json")]
    )
    due = Due(year=year, cause="audits.changed" if tried else "year.closed", inputs_hash=inputs_hash)
    return None if _refused(workspace).get(inputs_hash) else due


def give_up(workspace: Workspace, due: Due) -> None:
    """The same audits and config would only be refused again."""
    with _refused(workspace).write() as transaction:
        transaction.put(due.inputs_hash, due)


def _refused(workspace: Workspace) -> Documents[Due]:
    return Documents(workspace.database, "refused", Due)
