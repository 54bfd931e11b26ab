"""The results that the API returns. Most print as the command would, and some add a table in a notebook."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from fairgate.api.alerts import AlertView
from fairgate.core.errors import Cause
from fairgate.core.records import Displayable, Record
from fairgate.gate.audit_results import ProcessAssessment
from fairgate.gate.decision import Decision
from fairgate.gate.disparity import sort_by_harm
from fairgate.gate.practice import PracticeComparison
from fairgate.gate.results import Assessment, Check
from fairgate.gate.wording import TEST_NAMES
from fairgate.intake.results import BatchResult
from fairgate.model.results import Mitigation
from fairgate.ops.status import Service, SuspensionInForce, describe_service
from fairgate.promotion import signatures
from fairgate.promotion.rules import Standing
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.results import Trial, kept_trials
from fairgate.storage.events import Actor, Entry
from fairgate.storage.workspace import Snapshot

if TYPE_CHECKING:
    import pandas as pd

_NAMED_ROWS = 5
_LONGEST_LIST = 5000
_LONGEST_POINT = 30
"""In words."""
_ROW_KINDS = {
    "rows": "audits, with repeats and earlier versions",
    "quarantine": "quarantine files",
    "caseloads": "caseloads",
    "scores": "kept scores",
    "flags": "what is kept of flags, for worklists and notices",
    "samples": "follow-up samples",
    "findings": "findings",
}


class Batches(Displayable, list[BatchResult]):
    """A list with one result for each file of audits."""

    @property
    def refused(self) -> "Batches":
        """The results of the files that were refused."""
        return Batches(batch for batch in self if batch.status == "refused")

    def to_frame(self) -> "pd.DataFrame":
        """Return a DataFrame with one row for each file."""
        import pandas as pd

        columns = ["file", "status", "batch", "rows_read", "rows", "quarantined", "repeated", "replaced"]
        return pd.DataFrame([batch.model_dump() for batch in self], columns=columns)

    def lines(self) -> Iterator[str]:
        for batch in self:
            yield _batch_line(batch)
            yield from (f"  {line}" for line in (*batch.problems, *batch.notes))
            if batch.quarantine_file:
                yield f"  Quarantine: {batch.quarantine_file}"
                yield "  Correct those rows in a copy of that file, and ingest the copy."
            elif any(each.count > _NAMED_ROWS for each in batch.faults):
                yield from ["  The report lists every bad row."] if batch.report else _every_bad_row(batch)
            if batch.report:
                yield f"  Report: {batch.report}"


def _every_bad_row(batch: BatchResult) -> Iterator[str]:
    yield "  Every bad row:"
    for each in batch.faults:
        rows = each.rows
        if len(rows) > _LONGEST_LIST:
            rows = (
                f"{rows[:_LONGEST_LIST].rpartition(',')[0]}, ... (the rest are under `faults`, with --json)"
            )
        yield f"  - {each.fault}: {rows}"


def _batch_line(batch: BatchResult) -> str:
    line = f"{batch.file} (source {batch.source})" if batch.source else batch.file
    line += f": {batch.status} (batch {batch.batch})" if batch.batch else f": {batch.status}"
    counts = {
        "rows stored" if batch.batch else "rows are valid": batch.rows,
        "quarantined": batch.quarantined,
        "left out as erased": batch.erased,
        "stored before": batch.repeated,
        "replace earlier rows": batch.replaced,
        "pending": batch.pending,
        "not random": batch.not_random,
    }
    details = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
    return f"{line}; {details}" if details else line


class Signing(Service):
    """The state of service after an approval or a resumption."""

    accepted: tuple[str, ...] = ()
    """The points that an approval accepts."""
    lifted: tuple[SuspensionInForce, ...] = ()

    def lines(self) -> Iterator[str]:
        if self.accepted:
            yield "Your signature accepts:"
            points = tuple(map(_shorten, self.accepted))
            yield from (f"- {point}" for point in points)
            if points != self.accepted:
                yield "The ledger has each point in full, and so does the version's page on the review site."
        yield from (f"Lifted: {suspension}" for suspension in self.lifted)
        yield from super().lines()


class Retest(Service):
    """The state of service after a retest, with the champion's latest result."""

    years_met: tuple[int, ...]
    """The years after its test year on whose audits the champion has been tested."""
    failed: bool
    """Whether it failed a block check on them."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Retest":
        latest = snapshot.state.latest.get((snapshot.state.champion or 0, "later_audits"))
        years, failed = (latest.years, latest.failed) if latest else ((), False)
        return cls(**dict(describe_service(snapshot)), years_met=years, failed=failed)

    def lines(self) -> Iterator[str]:
        champion, *rest = super().lines()
        yield champion
        if self.failed:
            yield "It FAILED its latest test on the stored audits."
        elif self.years_met:
            years = ", ".join(map(str, self.years_met))
            yield f"It has met the audits of {years}, and failed no block check."
        elif self.champion and not self.untested:
            yield "No audit later than its test year is stored, so there was nothing to test it on."
        yield from rest


class Monitoring(Displayable, Record):
    """The alerts, figures and reports from monitoring one file of cases."""

    file: str
    cases: int
    files: int
    """How many files of the same month, this one included, were added together for the `ratios`."""
    version: int | None
    alerts: tuple[AlertView, ...]
    """The alerts that this file raised or made worse."""
    ongoing: tuple[AlertView, ...]
    """Earlier alerts that are still open."""
    cleared: tuple[AlertView, ...]
    untested: tuple[str, ...]
    """What could not be tested, and why."""
    reports: tuple[str, ...]
    """The paths of the summary, of Evidently's charts and of any test on audits of the same days."""
    flag_rates: dict[str, float]
    expected_recall: dict[str, float]
    realised_recall: dict[str, float]
    ratios: dict[str, float]
    """Each group's flag rate divided by its reference group's."""
    outside_limits: dict[str, str]
    """The ratios that are outside the limits but raised no alert, each with the reason."""
    against: str
    """A description of what the cases were compared with."""

    def lines(self) -> Iterator[str]:
        yield f"{self.file}: {self.cases:,} cases, new alerts: {len(self.alerts)}"
        yield f"Compared with {self.against}."
        if self.files > 1:
            yield f"Groups were compared in all {self.files} files of its period together."
        yield from (f"{each.number}. [{each.severity}] {each.kind}: {each.message}" for each in self.alerts)
        yield from (f"{each.number}. [still open] {each.kind}: {each.subject}" for each in self.ongoing)
        yield from (
            f"{each.number}. [cleared] {each.kind}: {each.subject}. {each.message}" for each in self.cleared
        )
        if self.ongoing:
            yield "An alert is open until enough cases show that its cause is gone, or until `alerts close`."
        if self.outside_limits:
            yield "Outside the limits, but raising no alert (the summary says why):"
            yield from (
                f"- {name}: {self.ratios[name]:.2f} times the reference group" for name in self.outside_limits
            )
        yield from (f"Not tested. {each}" for each in self.untested)
        titles = ("Summary", "Charts", "Audits of this time")
        yield from (f"{title}: {place}" for title, place in zip(titles, self.reports, strict=False))
        if self.alerts:
            yield "Read the summary. Then say that you are dealing with an alert: `fairgate alerts ack N`."


