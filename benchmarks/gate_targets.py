"""The gate's power and error rates on simulated count tables, at promotion, on a sample and in retests.

python -m benchmarks.gate_targets [TRIALS] [ROW ...]
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtri

from benchmarks.count_tables import (
    ATTRIBUTES,
    CORRECT,
    LAYOUT,
    OVER,
    POLICY,
    UNDER,
    Truth,
    by_group,
    evidence,
    judged,
)
from benchmarks.tables import print_table
from fairgate.config.service import FollowUp
from fairgate.fairness.likelihood import signed_root
from fairgate.gate.alpha_spending import allocate_look, retest_looks
from fairgate.gate.periods import pool_periods
from fairgate.gate.results import Assessment, Check

TRIALS = 1000
AUDITS, CASELOAD, MONTHS = 1_000, 100_000, 18
SAMPLE = 1_250

FAIR = Truth()
DOUBLED = Truth({("race", 1): 2})
HALF_AGAIN = Truth({("race", 1): 1.5})
LARGE_GROUPS = [("race", 1), ("race", 2), ("race", 3), ("sex", 1), ("age", 1), ("age", 2), ("citizenship", 1)]
AT_THE_LIMIT = Truth(dict.fromkeys(LARGE_GROUPS, 1.25))

Generator = np.random.Generator
Design = Callable[[Truth, Generator], Assessment | None]
Outcome = Callable[[Assessment, Truth], bool]


def promotion(
    truth: Truth, generator: Generator, audits: int = AUDITS, *, every_test: bool = False
) -> Assessment:
    counts = evidence(truth.draw(audits, generator), truth.draw(CASELOAD, generator))
    return judged(counts, every_test=every_test)


def follow_up_tallies(
    truth: Truth, size: int, generator: Generator, missing: float | np.ndarray = 0
) -> np.ndarray:
    """Draw a follow-up sample. `missing` is the chance that a result never comes, by cell."""
    others = round(size * FollowUp().others)
    drawn = truth.draw(size - others, generator, [OVER]) + truth.draw(others, generator, [CORRECT, UNDER])
    lost = generator.binomial(drawn, missing)
    cases = np.concatenate([drawn - lost, lost.sum(axis=-2, keepdims=True)], axis=-2)
    flagged = truth.shares[..., OVER].sum()
    weights = np.where(np.arange(3) == OVER, flagged / (size - others), (1 - flagged) / others)
    return np.stack([cases, cases * weights, cases * weights**2], axis=-1)


def sample(truth: Truth, generator: Generator, missing: float | np.ndarray = 0) -> Assessment:
    tallies = follow_up_tallies(truth, SAMPLE, generator, missing)
    counts = evidence(truth.draw(AUDITS, generator), truth.draw(CASELOAD, generator), tallies)
    return judged(counts, allocate_look("own sample", 1))


def hiding(own: float, others: float) -> np.ndarray:
    """Lose these shares of the doubled group's wrong flags, and of the other groups' right ones."""
    missing = np.zeros(FAIR.shares.shape)
    missing[..., OVER, OVER] = others
    missing[1] = 0
    missing[1, ..., [CORRECT, UNDER], OVER] = own
    return missing


def retests(truth: Truth, generator: Generator, signed: Truth | None = None) -> Assessment | None:
    """Return the first retest that fails, if any. Every month is scored, and its audits are ingested."""
    test_year = [(signed or truth).draw(cases, generator) for cases in (AUDITS, CASELOAD)]
    later = [
        np.cumsum([truth.draw(cases // 12, generator) for _ in range(MONTHS)], axis=0)
        for cases in (AUDITS, CASELOAD)
    ]
    streams = [np.concatenate([own, own + first]) for own, first in zip(later, test_year, strict=True)]
    largest = _largest_statistics(*streams).reshape(2, MONTHS)
    for month, (audits, caseload) in enumerate(zip(*later, strict=True)):
        looks = retest_looks(int(audits.sum()), test_year=AUDITS, months=MONTHS)
        for stream, look in enumerate(looks):
            # Judging is slow, so a look is skipped where no check comes near even the most lenient boundary.
            if largest[stream, month] > -ndtri(look.one_sided_alpha(0.005)) - 0.1:
                periods = [evidence(audits, caseload), evidence(*test_year)][: stream + 1]
                result = judged(pool_periods(periods, POLICY.effects), look)
                if result.failed_blocks:
                    return result
    return None


def _largest_statistics(audits: np.ndarray, caseloads: np.ndarray) -> np.ndarray:
    """For each look, the largest z of any block check against its limits."""
    tops, bottoms = [], []
    for places in LAYOUT[1:]:
        own, cases = (by_group(np.moveaxis(each, 0, len(ATTRIBUTES)), places) for each in (audits, caseloads))
        for name in (OVER, UNDER):
            sides = np.array([np.arange(3) == name, np.arange(3) != name], dtype=float)
            flags = (own + cases).sum(axis=-2) @ sides.T
            outcomes = np.swapaxes(sides @ own @ sides.T, -1, -2)[..., :: -1 if name == OVER else 1]
            counts = np.concatenate([flags[..., None, :], outcomes], axis=-2)
            tops.append(counts[1:])
            bottoms.append(np.broadcast_to(counts[0], counts[1:].shape))
    top, bottom = (np.concatenate(each).reshape(-1, 3, 2) for each in (tops, bottoms))
    roots = np.maximum(signed_root(top, bottom, 1.25), -signed_root(top, bottom, 0.8))
    return roots.reshape(-1, len(audits)).max(axis=0)


def wrong_flags(result: Assessment) -> list[Check]:
    checks = (each for each in result.checks if (each.test, each.class_) == ("false_positive_rate", "over"))
    return [each for each in checks if each.must_pass]


def failed(result: Assessment, _: Truth) -> bool:
    return bool(result.failed_blocks)


def wrongly_failed(result: Assessment, truth: Truth) -> bool:
    """Two groups at 1.25 put their intersection beyond it, and failing that one is right."""
    return any(0.8 <= round(truth.ratios[each.name], 6) <= 1.25 for each in result.failed_blocks)


def passed(result: Assessment, _: Truth) -> bool:
    return result.verdict == "pass"


def all_cleared(result: Assessment, _: Truth) -> bool:
    return all(each.status == "pass" for each in wrong_flags(result))


def wrongly_cleared(result: Assessment, truth: Truth) -> bool:
    return any(each.status == "pass" and truth.ratios[each.name] > 1.49 for each in wrong_flags(result))


national = partial(promotion, audits=45_000)
ROWS: dict[str, tuple[Design, Truth, Outcome]] = {
    "promotion-doubled-fails": (promotion, DOUBLED, failed),
    "promotion-unequal-errors-fails": (promotion, Truth({("race", 1): 2}, {("race", 1): 1.5}), failed),
    "retests-doubled-suspended": (retests, DOUBLED, failed),
    "retests-begins-in-service-suspended": (partial(retests, signed=FAIR), DOUBLED, failed),
    "sample-fair-all-cleared": (sample, FAIR, all_cleared),
    "sample-doubled-in-5.5%-fails": (sample, Truth({("race", 3): 2}), failed),
    "national-fair-passes": (partial(national, every_test=True), FAIR, passed),
    "promotion-at-the-limit-fails": (promotion, AT_THE_LIMIT, wrongly_failed),
    "sample-at-the-limit-fails": (sample, AT_THE_LIMIT, wrongly_failed),
    "retests-at-the-limit-suspended": (retests, AT_THE_LIMIT, wrongly_failed),
    "national-at-the-limit-fails": (national, AT_THE_LIMIT, wrongly_failed),
    "sample-1.5-in-20%-cleared": (sample, HALF_AGAIN, wrongly_cleared),
    "sample-1.5-in-5.5%-cleared": (sample, Truth({("race", 3): 1.5}), wrongly_cleared),
    "sample-20%-missing-fails": (partial(sample, missing=0.2), DOUBLED, failed),
    "sample-missing-by-group-cleared": (partial(sample, missing=hiding(0.75, 0)), DOUBLED, wrongly_cleared),
    "sample-missing-evenly-cleared": (partial(sample, missing=hiding(0.33, 0.44)), DOUBLED, wrongly_cleared),
}


def measure(name: str, trials: int) -> float:
    design, truth, outcome = ROWS[name]
    generator = np.random.default_rng(list(ROWS).index(name))
    results = (design(truth, generator) for _ in range(trials))
    return sum(result is not None and outcome(result, truth) for result in results) / trials


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else TRIALS
    print_table(
        ["Row", "Share of trials"], ([name, f"{measure(name, count):.1%}"] for name in sys.argv[2:] or ROWS)
    )
