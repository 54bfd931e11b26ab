"""Store alerts. A lasting problem alerts once, and again when it worsens or clears."""

from collections.abc import Collection, Iterable
from datetime import date, datetime
from functools import lru_cache
from typing import Literal

import sqlalchemy as sa

from fairgate.core.clock import now
from fairgate.core.errors import NotFoundError
from fairgate.core.records import Record
from fairgate.storage.database import Database, Documents, DocumentTransaction
from fairgate.storage.files import StoredFile

Kind = Literal[
    "drift",
    "missing",
    "unseen",
    "flag_rate",
    "disparity",
    "recall",
    "data_refused",
    "held",
    "no_person",
    "review_needed",
    "gate_failed",
    "stale",
    "expiry",
    "suspended",
    "untested",
    "flow_failed",
    "staff_gap",
    "overturned",
]
Topic = tuple[str, str]
"""A kind and a subject."""

Change = Literal["raised", "worsened", "cleared"]

_WORSE = 1.5


class Sighting(Record):
    """The champion, days and places that a monitoring result covers."""

    version: int | None
    first_day: date | None = None
    last_day: date | None = None
    places: dict[str, float] = {}
    """About how many people a month are from each place. Empty in format 2, and for stored audits."""


class Problem(Record):
    """Something that is wrong now."""

    kind: Kind
    subject: str
    severity: Literal["warning", "critical"]
    message: str
    size: float = 1
    """How bad it is, on a scale that depends on its kind. Growth by half raises another alert."""
    against: str | None = None
    """Keeps an alert apart from others on its topic, such as those of a run with `--reference`."""
    place: str = ""
    """The office or other place that it is about, if there is one. Each place has alerts of its own."""
    seen: Sighting | None = None
    """The latest period in which monitoring found it."""

    @property
    def topic(self) -> Topic:
        return self.kind, self.subject

    @property
    def identity(self) -> tuple[Topic, str | None, str]:
        """Identifies the problem across all of its alerts."""
        return self.topic, self.against, self.place


class Alert(Problem):
    """A record that a problem has appeared, worsened or cleared."""

    number: int
    change: Change
    at: datetime
    report: StoredFile | None = None
    acknowledged_by: str | None = None
    announced: bool = False
    """Whether it has been emitted as a Prefect event."""
    waiting_for: tuple[str, ...] = ()
    """Digests of the destinations that have yet to take it. The addresses themselves are secret."""
    attempts: int = 0


@lru_cache(maxsize=2**15)
def _parse(body: str) -> Alert:
    return Alert.model_validate_json(body)


@lru_cache(maxsize=1)
def _open_among(bodies: tuple[str, ...]) -> tuple[Alert, ...]:
    return tuple(_still_open(list(map(_parse, bodies))))


class _AlertTransaction(DocumentTransaction[Alert]):
    def all(self) -> list[Alert]:
        """Return all alerts. Parsing is cached, as each page reads them several times."""
        return list(map(_parse, self.bodies()))


class AlertStore(Documents[Alert]):
    def __init__(self, database: Database) -> None:
        super().__init__(database, "alert", Alert)

    def _transaction(self, connection: sa.Connection) -> DocumentTransaction[Alert]:
        return _AlertTransaction(connection, self.database.programme, self.kind, self.model)

    def open(self) -> list[Alert]:
        """Return the latest alert on each problem that has not cleared."""
        with self.database.read() as connection:
            return list(_open_among(tuple(self._transaction(connection).bodies())))

    def undelivered(self) -> int:
        """Return how many alerts have yet to reach some destination."""
        return sum(bool(alert.waiting_for) for alert in self.all())

    def record(
        self,
        problems: Iterable[Problem],
        *,
        resolved: Collection[Topic] = (),
        because: str,
        report: StoredFile | None = None,
        destinations: Collection[str] = (),
        against: str | None = None,
        place: str = "",
        afresh: Collection[Topic] = (),
    ) -> list[Alert]:
        """Store what is new or worse, clear what is `resolved`, and return the new alerts.

        Only alerts with the same `against` and `place` are touched. A problem whose topic is in `afresh` is
        raised even if an alert on it is open, and takes that alert's place.
        """
        with self.write() as transaction:
            known = transaction.all()
            open_alerts = {
                alert.topic: alert
                for alert in _still_open(known)
                if (alert.against, alert.place) == (against, place) and alert.topic not in afresh
            }
            own = [problem.model_copy(update={"against": against, "place": place}) for problem in problems]
            changes = _changes(open_alerts, own, resolved, because)
            alerts = [
                Alert(
                    **problem.model_dump(include=set(Problem.model_fields)),
                    number=number,
                    change=change,
                    at=now(),
                    report=report,
                    waiting_for=tuple(destinations),
                )
                for number, (problem, change) in enumerate(changes, start=len(known) + 1)
            ]
            for alert in alerts:
                transaction.put(_key(alert.number), alert)
        return alerts

    def numbered(self, number: int) -> Alert | None:
        return self.get(_key(number))

    def update(self, number: int, **changes: object) -> Alert:
        with self.write() as transaction:
            alert = transaction.get(_key(number))
            if alert is None:
                raise NotFoundError(f"There is no alert {number}. `fairgate alerts` lists them.")
            alert = alert.model_copy(update=changes)
            transaction.put(_key(number), alert)
        return alert


def _key(number: int) -> str:
    return f"{number:09d}"


def _changes(
    open_alerts: dict[Topic, Alert], problems: Iterable[Problem], resolved: Collection[Topic], because: str
) -> list[tuple[Problem, Change]]:
    current = {problem.topic: problem for problem in problems}
    changes: list[tuple[Problem, Change]] = []
    for topic, problem in current.items():
        if topic not in open_alerts:
            changes.append((problem, "raised"))
        elif _is_worse(problem, open_alerts[topic]):
            changes.append((problem, "worsened"))
    for topic, alert in open_alerts.items():
        if topic in resolved and topic not in current:
            message = f"Alert {alert.number} has cleared. {because}"
            changes.append((alert.model_copy(update={"message": message}), "cleared"))
    return changes


def _still_open(alerts: list[Alert]) -> list[Alert]:
    latest = {alert.identity: alert for alert in alerts}
    return [alert for alert in latest.values() if alert.change != "cleared"]


def _is_worse(problem: Problem, earlier: Problem) -> bool:
    if problem.severity != earlier.severity:
        return problem.severity == "critical"
    return problem.size >= _WORSE * earlier.size
