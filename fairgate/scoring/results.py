"""The results of scoring, of a trial and of withdrawing a list, and how each is shown."""

import math
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from fairgate.core.errors import Cause
from fairgate.core.records import Displayable, Record
from fairgate.gate.results import ClassResult
from fairgate.gate.wording import display_name
from fairgate.promotion.terms import not_in_force_note
from fairgate.storage.database import Documents
from fairgate.storage.workspace import Workspace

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
    """The case's period, as a date or a year."""
    flag: str
    """The class for which it was flagged."""
    list: int
    """The number of the first list that had it."""
    row: int
    """Its row in that list's file of cases."""

    def __str__(self) -> str:
        case = self.case or f"row {self.row}"
        return f"{case}{f' ({self.period})' if self.period else ''}: {self.flag}, sent on list {self.list}"


class ListWithdrawal(Displayable, Record):
    """The result of withdrawing a list."""

    list: int
    """The list's number."""
    version: int
    """The model version that made the list."""
    withdrawn: int
    """The number of flags that investigators should drop."""
    withdrawn_cases: tuple[WithdrawnFlag, ...]
    """Those flags: the list's open ones, apart from any that another list also has."""
    worked: int
    """The number of its flags that have a result. They stay on record, and their people still rest."""
    out: str | None
    """The file of withdrawn flags, if one was written."""

    def lines(self) -> Iterator[str]:
        yield f"List {self.list} is withdrawn. Flags that investigators should drop: {self.withdrawn:,}."
        yield from [f"They are in {self.out}"] if self.out else (f"  {each}" for each in self.withdrawn_cases)
        if self.worked:
            yield f"Flags that were worked already, and stay on record: {self.worked:,}."
        yield "To send flags in their place, score the right file and any later one with --worklist."


class ScoreResult(Displayable, Record):
    """The summary of a scoring run.

    The counts of sent, held back and withdrawn flags are 0 unless the run wrote a worklist.
    """

    rows: int
    """The number of rows in the file."""
    version: int
    """The model version that scored them."""
    flagged: dict[str, int]
    """The number of flags, by class."""
    control: int
    """The number of cases in the control sample."""
    not_served: int
    """Rows that were not scored because they are outside `serves`."""
    unreadable: int
    """Rows that were not scored because they are bad."""
    erased: int
    """Rows that were not scored because a purge has erased the id or set an age limit."""
    blank: tuple[str, ...]
    """Required features that no row has a value for."""
    out: str | None
    """Where the scores were written."""
    worklist: str | None
    """Where the worklist was written."""
    list: int | None
    """The worklist's number. Without a worklist this is None, and nothing is sent or withdrawn."""
    sent: int = 0
    """The flags on the worklist."""
    already_sent: int = 0
    """Flags on the worklist that are still open from an earlier list."""
    held_back: int = 0
    """Flags that were left off the worklist because the person is resting."""
    held_by_list: int | None = None
    """The earlier list that holds back most flags, if none of their classes has a flag to send."""
    over_limit: int = 0
    """Flags that were left off the worklist, as `worklist.limit` had no room for them."""
    closed: int = 0
    """Flags that were left off the worklist, as their case has a result."""
    withdrawn: int = 0
    """Open flags of earlier lists whose cases this file has, and that it does not give."""
    withdrawn_cases: Annotated[tuple[WithdrawnFlag, ...], Field(repr=False)] = ()
    """The withdrawn flags. They identify claimants, so the printed summary leaves them out."""
    withdrawn_file: str | None
    """Where the withdrawn flags were written."""
    must_work: int = 0
    """Flags on the worklist that are marked to be worked whatever their rank."""
    rest_days: int
    """The rest period that applied, from `worklist.rest_days`."""
    flagged_before: int = 0
    """Flags on the worklist whose person an earlier list flagged for another period."""
    control_list: str | None
    """Where the control list was written."""
    control_needed: dict[str, int]
    """By class, how many audited control cases estimate its recall to within 10 points."""
    released: tuple[Cause, ...]
    """The causes for which the file would have been held, had a reviewer not released it."""
    unchecked: tuple[str, ...]
    """What the check before release could not test."""
    not_in_force: tuple[str, ...] = ()
    """The settings that were edited since the champion was signed, and that wait for a new version."""
    warnings: tuple[str, ...]
    """Problems with the file or the config that did not stop the run."""

    def cautions(self) -> Iterator[str]:
        """Yield the warnings that a person should read before using the flags."""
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
    """The file's name."""
    version: int
    """The only model version for which the release holds."""
    causes: tuple[Cause, ...]
    """Why the file was held."""

    def lines(self) -> Iterator[str]:
        yield f"{self.file} is released for version {self.version}, although:"
        yield from (f"- {cause.message}" for cause in self.causes)
        yield "Score it again. If it is in the inbox, the next scheduled run does so."


