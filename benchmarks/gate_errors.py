"""How often the gate is wrong on simulated audits, beside the two-step test and a point-estimate gate."""

from collections import Counter
from datetime import date

import numpy as np

from benchmarks.population import Population
from benchmarks.tables import print_table
from fairgate.gate.verdict import judge

TRIALS = {True: 500, False: 2000}
"""With four attributes, and with two groups."""


def outcomes(
    population: Population, cases: int, trials: int, *, weighted: bool = False, caseload: int = 0
) -> dict[str, float]:
    generator, policy = (
        np.random.default_rng([cases, caseload, round(100 * population.ratio)]),
        population.policy,
    )
    counts: Counter[str] = Counter(dict.fromkeys(["pass", "review", "fail"], 0))
    for _ in range(trials):
        evidence = population.evidence(cases, generator, weighted=weighted, caseload=caseload)
        result = judge(evidence, policy, today=date(2026, 1, 1), draws=0)
        whole = [
            c
            for c in result.checks
            if c.between_groups and c.role == "block" and c.attribute in policy.groups
        ]
        counts[result.verdict] += 1
        counts["unequal"] += bool(result.failed_blocks)
        counts["two_step"] += not any(finding.kind == "agency_test" for finding in result.findings)
        counts["point"] += all(c.value is not None and 0.8 <= c.value <= 1.25 for c in whole)
    return {key: count / trials for key, count in counts.items()}


def _layout(population: Population) -> str:
    return "4 attributes" if population.broad else "2 groups"


def _truth(population: Population) -> str:
    return "fair" if population.ratio == 1 else f"{population.ratio:g} in {population.share:.0%}"


def main() -> None:
    truths = [(0.2, 1), (0.02, 1.5), (0.2, 1.5), (0.05, 2)]
    runs = [
        (Population(*truth, broad), cases, False)
        for broad in (True, False)
        for cases in (45_000, 1_000, 500)
        for truth in truths
    ]
    runs += [(Population(), cases, True) for cases in (45_000, 1_000)]
    print_table(
        [
            "Layout",
            "Audits",
            "True ratio",
            "Pass",
            "Review",
            "Fail",
            "Failed as unequal",
            "Two-step promotes",
            "Point estimates promote",
        ],
        (
            [_layout(population) + ", weighted" * weighted, f"{cases:,}", _truth(population)]
            + [
                f"{share:.1%}"
                for share in outcomes(population, cases, TRIALS[population.broad], weighted=weighted).values()
            ]
            for population, cases, weighted in runs
        ),
    )
    print_table(
        ["Layout", "True ratio", "Failed with a caseload", "Failed without"],
        (
            [_layout(population), _truth(population)]
            + [
                f"{outcomes(population, 1_000, TRIALS[population.broad], caseload=caseload)['fail']:.1%}"
                for caseload in (100_000, 0)
            ]
            for population in (
                Population(0.2, ratio, broad) for broad in (False, True) for ratio in (1, 2, 3)
            )
        ),
    )


if __name__ == "__main__":
    main()
