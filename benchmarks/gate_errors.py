"""How often the gate is wrong on simulated audits, beside the two-step test and a point-estimate gate."""

from collections import Counter
from collections.abc import Iterator
from datetime import date

import numpy as np

from benchmarks.population import Population
from benchmarks.tables import print_table
from fairgate.gate.verdict import judge

TRIALS_WITH_FOUR_ATTRIBUTES = 500
TRIALS_WITH_TWO_GROUPS = 2000
HEADINGS = {
    "pass": "Pass",
    "review": "Review",
    "fail": "Fail",
    "unequal": "Failed as unequal",
    "two_step": "Two-step promotes",
    "point": "Point estimates promote",
}


def outcomes(
    population: Population, cases: int, trials: int, *, weighted: bool = False, caseload: int = 0
) -> dict[str, float]:
    """The share of trials with each outcome in `HEADINGS`."""
    generator = np.random.default_rng([cases, caseload, round(100 * population.ratio)])
    policy = population.policy
    counts: Counter[str] = Counter()
    for _ in range(trials):
        evidence = population.evidence(cases, generator, weighted=weighted, caseload=caseload)
        result = judge(evidence, policy, today=date(2026, 1, 1), draws=0)
        whole_group_ratios = [
            check.value
            for check in result.checks
            if check.between_groups and check.role == "block" and check.attribute in policy.groups
        ]
        counts[result.verdict] += 1
        if result.failed_blocks:
            counts["unequal"] += 1
        if not any(finding.kind == "agency_test" for finding in result.findings):
            counts["two_step"] += 1
        if all(ratio is not None and 0.8 <= ratio <= 1.25 for ratio in whole_group_ratios):
            counts["point"] += 1
    return {outcome: counts[outcome] / trials for outcome in HEADINGS}


def _trials(population: Population) -> int:
    return TRIALS_WITH_FOUR_ATTRIBUTES if population.broad else TRIALS_WITH_TWO_GROUPS


def _layout(population: Population) -> str:
    return "4 attributes" if population.broad else "2 groups"


def _truth(population: Population) -> str:
    return "fair" if population.ratio == 1 else f"{population.ratio:g} in {population.share:.0%}"


def _verdict_row(population: Population, cases: int, *, weighted: bool = False) -> list[str]:
    layout = f"{_layout(population)}, weighted" if weighted else _layout(population)
    shares = outcomes(population, cases, _trials(population), weighted=weighted)
    return [layout, f"{cases:,}", _truth(population), *(f"{share:.1%}" for share in shares.values())]


def _verdict_rows() -> Iterator[list[str]]:
    for broad in (True, False):
        for cases in (45_000, 1_000, 500):
            for share, ratio in [(0.2, 1), (0.02, 1.5), (0.2, 1.5), (0.05, 2)]:
                yield _verdict_row(Population(share, ratio, broad), cases)
    for cases in (45_000, 1_000):
        yield _verdict_row(Population(), cases, weighted=True)


def _caseload_rows() -> Iterator[list[str]]:
    for broad in (False, True):
        for ratio in (1, 2, 3):
            population = Population(0.2, ratio, broad)
            failed = [
                outcomes(population, 1_000, _trials(population), caseload=caseload)["fail"]
                for caseload in (100_000, 0)
            ]
            yield [_layout(population), _truth(population), *(f"{share:.1%}" for share in failed)]


def main() -> None:
    print_table(["Layout", "Audits", "True ratio", *HEADINGS.values()], _verdict_rows())
    print_table(["Layout", "True ratio", "Failed with a caseload", "Failed without"], _caseload_rows())


if __name__ == "__main__":
    main()
