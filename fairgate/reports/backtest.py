"""A backtest's results, and its page."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from fairgate.config import Config
from fairgate.core.records import Record
from fairgate.gate.results import Verdict
from fairgate.reports.pages import render


class Setup(Record):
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
    recall: float | None
    precision: float | None
    flagged: float | None
    auc: float | None


class Trial(Record):
    setup: Setup
    skipped: str | None = None
    verdict: Verdict | None = None
    classes: dict[str, Figures] = {}
    macro_f1: float | None = None
    micro_f1: float | None = None
    log_loss: float | None = None
    collapsed: bool = False
    """By plain arg-max, it gives all but one case in a thousand the commonest class."""
    seconds: float = 0
    features: int = 0
    native: dict[str, float] = {}
    permutation: dict[str, float] = {}


def backtest_report(config: Config, trials: Sequence[Trial]) -> str:
    from fairgate.reports import charts

    by_label: dict[str, dict[int, Trial]] = defaultdict(dict)
    dated = [trial for trial in trials if trial.setup.year and not trial.skipped]
    for trial in dated:
        by_label[trial.setup.label][trial.setup.year] = trial
    # Early years have only a short window, which then stands for the longer ones too, so that means compare.
    for own in by_label.values():
        setup = next(iter(own.values())).setup
        for trial in sorted(dated, key=lambda trial: -trial.setup.window):
            if trial.setup.method == setup.method and trial.setup.window < setup.window:
                own.setdefault(trial.setup.year, trial)

    def mean(label: str, pick: Callable[[Trial], float | None]) -> float | None:
        values = [value for trial in by_label[label].values() if (value := pick(trial)) is not None]
        return fmean(values) if values else None

    def figure(name: str, measure: str) -> Callable[[Trial], float | None]:
        return lambda trial: getattr(trial.classes[name], measure)

    names = list(dated[0].classes) if dated else []
    ranked = sorted(
        by_label, key=lambda label: -sum(mean(label, figure(name, "recall")) or 0 for name in names)
    )
    years = sorted({trial.setup.year for trial in dated})

    def over_years(pick: Callable[[Trial], float | None]) -> dict[str, dict[str, float]]:
        return {
            label: {str(year): pick(trial) or 0 for year, trial in by_label[label].items()}
            for label in ranked[:6]
        }

    def leading(kind: str) -> tuple[str, dict[str, dict[str, float]]]:
        label = next(
            (label for label in ranked if any(getattr(t, kind) for t in by_label[label].values())), ""
        )
        shares = {year: getattr(trial, kind) for year, trial in by_label.get(label, {}).items()}
        features = {feature for each in shares.values() for feature in each}
        top = sorted(
            features, key=lambda feature: (-sum(each.get(feature, 0) for each in shares.values()), feature)
        )[:6]
        return label, {
            feature: {str(year): each.get(feature, 0) / 100 for year, each in shares.items()}
            for feature in top
        }

    summary = {
        label: {
            "classes": {
                name: {key: mean(label, figure(name, key)) for key in Figures.model_fields} for name in names
            },
            "macro_f1": mean(label, lambda trial: trial.macro_f1),
            "micro_f1": mean(label, lambda trial: trial.micro_f1),
            "seconds": mean(label, lambda trial: trial.seconds),
            "trials": [by_label[label][year] for year in sorted(by_label[label])],
        }
        for label in ranked
    }
    return render(
        "backtest.html",
        name=config.name,
        about=config.about,
        charts=charts,
        trials=trials,
        names=names,
        years=[str(year) for year in years],
        summary=summary,
        trends={
            (name, key): over_years(figure(name, key)) for name in names for key in ("recall", "precision")
        },
        importances={kind: leading(kind) for kind in ("native", "permutation")},
    )
