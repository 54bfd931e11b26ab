"""Monitoring figures and investigators' findings over time, as metrics of the version's run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from datetime import UTC, date, datetime, time

from mlflow import MlflowClient
from mlflow.entities import Metric

from fairgate.core.records import digest
from fairgate.registry.runs import keys_for, milliseconds, reopen
from fairgate.storage.casework_figures import Casework
from fairgate.storage.windows import Window

_LOGGED = "mlflow.fairgate.monitoring"
"""A digest of what the run already has. MLflow's pages hide tags that begin with its own name."""
_FINDINGS_LOGGED = "mlflow.fairgate.findings"
_FLAG_FIGURES = ("sent", "worked", "outstanding", "hit_rate", "promised", "overpaid", "owed")


@dataclass(frozen=True)
class _Point:
    step: int
    timestamp: int
    value: float


def log_monitoring(client: MlflowClient, run_id: str, windows: Sequence[Window], test_year: int) -> None:
    """Log each figure that the run lacks. A figure that was revised is logged again at the same step."""
    _log(client, run_id, _series(windows, date(test_year, 1, 1)), _LOGGED, _not_yet_logged)


def log_findings(client: MlflowClient, run_id: str, casework: Casework, test_year: int) -> None:
    """Log each month's figures at its first day, and each group's at the day of the last findings."""
    by_name = defaultdict(list)
    for each in (*casework.months, *casework.groups):
        step = ((each.month or casework.at.date()) - date(test_year, 1, 1)).days
        subject = _plain(f"{each.flag}: {each.attribute}: {each.group}") if each.attribute else each.flag
        for figure in _FLAG_FIGURES:
            if (value := getattr(each, figure)) is not None:
                by_name[f"findings/{figure}.{subject}"].append(_Point(step, milliseconds(casework.at), value))
    series = {key: by_name[name] for name, key in keys_for(by_name).items()}
    _log(client, run_id, series, _FINDINGS_LOGGED, _not_the_latest)


def _log(
    client: MlflowClient,
    run_id: str,
    series: dict[str, list[_Point]],
    tag: str,
    lacking: Callable[[str, Sequence[_Point], Sequence[Metric]], list[Metric]],
) -> None:
    current = digest({key: [astuple(point) for point in points] for key, points in series.items()})
    run = client.get_run(run_id)
    if run.data.tags.get(tag) == current:
        return
    reopen(client, run)
    missing = []
    for key, points in series.items():
        history = client.get_metric_history(run_id, key) if key in run.data.metrics else []
        missing += lacking(key, points, history)
    client.log_batch(run_id, metrics=missing, synchronous=True)
    client.set_tag(run_id, tag, current, synchronous=True)


def _series(windows: Sequence[Window], origin: date) -> dict[str, list[_Point]]:
    """A step counts days to the period's end, so a period that is monitored late moves no other."""
    by_name = defaultdict(list)
    for window in sorted(windows, key=lambda window: window.at):
        day = window.last_day or window.at.date()
        timestamp = milliseconds(datetime.combine(day, time(12), UTC))
        for name, value in _figures(window).items():
            by_name[f"monitoring/{name}"].append(_Point((day - origin).days, timestamp, float(value)))
    return {key: by_name[name] for name, key in keys_for(by_name).items()}


def _figures(window: Window) -> dict[str, float]:
    found: dict[str, float] = {"cases": window.cases, "drifted_columns": window.drifted}
    if window.audits:
        found["audits"] = window.audits
    found |= {f"flag_rate.{name}": value for name, value in window.flag_rates.items()}
    found |= {f"expected_recall.{name}": value for name, value in window.expected_recall.items()}
    found |= {f"realised_recall.{name}": value for name, value in window.realised_recall.items()}
    found |= {f"selection_ratio.{_plain(subject)}": value for subject, value in window.ratios.items()}
    return found


def _plain(subject: str) -> str:
    """Without the punctuation that a key would show as underscores."""
    for sign, words in {": ": ".", " (": ".", "<": "under ", "+": " plus"}.items():
        subject = subject.replace(sign, words)
    return subject.removesuffix(")")


def _not_the_latest(key: str, points: Sequence[_Point], history: Sequence[Metric]) -> list[Metric]:
    """A count can return to an earlier value, which then has to be logged again."""
    latest = {each.step: each.value for each in sorted(history, key=lambda each: each.timestamp)}
    news = (point for point in points if latest.get(point.step) != point.value)
    return [Metric(key, point.value, point.timestamp, point.step) for point in news]


def _not_yet_logged(key: str, points: Sequence[_Point], history: Sequence[Metric]) -> list[Metric]:
    logged = Counter((each.step, each.value) for each in history)
    at_step = Counter(each.step for each in history)
    missing = []
    for point in points:
        if logged[point.step, point.value]:
            logged[point.step, point.value] -= 1
        else:
            # A millisecond later than those before it, so that MLflow shows a revision as the latest.
            missing.append(Metric(key, point.value, point.timestamp + at_step[point.step], point.step))
            at_step[point.step] += 1
    return missing
