"""The records that training makes about a candidate model."""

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
    """Recall and precision by share flagged, as if no other class competed for the cases."""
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
    """Features that predict a class almost perfectly, and so may leak the outcome."""

    features: tuple[str, ...]
    description: str
    reason: str | None = None
    """The config's reason for allowing them."""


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
    """The features that cause the gap between a group's scores and the reference group's."""

    class_name: str
    attribute: str
    group: str
    reference: str
    drivers: dict[str, float]
    """Each feature's share of the SHAP values that widen the gap, largest first."""


class Cost(Record):
    """A training weight of exp(`cost`) on those of a group's cases that one fairness check counts."""

    test: str
    class_name: str
    attribute: str | None
    group: str | None
    cost: float


class Remedy(Record):
    """One attempt at a less discriminatory model. Its figures, by class, are measured on the hold-out."""

    name: str
    dropped: tuple[str, ...] = ()
    costs: tuple[Cost, ...] = ()
    reweighted: bool = False
    """Whether cases were reweighted to equal base rates. Only version 0.2.0 tried that."""
    recall: dict[str, float]
    money: dict[str, float] = {}
    flagged: dict[str, float] = {}
    disparity: float
    """The largest ratio between two groups in the last training year. Version 0.2.0 gave its lower bound."""
    good_enough: bool
    objection: str | None = None
    """Why it is not good enough."""
    chosen: bool = False


class Mitigation(Record):
    """The search for a less discriminatory candidate."""

    gap: Gap | None
    remedies: tuple[Remedy, ...]
    """The unchanged candidate comes first."""
    summary: str
    trade_off: str = ""
    """The sentence of the summary that says what fairness cost."""
    classes: tuple[str, ...] = ()
    """The classes that have a gap."""
    limit: float | None = None
    """The largest ratio that the policy allows in those gaps."""
    practice: Remedy | None = None
    """Today's practice on the same audits, at its own workload."""
    fits: int | None = None
    small_counts: bool = True
    """Whether a figure may rest on too few audits to be published."""

    @property
    def tried(self) -> tuple[Remedy, ...]:
        """The remedies, and then today's practice."""
        return (*self.remedies, self.practice) if self.practice else self.remedies

    @property
    def charted_classes(self) -> tuple[str, ...]:
        """The classes to chart. Version 0.2.0 recorded only the class with the worst gap."""
        return self.classes or ((self.gap.class_name,) if self.gap else ())
