"""Investigators' findings in Evidently: a report for each version, and a dashboard by month."""

from collections.abc import Sequence
from datetime import UTC, datetime, time
from pathlib import Path
from typing import Any

from evidently.legacy.renderers.html_widgets import table_data

from fairgate.monitoring.evidently_report import (
    FINDINGS_PANELS,
    Figure,
    add_to_dashboard,
    snapshot_html,
    snapshot_of,
)
from fairgate.reports.hiding import rate_to_show, rough_count
from fairgate.storage.casework_figures import Casework, FlagFigures

_COLUMNS = ["Flagged for", "Sent", "Worked", "Outstanding", "Hit rate", "The report said", "Overpaid", "Owed"]


def findings_html(casework: Casework) -> str:
    """Evidently's page on all of a version's findings."""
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


def show_on_dashboard(folder: Path, name: str, casework: Casework, earlier: Casework | None) -> None:
    """Add a point for each month whose figures have changed, in a project beside that of monitoring."""
    changed = set(casework.months) - set(earlier.months if earlier else ())
    for month in sorted({each.month for each in changed if each.month}):
        own = [each for each in casework.months if each.month == month]
        figures = {
            (measure, f"{each.flag}, version {casework.version}"): Figure(value, [])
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
