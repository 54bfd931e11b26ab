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
"""Room for what Apprise adds where a service takes the title and the body as one text."""
_PAGERS = ("pagerduty", "opsgenie", "jira", "pagertree", "signl4", "spike")
_MAIL = ("mailto", "mailtos")
_MENTION = re.compile(r"@(?=[\w&])|<(?=!)")
"""The start of @everyone, <@&123> or Slack's <!channel>."""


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
    def __init__(self, url: str) -> None:
        self._url = url
        self.sets_overflow = "overflow" in parse_qs(url.partition("?")[2].lower())
        """Whether the address itself says what to do with a message that is too long."""
        scheme = url.partition(":")[0].lower()
        self.always_pages = scheme in _PAGERS
        """Whether the service cannot take news that an alert has cleared, and may open an incident for it."""
        self._is_mail = scheme in _MAIL
        self._services = list(self._open())

    def fits(self, message: Message) -> bool:
        """Whether the service takes this whole, by the limits that Apprise knows for it."""
        characters = len(self._inert(message.title + message.body)) + _JOINING
        lines = message.body.count("\n") + 2
        return all(
            characters <= service.body_maxlen and not 0 < service.body_max_line_count < lines
            for service in self._services
        )

    def send(self, message: Message) -> bool:
        """Send a message, with a few tries. Returns whether it was taken."""
        return self._try(message, _PAUSES)

    def send_once(self, message: Message) -> bool:
        return self._try(message, [0])

    def _try(self, message: Message, pauses: Sequence[float]) -> bool:
        import apprise

        if not self._services:
            return False
        channel = self._open()
        title, body = self._inert(" ".join(message.title.split())), self._inert(message.body)
        level = apprise.NotifyType(message.level)
        for pause in pauses:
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


_PER_MESSAGE = 15
_SHORT = 120
_LEVELS: tuple[Level, ...] = ("failure", "warning", "success")
"""By urgency."""


def link_to(workspace: Workspace, alert: Alert) -> str | None:
    """Where to read more: on the review site if it has an address, or else in the store."""
    if site := workspace.settings.site_url:
        return f"{site.rstrip('/')}/alerts" + (f"/{alert.number}/report" if alert.report else "")
    return workspace.files.locate(alert.report) if alert.report else None


def urgency(alert: Alert) -> int:
    """0 for a critical alert, 1 for a warning and 2 for news that one has cleared."""
    if alert.change == "cleared":
        return 2
    return 0 if alert.severity == "critical" else 1


def message_of(workspace: Workspace, alerts: Sequence[Alert]) -> Message:
    """The title and the type are those of the most urgent alert, since a pager may show nothing else."""
    worst = min(alerts, key=urgency)
    more = f" (and {len(alerts) - 1} more)" if len(alerts) > 1 else ""
    body = "\n\n".join(
        f"{alert.number}. {_heading(alert)}\n{alert.message}\n{link_to(workspace, alert) or ''}".strip()
        for alert in alerts
    )
    return Message(f"{workspace.name}: {_heading(worst)}{more}", body, _LEVELS[urgency(worst)])


def short_message_of(workspace: Workspace, alert: Alert) -> Message:
    """Only the heading, for a receiver that refuses the whole."""
    heading = _heading(alert)[:_SHORT]
    body = f"{alert.number}. {heading}\nThe whole text was refused. `fairgate alerts --all` shows it."
    return Message(f"{workspace.name}: {heading}", body, _LEVELS[urgency(alert)])


def batches(workspace: Workspace, alerts: Sequence[Alert], channel: Channel) -> Iterator[list[Alert]]:
    """Group alerts in order, as many to a message as fit. One that is too long by itself goes alone."""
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
