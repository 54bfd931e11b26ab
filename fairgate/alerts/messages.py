"""Put alerts into words, and into messages that a service takes whole."""

from collections.abc import Iterator, Sequence

from fairgate.alerts.channel import Channel, Level, Message
from fairgate.alerts.store import Alert
from fairgate.storage.workspace import Workspace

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
