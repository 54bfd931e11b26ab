"""What scoring gives back."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from fairgate.core.display import Shown
from fairgate.core.records import Record


class ScoreResult(Shown, Record):
    rows: int
    version: int
    flagged: dict[str, int]
    control: int
    not_served: int
    unreadable: int
    blank: tuple[str, ...]
    """Required features that no row has a value for."""
    out: str

    def lines(self) -> Iterator[str]:
        yield f"Version {self.version} scored {self.rows:,} rows into {self.out}"
        counts = {f"flagged for {name}": count for name, count in self.flagged.items()}
        counts["in the control sample"] = self.control
        counts["not served"] = self.not_served
        counts["unreadable"] = self.unreadable
        yield from (f"  {count:,} {label}" for label, count in counts.items() if count)
        if self.blank:
            yield f"Blank in every row: {', '.join(self.blank)}. Check the export before you use the flags."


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
