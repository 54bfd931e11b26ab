"""Write the pages on a version's findings, in Fairgate and in Evidently, and store their figures."""

from collections.abc import Sequence
from datetime import UTC, datetime, time
from pathlib import Path
from typing import Any

from evidently.legacy.renderers.html_widgets import table_data
from filelock import FileLock

from fairgate.followup.casework import describe_casework
from fairgate.followup.investigators import FindingsIntake, VersionFindings
from fairgate.followup.results import FindingsResult
from fairgate.followup.sent_flags import VersionFlags
from fairgate.gate.verdict import describe_failures
from fairgate.gate.wording import describe_newly_cleared, describe_still_open, display_name
from fairgate.monitoring.evidently_report import (
    FINDINGS_PANELS,
    Figure,
    add_to_dashboard,
    snapshot_html,
    snapshot_of,
)
from fairgate.promotion.version import ModelVersion
from fairgate.reports.hiding import rate_to_show, rough_count
from fairgate.reports.pages import render
from fairgate.reports.stages import stage_pictures
from fairgate.storage.casework_figures import Casework, Caseworks, FlagFigures
from fairgate.storage.workspace import Snapshot, Workspace

_COLUMNS = ["Flagged for", "Sent", "Worked", "Outstanding", "Hit rate", "The report said", "Overpaid", "Owed"]


def report_casework(workspace: Workspace, number: int, judged: VersionFindings | None = None) -> Casework:
    """Summarise a version's flags and write the pages. `judged` is reused unless it is out of date."""
    # The state is read under the lock, so that older figures never overwrite newer ones.
    with FileLock(workspace.store / "evidently.lock"):
        snapshot, caseworks = workspace.snapshot(), Caseworks(workspace.database)
        earlier = caseworks.get(str(number))
        standing = [each.subject for each in earlier.warnings] if earlier else []
        if judged and not _is_current(judged.flags.snapshot, snapshot):
            judged = None
        flags = judged.flags if judged else VersionFlags(ModelVersion(snapshot, number))
        casework = describe_casework(flags, standing)
        _update_dashboard(workspace.store / "evidently", snapshot.config.name, casework, earlier)
        evidently = earlier.evidently if earlier and earlier.months == casework.months else None
        evidently = evidently or workspace.files.put("reports", _evidently_page(casework).encode(), ".html")
        report = workspace.files.put("reports", _page(snapshot, casework, judged).encode(), ".html")
        casework = casework.model_copy(update={"report": report, "evidently": evidently})
        with caseworks.write() as transaction:
            transaction.put(str(number), casework)
    return casework


def _is_current(earlier: Snapshot, latest: Snapshot) -> bool:
    """Return whether the ledger has gained only reassessments, which change no flag or finding."""
    return all(
        each.event.kind == "reassessment" for each in latest.state.entries[len(earlier.state.entries) :]
    )


def _page(snapshot: Snapshot, casework: Casework, judged: VersionFindings | None) -> str:
    latest = snapshot.state.latest.get((casework.version, "investigators")) if casework.basis else None
    look = latest.judgements[0] if latest else None
    assessment = judged.assessment if judged else None
    if look and not assessment:
        assessment = ModelVersion(snapshot, casework.version).latest_assessment("investigators")
    return render(
        "findings.html",
        name=snapshot.config.name,
        about=snapshot.config.about,
        casework=casework,
        pictures={each.flag: stage_pictures(each.checks, each.limits) for each in casework.steps},
        look=look,
        failures=describe_failures(assessment) if assessment else [],
        checks=assessment.checks if assessment else (),
    )


