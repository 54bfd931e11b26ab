"""Whether a random sample, a model's picks and a population size can all be true."""

import numpy as np

from fairgate.core.errors import DataError
from fairgate.fairness.intervals import CASES, WEIGHT, Level, proportion
from fairgate.gate.evidence import Evidence

_BEYOND_CHANCE = Level(1e-6, exact=True)


def check_two_samples(evidence: Evidence, population: int) -> list[str]:
    """Raise on a contradiction beyond chance. Return a note for each one that chance could explain."""
    picked = [name != evidence.correct for name in evidence.classes]
    everyone = np.asarray(evidence.everyone.audited)[0]
    random_cases = everyone[:, np.logical_not(picked), CASES].sum()
    picks = everyone[:, picked, WEIGHT].sum()
    if not random_cases or not picks:
        raise DataError(
            f"The file has {random_cases:,.0f} random cases and {picks:,.0f} that the model chose, and needs "
            "both. Check `audit.sample` and `audit.random`."
        )
    if max(random_cases, picks) > population:
        raise DataError(
            f"The figures contradict each other: {random_cases:,.0f} random cases and {picks:,.0f} picks "
            f"cannot come from a population of {population:,}. Correct `audit.population`."
        )
    notes = []
    whole_groups = [table for table in evidence.tables if len(table.attributes) == 1]
    for table in [evidence.everyone, *whole_groups]:
        random = evidence.random_cases(table)
        shares = proportion(random, random.sum(axis=(0, 1)) - random, _BEYOND_CHANCE)
        chosen = np.asarray(table.audited)[:, :, picked, WEIGHT].sum(axis=2)
        for row, column in np.argwhere(chosen > shares.value * population):
            where = f" in “{table.labels[row]}” ({table.name})" if table.attributes else ""
            clash = (
                f"the model chose {chosen[row, column]:,.0f} cases of “{evidence.classes[column]}”{where}, "
                "more than the random sample suggests that the whole population holds"
            )
            if chosen[row, column] > shares.high[row, column] * population:
                raise DataError(
                    f"The figures contradict each other: {clash} (at most "
                    f"{shares.high[row, column] * population:,.0f}). Check `audit.population`, and that "
                    "both samples come from that population."
                )
            notes.append(f"Chance can explain this, but {clash}. Rates that rest on it are unreliable.")
    return notes


def rebuilt_confusion(evidence: Evidence, population: int) -> np.ndarray:
    """The population by true class and flag: picks as counted, the rest estimated."""
    weights = np.asarray(evidence.everyone.audited)[0, ..., WEIGHT]
    unflagged = evidence.classes.index(evidence.correct)
    totals = weights[:, unflagged] / weights[:, unflagged].sum() * population
    weights[:, unflagged] = np.maximum(totals - (weights.sum(axis=1) - weights[:, unflagged]), 0)
    return np.asarray(weights.round())
