"""What training reports about a candidate."""

from fairgate.config.base import Record


class WindowTrial(Record):
    window: int
    years: tuple[int, ...]
    rows: int
    trees: int
    holdout_loss: float
    """Weighted log loss on the shared hold-out, after calibration. The lowest wins."""
    chosen: bool


class CapacityPoint(Record):
    flagged: float
    recall: float
    precision: float


class CalibrationBin(Record):
    cases: int
    predicted: float
    observed: float


class ClassQuality(Record):
    auc: float | None
    capacity: float
    capacity_curve: tuple[CapacityPoint, ...]
    """This class alone, as if no other competed for the cases."""
    calibration: tuple[CalibrationBin, ...]
    argmax_recall: float | None
    argmax_precision: float | None


class Quality(Record):
    """Weighted figures on the test year that describe the candidate but do not gate it."""

    classes: dict[str, ClassQuality]
    argmax_macro_f1: float
    importances: dict[str, float]
    """Percentages, largest first."""


class Leak(Record):
    """Features that all but give a class away, and that the config vouches for."""

    features: tuple[str, ...]
    description: str
    reason: str | None = None


class Proxy(Record):
    """A feature that strongly predicts a protected attribute."""

    feature: str
    attribute: str
    group: str
    auc: float


class Screening(Record):
    leaks: tuple[Leak, ...] = ()
    proxies: tuple[Proxy, ...] = ()
