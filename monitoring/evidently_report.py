"""Build Evidently's report and dashboard from Fairgate's own tests, so that they match the alerts."""

import html
import math
import warnings
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from evidently import DataDefinition, Dataset, MulticlassClassification, Report
from evidently.core.metric_types import SingleValue, SingleValueCalculation, SingleValueMetric
from evidently.core.report import Snapshot
from evidently.legacy.renderers.html_widgets import WidgetSize, plotly_figure, table_data
from evidently.metrics import PrecisionByLabel, RecallByLabel
from evidently.sdk.models import PanelMetric
from evidently.sdk.panels import line_plot_panel
from evidently.tests import eq
from evidently.ui.storage.local.base import LocalState
from evidently.ui.workspace import Workspace as EvidentlyWorkspace
from sklearn.exceptions import UndefinedMetricWarning

from fairgate.config.codes import code_key
from fairgate.monitoring.results import COLUMN_KINDS, Measurement, Results
from fairgate.scoring.comparison import Comparison
from fairgate.scoring.histograms import BLANK, FIRST_CODE, MIN_SHARED

_PLOTS = 8
_LEVELS = 12
_RANGES = 10
_FAMILIES = {
    "Drift": COLUMN_KINDS,
    "Flag rates": ("flag_rate",),
    "Disparity": ("disparity",),
    "Realised recall": ("recall",),
}
_REMARKS = {"Realised recall": " (with sampling weights, unlike the figures by label below)"}
_PANELS = {
    "alarms": "Alarms",
    "flag_rate": "Share flagged",
    "disparity": "Selection ratios",
    "expected_recall": "Expected recall (an estimate)",
    "recall": "Realised recall",
}


FINDINGS_PANELS = {
    "sent": "Flags sent",
    "worked": "Flags worked",
    "outstanding": "Flags outstanding",
    "hit_rate": "Hit rate",
    "promised": "Hit rate in the report",
    "overpaid": "Money found overpaid",
    "owed": "Money found owed",
}


class Figure(NamedTuple):
    value: float
    widgets: Sequence[Any] = ()


class FairgateMeasure(SingleValueMetric):  # type: ignore[misc]
    """A metric that Fairgate has already computed. The dashboard selects it by its labels."""

    measure: str
    subject: str


class FairgateMeasureCalculation(SingleValueCalculation[FairgateMeasure]):  # type: ignore[misc]
    def calculate(self, context: Any, current_data: Dataset, reference_data: Dataset | None) -> SingleValue:
        value, widgets = context.fairgate_figures[self.metric.measure, self.metric.subject]
        result = self.result(value)
        result.widget = list(widgets)
        return result

    def display_name(self) -> str:
        title = (_PANELS | FINDINGS_PANELS)[self.metric.measure]
        return f"{title}: {html.escape(self.metric.subject, quote=False)}"


def build_snapshot(
    results: Results,
    cases: Comparison,
    codes: Mapping[str, Mapping[str, int]],
    *,
    expected: dict[str, float],
    audited: pd.DataFrame | None,
    label: str,
    at: datetime,
) -> Any:
    """Build Evidently's snapshot of one file.

    `codes` counts each category's commonest codes, and `expected` is the expected recall by class.
    `audited` has the class names `actual` and `flag` of the period's random audits.
    """
    figures: dict[tuple[str, str], Figure] = {}
    for family, kinds in _FAMILIES.items():
        own = sorted((each for each in results.measurements if each.kind in kinds), key=_ranking)
        widgets = []
        if family == "Drift" and results.untested:
            rows = [[sentence] for sentence in results.untested]
            widgets.append(table_data(title="Could not be tested", column_names=["What, and why"], data=rows))
        if own:
            widgets.append(_table(f"{family}: {label}{_REMARKS.get(family, '')}", own))
        if family == "Drift":
            features = dict.fromkeys(each.subject for each in own if each.subject in cases.reference.features)
            widgets += [_plot(name, cases, codes.get(name, {})) for name in list(features)[:_PLOTS]]
        if widgets:
            figures["alarms", family] = Figure(sum(each.state == "alarm" for each in own), widgets)
    for each in results.measurements:
        if each.kind in _PANELS and each.whole_group:
            figures[each.kind, each.subject] = Figure(each.value)
    figures |= {("expected_recall", name): Figure(value) for name, value in expected.items()}
    return snapshot_of(figures, label=label, at=at, audited=audited)


def snapshot_of(
    figures: Mapping[tuple[str, str], Figure],
    *,
    label: str,
    at: datetime,
    audited: pd.DataFrame | None = None,
) -> Any:
    """Build an Evidently snapshot of figures, which are keyed by measure and subject."""
    metrics = [
        FairgateMeasure(measure=measure, subject=subject, tests=[eq(0)] if measure == "alarms" else None)
        for measure, subject in figures
    ]
    data = Dataset.from_pandas(pd.DataFrame({"figures": [len(figures)]}), DataDefinition())
    if audited is not None and audited["actual"].nunique() > 1:
        definition = DataDefinition(
            classification=[MulticlassClassification(target="actual", prediction_labels="flag")]
        )
        data = Dataset.from_pandas(audited.map(html.escape).astype(object), definition)
        metrics += [RecallByLabel(), PrecisionByLabel()]
    snapshot = Snapshot(Report(metrics), name=label, timestamp=at, metadata={}, tags=[])
    snapshot.context.fairgate_figures = figures
    # A class that is never flagged has no precision, which the report shows anyway.
    with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
        snapshot.run(data, None)
    return snapshot


