"""Deliver alerts through Apprise. An alert is stored first, so a failed delivery loses nothing."""

import hashlib
import logging
import time
from collections.abc import Sequence

from filelock import FileLock

from fairgate.alerts.channel import Channel, Message
from fairgate.alerts.messages import batches, message_of, short_message_of, urgency
from fairgate.alerts.store import Alert, AlertStore
from fairgate.core.errors import FairgateError, UsageError
from fairgate.storage.workspace import Workspace

log = logging.getLogger(__name__)

_PATIENCE = 5
"""Seconds that one run spends on refused alerts of each urgency, so that a dead address cannot stall it."""


def destinations(workspace: Workspace) -> dict[str, str]:
    """As `required_destinations`, but none while their secret cannot be had, so that alerts are stored."""
    try:
        return required_destinations(workspace)
    except FairgateError:
        return {}


def required_destinations(workspace: Workspace) -> dict[str, str]:
    """Apprise URLs, by a digest that can be stored."""
    urls = workspace.settings.alert_urls.get_secret_value().split() if workspace.settings.alert_urls else []
    return {f"{url.partition(':')[0]}-{hashlib.sha256(url.encode()).hexdigest()[:6]}": url for url in urls}


def deliver_alerts(workspace: Workspace) -> int:
    """Send whatever is waiting, the most urgent first. Returns the number that still wait."""
    known = required_destinations(workspace)
    alerts = AlertStore(workspace.database)
    if not known:
        return alerts.undelivered()
    with FileLock(workspace.store / "alerts.lock"):
        for alert in alerts.all():
            # An address that was corrected has a new digest, so what waited for it goes to today's addresses.
            if set(alert.waiting_for) - set(known):
                alerts.update(alert.number, waiting_for=tuple(known))
        for alert in alerts.open():
            if not alert.attempts and not alert.waiting_for:  # Whoever raised it had no destination.
                alerts.update(alert.number, waiting_for=tuple(known))
        for name, url in known.items():
            if any(name in alert.waiting_for for alert in alerts.all()):
                _Delivery(workspace, name, Channel(url)).run()
    return alerts.undelivered()


def send_test_message(workspace: Workspace) -> dict[str, bool]:
    """Try each destination, and say whether it took the message."""
    if not (known := required_destinations(workspace)):
        raise UsageError("There is no destination. Put Apprise URLs in FAIRGATE_ALERT_URLS.")
    message = Message(f"{workspace.name}: a test", "Alerts from Fairgate will come this way.")
    return {name: Channel(url).send(message) for name, url in known.items()}


class _Delivery:
    """One run's attempt to send a destination what waits for it."""

    def __init__(self, workspace: Workspace, destination: str, channel: Channel) -> None:
        self._workspace = workspace
        self._destination = destination
        self._channel = channel
        self._store = AlertStore(workspace.database)

    def run(self) -> None:
        if self._channel.always_pages:
            for alert in [alert for queue in self._queues() for alert in queue if alert.change == "cleared"]:
                self._note(alert, sent=True)
        if self._send_in_batches():
            return
        # The receiver may be down, or may refuse one alert or a long text. Sending each alone shows which.
        for queue in self._queues():
            self._send_singly(queue)
        if any(self._queues()):
            log.warning(
                "Alerts could not be delivered to %s. The next run will send them.", self._destination
            )

    def _queues(self) -> list[list[Alert]]:
        """What waits, by urgency. Earlier news of a problem moves up with later news, to stay before it."""
        waiting = [alert for alert in self._store.all() if self._destination in alert.waiting_for]
        queues: list[list[Alert]] = [[], [], []]
        for at, alert in enumerate(waiting):
            place = min(urgency(later) for later in waiting[at:] if later.identity == alert.identity)
            queues[place].append(alert)
        return queues

    def _send_in_batches(self) -> bool:
        waiting = [alert for queue in self._queues() for alert in queue]
        for batch in batches(self._workspace, waiting, self._channel):
            if not self._channel.send(message_of(self._workspace, batch)):
                return False
            for alert in batch:
                self._note(alert, sent=True)
        return True

    def _send_singly(self, queue: Sequence[Alert]) -> None:
        # The problems that were tried least go first, so each gets its turn even if patience runs out.
        tries = {alert.identity: alert.attempts for alert in queue}
        wasted = 0.0
        for alert in sorted(queue, key=lambda alert: tries[alert.identity]):
            started = time.monotonic()
            sent = self._channel.send_once(message_of(self._workspace, [alert]))
            if not sent and not self._channel.sets_overflow:
                sent = self._channel.send_once(short_message_of(self._workspace, alert))
            self._note(alert, sent=sent)
            if not sent:
                wasted += time.monotonic() - started
            if wasted > _PATIENCE:
                return

    def _note(self, alert: Alert, *, sent: bool) -> None:
        left = tuple(each for each in alert.waiting_for if each != self._destination or not sent)
        self._store.update(alert.number, waiting_for=left, attempts=alert.attempts + 1)
