"""What became of the flags that were sent to investigators: counts and rates, never a case."""

from fairgate.core.records import Record
from fairgate.gate.follow_up import CellCounts


def group_column(attribute: str) -> str:
    """The name under which a run's referrals keep each flag's group."""
    return f"@group {attribute}"


class RunCounts(Record):
    """One scoring run's cases, by the attributes that its file had."""

    cases: CellCounts
    """All that were scored, by the model's flag, whether or not it was sent."""
    sent: CellCounts
    """The flags that were not held back."""
    marked: CellCounts
    """The sent flags that must be worked."""
    must_work: float
    """The chance that each had of being marked."""
