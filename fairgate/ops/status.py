"""Describe a workspace: which model serves, what awaits a signature, and what is stored.

`describe_service` works even if the config is invalid, so that a typo cannot hide a suspension.
"""

from collections.abc import Iterator
from datetime import date, datetime

from pydantic import computed_field

from fairgate.alerts.store import AlertStore
from fairgate.audits.closing import stored_years
from fairgate.audits.years import obstacles_to_closing
from fairgate.core.clock import today
from fairgate.core.errors import DataError
from fairgate.core.records import Displayable, Record
from fairgate.gate.decision import YearRows
from fairgate.gate.results import Verdict
from fairgate.promotion import admission, rules
from fairgate.promotion.signatures import waiting_obstacles
from fairgate.promotion.terms import not_in_force_note
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import RESULT_SOURCES, ResultSource
from fairgate.storage.state import Suspension
from fairgate.storage.workspace import Snapshot


class SuspensionInForce(Record):
    """A suspension of scoring that has not been lifted."""

    number: int
    """The number to give when resuming."""
    by: str
    """Who suspended scoring: a person's name, or "Fairgate"."""
    at: datetime
    """When it was recorded."""
    reason: str
    """The reason that was given."""

    @classmethod
    def of(cls, suspension: Suspension) -> "SuspensionInForce":
        return cls(
            number=suspension.number, by=suspension.by.name, at=suspension.at, reason=suspension.reason
        )

    def __str__(self) -> str:
        return f"Suspension {self.number}, by {self.by}: {self.reason}"


class LookSummary(Record):
    """A version's latest test on the results of flagged cases."""

    source: ResultSource
    """"sample" for blind follow-up audits, or "investigators" for findings."""
    results: int
    """The number of results."""
    verdict: Verdict
    """"pass", "review" or "fail"."""
    cleared: tuple[str, ...]
    """The checks that its decision left open, and that pass now."""
    report: str
    """The path or URL of the report."""

    @property
    def evidence(self) -> str:
        kind = "blind follow-up audits" if self.source == "sample" else "investigators' findings"
        return f"{self.results:,} {kind}"


class VersionSummary(Record):
    """One model version."""

    version: int
    """The version's number."""
    verdict: Verdict
    """The gate's verdict: "pass", "review" or "fail"."""
    test_year: int
    """The year of audits that it was tested on."""
    standing: rules.Standing
    """Its status today, such as "champion", "pending" or "retired"."""
    written: datetime
    """When its decision was recorded."""
    report: str
    """The path or URL of its report."""
    looks: tuple[LookSummary, ...] = ()
    """Its latest tests on follow-up audits and on findings."""


class BlockedVersion(Record):
    """A version that awaits a signature, but cannot be approved at present."""

    version: int
    """The version's number."""
    obstacle: str
    """Why it cannot be approved, and what to do."""

    def __str__(self) -> str:
        return f"Version {self.version} cannot be approved as things stand. {self.obstacle}"


