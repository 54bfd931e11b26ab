"""How large a control sample must be."""

import math
from collections.abc import Mapping

from fairgate.gate.results import ClassResult

RECALL_MARGIN = 0.1
_Z = 1.96


def control_cases_needed(classes: Mapping[str, ClassResult]) -> dict[str, int]:
    """By class, the audited random cases that put its recall within ten points, with 95% confidence.

    If one case in ten is an error and the model finds a third of those, that takes 86 errors, or 860 cases.
    """
    needed = {}
    for name, result in classes.items():
        if result.error_rate and result.recall is not None:
            # Near 0 or 1 the normal approximation would promise too much.
            recall = min(max(result.recall, RECALL_MARGIN), 1 - RECALL_MARGIN)
            errors = recall * (1 - recall) * (_Z / RECALL_MARGIN) ** 2
            needed[name] = 10 * math.ceil(errors / result.error_rate / 10)
    return needed
