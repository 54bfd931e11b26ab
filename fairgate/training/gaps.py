"""Which features put one group's scores apart from another's."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fairgate.audits.cases import Cases
from fairgate.model.booster import Booster
from fairgate.model.encoding import Encoding
from fairgate.model.results import Gap

_CASES_A_GROUP = 600
_DRIVERS = 5


def members_of(cases: Cases, group: Mapping[str, str]) -> NDArray[np.bool_]:
    return np.asarray(
        np.all([cases.groups[attribute] == label for attribute, label in group.items()], axis=0)
    )


def find_drivers(
    booster: Booster,
    encoding: Encoding,
    cases: Cases,
    sides: Sequence[NDArray[np.bool_]],
    *,
    label: int,
    correct: int,
    higher: bool,
) -> dict[str, float]:
    """Mean SHAP values of the group minus those of the reference, which add up to the gap in mean scores."""
    means = []
    for side in sides:
        sample = cases.take(np.random.default_rng(0).permutation(np.flatnonzero(side))[:_CASES_A_GROUP])
        if not len(sample):
            return {}
        values = booster.contributions(encoding.apply(sample.features))
        means.append(np.average(values[:, label] - values[:, correct], axis=0, weights=sample.weights))
    pushes = np.maximum((means[0] - means[1]) * (1 if higher else -1), 0)
    shares = pushes / (pushes.sum() or 1)
    leading = np.argsort(-shares)[:_DRIVERS]
    return {encoding.names[at]: round(float(shares[at]), 3) for at in leading if shares[at] >= 0.05}


def describe_gap(gap: Gap) -> str:
    drivers = ", ".join(f"{name} ({share:.0%})" for name, share in gap.drivers.items())
    return (
        f"The worst gap in the last training year was between “{gap.group}” and “{gap.reference}”, "
        f"in {gap.class_name}. Before any change, it came from: {drivers}."
    )