class Service(Displayable, Record):
    """Which model version serves, and which versions await a signature."""

    champion: int | None
    """The champion's version number, or None if no version has been promoted."""
    serving: bool
    """Whether the champion may score today."""
    ends: date | None
    """The last day of the champion's promotion."""
    suspensions: tuple[SuspensionInForce, ...]
    """The suspensions that stop the champion, oldest first."""
    untested: tuple[str, ...]
    """Why the champion has not been tested on all stored audits. Empty if it has."""
    previous: int | None
    """The version that a rollback would restore."""
    previous_ends: date | None
    """The last day of the previous version's promotion."""
    previous_suspensions: tuple[SuspensionInForce, ...]
    """The suspensions that would still stop the previous version."""
    rollback_obstacle: str | None
    """Why a rollback is not possible, or None if it may be."""
    pending: tuple[int, ...]
    """The versions that await a signature."""
    blocked: tuple[BlockedVersion, ...]
    """The versions that await a signature but cannot be approved at present."""
    versions: tuple[VersionSummary, ...]
    """Every version, oldest first."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def suspended(self) -> bool:
        """Whether the champion is suspended."""
        return bool(self.suspensions)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def suspension(self) -> SuspensionInForce | None:
        """The latest suspension in force, or None."""
        return self.suspensions[-1] if self.suspensions else None

    @property
    def unsettled(self) -> list[int]:
        """The pending and the blocked versions."""
        return sorted([*self.pending, *(each.version for each in self.blocked)])

    def lines(self) -> Iterator[str]:
        if self.champion is None:
            yield "There is no champion."
        elif self.suspended:
            yield f"Version {self.champion} is the champion, and is SUSPENDED."
        elif self.serving:
            yield f"Version {self.champion} is the champion, until {self.ends}."
        else:
            yield f"Version {self.champion} is the champion, but its promotion ENDED on {self.ends}."
        yield from map(str, self.suspensions)
        yield from (f"The champion is NOT TESTED on all stored audits. {cause}" for cause in self.untested)
        for look in self.versions[self.champion - 1].looks if self.champion else ():
            yield from (f"Open at signing, and cleared by {look.evidence}. {line}" for line in look.cleared)
        if self.pending:
            yield f"Awaiting a signature: version {', '.join(map(str, self.pending))}"
        yield from map(str, self.blocked)


def describe_service(snapshot: Snapshot) -> Service:
    state, day = snapshot.state, today()
    champion = state.champion
    previous = state.lineage[-2] if len(state.lineage) > 1 else None
    obstacles = waiting_obstacles(snapshot)
    return Service(
        champion=champion,
        serving=rules.serving(state, day) is not None,
        ends=state.ends(champion) if champion else None,
        suspensions=tuple(map(SuspensionInForce.of, state.suspensions_of(champion))),
        untested=rules.why_untested(state, champion) if champion else (),
        previous=previous,
        previous_ends=state.ends(previous) if previous else None,
        previous_suspensions=tuple(
            map(SuspensionInForce.of, state.suspensions_of(previous) if previous else ())
        ),
        rollback_obstacle=admission.why_never_restore(state, day),
        pending=tuple(number for number, why in obstacles.items() if not why),
        blocked=tuple(
            BlockedVersion(version=number, obstacle=why) for number, why in obstacles.items() if why
        ),
        versions=tuple(
            VersionSummary(
                version=number,
                verdict=decision.verdict,
                test_year=decision.test_year,
                standing=rules.standing(state, number, day),
                written=state.entry_of(number).at,
                report=snapshot.files.locate(decision.report),
                looks=tuple(_looks(snapshot, number)),
            )
            for number, decision in state.decisions.items()
        ),
    )


def _looks(snapshot: Snapshot, version: int) -> Iterator[LookSummary]:
    for source in RESULT_SOURCES:
        if latest := snapshot.state.latest.get((version, source)):
            (look,) = latest.judgements
            assert look.report is not None
            yield LookSummary(
                source=source,
                results=look.results,
                verdict=look.verdict,
                cleared=look.cleared,
                report=snapshot.files.locate(look.report),
            )


_LATEST = 10


class YearStatus(YearRows):
    """The stored audits of one year."""

    closed: bool
    """Whether the year has been closed."""
    lacks: tuple[str, ...]
    """What the year still needs before it can close."""

    def __str__(self) -> str:
        readiness = "closed" if self.closed else "; ".join(self.lacks) or "complete, not closed"
        return f"Year {self.year}: {self.rows:,} audits, {self.pending:,} pending; {readiness}"


class BatchStatus(Record):
    """One stored file of audits."""

    batch: int
    """The batch's number."""
    file: str
    """The file's name."""
    rows: int
    """The number of rows stored."""
    quarantined: int
    """The number of bad rows set aside."""

    def __str__(self) -> str:
        return f"Batch {self.batch}: {self.file}, {self.rows:,} rows, {self.quarantined:,} quarantined"


class ListStatus(Record):
    """One worklist."""

    list: int
    """The list's number."""
    file: str
    """The file of cases that it was made from."""
    day: date
    """The day on which it was written."""
    version: int
    """The model version that scored it."""
    sent: int
    """The number of flags sent."""
    withdrawn: bool
    """Whether the whole list has been withdrawn."""

    def __str__(self) -> str:
        line = (
            f"List {self.list}: {self.sent:,} flags from {self.file}, by version {self.version} on {self.day}"
        )
        return f"{line}; withdrawn" if self.withdrawn else line


class HoldStatus(Record):
    """A legal hold in force."""

    hold: int
    """The hold's number."""
    reason: str
    """The reason that was given."""
    years: tuple[int, ...]
    """The years that it covers."""
    cases: int
    """The number of case ids that it names."""
    people: int
    """The number of people that it names."""

    def __str__(self) -> str:
        held = list(map(str, self.years))
        if self.cases:
            held.append(f"cases by id: {self.cases:,}")
        if self.people:
            held.append(f"people: {self.people:,}")
        return f"Hold {self.hold} ({', '.join(held)}): {self.reason}"


class Status(Service):
    """The result of `fairgate status`: everything in `Service`, and what is stored."""

    name: str
    """The programme's name."""
    years: tuple[YearStatus, ...]
    """The years that have stored audits."""
    batches: tuple[BatchStatus, ...]
    """The batches of audits in use."""
    lists: tuple[ListStatus, ...]
    """Every worklist, oldest first."""
    holds: tuple[HoldStatus, ...]
    """The legal holds in force."""
    open_alerts: int
    """The number of open alerts."""
    undelivered_alerts: int
    """The number of alerts that have not been delivered yet."""
    problems: tuple[str, ...]
    """Why the stored audits cannot be read with the current config, if they cannot."""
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
