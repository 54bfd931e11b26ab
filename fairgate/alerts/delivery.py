"""Deliver alerts through Apprise. An alert is stored first, so a failed delivery loses nothing."""

import hashlib
import logging
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal
from urllib.parse import parse_qs

from filelock import FileLock

from fairgate.alerts.store import Alert, AlertStore
from fairgate.core.errors import FairgateError, UsageError
from fairgate.storage.workspace import Workspace

if TYPE_CHECKING:
    from apprise import Apprise

Level = Literal["failure", "warning", "success", "info"]
"""Apprise's types, by which receivers colour or route a message."""
_PAUSES = (0, 0.5, 2)
_JOINING = 30
"""Spare characters for the separator that Apprise adds when it joins a title to a body."""
_PAGERS = ("pagerduty", "opsgenie", "jira", "pagertree", "signl4", "spike")
_MAIL = ("mailto", "mailtos")
_MENTION = re.compile(r"@(?=[\w&])|<(?=!)")
"""The start of @everyone, <@&123> or Slack's <!channel>."""
_PER_MESSAGE = 15
_SHORT = 120
_LEVELS: tuple[Level, ...] = ("failure", "warning", "success")
"""By urgency."""
log = logging.getLogger(__name__)
_PATIENCE = 5
"""Seconds that one run spends on refused alerts of each urgency, so that a dead address cannot stall it."""


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    level: Level = "info"


def new_channel() -> "Apprise":
    import apprise

    # Apprise's log quotes the address, which holds the secret.
    logging.getLogger("apprise").disabled = True
    return apprise.Apprise(
        asset=apprise.AppriseAsset(app_id="Fairgate", image_url_mask="", image_url_logo="")
    )


class Channel:
    """One Apprise URL."""

    def __init__(self, url: str) -> None:
        self._url = url
        self.sets_overflow = "overflow" in parse_qs(url.partition("?")[2].lower())
        """Whether the URL has its own setting for messages that are too long."""
        scheme = url.partition(":")[0].lower()
        self.always_pages = scheme in _PAGERS
        """Whether the service would open an incident even for the news that an alert has cleared."""
        self._is_mail = scheme in _MAIL
        self._services = list(self._open())

    def fits(self, message: Message) -> bool:
        """Return whether a message is within the size limits that Apprise knows for the service."""
        characters = len(self._inert(message.title + message.body)) + _JOINING
        lines = message.body.count("\n") + 2
        return all(
            characters <= service.body_maxlen and not 0 < service.body_max_line_count < lines
            for service in self._services
        )

    def send(self, message: Message, *, retry: bool = True) -> bool:
        """Send a message, and return whether the service accepted it."""
        import apprise

        if not self._services:
            return False
        channel = self._open()
        title, body = self._inert(" ".join(message.title.split())), self._inert(message.body)
        level = apprise.NotifyType(message.level)
        for pause in _PAUSES if retry else [0]:
            time.sleep(pause)
            if channel.notify(body, title, level, body_format=apprise.NotifyFormat.TEXT):
                return True
        return False

    def _inert(self, text: str) -> str:
        """Break each mention with a zero-width space, so that a file's name cannot notify a whole chat."""
        return text if self._is_mail else _MENTION.sub("\\g<0>\u200b", text)

    def _open(self) -> "Apprise":
        import apprise

        channel = new_channel()
        channel.add(self._url)
        if not self.sets_overflow:
            for service in channel:
                service.overflow_mode = apprise.OverflowMode.SPLIT
        return channel


def link_to(workspace: Workspace, alert: Alert) -> str | None:
    """Return a link to the alert on the review site, or to its report in the store if there is no site."""
    if site := workspace.settings.site_url:
        return f"{site.rstrip('/')}/alerts" + (f"/{alert.number}/report" if alert.report else "")
    return workspace.files.locate(alert.report) if alert.report else None


def urgency(alert: Alert) -> int:
    """Return 0 for a critical alert, 1 for a warning and 2 for one that has cleared."""
    if alert.change == "cleared":
        return 2
    return 0 if alert.severity == "critical" else 1


def message_of(workspace: Workspace, alerts: Sequence[Alert]) -> Message:
    """Combine alerts in a message. The most urgent sets the title, since a pager may show nothing else."""
    worst = min(alerts, key=urgency)
    more = f" (and {len(alerts) - 1} more)" if len(alerts) > 1 else ""
    body = "\n\n".join(
        f"{alert.number}. {_heading(alert)}\n{alert.message}\n{link_to(workspace, alert) or ''}".strip()
        for alert in alerts
    )
    return Message(f"{workspace.name}: {_heading(worst)}{more}", body, _LEVELS[urgency(worst)])


def short_message_of(workspace: Workspace, alert: Alert) -> Message:
    """Return only an alert's heading, for a receiver that refuses the full text."""
    heading = _heading(alert)[:_SHORT]
    body = f"{alert.number}. {heading}\nThe whole text was refused. `fairgate alerts --all` shows it."
    return Message(f"{workspace.name}: {heading}", body, _LEVELS[urgency(alert)])


def batches(workspace: Workspace, alerts: Sequence[Alert], channel: Channel) -> Iterator[list[Alert]]:
    """Group alerts in order, with as many in a message as fit. An alert that is too long goes alone."""
    batch: list[Alert] = []
    for alert in alerts:
        if batch and (len(batch) == _PER_MESSAGE or not channel.fits(message_of(workspace, [*batch, alert]))):
            yield batch
            batch = []
        batch.append(alert)
    if batch:
        yield batch


def _heading(alert: Alert) -> str:
    state = alert.severity if alert.change == "raised" else alert.change
    return f"[{state}] {alert.kind}: {alert.subject}" + (f" in {alert.place}" if alert.place else "")


def destinations(workspace: Workspace) -> dict[str, str]:
    """Return `required_destinations`, or none if the secret cannot be read. Alerts are then only stored."""
    try:
        return required_destinations(workspace)
    except FairgateError:
        return {}


def required_destinations(workspace: Workspace) -> dict[str, str]:
    """Return the Apprise URLs, keyed by a digest that is safe to store."""
    urls = workspace.settings.alert_urls.get_secret_value().split() if workspace.settings.alert_urls else []
    return {f"{url.partition(':')[0]}-{hashlib.sha256(url.encode()).hexdigest()[:6]}": url for url in urls}


def deliver_alerts(workspace: Workspace) -> int:
    """Send the undelivered alerts, most urgent first, and return how many remain."""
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
    """Send a test message to each destination, and return whether each accepted it."""
    if not (known := required_destinations(workspace)):
        raise UsageError("There is no destination. Put Apprise URLs in FAIRGATE_ALERT_URLS.")
    message = Message(f"{workspace.name}: a test", "Alerts from Fairgate will come this way.")
    return {name: Channel(url).send(message) for name, url in known.items()}


class _Delivery:
    """One run's attempt to send a destination its undelivered alerts."""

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
        """Return the undelivered alerts by urgency, keeping the alerts about each problem in their order."""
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
            sent = self._channel.send(message_of(self._workspace, [alert]), retry=False)
            if not sent and not self._channel.sets_overflow:
                sent = self._channel.send(short_message_of(self._workspace, alert), retry=False)
            self._note(alert, sent=sent)
            if not sent:
                wasted += time.monotonic() - started
            if wasted > _PATIENCE:
                return

    def _note(self, alert: Alert, *, sent: bool) -> None:
        left = tuple(each for each in alert.waiting_for if each != self._destination or not sent)
        self._store.update(alert.number, waiting_for=left, attempts=alert.attempts + 1)