class ClosedYear(Displayable, Record):
    """A year that has been marked as complete."""

    closed: int
    lacks: tuple[str, ...]
    """The conditions of a complete year that it did not meet."""

    def lines(self) -> list[str]:
        note = f" Note: {'; '.join(self.lacks)}." if self.lacks else ""
        return [f"{self.closed} is closed.{note}"]


class Erasure(Displayable, Record):
    """The rows that a purge erased or, in a dry run, would erase."""

    erased: int
    erased_from: dict[str, int]
    """The rows erased, by folder of the store."""
    kept_under_hold: int
    dry_run: bool
    ids_as_spelt: int = 0
    """How many ids were matched exactly, because a stored file also has them with other leading zeros."""
    worklist_tables: tuple[str, ...] = ()
    """The tables in your own database that lists were written to. A purge does not change them."""

    @property
    def by_kind(self) -> dict[str, int]:
        """The same counts as `erased_from`, labelled for a reader."""
        return {_ROW_KINDS[folder]: count for folder, count in self.erased_from.items()}

    def lines(self) -> Iterator[str]:
        yield f"{'Rows that would be erased' if self.dry_run else 'Rows erased'}: {self.erased:,}"
        yield from (f"  {count:,} of {kind}" for kind, count in self.by_kind.items())
        yield f"Rows kept under a hold: {self.kept_under_hold:,}"
        if not self.erased and not self.kept_under_hold:
            yield "No stored row matches. Check the id or the date."
        if self.ids_as_spelt:
            yield (
                f"Ids matched only as you spelt them: {self.ids_as_spelt:,}. One file also has the number "
                "with other leading zeros, which was taken for another case. If it is not, purge that too."
            )
        if self.worklist_tables:
            yield (
                "Worklists were also written to these tables in your database: "
                f"{', '.join(self.worklist_tables)}. A purge does not change them. Erase the cases there too."
            )
        if not self.dry_run:
            yield "Such rows will be left out of later files too. `fairgate readmit` ends that."


