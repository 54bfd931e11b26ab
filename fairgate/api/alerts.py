"""A programme's alerts."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from fairgate.alerts import delivery
from fairgate.alerts.conditions import KINDS, close_alert, refresh_conditions
from fairgate.alerts.delivery import link_to
from fairgate.alerts.store import Alert, AlertStore, Change, Kind
from fairgate.api.session import Session
from fairgate.core.records import Displayable, Record
from fairgate.promotion.signers import check_not_a_viewer, check_signer
from fairgate.storage.workspace import Workspace


class AlertView(Displayable, Record):
    number: int
    kind: Kind
    subject: str
    place: str = ""
    """The office or other place that it is about, such as "office North"."""
    severity: str
    change: Change
    message: str
    at: datetime
    report: str | None
    """Where to read more."""
    has_report: bool
    report_hash: str | None
    acknowledged_by: str | None
    waiting_for: tuple[str, ...]
    attempts: int

    @property
    def can_be_closed(self) -> bool:
        """False for an alert that says how things stand now, and clears by itself when that changes."""
        return self.kind not in KINDS

    def lines(self) -> Iterator[str]:
        heading = f"{self.number}. {self.at:%Y-%m-%d %H:%M} UTC [{self.severity}, {self.change}] "
        heading += f"{self.kind}: {self.subject}" + (f" in {self.place}" if self.place else "")
        if self.acknowledged_by:
            heading += f" (acknowledged by {self.acknowledged_by})"
        if self.waiting_for:
            heading += f" (NOT YET DELIVERED to {', '.join(self.waiting_for)})"
        yield heading
        yield f"   {self.message}"
        if self.report:
            yield f"   {self.report}"


def view_alerts(workspace: Workspace, alerts: Iterable[Alert]) -> tuple[AlertView, ...]:
    return tuple(
        AlertView.model_validate(
            dict(alert)
            | {
                "report": link_to(workspace, alert),
                "has_report": alert.report is not None,
                "report_hash": alert.report.sha256 if alert.report else None,
            }
        )
        for alert in alerts
    )


class Alerts:
    def __init__(self, session: Session) -> None:
        self._session = session

    def open(self) -> tuple[AlertView, ...]:
        """The latest alert on each problem that has not cleared, as of today."""
        workspace = self._session.workspace()
        refresh_conditions(workspace)
        return view_alerts(workspace, AlertStore(workspace.database).open())

    def all(self) -> tuple[AlertView, ...]:
        """Also those that have cleared or worsened since."""
        workspace = self._session.workspace()
        refresh_conditions(workspace)
        return view_alerts(workspace, AlertStore(workspace.database).all())

    def undelivered(self) -> int:
        """How many alerts some destination has yet to take."""
        return AlertStore(self._session.workspace().database).undelivered()

    def has_destination(self) -> bool:
        """Whether FAIRGATE_ALERT_URLS names anywhere to send them."""
        return bool(delivery.destinations(self._session.workspace()))

    def report(self, number: int) -> bytes | None:
        """The page that an alert points to, if it has one."""
        workspace = self._session.workspace()
        alert = AlertStore(workspace.database).numbered(number)
        return workspace.files.get(alert.report) if alert and alert.report else None

    def acknowledge(self, number: int) -> None:
        """Record that this person is dealing with an alert. A viewer's account may not."""
        workspace, actor = self._session.workspace(), self._session.actor
        check_not_a_viewer(workspace, actor)
        AlertStore(workspace.database).update(number, acknowledged_by=actor.name)

    def close(self, number: int, *, reason: str) -> None:
        """Clear an alert whose cause is gone, where no later file has shown that."""
        workspace, actor = self._session.workspace(), self._session.actor
        check_signer(workspace, actor, reason)
        close_alert(workspace, number, reason=reason, actor=actor)
        delivery.deliver_alerts(workspace)

    def send(self) -> int:
        """Check for stale data and an ending promotion, and deliver what waits. Returns how many still do."""
        workspace = self._session.workspace()
        refresh_conditions(workspace)
        return delivery.deliver_alerts(workspace)

    def test(self) -> dict[str, bool]:
        """Send a test message to each destination, and say whether it took it."""
        return delivery.send_test_message(self._session.workspace())
