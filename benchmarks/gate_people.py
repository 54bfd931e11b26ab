"""How the gate treats a fair model when the same households claim one to four times every month.

python -m benchmarks.gate_people [TRIALS] [COUNTING ...]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import ndtri

from benchmarks.count_tables import judged
from benchmarks.population import CAPACITY, ERRORS, UNDERPAID, UNDERPAID_CAPACITY, Population
from benchmarks.tables import print_table
from fairgate.audits.caseload import audited_population
from fairgate.audits.cases import Cases
from fairgate.gate.evidence import count_cases
from fairgate.gate.results import Assessment
from fairgate.intake.read import PERIOD, YEAR

TRIALS = 200
MONTHS = 12
CLAIMS_A_MONTH = {1: 0.55, 2: 0.25, 3: 0.12, 4: 0.08}
STEADINESS = 0.9
"""The correlation between two claims of one household, in their scores and in their errors."""
SKILL = 0.6
"""The correlation between a claim's score and its error."""
DESIGNS = {
    "1,000, of the caseload's 1,500 households": (1_000, 1_500, False),
    "45,000, of other households, one each": (45_000, 1_500, True),
    "45,000, of the caseload's 4,000 households": (45_000, 4_000, False),
}
"""The number of audits, the caseload's households, and whether the audits are of other households."""
NAMED, UNNAMED, NO_CASELOAD = COUNTINGS = ("person named", "no person named", "no person, no caseload")


def year_of_claims(households: int, generator: np.random.Generator, *, others: int = 0) -> tuple:
    """Return each claim's household, groups, outcome and flag. The first `others` claim only once."""
    claims = generator.choice(list(CLAIMS_A_MONTH), (households, MONTHS), p=list(CLAIMS_A_MONTH.values()))
    people = generator.permutation(np.repeat(np.arange(households), claims.sum(axis=1)))
    people = np.concatenate([households + np.arange(others), people])
    households += others
    groups = Population().draw(households, generator).groups.take(people).reset_index(drop=True)
    traits = STEADINESS**0.5 * generator.normal(size=(4, households))[:, people]
    traits += (1 - STEADINESS) ** 0.5 * generator.normal(size=traits.shape)
    scores = traits[:2]
    errors = SKILL * scores + (1 - SKILL**2) ** 0.5 * traits[2:]
    actual = np.select([errors[0] < ndtri(ERRORS), errors[1] < ndtri(UNDERPAID)], [1, 2], 0)
    flags = np.select([scores[0] < ndtri(CAPACITY), scores[1] < ndtri(UNDERPAID_CAPACITY)], [1, 2], 0)
    return people, groups, actual, flags


def assessed(claims: tuple, audits: int, counting: str) -> Assessment:
    """Judge the first claims as audits. Those without a caseload have sampling weights."""
    people, groups, actual, flags = claims
    has_caseload = counting != NO_CASELOAD
    known = {
        NAMED: {"people": people[:audits], "caseload_people": people[audits:]},
        UNNAMED: {"caseload_repeats": MONTHS},
    }
    evidence = count_cases(
        actual=actual[:audits],
        flagged=flags[:audits],
        groups=groups[:audits],
        classes=Population().policy.classes,
        caseload=(flags[audits:], groups[audits:]) if has_caseload else None,
        **known.get(counting, {}),
    )
    if counting in (UNNAMED, NO_CASELOAD):
        year = pd.DataFrame({PERIOD: np.datetime64("NaT", "s"), YEAR: 2024}, index=range(len(people)))
        cases = Cases(
            features=pd.DataFrame(),
            groups=groups[:audits],
            labels=actual[:audits],
            weights=np.full(audits, 1 if has_caseload else len(people) / audits),
            years=year[YEAR].to_numpy()[:audits],
            periods=year[PERIOD].to_numpy()[:audits],
            served=np.ones(audits, dtype=bool),
            ids=None,
        )
        evidence = evidence.drawn_from(*audited_population(cases, year if has_caseload else None))
    return judged(evidence)


def measure(design: str, counting: str, trials: int) -> tuple[float, float]:
    """Return the share of trials that fail, and the coverage of the large groups' 95% intervals."""
    audits, households, apart = DESIGNS[design]
    generator, failed, covered = np.random.default_rng(audits), [], []
    for _ in range(trials):
        result = assessed(year_of_claims(households, generator, others=audits * apart), audits, counting)
        failed.append(bool(result.failed_blocks))
        blocks = (each for each in result.checks if each.between_groups and each.role == "block")
        covered += [each.low <= 1 <= (each.high or np.inf) for each in blocks if each.must_pass]
    return float(np.mean(failed)), float(np.mean(covered))


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else TRIALS
    rows = (
        [counting, design, *(f"{share:.1%}" for share in measure(design, counting, count))]
        for counting in sys.argv[2:] or COUNTINGS
        for design in DESIGNS
    )
    print_table(["Counting", "Audits", "Fair model failed", "Coverage"], rows)
