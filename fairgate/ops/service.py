"""Which model serves, and why not: from the ledger, so that a typo in the config cannot hide it."""

from collections.abc import Iterator
from datetime import date, datetime

from pydantic import computed_field

from fairgate.core.clock import today
from fairgate.core.records import Displayable, Record
from fairgate.gate.results import Verdict
from fairgate.promotion import admission, rules
from fairgate.promotion.signatures import waiting_obstacles
from fairgate.storage.reassessments import RESULT_SOURCES, ResultSource
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.state import Suspension


class SuspensionInForce(Record):
    number: int
    by: str
    at: datetime
    reason: str

    @classmethod
    def of(cls, suspension: Suspension) -> "SuspensionInForce":
        return cls(
            number=suspension.number, by=suspension.by.name, at=suspension.at, reason=suspension.reason
        )

    def __str__(self) -> str:
        return f"Suspension {self.number}, by {self.by}: {self.reason}"


class LookSummary(Record):
    """The latest judgement of a version on one source of results."""

    source: ResultSource
    results: int
    verdict: Verdict
    cleared: tuple[str, ...]
    """The checks that its decision left open, and that pass now."""
    report: str

    @property
    def evidence(self) -> str:
        kind = "blind follow-up audits" if self.source == "sample" else "investigators' findings"
        return f"{self.results:,} {kind}"


class VersionSummary(Record):
    version: int
    verdict: Verdict
    test_year: int
    standing: rules.Standing
    written: datetime
    report: str
    looks: tuple[LookSummary, ...] = ()


class BlockedVersion(Record):
    """A version that nobody has settled, and that nobody can approve as things stand."""

    version: int
    obstacle: str

    def __str__(self) -> str:
        return f"Version {self.version} cannot be approved as things stand. {self.obstacle}"


class Service(Displayable, Record):
    champion: int | None
    serving: bool
    ends: date | None
    suspensions: tuple[SuspensionInForce, ...]
    untested: tuple[str, ...]
    """Why the champion has not met all the stored audits that it should."""
    previous: int | None
    """The version that a rollback would restore."""
    previous_ends: date | None
    previous_suspensions: tuple[SuspensionInForce, ...]
    """Those that would still stop it."""
    rollback_obstacle: str | None
    pending: tuple[int, ...]
    """The versions that await a signature."""
    blocked: tuple[BlockedVersion, ...]
    versions: tuple[VersionSummary, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def suspended(self) -> bool:
        return bool(self.suspensions)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def suspension(self) -> SuspensionInForce | None:
        """The latest."""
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
