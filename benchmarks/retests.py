"""How often a champion is suspended when random audits come in over 18 months. All of it is simulated."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from benchmarks.population import Drawn, Population
from benchmarks.tables import print_table
from fairgate.evaluation.predictions import assess
from fairgate.fairness.looks import Look
from fairgate.gate.evidence import count_cases
from fairgate.gate.shares import look_at, look_at_years

MONTHS = 18
RUNS_WITH_TWO_GROUPS = 200
RUNS_WITH_FOUR_ATTRIBUTES = 60
TEST_YEAR = 0


def looks_taken(a_month: int) -> Iterator[tuple[range, list[Look]]]:
    """The cases of each test, with its looks. Each month is monitored with its audits, and then ingested."""
    batches: list[list[int]] = []
    for month in range(MONTHS):
        year, end = 1 + month // 12, (month + 1) * a_month
        batches.append([year])
        at_years = partial(look_at_years, test_year=TEST_YEAR, batches=batches)
        yield (
            range(end - a_month, end),
            [look_at("monitored file", month + 1), look_at("monitored window", month + 1, results=a_month)],
        )
        this_year = range((year - 1) * 12 * a_month, end)
        yield this_year, [at_years([year], len(this_year))]
        if year > 1:
            yield range(end), [at_years([1, 2], end)]


def suspended(population: Population, audits: Drawn) -> tuple[bool, bool]:
    """Whether any test fails a block check: if each were the only one, and with the error rate shared."""
    policy, unshared = population.policy, False
    for cases, looks in looks_taken(len(audits.actual) // MONTHS):
        own = slice(cases.start, cases.stop)
        evidence = count_cases(
            actual=audits.actual[own],
            flagged=audits.flagged[own],
            groups=audits.groups[own],
            classes=policy.classes,
        )
        # A look only widens the intervals, so what passes without one passes with it.
        if assess(evidence, policy, None).failed_blocks:
            unshared = True
            if any(assess(evidence, policy, None, look=look).failed_blocks for look in looks):
                return True, True
    return unshared, False


def _rows() -> Iterator[list[str]]:
    settings = [*product([False], [83, 1000], [1, 1.25, 2, 3]), (True, 1000, 1)]
    for broad, a_month, ratio in settings:
        population = Population(0.2, ratio, broad)
        generator = np.random.default_rng([a_month, round(100 * ratio)])
        runs = RUNS_WITH_FOUR_ATTRIBUTES if broad else RUNS_WITH_TWO_GROUPS
        results = [suspended(population, population.draw(MONTHS * a_month, generator)) for _ in range(runs)]
        shares = [f"{share:.1%}" for share in np.mean(results, axis=0)]
        yield ["4 attributes" if broad else "2 groups", f"{a_month:,}", f"{ratio:g}", *shares]


def main() -> None:
    print_table(["Layout", "Audits a month", "True ratio", "Suspended if not shared", "Suspended"], _rows())


if __name__ == "__main__":
    main()