class Hold(Displayable, Record):
    """A legal hold that has been placed."""

    hold: int
    """Its number."""
    rows: int
    """How many stored rows it covers."""

    def lines(self) -> list[str]:
        if self.rows:
            return [f"Hold {self.hold} is in force. Stored rows that it covers: {self.rows:,}."]
        return [f"Hold {self.hold} is in force. It covers no stored row yet: check the id or year."]


class HeldFile(Record):
    """A file of cases that looked broken, and has not been scored or mended since."""

    file: str
    file_hash: str
    causes: tuple[Cause, ...]
    released_by: str | None


class SampleProgress(Record):
    """A follow-up sample, and how many of its results have come in."""

    sample: int
    version: int
    file: str
    drawn: datetime
    cases: int
    results: int

    @property
    def outstanding(self) -> int:
        """How many of its cases have no result yet."""
        return self.cases - self.results


class FollowUpProgress(Record):
    """One model's versions and samples, oldest first.

    A model that awaits a signature gets a new version each time that results come in.
    """

    versions: tuple[int, ...]
    samples: tuple[SampleProgress, ...]
    obstacle: str | None
    """Why no sample can be drawn for the version that was asked about."""


class DecisionResult(Displayable, Decision):
    """A version's decision, with its standing today.

    `promoted` and `obstacle` also describe today, so they can differ from the report.
    """

    standing: Standing
    report: str
    report_hash: str

    @classmethod
    def of(cls, version: ModelVersion) -> "DecisionResult":
        state, report = version.snapshot.state, version.recorded.report
        can_be_blocked = (
            version.standing in ("pending", "superseded", "failed") and version.recorded.verdict != "fail"
        )
        now = {
            "promoted": version.number in state.promotions,
            "obstacle": signatures.why_nobody_can_sign(version) if can_be_blocked else None,
            "standing": version.standing,
            "report": version.snapshot.files.locate(report),
            "report_hash": report.sha256,
        }
        return cls.model_validate(dict(version.decision) | now)

    def lines(self) -> Iterator[str]:
        yield f"Version {self.version}: {self.verdict.upper()} ({self.origin}, tested on {self.test_year})"
        yield from self._class_table()
        yield from finding_lines(self)
        yield from (f"- {line}" for line in (*self.signature_reasons, *self.notes))
        for gap in self.gaps:
            yield f"- The gap for “{gap.group}” comes mainly from {next(iter(gap.drivers))}."
        if self.mitigation:
            yield from _mitigation_lines(self.mitigation)
        if self.champion and self.champion.suspended:
            yield "- The champion is suspended."
        yield f"Report: {self.report}"
        yield self._outcome()
        can_settle = any(each.to_clear or each.to_show_doubling for each in self.prospects)
        if can_settle and self.standing == "pending":
            yield f"More audits can settle its wrong flags: see `fairgate sample {self.version} CASELOAD`."
        if self.failed_blocks and not (self.submitted or self.mitigation):
            yield "To look for a fairer model, run `fairgate retrain --mitigate`."

    def _class_table(self) -> list[str]:
        classes = self.classes.values()
        practice = {each.class_: _against_practice(each) for each in self.practice}
        columns = {
            "Class": list(self.classes),
            "Flagged": [_figure(each.flagged, ".1%") for each in classes],
            "Errors found": [_figure(each.recall, ".1%") for each in classes],
            "Money found": [_figure(each.money_found, ".1%") for each in classes],
            "AUC": [_figure(each.auc, ".3f") for each in classes],
            "Against today's practice": [practice.get(name, "") for name in self.classes],
        }
        return _text_table({title: cells for title, cells in columns.items() if any(cells)})

    def _outcome(self) -> str:
        if self.obstacle:
            return self.obstacle
        outcomes = {
            "pending": f"It needs a signature: `fairgate approve {self.version} --reason ...`, or `reject`.",
            "failed": "It was not promoted, and cannot be approved.",
            "champion": "It is the champion.",
        }
        return outcomes.get(self.standing, f"It is {self.standing}.")

    def _table(self) -> "pd.DataFrame":
        """Return the checks that kept the verdict from being `pass`."""
        checks = self.to_frame()
        columns = ["test", "class", "attribute", "group", "value", "low", "high", "status", "leads_to"]
        return checks.loc[checks["leads_to"] != "pass", columns]


