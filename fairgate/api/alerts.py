"""The methods under `programme.alerts`."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from fairgate.alerts import delivery
from fairgate.alerts.conditions import KINDS, close_alert, refresh_conditions
from fairgate.alerts.delivery import link_to
from fairgate.alerts.store import Alert, AlertStore, Change, Kind
from fairgate.api.session import Session
from fairgate.core.records import Displayable, Record
from fairgate.promotion.signatures import check_not_a_viewer, check_signer
from fairgate.storage.workspace import Workspace


class AlertView(Displayable, Record):
    """An alert, with a link to its report."""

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
    """The address or path of its report."""
    has_report: bool
    report_hash: str | None
    acknowledged_by: str | None
    waiting_for: tuple[str, ...]
    """The destinations that have not accepted it yet."""
    attempts: int

    @property
    def can_be_closed(self) -> bool:
        """Whether a person can close it. An alert about a current condition clears by itself instead."""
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
    """Return stored alerts as the API shows them."""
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
    """A programme's alerts."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def open(self) -> tuple[AlertView, ...]:
        """List the open alerts.

        Returns:
            The latest alert on each problem that has not cleared, as of today.
        """
        workspace = self._session.workspace()
        refresh_conditions(workspace)
        return view_alerts(workspace, AlertStore(workspace.database).open())

    def all(self) -> tuple[AlertView, ...]:
        """List every alert, open or not.

        Returns:
            The alerts, oldest first.
        """
        workspace = self._session.workspace()
        refresh_conditions(workspace)
        return view_alerts(workspace, AlertStore(workspace.database).all())

    def undelivered(self) -> int:
        """Count the undelivered alerts.

        Returns:
            How many alerts some destination has yet to accept.
        """
        return AlertStore(self._session.workspace().database).undelivered()

    def has_destination(self) -> bool:
        """Say whether `FAIRGATE_ALERT_URLS` names a destination.

        Returns:
            True if it does.
        """
        return bool(delivery.destinations(self._session.workspace()))

    def report(self, number: int) -> bytes | None:
        """Return the page behind an alert.

        Args:
            number: An alert's number.

        Returns:
            The HTML, or None if the alert has no page or does not exist.
        """
        workspace = self._session.workspace()
        alert = AlertStore(workspace.database).numbered(number)
        return workspace.files.get(alert.report) if alert and alert.report else None

    def acknowledge(self, number: int) -> None:
        """Record that you are dealing with an alert.

        Args:
            number: An alert's number.

        Raises:
            UsageError: There is no such alert, or the account may only view.
        """
        workspace, actor = self._session.workspace(), self._session.actor
        check_not_a_viewer(workspace, actor)
        AlertStore(workspace.database).update(number, acknowledged_by=actor.name)

    def close(self, number: int, *, reason: str) -> None:
        """Close an alert whose cause is gone.

        Args:
            number: An alert's number.
            reason: Why, for the record. It is kept for ever, so name no claimant.

        Raises:
            UsageError: It is not open, or is of a kind that clears by itself.
            UsageError: The reason is blank, or this user may not sign.
        """
        workspace, actor = self._session.workspace(), self._session.actor
        check_signer(workspace, actor, reason)
        close_alert(workspace, number, reason=reason, actor=actor)
        delivery.deliver_alerts(workspace)

    def send(self) -> int:
        """Deliver the alerts that are due, and count those that still wait.

        Returns:
            How many alerts could not be delivered.
        """
        workspace = self._session.workspace()
        refresh_conditions(workspace)
        return delivery.deliver_alerts(workspace)

    def test(self) -> dict[str, bool]:
        """Send a test message, and say whether each destination accepted it.

        Returns:
            True or False, by destination.

        Raises:
            UsageError: There is no destination.
        """
        return delivery.send_test_message(self._session.workspace())
