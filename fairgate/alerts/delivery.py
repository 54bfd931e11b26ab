"""Deliver alerts through Apprise. An alert is stored first, so a failed delivery loses nothing."""

import hashlib
import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from filelock import FileLock

from fairgate.alerts.store import Alert, AlertStore
from fairgate.core.errors import UsageError
from fairgate.storage.workspace import Workspace

if TYPE_CHECKING:
    from apprise import Apprise

log = logging.getLogger(__name__)

Level = Literal["failure", "warning", "success", "info"]
"""Apprise's types, by which receivers colour or route a message."""

_PAUSES = (0, 0.5, 2)
_PER_MESSAGE = 15


def destinations(workspace: Workspace) -> dict[str, str]:
    """Apprise URLs, by a digest that can be stored."""
    urls = workspace.settings.alert_urls.get_secret_value().split() if workspace.settings.alert_urls else []
    return {f"{url.partition(':')[0]}-{hashlib.sha256(url.encode()).hexdigest()[:6]}": url for url in urls}


def link_to(workspace: Workspace, alert: Alert) -> str | None:
    """Where to read more: on the review site if it has an address, or else in the store."""
    if site := workspace.settings.site_url:
        return f"{site.rstrip('/')}/alerts" + (f"/{alert.number}/report" if alert.report else "")
    return workspace.files.locate(alert.report) if alert.report else None


def deliver_alerts(workspace: Workspace) -> int:
    """Send whatever is waiting, several alerts to a message. Returns the number that still wait."""
    known = destinations(workspace)
    alerts = AlertStore(workspace.database)
    if not known:
        return alerts.undelivered()
    with FileLock(workspace.store / "alerts.lock"):
        for alert in alerts.all():
            # An address that was corrected has a new digest, so what waited for it goes to today's addresses.
            if set(alert.waiting_for) - set(known):
                alerts.update(alert.number, waiting_for=tuple(known))
        for name, url in known.items():
            while waiting := [alert for alert in alerts.all() if name in alert.waiting_for][:_PER_MESSAGE]:
                sent = _send(workspace, url, waiting)
                for alert in waiting:
                    left = tuple(each for each in alert.waiting_for if each != name or not sent)
                    alerts.update(alert.number, waiting_for=left, attempts=alert.attempts + 1)
                if not sent:
                    log.warning("Alerts could not be delivered to %s. The next run will send them.", name)
                    break
    return alerts.undelivered()


def send_test_message(workspace: Workspace) -> dict[str, bool]:
    """Try each destination, and say whether it took the message."""
    if not (known := destinations(workspace)):
        raise UsageError("There is no destination. Put Apprise URLs in FAIRGATE_ALERT_URLS.")
    title = f"{workspace.name}: a test"
    return {
        name: notify(url, title, "Alerts from Fairgate will come this way.") for name, url in known.items()
    }


def new_channel() -> "Apprise":
    import apprise

    # Apprise's log quotes the address, which holds the secret.
    logging.getLogger("apprise").disabled = True
    return apprise.Apprise(
        asset=apprise.AppriseAsset(app_id="Fairgate", image_url_mask="", image_url_logo="")
    )


def notify(url: str, title: str, body: str, level: Level = "info") -> bool:
    """Send one message, with a few tries. Returns whether it was taken."""
    import apprise

    channel = new_channel()
    channel.add(url)
    for pause in _PAUSES if len(channel) else ():
        time.sleep(pause)
        if channel.notify(
            body, " ".join(title.split()), apprise.NotifyType(level), body_format=apprise.NotifyFormat.TEXT
        ):
            return True
    return False


def _send(workspace: Workspace, url: str, alerts: Sequence[Alert]) -> bool:
    def heading(alert: Alert) -> str:
        return (
            f"[{alert.severity if alert.change == 'raised' else alert.change}] {alert.kind}: {alert.subject}"
        )

    # The title and the type are those of the most urgent, since a pager may show nothing else.
    alerts = sorted(alerts, key=lambda alert: (alert.change == "cleared", alert.severity != "critical"))
    level: Level = "failure" if alerts[0].severity == "critical" else "warning"
    more = f" (and {len(alerts) - 1} more)" if len(alerts) > 1 else ""
    body = "\n\n".join(
        f"{alert.number}. {heading(alert)}\n{alert.message}\n{link_to(workspace, alert) or ''}".strip()
        for alert in alerts
    )
    return notify(
        url,
        f"{workspace.name}: {heading(alerts[0])}{more}",
        body,
        "success" if alerts[0].change == "cleared" else level,
    )
