"""A backtest's results, and its page."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean

from fairgate.config import Config
from fairgate.core.records import Record
from fairgate.gate.results import Verdict
from fairgate.reports.pages import render

_MOST_SERIES = 6
_TRENDS = ("recall", "precision")


class Setup(Record):
    """What one trial of a backtest fits, and on which years."""

    model: str
    imbalance: str
    window: int
    year: int
    """0 for the random 80/20 split of `train_years`."""
    train_years: tuple[int, ...]
    eliminate: bool = False

    @property
    def method(self) -> str:
        return self.model if self.imbalance == "none" else f"{self.model}, {self.imbalance}"

    @property
    def label(self) -> str:
        return f"{self.method}, {self.window}-year window" if self.window else self.method


class Figures(Record):
    """One error class's figures at its capacity."""

    recall: float | None
    precision: float | None
    flagged: float | None
    auc: float | None


class Trial(Record):
    """The result of one setup on one test year."""

    setup: Setup
    skipped: str | None = None
    verdict: Verdict | None = None
    classes: dict[str, Figures] = {}
    macro_f1: float | None = None
    micro_f1: float | None = None
    log_loss: float | None = None
    collapsed: bool = False
    """Whether plain arg-max predicts the commonest class for 99.9% of cases or more."""
    seconds: float = 0
    features: int = 0
    native: dict[str, float] = {}
    permutation: dict[str, float] = {}


@dataclass(frozen=True)
class _Means:
    """One setup's figures, as means over its test years."""

    classes: dict[str, Figures]
    macro_f1: float | None
    micro_f1: float | None
    seconds: float | None
    trials: list[Trial]


_ByYear = dict[int, Trial]
_Series = dict[str, dict[str, float]]
"""Values for a chart, by name and then by year."""


def backtest_report(config: Config, trials: Sequence[Trial]) -> str:
    """Render the page that compares the setups over the test years, best first."""
    from fairgate.reports import charts

    dated = [trial for trial in trials if trial.setup.year and not trial.skipped]
    names = list(dated[0].classes) if dated else []
    by_label = _by_label(dated)
    means = {label: _means(by_year, names) for label, by_year in by_label.items()}
    order = sorted(means, key=lambda label: -sum(each.recall or 0 for each in means[label].classes.values()))
    ranked = {label: by_label[label] for label in order}
    return render(
        "backtest.html",
        name=config.name,
        about=config.about,
        charts=charts,
        trials=trials,
        names=names,
        years=[str(year) for year in sorted({trial.setup.year for trial in dated})],
        summary={label: means[label] for label in ranked},
        trends={(name, measure): _trend(ranked, name, measure) for name, measure in product(names, _TRENDS)},
        importances={kind: _leading_features(ranked, kind) for kind in ("native", "permutation")},
    )


def _by_label(trials: Sequence[Trial]) -> dict[str, _ByYear]:
    by_label: dict[str, _ByYear] = defaultdict(dict)
    for trial in trials:
        by_label[trial.setup.label][trial.setup.year] = trial
    # Early years have only short windows. These stand in for longer ones, to keep the means comparable.
    for by_year in by_label.values():
        setup = next(iter(by_year.values())).setup
        for trial in sorted(trials, key=lambda trial: -trial.setup.window):
            if trial.setup.method == setup.method and trial.setup.window < setup.window:
                by_year.setdefault(trial.setup.year, trial)
    return by_label


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _means(by_year: _ByYear, names: Sequence[str]) -> _Means:
    trials = [by_year[year] for year in sorted(by_year)]
    classes = {}
    for name in names:
        years = [trial.classes[name] for trial in trials]
        classes[name] = Figures(
            recall=_mean(each.recall for each in years),
            precision=_mean(each.precision for each in years),
            flagged=_mean(each.flagged for each in years),
            auc=_mean(each.auc for each in years),
        )
    return _Means(
        classes=classes,
        macro_f1=_mean(trial.macro_f1 for trial in trials),
        micro_f1=_mean(trial.micro_f1 for trial in trials),
        seconds=_mean(trial.seconds for trial in trials),
        trials=trials,
    )


def _trend(ranked: dict[str, _ByYear], name: str, measure: str) -> _Series:
    """Return one measure of one class over the years, for the best setups."""
    series = {}
    for label, by_year in list(ranked.items())[:_MOST_SERIES]:
        series[label] = {
            str(year): getattr(trial.classes[name], measure) or 0 for year, trial in by_year.items()
        }
    return series


def _leading_features(ranked: dict[str, _ByYear], kind: str) -> tuple[str, _Series]:
    """Return the best setup that has this kind of importance, and its leading features' shares."""
    for label, by_year in ranked.items():
        percentages = {str(year): getattr(trial, kind) for year, trial in by_year.items()}
        totals: Counter[str] = Counter()
        for each in percentages.values():
            totals.update(each)
        if not totals:
            continue
        series = {}
        for feature in sorted(totals, key=lambda feature: (-totals[feature], feature))[:_MOST_SERIES]:
            series[feature] = {year: each.get(feature, 0) / 100 for year, each in percentages.items()}
        return label, series
    return "", {}
