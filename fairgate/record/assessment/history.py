"""The changes of model and of service. Reasons are left out, since they may quote small counts."""

from collections.abc import Iterator
from datetime import date

from fairgate.storage.events import (
    DecisionMade,
    Event,
    Resumed,
    RolledBack,
    Signed,
    Suspended,
)
from fairgate.storage.reassessments import Reassessed
from fairgate.storage.state import State


def service_history(state: State) -> Iterator[tuple[date, str]]:
    for entry in state.entries:
        if sentence := _describe(entry.event):
            yield entry.at.date(), sentence


def _describe(event: Event) -> str | None:
    match event:
        case DecisionMade():
            promoted = " It was promoted." if event.promoted else ""
            return f"Version {event.version} was tested on {event.test_year}: {event.verdict}.{promoted}"
        case Signed():
            return f"Version {event.version} was {'approved' if event.approved else 'rejected'}."
        case Reassessed() if event.new_failures:
            return f"Version {event.version} failed a test between groups on later evidence."
        case Suspended():
            return f"Version {event.version} was suspended."
        case Resumed():
            return f"Version {event.version} was resumed."
        case RolledBack():
            return f"Version {event.restored} was restored in place of version {event.version}."
    return None
