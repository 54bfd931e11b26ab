"""Compare a window's cases with what the champion was accepted on. Nothing here reads or writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairgate.config.classes import correct_class
from fairgate.config.monitoring import Monitoring
from fairgate.gate.evidence import Evidence, count_cases
from fairgate.gate.policy import Policy
from fairgate.monitoring.disparity import Counted, measure_disparity
from fairgate.monitoring.drift import measure_drift, measure_flag_rates
from fairgate.monitoring.people import People, count_once
from fairgate.monitoring.results import Measured


@dataclass(frozen=True, repr=False)
class Comparison:
    reference: People | None
    """None if its rows were purged."""
    accepted: Evidence
    policy: Policy
    reference_groups: Mapping[str, str]
    classes: Sequence[str]
    """In the order that the flags refer to."""
    capacities: Mapping[str, float]
    importances: Mapping[str, float]
    settings: Monitoring

    def count(self, window: People) -> Counted:
        """Count a window's flags by group, with each person once."""
        cases = window.cases
        classes = {name: self.policy.classes[name] for name in self.classes}
        assert cases.flags is not None
        unaudited = np.full(len(cases.flags), list(classes).index(correct_class(classes)))
        flags = count_cases(
            actual=unaudited, flagged=cases.flags, groups=cases.groups, classes=classes, weights=cases.weights
        )
        return Counted(count_once(flags, window.times), window.turnover)

    def drift(self, window: People) -> Measured:
        """Test the features, the scores, the mix of groups and the flag rates."""
        if self.reference is None:
            return Measured(
                untested=["Drift and flag rates: the reference's rows were purged. Retrain for a new one."]
            )
        measured = measure_drift(self.reference.once, window.once, self.settings, self.importances)
        measured += measure_flag_rates(self.reference, window, self.settings, self.classes, self.capacities)
        return measured

    def disparity(self, window: Counted, earlier: Sequence[Counted]) -> Measured:
        accepted = count_once(self.accepted, self.reference.times) if self.reference else self.accepted
        return measure_disparity(
            window,
            earlier,
            accepted,
            policy=self.policy,
            references=self.reference_groups,
            settings=self.settings,
        )
