"""Where a workspace stands."""

from collections.abc import Iterator
from datetime import date

from fairgate.alerts.store import AlertStore
from fairgate.audits.closing import stored_years
from fairgate.audits.years import obstacles_to_closing
from fairgate.core.errors import DataError
from fairgate.core.records import Record
from fairgate.gate.decision import YearRows
from fairgate.ops.service import Service, describe_service
from fairgate.promotion.terms import not_in_force_note
from fairgate.promotion.version import ModelVersion
from fairgate.storage.snapshot import Snapshot

_LATEST = 10


class YearStatus(YearRows):
    closed: bool
    lacks: tuple[str, ...]

    def __str__(self) -> str:
        readiness = "closed" if self.closed else "; ".join(self.lacks) or "complete, not closed"
        return f"Year {self.year}: {self.rows:,} audits, {self.pending:,} pending; {readiness}"


class BatchStatus(Record):
    batch: int
    file: str
    rows: int
    quarantined: int

    def __str__(self) -> str:
        return f"Batch {self.batch}: {self.file}, {self.rows:,} rows, {self.quarantined:,} quarantined"


class ListStatus(Record):
    list: int
    file: str
    """The file of cases that it was made from."""
    day: date
    version: int
    sent: int
    withdrawn: bool

    def __str__(self) -> str:
        line = (
            f"List {self.list}: {self.sent:,} flags from {self.file}, by version {self.version} on {self.day}"
        )
        return f"{line}; withdrawn" if self.withdrawn else line


class HoldStatus(Record):
    hold: int
    reason: str
    years: tuple[int, ...]
    cases: int
    people: int

    def __str__(self) -> str:
        held = list(map(str, self.years))
        if self.cases:
            held.append(f"cases by id: {self.cases:,}")
        if self.people:
            held.append(f"people: {self.people:,}")
        return f"Hold {self.hold} ({', '.join(held)}): {self.reason}"


class Status(Service):
    name: str
    years: tuple[YearStatus, ...]
    batches: tuple[BatchStatus, ...]
    lists: tuple[ListStatus, ...]
    holds: tuple[HoldStatus, ...]
    open_alerts: int
    undelivered_alerts: int
    problems: tuple[str, ...]
    not_in_force: tuple[str, ...]
    """The settings that were edited since the champion was signed, and that wait for a new version."""

    def lines(self) -> Iterator[str]:
        yield self.name
        yield from super().lines()
        if self.suspended:
            yield "Once the cause is dealt with, a reviewer can run `fairgate resume --reason ...`."
        if self.open_alerts or self.undelivered_alerts:
            waiting = f", {self.undelivered_alerts} not yet delivered" if self.undelivered_alerts else ""
            yield f"Alerts: {self.open_alerts} open{waiting}. See `fairgate alerts`."
        yield from self.problems
        if self.champion and self.not_in_force:
            yield not_in_force_note(self.not_in_force, self.champion)
        if not self.versions:
            first_model = "Next: `fairgate retrain`, or `fairgate submit` for a model that you already have."
            yield first_model if self.batches else "Next: `fairgate ingest FILE...`."
        for each in self.versions[-_LATEST:]:
            outcome = f"{each.verdict} on {each.test_year}, {each.standing}"
            yield f"Version {each.version}: {outcome}. {each.report}"
        yield from map(str, self.years)
        if self.years and not self.years[-1].closed:
            yield "Unattended retraining waits for a closed year: see `fairgate close-year`."
        yield from map(str, self.batches[-_LATEST:])
        yield from map(str, self.lists[-_LATEST:])
        if max(len(self.batches), len(self.versions), len(self.lists)) > _LATEST:
            yield "Earlier ones are listed with --json."
        yield from map(str, self.holds)


def describe_status(snapshot: Snapshot) -> Status:
    workspace, state, name = snapshot.workspace, snapshot.state, snapshot.config.name
    years, problems = [], []
    try:
        years = _years(snapshot)
    except DataError as error:
        problems.append(str(error))
    alerts = AlertStore(workspace.database) if state.entries else None
    return Status(
        **dict(describe_service(snapshot)),
        name=name,
        years=tuple(years),
        batches=tuple(
            BatchStatus.model_validate(state.batches[n], from_attributes=True) for n in state.active
        ),
        lists=tuple(_lists(snapshot)),
        holds=tuple(HoldStatus.model_validate(hold, from_attributes=True) for hold in state.holds.values()),
        open_alerts=len(alerts.open()) if alerts else 0,
        undelivered_alerts=alerts.undelivered() if alerts else 0,
        problems=tuple(problems),
        not_in_force=ModelVersion.champion(snapshot).edits_not_in_force if state.champion else (),
    )


def _lists(snapshot: Snapshot) -> Iterator[ListStatus]:
    state = snapshot.state
    for entry in state.runs:
        if (run := entry.event).kind == "scores" and (number := state.lists.get(entry.number)):
            yield ListStatus(
                list=number,
                file=run.file,
                day=entry.at.date(),
                version=run.version,
                sent=run.flagged - run.held_back - run.closed - run.over_limit,
                withdrawn=number in state.withdrawn_lists,
            )


def _years(snapshot: Snapshot) -> list[YearStatus]:
    years = []
    for number, year in stored_years(snapshot).items():
        closed = number in snapshot.state.closed_years
        lacks = () if closed else tuple(obstacles_to_closing(snapshot.config, year))
        years.append(YearStatus(**dict(year.rows), closed=closed, lacks=lacks))
    return years
