"""What the API gives back. Each result reads as text, and as a table in a notebook where it has one."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from fairgate.api.alerts import AlertView
from fairgate.core.errors import Cause
from fairgate.core.records import Displayable, Record
from fairgate.intake.results import BatchResult
from fairgate.ops.service import Service, SuspensionInForce, describe_service
from fairgate.storage.snapshot import Snapshot

if TYPE_CHECKING:
    import pandas as pd

_NAMED_ROWS = 5
_LONGEST_LIST = 5000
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
    """What became of each file of audits."""

    @property
    def refused(self) -> "Batches":
        return Batches(batch for batch in self if batch.status == "refused")

    def to_frame(self) -> "pd.DataFrame":
        """One row for each file."""
        import pandas as pd

        columns = ["file", "status", "batch", "rows_read", "rows", "quarantined", "repeated", "replaced"]
        return pd.DataFrame([batch.model_dump() for batch in self], columns=columns)

    def lines(self) -> Iterator[str]:
        for batch in self:
            yield _headline(batch)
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


def _headline(batch: BatchResult) -> str:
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
    """How things stand after a signature."""

    accepted: tuple[str, ...] = ()
    """The points that an approval accepts."""
    lifted: tuple[SuspensionInForce, ...] = ()

    def lines(self) -> Iterator[str]:
        if self.accepted:
            yield "Your signature accepts:"
            yield from (f"- {point}" for point in self.accepted)
        yield from (f"Lifted: {suspension}" for suspension in self.lifted)
        yield from super().lines()


class Retest(Service):
    """How things stand after a retest, with what the champion's latest one found."""

    years_met: tuple[int, ...]
    """The years after its test year whose audits it has met."""
    failed: bool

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
    """What one file of cases showed."""

    file: str
    cases: int
    files: int
    """How many files of the same month, this one included, were added together for the `ratios`."""
    version: int | None
    alerts: tuple[AlertView, ...]
    """Raised or worsened by this file."""
    ongoing: tuple[AlertView, ...]
    cleared: tuple[AlertView, ...]
    untested: tuple[str, ...]
    reports: tuple[str, ...]
    """The summary, Evidently's charts and, once there are audits of that time, the gate's checks on them."""
    flag_rates: dict[str, float]
    expected_recall: dict[str, float]
    realised_recall: dict[str, float]
    ratios: dict[str, float]
    outside_limits: dict[str, str]
    """For each ratio that is outside the limits without an alert: what it is, and why there is none."""
    against: str
    """The reference, in words."""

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
        yield from (f"No alert. {each}" for each in self.outside_limits.values())
        yield from (f"Not tested. {each}" for each in self.untested)
        titles = ("Summary", "Charts", "Audits of this time")
        yield from (f"{title}: {place}" for title, place in zip(titles, self.reports, strict=False))


class ClosedYear(Displayable, Record):
    closed: int
    lacks: tuple[str, ...]

    def lines(self) -> list[str]:
        note = f" Note: {'; '.join(self.lacks)}." if self.lacks else ""
        return [f"{self.closed} is closed.{note}"]


class Erasure(Displayable, Record):
    erased: int
    erased_from: dict[str, int]
    kept_under_hold: int
    dry_run: bool
    ids_as_spelt: int = 0
    """Ids matched only as given, since one stored file also has their number with other leading zeros."""

    @property
    def by_kind(self) -> dict[str, int]:
        """`erased_from`, with each kind of row in words."""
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
        if not self.dry_run:
            yield "Such rows will be left out of later files too. `fairgate readmit` ends that."


class Hold(Displayable, Record):
    hold: int
    rows: int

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
    sample: int
    version: int
    file: str
    drawn: datetime
    cases: int
    results: int

    @property
    def outstanding(self) -> int:
        return self.cases - self.results


class FollowUpProgress(Record):
    """One model's versions and samples, oldest first. Results give a waiting model a new version."""

    versions: tuple[int, ...]
    samples: tuple[SampleProgress, ...]
    obstacle: str | None
    """Why no sample can be drawn for the version that was asked about."""
