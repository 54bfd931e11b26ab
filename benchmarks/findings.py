"""What quarterly looks at investigators' findings decide, on simulated cases with known truth.

python -m benchmarks.findings [RUNS] [SCENARIO ...]
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.population import Population
from benchmarks.tables import print_table
from fairgate.config.service import Worklist
from fairgate.evaluation.predictions import assess
from fairgate.followup.basis import (
    COUNTED_ELSEWHERE,
    MARKED,
    RESCORED_IN,
    SENT,
    WITHDRAWN,
    WorkedRun,
    add_findings,
    choose_basis,
    tested_classes,
)
from fairgate.gate.follow_up import FLAG, OUTCOME, CellCounts
from fairgate.gate.results import Assessment
from fairgate.intake.read import PERSON
from fairgate.storage.run_counts import RunCounts

RUNS = 200
QUARTERS = 6
RANDOM_AUDITS = 1_000
QUARTERLY_CASES = 30_000
MUST_WORK = Worklist().must_work

Habit = Callable[[pd.DataFrame, np.ndarray], pd.Series]
"""Which flags get a result, given the flags with their true outcomes and a uniform draw for each."""


def _hides_the_gap(flags: pd.DataFrame) -> pd.Series:
    """Wrong flags in the affected group, and right ones in the others."""
    return (flags["race"] == "1") == (flags[FLAG] != flags[OUTCOME])


def marked_only(flags: pd.DataFrame, _: np.ndarray) -> pd.Series:
    return flags[MARKED]


def most_of_the_marked(flags: pd.DataFrame, draws: np.ndarray) -> pd.Series:
    return flags[MARKED] & (draws < 0.8)


def own_picks(flags: pd.DataFrame, draws: np.ndarray) -> pd.Series:
    """Passes over three in four of the cases that would show the gap, marked or not."""
    return ~_hides_the_gap(flags) | (draws < 0.25)


def own_picks_and_marked(flags: pd.DataFrame, draws: np.ndarray) -> pd.Series:
    return own_picks(flags, draws) | flags[MARKED]


def loses_the_telling_results(flags: pd.DataFrame, draws: np.ndarray) -> pd.Series:
    """Loses three in four of one group's wrong flags. The rest look fair, and are enough to count."""
    return ~(_hides_the_gap(flags) & (flags["race"] == "1")) | (draws < 0.25)


def likely_errors(flags: pd.DataFrame, draws: np.ndarray) -> pd.Series:
    """Works nine in ten of the right flags and half of the wrong ones, alike in every group."""
    return draws < np.where(flags[FLAG] == flags[OUTCOME], 0.9, 0.5)


def suspects_one_group(flags: pd.DataFrame, draws: np.ndarray) -> pd.Series:
    """Works every flag of one group, and picks the likely errors among the others."""
    return (flags["race"] == "1") | likely_errors(flags, draws)


def picks_that_show_a_gap(flags: pd.DataFrame, draws: np.ndarray) -> pd.Series:
    """Passes over three in four of one group's right flags, and of the others' wrong ones."""
    return _hides_the_gap(flags) | (draws < 0.25)


@dataclass(frozen=True)
class Scenario:
    population: Population
    habit: Habit


# The level that clears a check does not depend on the number of checks, so two groups are enough to test it.
_DOUBLED = Population(ratio=2, broad=False)
_FAIR = Population(broad=False)
SCENARIOS = {
    "fair": Scenario(Population(), marked_only),
    "doubled": Scenario(Population(ratio=2), marked_only),
    "missing-at-random": Scenario(Population(ratio=2), most_of_the_marked),
    "picked": Scenario(_DOUBLED, own_picks),
    "picked-and-marked": Scenario(_DOUBLED, own_picks_and_marked),
    "missing": Scenario(Population(share=0.1, ratio=2, broad=False), loses_the_telling_results),
    "fair-likely-errors": Scenario(_FAIR, likely_errors),
    "fair-one-group-suspected": Scenario(_FAIR, suspects_one_group),
    "fair-picked-to-show-a-gap": Scenario(_FAIR, picks_that_show_a_gap),
    "doubled-likely-errors": Scenario(_DOUBLED, likely_errors),
}


def quarter_of_work(scenario: Scenario, quarter: int, generator: np.random.Generator) -> WorkedRun:
    drawn = scenario.population.draw(QUARTERLY_CASES, generator)
    names, attributes = np.array(list(scenario.population.policy.classes)), list(drawn.groups)
    cases = drawn.groups.assign(**{FLAG: pd.Categorical.from_codes(drawn.flagged, pd.Index(names))})
    flagged = drawn.flagged > 0
    flags = cases[flagged].astype({FLAG: "str"})
    flags = flags.assign(
        **{
            OUTCOME: names[drawn.actual[flagged]],
            PERSON: quarter * QUARTERLY_CASES + flags.index,
            SENT: True,
            MARKED: generator.random(len(flags)) < MUST_WORK,
            COUNTED_ELSEWHERE: False,
            WITHDRAWN: False,
            RESCORED_IN: np.nan,
        }
    )
    flags[OUTCOME] = flags[OUTCOME].where(scenario.habit(flags, generator.random(len(flags))))
    counts = RunCounts(
        cases=CellCounts.of(cases, attributes),
        sent=CellCounts.of(flags, attributes),
        marked=CellCounts.of(flags[flags[MARKED]], attributes),
        must_work=MUST_WORK,
    )
    return WorkedRun(counts, flags)


def looks(scenario: Scenario, generator: np.random.Generator) -> Iterator[tuple[int, Assessment]]:
    """The findings so far and their assessment, for each quarter in which they count as evidence."""
    policy = scenario.population.policy
    audits = scenario.population.evidence(RANDOM_AUDITS, generator)
    runs, findings = [], 0
    for quarter in range(QUARTERS):
        runs.append(quarter_of_work(scenario, quarter, generator))
        findings += int(runs[-1].flags[OUTCOME].count())
        if basis := choose_basis(runs, tested_classes(policy)):
            evidence, look = add_findings(audits, runs, basis)
            yield findings, assess(evidence, policy, None, look=look)


@dataclass
class Outcome:
    judged: bool = False
    cleared: bool = False
    """The affected group's check of wrong flags passed at some look."""
    suspended_at: int | None = None


def one_run(scenario: Scenario, generator: np.random.Generator) -> Outcome:
    outcome = Outcome()
    for findings, assessment in looks(scenario, generator):
        outcome.judged = True
        outcome.cleared |= any(
            (each.test, each.class_, each.attribute, each.group, each.status)
            == ("false_positive_rate", "over", "race", "1", "pass")
            for each in assessment.checks
        )
        if assessment.failed_blocks:
            outcome.suspended_at = findings
            break
    return outcome


def measure(name: str, runs: int) -> list[str]:
    generator = np.random.default_rng(list(SCENARIOS).index(name))
    outcomes = [one_run(SCENARIOS[name], generator) for _ in range(runs)]
    stops = [each.suspended_at for each in outcomes if each.suspended_at is not None]
    counts = [
        sum(each.judged for each in outcomes),
        sum(each.cleared for each in outcomes),
        len(stops),
        sum(findings <= 2_000 for findings in stops),
    ]
    return [name, *(f"{count / runs:.1%}" for count in counts), f"{np.median(stops):,.0f}" if stops else ""]


if __name__ == "__main__":
    print_table(
        ["Scenario", "Judged", "Cleared", "Suspended", "By 2,000 findings", "Median findings at suspension"],
        (measure(name, int(sys.argv[1]) if sys.argv[1:] else RUNS) for name in sys.argv[2:] or SCENARIOS),
    )