@dataclass(frozen=True, repr=False)
class Review(Displayable):
    """What a reviewer should know before signing for a version."""

    decision: DecisionResult
    points: list[str]
    """What an approval accepts: the report's open points, and any failure since."""
    obstacle: str | None
    """Why this person cannot approve it now."""
    signature: Entry | None
    blocked: bool = False
    """Whether the obstacle stops every other reviewer too."""
    trials: tuple[Trial, ...] = ()
    """What the version would have flagged in the inbox's files while it waited, newest first."""

    @classmethod
    def of(cls, version: ModelVersion, actor: Actor) -> "Review":
        for_all = for_this_person = None
        if version.standing in ("pending", "superseded"):
            for_all = signatures.why_nobody_can_sign(version)
            for_this_person = signatures.why_someone_else_must_sign(version, actor)
        trials = kept_trials(version.snapshot.workspace, version.number).all()
        return cls(
            decision=DecisionResult.of(version),
            points=version.points_to_accept,
            obstacle=for_all or for_this_person,
            signature=version.snapshot.state.signature_of(version.number),
            blocked=for_all is not None,
            trials=tuple(sorted(trials, key=lambda trial: (trial.at, trial.file), reverse=True)),
        )

    def lines(self) -> Iterator[str]:
        decision = self.decision
        yield f"Version {decision.version}: {decision.verdict.upper()}, {decision.standing}"
        if self.obstacle:
            yield self.obstacle
        elif decision.standing == "pending":
            yield "An approval accepts:"
            yield from (f"{place}. {point}" for place, point in enumerate(self.points))
        for trial in self.trials[:1]:
            yield from trial.lines()
        if self.signature:
            yield f"Signed by {self.signature.actor.name} on {self.signature.at:%Y-%m-%d}."
        yield f"Report: {decision.report}"


def finding_lines(result: Assessment | ProcessAssessment) -> Iterator[str]:
    """Describe each finding in two short lines: its title, and its worst check or its message."""
    for finding in result.findings:
        yield f"- [{finding.leads_to}] {finding.title}."
        between = _between_groups(result, finding.checks) if isinstance(result, Assessment) else []
        worst = between[0] if between else None
        if worst is None or worst.value is None:
            yield f"  {finding.message}"
            continue
        low, high = worst.shown_range
        interval = f"at least {low or 0:.2f}" if high is None else f"{low or 0:.2f} to {high:.2f}"
        more = f", and {len(between) - 1} more in the report" if between[1:] else ""
        yield (
            f"  {TEST_NAMES[worst.test]} in “{worst.group}”: {worst.value:.2f} times “{worst.reference}” "
            f"({interval}){more}."
        )


def _between_groups(result: Assessment, places: tuple[int, ...]) -> list[Check]:
    """Return the between-group checks at these positions, worst first."""
    checks = (result.checks[place] for place in places)
    return sort_by_harm([check for check in checks if check.between_groups], result.effects)


def _mitigation_lines(search: Mitigation) -> Iterator[str]:
    """Say what the search for a fairer model gained and what it cost, or why it changed nothing."""
    chosen = next((each for each in search.remedies[1:] if each.chosen), None)
    if chosen is None:
        yield f"- {search.trade_off or search.summary}"
        return
    before = search.remedies[0]
    yield "- A fairer model was chosen. The report lists any gap that remains. On held-out audits:"
    yield f"  worst disparity from {before.disparity:.2f} to {chosen.disparity:.2f} times"
    for name, recall in chosen.recall.items():
        yield f"  {name} errors found from {before.recall.get(name, 0):.1%} to {recall:.1%}"


def _against_practice(comparison: PracticeComparison) -> str:
    outcome: str = comparison.outcome
    outcome = {"not shown": "no difference shown", "worse": "WORSE"}.get(outcome, outcome)
    return f"{outcome}; fairer" if comparison.fairer else outcome


def _figure(value: float | None, pattern: str) -> str:
    return "" if value is None else format(value, pattern)


def _text_table(columns: dict[str, list[str]]) -> list[str]:
    """Return the lines of a table with aligned columns, given each column's title and cells."""
    padded = [
        [cell.ljust(max(map(len, [title, *cells]))) for cell in (title, *(each or "-" for each in cells))]
        for title, cells in columns.items()
    ]
    return ["  " + "  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def _shorten(text: str) -> str:
    """Cut a long paragraph to its first sentence, with a mark to show the cut."""
    first, cut, _ = text.partition(". ")
    return f"{first}. [...]" if cut and len(text.split()) > _LONGEST_POINT else text
