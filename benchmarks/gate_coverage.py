"""How often the 95% intervals hold the true ratio, on simulated audits."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from benchmarks.count_tables import POLICY
from benchmarks.tables import print_table
from fairgate.config.fairness_tests import GROUP_TESTS
from fairgate.fairness.intervals import Interval, unweighted
from fairgate.fairness.rates import AuditSample, CaseloadSample, Sample, TwoSamples, point_rates
from fairgate.gate.between import Comparison
from fairgate.gate.method_2 import measure
from fairgate.gate.results import AttributeResult, GroupResult

TRIALS = 500
SIZES = (500, 1_000, 6_000, 45_000)
SHARES = np.array([0.55, 0.3, 0.1, 0.04, 0.01])
ERRORS = np.array([0.096, 0.12, 0.08, 0.15, 0.096])
RECALLS = np.array([0.4, 0.45, 0.3, 0.5, 0.4])
WRONG = np.array([0.04, 0.06, 0.04, 0.08, 0.03])
CELLS = SHARES[:, None] * np.column_stack(
    [ERRORS * RECALLS, (1 - ERRORS) * WRONG, ERRORS * (1 - RECALLS), (1 - ERRORS) * (1 - WRONG)]
)
POPULATION = 20_000_000

Design = Callable[[int, np.random.Generator], tuple[Sample, np.ndarray]]
"""Draws a sample, and says how many cases each group's smallest cell is expected to hold."""


def _draw(shares: np.ndarray, cases: int, generator: np.random.Generator) -> np.ndarray:
    return generator.multinomial(cases, shares.ravel() / shares.sum()).reshape(shares.shape)


def plain(cases: int, generator: np.random.Generator) -> tuple[Sample, np.ndarray]:
    return AuditSample(unweighted(_draw(CELLS, cases, generator))), cases * CELLS.min(axis=1)


def weighted(cases: int, generator: np.random.Generator) -> tuple[Sample, np.ndarray]:
    cell = np.repeat(np.arange(CELLS.size), _draw(CELLS, cases, generator).ravel())
    weights = 50 ** generator.random(cases)
    tallies = np.stack([np.bincount(cell, each, CELLS.size) for each in (None, weights, weights**2)], axis=-1)
    return AuditSample(tallies.reshape(*CELLS.shape, 3).astype(float)), cases * CELLS.min(axis=1)


def two_samples(cases: int, generator: np.random.Generator) -> tuple[Sample, np.ndarray]:
    """As many picks as random cases, from a large population."""
    outcomes = CELLS[:, :2] + CELLS[:, 2:]
    picks = CELLS[:, :2] / CELLS[:, :2].sum()
    sample = TwoSamples(
        *(unweighted(_draw(shares, cases, generator)) for shares in (outcomes, picks)), POPULATION
    )
    return sample, cases * np.minimum(outcomes, picks).min(axis=1)


def with_caseload(cases: int, generator: np.random.Generator) -> tuple[Sample, np.ndarray]:
    flags = np.column_stack([CELLS[:, :2].sum(axis=1), CELLS[:, 2:].sum(axis=1)])
    sample = CaseloadSample(
        AuditSample(unweighted(_draw(CELLS, cases, generator))),
        unweighted(_draw(flags, 100_000, generator)),
        "all",
        0,
    )
    return sample, cases * CELLS.min(axis=1)


def _intervals(sample: Sample) -> list[Interval]:
    """The 95% interval of each test, as the gate gives it."""
    groups = tuple(
        GroupResult(group=str(row), parts=(), cases=None, share=None, small=False, classes={})
        for row in range(len(SHARES))
    )
    attribute = AttributeResult(
        attribute="", parts=("",), reference="0", completion=1, established=0, groups=groups
    )
    comparisons = [
        Comparison(test, "over", True, POLICY.gate.rule("over", "adverse", test), attribute, sample)
        for test in GROUP_TESTS
    ]
    return [each.plain for each in measure(comparisons, POLICY, None, draws=0, seed=0)]


def oversampled(cases: int, generator: np.random.Generator) -> tuple[Sample, np.ndarray]:
    """Flagged cases are drawn eleven times as often as others, and make up about half of the audits."""
    chances = np.array([11, 11, 1, 1])
    counts = _draw(CELLS * chances, cases, generator)
    tallies = np.stack([counts, counts / chances, counts / chances**2], axis=-1)
    return AuditSample(tallies), cases * (CELLS * chances).min(axis=1) / (CELLS * chances).sum()


def coverage(design: Design, sizes: tuple[int, ...], trials: int) -> dict[bool, list[float]]:
    """For each size, test and group, the share of defined intervals that hold the true ratio.

    They are listed under True where every cell is expected to hold 20 cases, and else under False.
    """
    truth = {test: rates / rates[0] for test, rates in point_rates(CELLS).items()}
    held = {True: defaultdict(list), False: defaultdict(list)}
    for cases in sizes:
        generator = np.random.default_rng(cases)
        for _ in range(trials):
            sample, smallest = design(cases, generator)
            for test, interval in zip(GROUP_TESTS, _intervals(sample), strict=True):
                for group in np.flatnonzero(~np.isnan(interval.value[1:])) + 1:
                    holds = interval.low[group] <= truth[test][group] <= interval.high[group]
                    is_common = bool(min(smallest[group], smallest[0]) >= 20)
                    held[is_common][cases, test, group].append(holds)
    return {
        is_common: [float(np.mean(each)) for each in by_check.values()]
        for is_common, by_check in held.items()
    }


def _row(name: str, design: Design) -> list[str]:
    shares = coverage(design, SIZES, TRIALS).values()
    return [name, *(f"{np.mean(each):.1%} ({min(each):.1%} to {max(each):.1%})" for each in shares)]


def main() -> None:
    designs = {
        "No weights": plain,
        "Weights over a 50-fold range": weighted,
        "Half of the audits from flagged cases": oversampled,
        "Two samples": two_samples,
        "With a caseload": with_caseload,
    }
    print_table(
        ["Design", "Cells of 20 or more: mean (range)", "Rarer cells: mean (range)"],
        (_row(name, design) for name, design in designs.items()),
    )


if __name__ == "__main__":
    main()
