"""What scoring gives back."""

import math
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from fairgate.core.errors import Cause
from fairgate.core.records import Displayable, Record
from fairgate.gate.results import ClassResult
from fairgate.promotion.terms import not_in_force_note

RECALL_MARGIN = 0.1
_Z = 1.96
_STATES = {
    "flagged": "not listed, as the run wrote no worklist",
    "held_back": "held back from list {}, as the person had been sent",
    "over_limit": "left off list {}, as staff had no room for it",
    "closed": "left off list {}, as the case had a result",
    "sent": "sent on list {}, and still open",
    "withdrawn": "sent on list {}, and later withdrawn",
    "not_worked": "sent on list {}, and closed without being worked",
    "worked": "worked by an investigator",
    "no_response": "closed, as the claimant did not respond",
    "appealed": "worked, and under appeal",
    "upheld": "worked, and upheld on appeal",
    "overturned": "worked, and overturned on appeal",
}


class WithdrawnFlag(Record):
    """A flag that investigators should drop."""

    case: str | None
    """The case's id, with its parts joined by "|". None without `data.id`."""
    period: str | None
    flag: str
    list: int
    """The first list that had it."""
    row: int
    """Its row in that list's file of cases."""

    def __str__(self) -> str:
        case = self.case or f"row {self.row}"
        return f"{case}{f' ({self.period})' if self.period else ''}: {self.flag}, sent on list {self.list}"


class ListWithdrawal(Displayable, Record):
    """What withdrawing a list did."""

    list: int
    version: int
    withdrawn: int
    withdrawn_cases: tuple[WithdrawnFlag, ...]
    """Its open flags, apart from those that another list also has."""
    worked: int
    """Its flags that have a result. They stay on record, and their people still rest."""
    out: str | None

    def lines(self) -> Iterator[str]:
        yield f"List {self.list} is withdrawn. Flags that investigators should drop: {self.withdrawn:,}."
        yield from [f"They are in {self.out}"] if self.out else (f"  {each}" for each in self.withdrawn_cases)
        if self.worked:
            yield f"Flags that were worked already, and stay on record: {self.worked:,}."
        yield "To send flags in their place, score the right file and any later one with --worklist."


class ScoreResult(Displayable, Record):
    rows: int
    version: int
    flagged: dict[str, int]
    control: int
    not_served: int
    unreadable: int
    erased: int
    """Not scored, as a purge has erased the id or set an age limit."""
    blank: tuple[str, ...]
    """Required features that no row has a value for."""
    out: str | None
    worklist: str | None
    list: int | None
    """The worklist's number. Without a worklist this is None, and nothing is sent or withdrawn."""
    sent: int = 0
    """The flags on the worklist."""
    already_sent: int = 0
    """Of those, the ones that are still open from an earlier list."""
    held_back: int = 0
    held_by_list: int | None = None
    """If every flag of their classes is held back: the earlier list that causes most of that."""
    over_limit: int = 0
    """Flags that were left off the worklist, as `worklist.limit` had no room for them."""
    closed: int = 0
    """Flags that were left off the worklist, as their case has a result."""
    withdrawn: int = 0
    """Open flags of earlier lists whose cases this file has, and that it does not give."""
    withdrawn_cases: Annotated[tuple[WithdrawnFlag, ...], Field(repr=False)] = ()
    """These name claimants, so `lines`, which Prefect shows, gives only the file that holds them."""
    withdrawn_file: str | None
    must_work: int = 0
    """Of those sent, the ones that are marked to be worked whatever their rank."""
    rest_days: int
    flagged_before: int = 0
    """Of those sent."""
    control_list: str | None
    control_needed: dict[str, int]
    """By class, the audited control cases that put its recall within ten points."""
    released: tuple[Cause, ...]
    """The causes for which the file would have been held, had a reviewer not released it."""
    unchecked: tuple[str, ...]
    not_in_force: tuple[str, ...] = ()
    """The settings that were edited since the champion was signed, and that wait for a new version."""
    warnings: tuple[str, ...]

    def cautions(self) -> Iterator[str]:
        """What a person should know before they use the flags."""
        yield from (f"Released by a reviewer, although: {cause.message}" for cause in self.released)
        if self.withdrawn:
            yield (
                f"Flags sent earlier for these cases that no longer stand: {self.withdrawn:,}. "
                "Tell the investigators to drop the cases "
                + (
                    f"in {self.withdrawn_file}"
                    if self.withdrawn_file
                    else "that the table marks `withdrawn`."
                )
            )
        if self.erased:
            yield f"Rows left out, as a purge has erased the id or set an age limit: {self.erased:,}."
        if self.blank:
            yield f"Blank in every row: {', '.join(self.blank)}. Check the export before you use the flags."
        yield from (f"Warning: {warning}" for warning in self.warnings)
        yield from self.unchecked
        if self.not_in_force:
            yield not_in_force_note(self.not_in_force, self.version)

    def lines(self) -> Iterator[str]:
        scored = f"Version {self.version} scored {self.rows:,} rows"
        yield f"{scored} into {self.out}" if self.out else scored
        counts = {f"flagged for {name}": count for name, count in self.flagged.items()}
        counts["in the control sample"] = self.control
        counts["not served"] = self.not_served
        counts["unreadable"] = self.unreadable
        yield from (f"  {count:,} {label}" for label, count in counts.items() if count)
        if self.worklist:
            yield f"Worklist of {self.sent:,} cases, recorded as list {self.list}: {self.worklist}"
            yield f"  {self.must_work:,} marked to be worked whatever their rank"
            yield f"  {self.flagged_before:,} of them flagged before"
            if self.already_sent:
                yield f"  {self.already_sent:,} of them still open from an earlier list"
            yield f"  {self.held_back:,} held back, as the person was sent within {self.rest_days} days"
            if self.held_by_list:
                yield (
                    f"  If this file corrects the dates of list {self.held_by_list}, run `fairgate withdraw "
                    f"--list {self.held_by_list}`, and score it again."
                )
            if self.over_limit:
                yield f"  {self.over_limit:,} left off, as `worklist.limit` has no room for them"
            if self.closed:
                yield f"  {self.closed:,} left off, as the case has a result"
        if self.control_list:
            yield f"Control list: {self.control_list}"
        if self.control_needed:
            needs = ", ".join(f"{cases:,} for {name}" for name, cases in self.control_needed.items())
            yield f"Audited control cases that put recall within 10 points, over any number of runs: {needs}."
        yield from self.cautions()


