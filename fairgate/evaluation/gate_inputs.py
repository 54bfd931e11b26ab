"""Gather the inputs of a verdict. First decisions, retests and replays all use this module."""

from collections.abc import Mapping
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.config.classes import correct_class
from fairgate.evaluation.predictions import FlaggedAudits, Predictions, StoredModel
from fairgate.fairness.distributions import Shift, WeightedColumn, compare_column
from fairgate.fairness.intervals import Floats
from fairgate.fairness.rates import Pooling
from fairgate.gate.performance import ChampionComparison
from fairgate.gate.verdict import GateInputs
from fairgate.intake.weights import case_weights

_MATERIAL_SHIFT = 0.1


def gather_gate_inputs(
    model: StoredModel,
    flagged: FlaggedAudits,
    *,
    champion: Predictions | None = None,
    comparison: ChampionComparison = "none",
    references: Mapping[str, str],
    today: date,
    pooling: Pooling | None = None,
) -> GateInputs:
    """Count a model's flags on a test year. The `champion` gets new cut-offs at this model's capacities."""
    manifest, cases = model.bundle.manifest, flagged.cases
    unlike = []
    if flagged.caseload is not None:
        features, weights = manifest.recipe.build(flagged.caseload), case_weights(flagged.caseload)
        unlike = _unlike_caseload(cases.only_served(), features, weights, model.config)
    rival = champion.at_capacity(manifest.capacities).only_served() if champion else None
    return GateInputs.of(
        flagged.only_served().count(champion=rival, pooling=pooling),
        all_stored=None if cases.served.all() else FlaggedAudits(model.config, cases, flagged.flags).count(),
        unlike_caseload=tuple(unlike),
        references=dict(references),
        champion=comparison,
        today=today,
        seed=manifest.cutoffs.seed,
    )


def _unlike_caseload(audits: Cases, caseload: pd.DataFrame, weights: Floats, config: Config) -> list[str]:
    """Name the features whose audited values appear to have been corrected by the audit.

    Uncorrected features have the same distribution in random audits as in the caseload, however predictive
    they are. A feature is suspect if it differs significantly, and either by a lot or mainly in audits with
    an error.
    """
    errors = audits.labels != list(config.classes).index(correct_class(config.classes))
    level = 0.05 / (3 * caseload.shape[1])
    suspects = []
    for name, values in caseload.items():
        column = WeightedColumn(values, weights)
        for aspect, shift in _shifts(column, audits, np.ones(len(audits), dtype=bool)).items():
            if shift.p_value >= level:
                continue
            with_error = _size(_shifts(column, audits, errors).get(aspect))
            without_error = _size(_shifts(column, audits, ~errors).get(aspect))
            if shift.size >= _MATERIAL_SHIFT or with_error >= max(_MATERIAL_SHIFT, 2 * without_error):
                suspects.append(str(name))
    return list(dict.fromkeys(suspects))


def _shifts(unaudited: WeightedColumn, audits: Cases, among: NDArray[np.bool_]) -> dict[str, Shift]:
    audited = WeightedColumn(audits.features[unaudited.values.name][among], audits.weights[among])
    found = compare_column(unaudited, audited)
    return {shift.aspect: shift for shift in found}


def _size(shift: Shift | None) -> float:
    return shift.size if shift else 0
