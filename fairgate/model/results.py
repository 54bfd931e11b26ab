"""What training reports about a candidate."""

from collections.abc import Collection

from fairgate.core.records import Record


class WindowTrial(Record):
    """One training window that was tried for a candidate."""

    window: int
    years: tuple[int, ...]
    rows: int
    trees: int
    holdout_loss: float
    """Weighted log loss on the shared hold-out, after calibration. The lowest wins."""
    eliminated: tuple[str, ...] = ()
    chosen: bool = False


class CapacityPoint(Record):
    """Recall and precision if this share of the cases were flagged."""

    flagged: float
    recall: float
    precision: float


class CalibrationBin(Record):
    """A tenth of the cases, ranked by score: their mean probability and their true error rate."""

    predicted: float
    observed: float


class ClassQuality(Record):
    """How well a model ranks and calibrates one error class."""

    capacity: float
    capacity_curve: tuple[CapacityPoint, ...]
    """This class alone, as if no other competed for the cases."""
    calibration: tuple[CalibrationBin, ...]
    argmax_recall: float | None
    argmax_precision: float | None


class Quality(Record):
    """Weighted figures on the test year that describe the candidate but do not gate it."""

    classes: dict[str, ClassQuality]
    argmax_macro_f1: float | None
    importances: dict[str, float]
    """Percentages, largest first."""
    amount_importances: dict[str, dict[str, float]] = {}
    """The same for the amount model of each class that is ranked by money."""


class Leak(Record):
    """Features that all but give a class away."""

    features: tuple[str, ...]
    description: str
    reason: str | None = None
    """Why the config vouches for them."""


class Proxy(Record):
    """A feature that strongly predicts a protected attribute."""

    feature: str
    attribute: str
    group: str
    auc: float


class FeatureChecks(Record):
    """What the leak check and the proxy check found."""

    leaks: tuple[Leak, ...] = ()
    proxies: tuple[Proxy, ...] = ()

    def among(self, features: Collection[str]) -> "FeatureChecks":
        """Keep only the proxies among these features, since a dropped one reveals nothing to the model."""
        proxies = tuple(proxy for proxy in self.proxies if proxy.feature in features)
        return FeatureChecks(leaks=self.leaks, proxies=proxies)


class Gap(Record):
    """The features that put a group's scores apart from the reference's."""

    class_name: str
    attribute: str
    group: str
    reference: str
    drivers: dict[str, float]
    """Each one's share of the SHAP values that widen the gap, largest first."""


class Remedy(Record):
    """One try at a less discriminatory candidate, with its recall on the hold-out."""

    name: str
    dropped: tuple[str, ...] = ()
    reweighted: bool = False
    recall: dict[str, float]
    disparity: float
    """The largest factor between two groups that a block check shows with 95% confidence."""
    good_enough: bool
    chosen: bool = False


class Mitigation(Record):
    """The search for a less discriminatory candidate."""

    gap: Gap | None
    remedies: tuple[Remedy, ...]
    summary: str