def snapshot_html(snapshot: Any) -> str:
    """Render a snapshot as a page that can load nothing from outside.

    Evidently puts its data in a script unescaped, where a category could close the element.
    That data is escaped here.
    """
    page: str = snapshot.get_html_str(as_iframe=False)
    start = page.index("<script>") + len("<script>")
    # The data is JSON, which holds no line break, so this is the element's real end.
    end = page.index(";\n</script>", start)
    policy = '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data: blob:; '
    policy += "font-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline' 'unsafe-eval'\">"
    head, data = page[:start].replace("<head>", f"<head>{policy}"), page[start:end].replace("<", "\\u003c")
    return head + data + page[end:]


class _Dashboard(EvidentlyWorkspace):  # type: ignore[misc]
    """Evidently's workspace without its data sets and prompts, whose set-up loads every stored snapshot."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self.state = str(folder), LocalState(str(folder))


def add_to_dashboard(
    folder: Path, name: str, snapshot: Any, key: str, *, panels: Mapping[str, str] = _PANELS
) -> None:
    """Add a snapshot to the dashboard, replacing any earlier one with the same `key`."""
    workspace = _Dashboard(folder)
    project = next(iter(workspace.search_project(name)), None)
    if project is None:
        project = workspace.create_project(name)
        for measure, title in panels.items():
            line = PanelMetric(
                metric="FairgateMeasure", metric_labels={"measure": measure}, legend="{{subject}}"
            )
            project.dashboard.add_panel(line_plot_panel(title, [line]), tab="Over time")
    marker = folder / f".{key}"
    if marker.exists():
        earlier = marker.read_text()
        if earlier in map(str, workspace.list_runs(project.id)):
            workspace.delete_run(project.id, earlier)
    marker.write_text(str(workspace.add_run(project.id, snapshot).id))


def _ranking(each: Measurement) -> tuple[bool, bool, float, float]:
    return each.state != "alarm", not each.whole_group, -(each.importance or 0), -each.size


def _table(title: str, measurements: Sequence[Measurement]) -> Any:
    """Return a table of measurements. Blanks, new codes and intersections appear only if they alarm."""
    rows = [
        [
            each.subject,
            "ALARM" if each.state == "alarm" else each.verdict,
            each.sentence,
            "" if each.importance is None else f"{each.importance:.1f}%",
        ]
        for each in measurements
        if each.state == "alarm" or (each.kind not in ("missing", "unseen") and each.whole_group)
    ]
    return table_data(
        title=title, column_names=["Subject", "Result", "What was measured", "Importance"], data=rows
    )


def _plot(name: str, cases: Comparison, codes: Mapping[str, int]) -> Any:
    """Chart shares by range or common code. Neither a rare code nor an extreme value is shown."""
    bins, part = cases.layout.bins[name], cases.layout.slices[name]
    shares = np.array([cases.before[part], cases.now[part]])
    if bins.codes is None:
        # Some edges lie just below a round number, to give it a bin of its own.
        ends = [
            at
            for at, edge in enumerate(bins.edges, 1)
            if edge == float(f"{edge:.10g}") and not -1e-300 < edge < 0
        ]
        ends = ends[:: max(math.ceil(len(ends) / _RANGES), 1)]
        labels = [f"up to {bins.edges[at - 1]:,.10g}" for at in ends]
        labels.append(f"over {bins.edges[ends[-1] - 1]:,.10g}" if ends else "any value")
        bars = dict(
            zip(labels, np.add.reduceat(shares, [1, *np.add(ends, 1).astype(int)], axis=1).T, strict=True)
        )
    else:
        bars = dict(zip(bins.codes, shares[:, FIRST_CODE:].T, strict=True))
        known, rows = set(map(code_key, bars)), cases.counts.rows
        new = {
            code: count
            for code, count in codes.items()
            if count >= MIN_SHARED and code_key(code) not in known
        }
        bars |= {code: np.array([0, count / rows]) for code, count in new.items()}
        bars = dict(sorted(bars.items(), key=lambda item: -item[1].sum())[:_LEVELS])
        bars["(rarer codes)"] = np.maximum(1 - shares[:, BLANK] - sum(bars.values()), 0)
    bars = {label: own for label, own in (bars | {"(blank)": shares[:, BLANK]}).items() if own.max() > 1e-9}
    axes = {"xaxis": {"type": "category"}, "yaxis": {"tickformat": ".0%"}}
    figure = go.Figure(layout={**axes, "colorway": ["#b8c0c9", "#1f5fa8"]})
    for title, heights in zip(("Reference", "This file"), np.array(list(bars.values())).T, strict=True):
        # Plotly reads tags in labels, and turns entities back into text.
        figure.add_bar(
            name=title, x=[html.escape(each, quote=False) for each in bars], y=heights.round(4).tolist()
        )
    return plotly_figure(title=name, figure=figure, size=WidgetSize.HALF)