class KeptScore(Displayable, Record):
    """One case's score in one run."""

    scored_at: datetime
    """When the run was recorded."""
    file: str
    """The name of the file that was scored."""
    version: int
    """The model version that scored it."""
    case: str | None
    """The case's id."""
    period: str | None
    """The case's period, as a date or a year."""
    flag: str | None
    """The class for which it was flagged, or None."""
    state: str | None
    """What has become of the flag: one of the states in docs/scoring.md, such as sent or worked."""
    list: int | None
    """The number of the run's list, if it wrote one."""
    reasons: tuple[str, ...]
    """The main reasons for the flag."""
    problem: str | None
    """Why the row was not scored, if it was not."""
    columns: dict[str, Any]
    """Its whole row in that run's output."""

    @property
    def outcome(self) -> str:
        """A phrase that says whether the case was flagged, and what became of the flag."""
        outcome = f"flagged for {self.flag}" if self.flag else self.problem or "not flagged"
        return f"{outcome}; {_STATES[self.state].format(self.list)}" if self.state else outcome

    def lines(self) -> Iterator[str]:
        when = self.scored_at.isoformat(timespec="seconds")
        case = " of ".join(filter(None, [self.case, self.period]))
        yield f"{when}, {self.file}, version {self.version}{f', case {case}' if case else ''}: {self.outcome}"
        yield from (f"  {reason}" for reason in self.reasons)


def control_cases_needed(classes: Mapping[str, ClassResult]) -> dict[str, int]:
    """Return, by class, how many random audits estimate recall to within 10 points at 95% confidence.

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


if TYPE_CHECKING:
    import pandas as pd


class Figure(Record):
    """An estimate (`value`) with its 95% confidence interval. A ratio's `high` is None if it is unbounded."""

    value: float
    low: float
    high: float | None

    def __format__(self, pattern: str) -> str:
        high = "no limit" if self.high is None else format(self.high, pattern)
        return f"{self.value:{pattern}} ({self.low:{pattern}} to {high})"


class GroupFlags(Record):
    """One version's flags for one class, in one group."""

    version: int
    class_: str = Field(alias="class")
    attribute: str
    group: str
    reference: str | None
    cases: int
    flagged: int
    rate: Figure
    ratio: Figure | None
    """Its rate divided by the reference group's. None for that group, or if that group has no flag."""
    audited_ratio: float | None
    """The same ratio in the version's report."""


class Overlap(Record):
    """The numbers of cases that the tried version, the champion or both flag for one class."""

    both: int
    only_version: int
    only_champion: int


class Trial(Displayable, Record):
    """The flags that a version would give a file, as counts that identify no case.

    If the file has weights, rates are weighted and counts are of rows.
    """

    file: str
    """The name of the file."""
    at: datetime
    """When the trial ran."""
    version: int
    """The version that was tried."""
    champion: int | None = None
    """The champion that it was compared with, unless that is the same version."""
    cases: int = 0
    """The number of cases that the version serves."""
    flagged: dict[str, int] = {}
    """The number of flags, by class."""
    rates: dict[str, Figure] = {}
    """The share of cases flagged, by class."""
    champion_flagged: dict[str, int] = {}
    """The champion's number of flags, by class."""
    champion_rates: dict[str, Figure] = {}
    """The champion's share of cases flagged, by class."""
    groups: tuple[GroupFlags, ...] = ()
    """Each version's flags in each group."""
    overlap: dict[str, Overlap] = {}
    """How the two versions' flags overlap, by class."""
    notes: tuple[str, ...] = ()
    """Caveats about the file and the comparison."""
    problem: str | None = None
    """Why a scheduled trial could not be run."""

    def of_champion(self, row: GroupFlags) -> GroupFlags | None:
        """Return the champion's figures for the same class and group."""
        wanted = (self.champion, row.class_, row.attribute, row.group)
        return next((g for g in self.groups if (g.version, g.class_, g.attribute, g.group) == wanted), None)

    def lines(self) -> Iterator[str]:
        if self.problem:
            yield f"Version {self.version} could not be tried on {self.file}. {self.problem}"
            return
        beside = f", beside version {self.champion}" if self.champion else ""
        yield f"Trial of version {self.version} on {self.cases:,} cases of {self.file}{beside}."
        for name in self.flagged | self.champion_flagged:
            yield f"{display_name(name)}:"
            yield from self._version_lines(self.version, name, self.flagged, self.rates)
            if self.champion:
                yield from self._version_lines(
                    self.champion, name, self.champion_flagged, self.champion_rates
                )
                shared = self.overlap[name]
                yield (
                    f"  Both flag {shared.both:,}; only version {self.version}, {shared.only_version:,}; "
                    f"only version {self.champion}, {shared.only_champion:,}."
                )
        yield from (f"- {note}" for note in self.notes)

    def _version_lines(
        self, version: int, name: str, flagged: dict[str, int], rates: dict[str, Figure]
    ) -> Iterator[str]:
        if name not in flagged:
            yield f"  Version {version} does not look for this error."
            return
        yield f"  Version {version} flags {flagged[name]:,}: {rates[name]:.1%}"
        for row in self.groups:
            if (row.version, row.class_) == (version, name):
                ratio = f", {row.ratio:.2f} times the rate of {row.reference}" if row.ratio else ""
                yield f"    {display_name(row.attribute)}, {row.group}: {row.rate:.1%}{ratio}"

    def _table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.json_normalize([row.model_dump() for row in self.groups])


def kept_trials(workspace: Workspace, version: int) -> Documents[Trial]:
    """Return the store of a version's scheduled trials, which are keyed by file name."""
    return Documents(workspace.database, f"trial-{version}", Trial)
