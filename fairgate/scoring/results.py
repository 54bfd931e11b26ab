"""What scoring gives back."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from fairgate.core.display import Shown
from fairgate.core.errors import Cause
from fairgate.core.records import Record


class ScoreResult(Shown, Record):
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
    sent: int
    """The flags that a worklist has: all but those held back."""
    held_back: int
    withdrawn: int
    """Flags that an earlier run sent for these same cases, and that this one does not give."""
    must_work: int
    """Of those sent, the ones that are marked to be worked whatever their rank."""
    rest_days: int
    flagged_before: int
    """Of those sent."""
    control_list: str | None
    control_needed: dict[str, int]
    """By class, the audited control cases that put its recall within ten points."""
    released: tuple[Cause, ...]
    """The causes for which the file would have been held, had a reviewer not released it."""
    unchecked: tuple[str, ...]
    warnings: tuple[str, ...]

    def cautions(self) -> Iterator[str]:
        """What a person should know before they use the flags."""
        yield from (f"Released by a reviewer, although: {cause.message}" for cause in self.released)
        if self.withdrawn:
            yield (
                f"Flags sent earlier for these cases that no longer stand: {self.withdrawn:,}. "
                "Take that worklist back from the investigators, and give them this run's."
            )
        if self.erased:
            yield f"Rows left out, as a purge has erased the id or set an age limit: {self.erased:,}."
        if self.blank:
            yield f"Blank in every row: {', '.join(self.blank)}. Check the export before you use the flags."
        yield from (f"Warning: {warning}" for warning in self.warnings)
        yield from self.unchecked

    def lines(self) -> Iterator[str]:
        scored = f"Version {self.version} scored {self.rows:,} rows"
        yield f"{scored} into {self.out}" if self.out else scored
        counts = {f"flagged for {name}": count for name, count in self.flagged.items()}
        counts["in the control sample"] = self.control
        counts["not served"] = self.not_served
        counts["unreadable"] = self.unreadable
        yield from (f"  {count:,} {label}" for label, count in counts.items() if count)
        if self.worklist:
            yield f"Worklist of {self.sent:,} cases: {self.worklist}"
            yield f"  {self.must_work:,} marked to be worked whatever their rank"
            yield f"  {self.flagged_before:,} of them flagged before"
            yield f"  {self.held_back:,} held back, as the person was sent within {self.rest_days} days"
        if self.control_list:
            yield f"Control list: {self.control_list}"
        if self.control_needed:
            needs = ", ".join(f"{cases:,} for {name}" for name, cases in self.control_needed.items())
            yield f"Audited control cases that put recall within 10 points, over any number of runs: {needs}."
        yield from self.cautions()


class Release(Shown, Record):
    """A reviewer's release of a held file."""

    file: str
    version: int
    causes: tuple[Cause, ...]

    def lines(self) -> Iterator[str]:
        yield f"{self.file} is released for version {self.version}, although:"
        yield from (f"- {cause.message}" for cause in self.causes)
        yield "Score it again. If it is in the inbox, the next scheduled run does so."


class KeptScore(Shown, Record):
    """One case's score in one run."""

    scored_at: datetime
    file: str
    version: int
    flag: str | None
    reasons: tuple[str, ...]
    problem: str | None
    columns: dict[str, Any]
    """Its whole row in that run's output."""

    def lines(self) -> Iterator[str]:
        outcome = f"flagged for {self.flag}" if self.flag else self.problem or "not flagged"
        when = self.scored_at.isoformat(timespec="seconds")
        yield f"{when}, {self.file}, version {self.version}: {outcome}"
        yield from (f"  {reason}" for reason in self.reasons)
