"""The counts that each scoring run stores. They are apart from the other records because they need pandas."""

from fairgate.core.records import Record
from fairgate.gate.follow_up import CellCounts


def group_column(attribute: str) -> str:
    """Return the column in which a run's referrals keep each flag's group."""
    return f"@group {attribute}"


class RunCounts(Record):
    """One scoring run's cases, by the attributes that its file had."""

    cases: CellCounts
    """All scored cases, by the model's flag, whether or not it was sent."""
    sent: CellCounts
    """The flags that were not held back."""
    marked: CellCounts
    """The sent flags that must be worked."""
    must_work: float
    """The probability that a sent flag was marked as must-work."""
