"""What `sample` and `findings` answer."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fairgate.core.display import Shown
from fairgate.core.records import Record
from fairgate.gate.results import Check, Finding, Verdict

if TYPE_CHECKING:
    import pandas as pd

_NAMED_ROWS = 5


class FindingsResult(Shown, Record):
    file: str
    sample: int | None
    matched: int
    unmatched: int
    unmatched_rows: tuple[int, ...]
    pending: int
    new: int
    corrected: int
    outstanding: int
    """Cases of the sample, or flags that were sent, that have no result yet."""
    version: int | None = None
    verdict: Verdict | None = None
    """None while the results only describe, and settle nothing."""
    checks: tuple[Check, ...] = ()
    findings: tuple[Finding, ...] = ()
    """The points of the report."""
    cleared: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    report: str | None = None

    def lines(self) -> Iterator[str]:
        yield (
            f"{self.file}: {self.matched:,} rows matched: {self.new:,} new, {self.corrected:,} corrected, "
            f"{self.pending:,} pending. Outstanding: {self.outstanding:,}."
        )
        if self.unmatched:
            rows = ", ".join(map(str, self.unmatched_rows[:_NAMED_ROWS]))
            more = ", ..." if self.unmatched > _NAMED_ROWS else ""
            cases = f"case of sample {self.sample}" if self.sample else "flag that was sent"
            yield f"Left out, as they match no {cases}: {self.unmatched:,} (row {rows}{more})."
        if self.verdict:
            yield f"Version {self.version}: {self.verdict.upper()}"
        yield from (f"- [cleared] {line}" for line in self.cleared)
        yield from (f"- [{each.leads_to}] {each.title}. {each.message}" for each in self.findings)
        yield from self.notes
        if self.report:
            yield f"Report: {self.report}"

    def _table(self) -> "pd.DataFrame":
        """The checks that kept the verdict from being `pass`."""
        import pandas as pd

        shown = {"test", "class_", "attribute", "group", "value", "low", "high", "status", "leads_to"}
        return pd.DataFrame([each.model_dump(include=shown) for each in self.checks if each.leads_to != "pass"])
