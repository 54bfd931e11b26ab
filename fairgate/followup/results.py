"""The results of `sample` and `findings`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fairgate.core.records import Displayable, Record
from fairgate.gate.results import Check, Finding, SizeOutlook, Verdict
from fairgate.storage.casework_figures import Casework

if TYPE_CHECKING:
    import pandas as pd

_NAMED_ROWS = 5


class SampleResult(Displayable, Record):
    """The result of `sample`: a sample that was drawn, or what samples of several sizes would settle."""

    version: int
    """The version that the sample tests."""
    caseload: int
    """The number of cases to draw from, with one for each person."""
    flagged: int
    """The number of flagged cases in the sample or, if none was drawn, in the caseload."""
    sample: int | None = None
    """The sample's number, or None if nothing was drawn."""
    cases: int = 0
    """The number of cases that were drawn."""
    out: str | None = None
    """The path of the auditors' sheet."""
    open_checks: int | None = None
    """The number of checks of wrong flags that are not settled. None if a sample was drawn."""
    sizes: tuple[SizeOutlook, ...] = ()
    """What a sample of each size would probably settle, if none was drawn."""
    notes: tuple[str, ...] = ()
    """Remarks on the caseload and the draw."""

    def lines(self) -> Iterator[str]:
        if self.sample is None:
            yield from self._outlook()
        else:
            drawn = f"{self.cases:,} of {self.caseload:,} cases"
            yield f"Sample {self.sample} for version {self.version}: {drawn}."
            yield f"Sheet for the auditors: {self.out}"
            yield f"Give their results with `fairgate findings FILE --sample {self.sample}`."
        yield from self.notes

    def _outlook(self) -> Iterator[str]:
        yield f"Version {self.version} flags {self.flagged:,} of these {self.caseload:,} cases."
        if not self.open_checks:
            yield "No check of wrong flags is open, so a sample is not needed to settle one."
            return
        yield f"Open checks of wrong flags: {self.open_checks}. A sample would probably settle:"
        yield f"{'audits':>8}  {'cleared if fair':>15}  {'chance of all':>13}  {'failed if doubled':>17}"
        for each in self.sizes:
            yield (
                f"{each.audits:>8,}  {each.likely_cleared:>15}  {each.chance_all_cleared:>13.0%}  "
                f"{each.likely_to_show_doubling:>17}"
            )
        if not any(each.likely_cleared or each.likely_to_show_doubling for each in self.sizes):
            yield "No sample of this caseload is likely to settle one. They are then for the signer."
        yield "These are estimates, and nothing was drawn. To draw, add --audits N and --out FILE."


class FindingsResult(Displayable, Record):
    """The result of `findings`: how the file's rows were matched, and what they show about the model."""

    file: str
    """The name of the file of results."""
    sample: int | None
    """The follow-up sample's number, or None for investigators' findings."""
    matched: int
    """The number of rows whose case was found, including pending ones."""
    unmatched: int
    """The number of rows that match no case, and were left out."""
    unmatched_rows: tuple[int, ...]
    """Their row numbers in the file."""
    pending: int
    """The number of matched rows that have no result yet."""
    new: int
    """The number of cases that got their first result."""
    corrected: int
    """The number of cases whose earlier result changed."""
    appeals: int = 0
    """The number of cases whose appeal is new or has been ruled on."""
    outstanding: int
    """The number of sampled cases, or sent flags, that still have no result."""
    version: int | None = None
    """The version that the verdict is about."""
    verdict: Verdict | None = None
    """The gate's verdict, or None while the results do not count as evidence."""
    checks: tuple[Check, ...] = ()
    """Every check behind the verdict."""
    findings: tuple[Finding, ...] = ()
    """The points that the report raises."""
    cleared: tuple[str, ...] = ()
    """The checks that were open at the decision and now pass."""
    still_open: tuple[str, ...] = ()
    """The checks that are still not settled. For a sample, only those that are not among `findings`."""
    casework: tuple[Casework, ...] = ()
    """For investigators' findings, the figures of each version that sent one of the file's cases."""
    notes: tuple[str, ...] = ()
    """Hit rates, warnings and the next step, in words."""
    report: str | None = None
    """The path of the report."""

    def lines(self) -> Iterator[str]:
        yield (
            f"{self.file}: {self.matched:,} rows matched: {self.new:,} new, {self.corrected:,} corrected, "
            f"{self.pending:,} pending. Outstanding: {self.outstanding:,}."
        )
        if self.appeals:
            yield f"Appeals that are new, or have been ruled on: {self.appeals:,}."
        if self.unmatched:
            rows = ", ".join(map(str, self.unmatched_rows[:_NAMED_ROWS]))
            more = ", ..." if self.unmatched > _NAMED_ROWS else ""
            cases = f"case of sample {self.sample}" if self.sample else "case that was flagged"
            yield (
                f"Left out, as they match no {cases}, or it was erased: {self.unmatched:,} "
                f"(row {rows}{more})."
            )
        if self.verdict:
            yield f"Version {self.version}: {self.verdict.upper()}"
        yield from (f"- [cleared] {line}" for line in self.cleared)
        yield from (f"- [open] {line}" for line in self.still_open)
        for finding in self.findings:
            yield f"- [{finding.leads_to}] {finding.title}."
            yield f"  {finding.message}"
        yield from self.notes
        if self.report:
            yield f"Report: {self.report}"

    def _table(self) -> "pd.DataFrame":
        """Return the checks that kept the verdict from being `pass`."""
        import pandas as pd

        shown = {"test", "class_", "attribute", "group", "value", "low", "high", "status", "leads_to"}
        return pd.DataFrame(
            [each.model_dump(include=shown) for each in self.checks if each.leads_to != "pass"]
        )
