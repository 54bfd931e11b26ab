"""Alerts, stored before they are sent. A lasting problem alerts once, then when it worsens or clears."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import Literal

from fairgate.core.errors import UsageError
from fairgate.core.records import Record
from fairgate.storage.database import Database
from fairgate.storage.documents import Documents
from fairgate.storage.files import StoredFile

Kind = Literal[
    "drift",
    "missing",
    "unseen",
    "flag_rate",
    "disparity",
    "recall",
    "data_refused",
    "review_needed",
    "gate_failed",
    "stale",
    "expiry",
    "suspended",
    "flow_failed",
]
Topic = tuple[str, str]
"""A kind and a subject."""

_WORSE = 1.5


class Problem(Record):
    kind: Kind
    subject: str
    severity: Literal["warning", "critical"]
    message: str
    size: float = 1
    """How bad it is, on a scale of its own. Growing by half is worth another alert."""

    @property
    def topic(self) -> Topic:
        return self.kind, self.subject


class Alert(Problem):
    number: int
    change: Literal["raised", "worsened", "cleared"]
    at: datetime
    report: StoredFile | None = None
    acknowledged_by: str | None = None
    announced: bool = False
    """As a Prefect event."""
    waiting_for: tuple[str, ...] = ()
    """Digests of the destinations that have yet to take it. The addresses themselves are secret."""
    attempts: int = 0

    @property
    def key(self) -> str:
        return f"{self.number:09d}"


class Alerts(Documents[Alert]):
    def __init__(self, database: Database) -> None:
        super().__init__(database, "alert", Alert)

    def open(self) -> list[Alert]:
        """The latest alert on each problem that has not cleared."""
        return list(_open_by_topic(self.all()).values())

    def undelivered(self) -> int:
        return sum(bool(alert.waiting_for) for alert in self.all())

    def record(
        self,
        problems: Iterable[Problem],
        *,
        sound: Collection[Topic] = (),
        because: str,
        report: StoredFile | None = None,
        destinations: Collection[str] = (),
    ) -> list[Alert]:
        """Store what is new or worse, and clear what was found `sound`, saying why. Gives the new alerts."""
        with self.write() as transaction:
            known = transaction.all()
            standing = _open_by_topic(known)
            current = {problem.topic: problem for problem in problems}
            changes = [
                (problem, "worsened" if topic in standing else "raised")
                for topic, problem in current.items()
                if topic not in standing or _is_worse(problem, standing[topic])
            ]
            for topic, alert in standing.items():
                if topic in sound and topic not in current:
                    message = f"Alert {alert.number} has cleared. {because}"
                    changes.append((alert.model_copy(update={"message": message}), "cleared"))
            alerts = [
                Alert.model_validate(
                    problem.model_dump(include=set(Problem.model_fields))
                    | {"number": number, "change": change, "at": datetime.now(UTC), "report": report}
                    | {"waiting_for": tuple(destinations)}
                )
                for number, (problem, change) in enumerate(changes, start=len(known) + 1)
            ]
            for alert in alerts:
                transaction.put(alert.key, alert)
        return alerts

    def update(self, number: int, **changes: object) -> Alert:
        with self.write() as transaction:
            alert = transaction.get(f"{number:09d}")
            if alert is None:
                raise UsageError(f"There is no alert {number}. `fairgate alerts` lists them.")
            alert = alert.model_copy(update=changes)
            transaction.put(alert.key, alert)
        return alert


def _open_by_topic(alerts: list[Alert]) -> dict[Topic, Alert]:
    latest = {alert.topic: alert for alert in alerts}
    return {topic: alert for topic, alert in latest.items() if alert.change != "cleared"}


def _is_worse(problem: Problem, earlier: Problem) -> bool:
    if problem.severity != earlier.severity:
        return problem.severity == "critical"
    return problem.size >= _WORSE * earlier.size