class Release(Displayable, Record):
    """A reviewer's release of a held file."""

    file: str
    version: int
    causes: tuple[Cause, ...]

    def lines(self) -> Iterator[str]:
        yield f"{self.file} is released for version {self.version}, although:"
        yield from (f"- {cause.message}" for cause in self.causes)
        yield "Score it again. If it is in the inbox, the next scheduled run does so."


class KeptScore(Displayable, Record):
    """One case's score in one run."""

    scored_at: datetime
    file: str
    version: int
    case: str | None
    period: str | None
    flag: str | None
    state: str | None
    """What has become of the flag: one of the states in docs/scoring.md, such as sent or worked."""
    list: int | None
    """The run's list, if it wrote one."""
    reasons: tuple[str, ...]
    problem: str | None
    columns: dict[str, Any]
    """Its whole row in that run's output."""

    @property
    def outcome(self) -> str:
        """Whether it was flagged, and what became of that, in words."""
        outcome = f"flagged for {self.flag}" if self.flag else self.problem or "not flagged"
        return f"{outcome}; {_STATES[self.state].format(self.list)}" if self.state else outcome

    def lines(self) -> Iterator[str]:
        outcome = self.outcome
        when = self.scored_at.isoformat(timespec="seconds")
        case = " of ".join(filter(None, [self.case, self.period]))
        yield f"{when}, {self.file}, version {self.version}{f', case {case}' if case else ''}: {outcome}"
        yield from (f"  {reason}" for reason in self.reasons)


def control_cases_needed(classes: Mapping[str, ClassResult]) -> dict[str, int]:
    """By class, the audited random cases that put its recall within ten points, with 95% confidence.

    If one case in ten is an error and the model finds a third of those, that takes 86 errors, or 860 cases.
    """
    needed = {}
    for name, result in classes.items():
        if result.error_rate and result.recall is not None:
            # Near 0 or 1 the normal approximation would promise too much.
            recall = min(max(result.recall, RECALL_MARGIN), 1 - RECALL_MARGIN)
            errors = recall * (1 - recall) * (_Z / RECALL_MARGIN) ** 2
            needed[name] = 10 * math.ceil(errors / result.error_rate / 10)
    return needed