def findings_result(
    workspace: Workspace, intake: FindingsIntake, caseworks: list[Casework]
) -> FindingsResult:
    """Return the result for the champion if the file has its flags, or else for the latest version."""
    champion = workspace.state().champion
    main = max(caseworks, key=lambda each: (each.version == champion, each.version))
    assert main.report is not None
    outstanding = sum(total.outstanding for each in caseworks for total in each.totals)
    figures = [_describe_total(each.version, total) for each in caseworks for total in each.totals]
    warnings = [f"Version {each.version}: {own.message}" for each in caseworks for own in each.warnings]
    result = intake.received.as_result(intake.file, sample=None, outstanding=outstanding).model_copy(
        update={
            "version": main.version,
            "casework": tuple(caseworks),
            "notes": (*figures, *warnings, main.use),
            "report": workspace.files.locate(main.report),
        }
    )
    assessment = intake.versions[main.version].assessment
    if assessment is None:
        return result
    signed = ModelVersion(workspace.snapshot(), main.version).decision
    notes = [] if assessment.failed_blocks else ["No test that suspends a champion has failed."]
    return result.model_copy(
        update={
            "verdict": assessment.verdict,
            "checks": assessment.checks,
            # The signer has already seen the open questions, which only random audits can answer.
            "findings": tuple(each for each in assessment.findings if each.kind != "open_question"),
            "cleared": tuple(describe_newly_cleared(signed, assessment)),
            "still_open": tuple(describe_still_open(signed, assessment)),
            "notes": (*result.notes, *notes),
        }
    )


def _describe_total(version: int, total: FlagFigures) -> str:
    sentence = (
        f"Version {version}, {display_name(total.flag)}: {total.worked:,} of {total.sent:,} flags worked"
    )
    if total.hit_rate is not None:
        sentence += (
            f", {total.hit_rate:.1%} of {'those with a response' if total.no_response else 'them'} right"
        )
    if total.hit_rate is not None and total.promised is not None:
        sentence += f" (its report said {total.promised:.1%})"
    return f"{sentence}."


def _evidently_page(casework: Casework) -> str:
    """Return Evidently's page on all of a version's findings."""
    widgets = [
        table_data(title="What they can show", column_names=["Use"], data=[[casework.use]]),
        _table("All months", "Version", casework.totals, [str(casework.version)] * len(casework.totals)),
        _table("By month", "Month", casework.months, [f"{each.month:%Y-%m}" for each in casework.months]),
        _table(
            "By group",
            "Group",
            casework.groups,
            [f"{each.attribute}: {each.group}" for each in casework.groups],
        ),
    ]
    figures = {("worked", "all"): Figure(sum(each.worked for each in casework.totals), widgets)}
    return snapshot_html(
        snapshot_of(figures, label=f"Findings on version {casework.version}", at=casework.at)
    )


def _update_dashboard(folder: Path, name: str, casework: Casework, earlier: Casework | None) -> None:
    """Add a point for each month whose figures have changed, in the dashboard's project for findings."""
    changed = set(casework.months) - set(earlier.months if earlier else ())
    for month in sorted({each.month for each in changed if each.month}):
        own = [each for each in casework.months if each.month == month]
        figures = {
            (measure, f"{each.flag}, version {casework.version}"): Figure(value)
            for each in own
            for measure in FINDINGS_PANELS
            if (value := getattr(each, measure)) is not None
        }
        label = f"{month:%Y-%m}, version {casework.version}"
        first = next(iter(figures))
        figures[first] = Figure(
            figures[first].value, [_table(label, "Month", own, [f"{month:%Y-%m}"] * len(own))]
        )
        snapshot = snapshot_of(figures, label=label, at=datetime.combine(month, time(), UTC))
        key = f"findings-{casework.version}-{month:%Y-%m}"
        add_to_dashboard(folder, f"{name}: findings", snapshot, key, panels=FINDINGS_PANELS)


def _table(title: str, first: str, figures: Sequence[FlagFigures], labels: Sequence[str]) -> Any:
    rows = [
        [
            label,
            each.flag,
            *(map(rough_count, (each.sent, each.worked, each.outstanding))),
            *(
                "" if rate is None else f"{rate:.0%}"
                for rate in (rate_to_show(each.hit_rate, each.answered), each.promised)
            ),
            *("" if amount is None else f"{amount:,.0f}" for amount in (each.overpaid, each.owed)),
        ]
        for label, each in zip(labels, figures, strict=True)
    ]
    return table_data(title=title, column_names=[first, *_COLUMNS], data=rows)
