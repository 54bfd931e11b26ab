"""Which model serves, and why not: all from the ledger, so that a typo in the config cannot hide it."""

from collections.abc import Iterator
from datetime import date, datetime

from pydantic import computed_field

from fairgate.core.clock import today
from fairgate.core.display import Shown
from fairgate.core.records import Record
from fairgate.gate.results import Verdict
from fairgate.promotion import admission, rules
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


class VersionSummary(Record):
    version: int
    verdict: Verdict
    test_year: int
    standing: rules.Standing
    written: datetime
    report: str


class Service(Shown, Record):
    champion: int | None
    serving: bool
    ends: date | None
    suspensions: tuple[SuspensionInForce, ...]
    untested: tuple[str, ...]
    """Why the champion has not met all the stored audits that it should."""
    previous: int | None
    """The version that a rollback would restore."""
    rollback_obstacle: str | None
    pending: tuple[int, ...]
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
        if self.pending:
            yield f"Awaiting a signature: version {', '.join(map(str, self.pending))}"


def describe_service(snapshot: Snapshot) -> Service:
    state, day = snapshot.state, today()
    champion = state.champion
    previous = state.lineage[-2] if len(state.lineage) > 1 else None
    return Service(
        champion=champion,
        serving=rules.serving(state, day) is not None,
        ends=state.ends(champion) if champion else None,
        suspensions=tuple(map(SuspensionInForce.of, state.suspensions_of(champion))),
        untested=rules.why_untested(state, champion) if champion else (),
        previous=previous,
        rollback_obstacle=admission.why_never_restore(state, day),
        pending=tuple(rules.waiting(state, day)),
        versions=tuple(
            VersionSummary(
                version=number,
                verdict=decision.verdict,
                test_year=decision.test_year,
                standing=rules.standing(state, number, day),
                written=state.entry_of(number).at,
                report=snapshot.files.locate(decision.report),
            )
            for number, decision in state.decisions.items()
        ),
    )
