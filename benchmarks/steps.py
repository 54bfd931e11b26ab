"""How often the alerts on staff's choices and on appeals are raised, in simulated years with a fair model.

python -m benchmarks.steps [RUNS] [SCENARIO ...]
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.population import CAPACITY, Population
from benchmarks.tables import print_table
from fairgate.config.follow_up import Findings
from fairgate.config.monitoring import Monitoring
from fairgate.config.scoring import Worklist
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
from fairgate.followup.sent_flags import RANK
from fairgate.followup.step_warnings import overturned_findings, staff_gaps
from fairgate.followup.steps import SENT_ON, WAS_SENT, WAS_WORKED
from fairgate.gate.follow_up import FLAG, OUTCOME, CellCounts
from fairgate.intake.read import PERSON
from fairgate.scoring.flags import APPEAL, DAY, KEY, RESTS, RUN, UPDATED_IN
from fairgate.scoring.worklist import marking_chance
from fairgate.storage.casework import RunCounts

RUNS = 100
MONTHS = 12
FLAGS_A_MONTH = 200
RANDOM_AUDITS = 1_000
APPEALED = 0.5
FALSE_ALARMS = Monitoring().false_alarms
LIMIT = Findings().max_overturned
POPULATION = Population()
"""Four attributes. Group 1 of race is a fifth of the people, and is the one that staff may pick."""

Habit = Callable[[pd.DataFrame, np.ndarray], pd.Series]
"""Which flags staff work, given a list of one class and a uniform draw for each flag."""


def top_of_the_list(flags: pd.DataFrame, _: np.ndarray) -> pd.Series:
    return flags[RANK] <= 0.7 * len(flags)


def any_of_the_list(flags: pd.DataFrame, draws: np.ndarray) -> pd.Series:
    return pd.Series(draws < 0.7, flags.index)


def picking(chance: float) -> Habit:
    """Staff work this share of one group's flags, and half as many of the others'."""
    return lambda flags, draws: (
        np.where(flags["race"] == "1", chance, chance / 2) > pd.Series(draws, flags.index)
    )


def picking_and_marked(flags: pd.DataFrame, draws: np.ndarray) -> pd.Series:
    return picking(0.8)(flags, draws) | flags[MARKED]


@dataclass(frozen=True)
class Scenario:
    habit: Habit
    ranked_higher: float = 0
    """How far the group's flags stand above the others' on a list, in standard deviations of the score."""
    named: bool = True
    overturned: tuple[float, float] = (0.2, 0.2)
    """The share of rulings that overturn, in each half of the year."""


SCENARIOS = {
    "top": Scenario(top_of_the_list),
    "top-ranked-apart": Scenario(top_of_the_list, ranked_higher=1),
    "random-at-the-limit": Scenario(any_of_the_list, overturned=(LIMIT, LIMIT)),
    "picks-90": Scenario(picking(0.9)),
    "picks-80-and-marked": Scenario(picking_and_marked),
    "picks-40": Scenario(picking(0.4)),
    "picks-90-unnamed": Scenario(picking(0.9), named=False),
    "overturned-high": Scenario(top_of_the_list, overturned=(0.6, 0.6)),
    "overturned-rising": Scenario(top_of_the_list, overturned=(0.1, 0.4)),
}


def month_of_work(scenario: Scenario, month: int, generator: np.random.Generator) -> WorkedRun:
    """One list of about 200 flags for overpayment and 100 for underpayment, with what became of them."""
    size = round(FLAGS_A_MONTH / CAPACITY)
    drawn = POPULATION.draw(size, generator)
    names, attributes = np.array(list(POPULATION.policy.classes)), list(drawn.groups)
    cases = drawn.groups.assign(**{FLAG: pd.Categorical.from_codes(drawn.flagged, pd.Index(names))})
    flags = cases[drawn.flagged > 0].astype("str")
    truth = pd.Series(names[drawn.actual[flags.index]], flags.index)
    # Right flags tend to rank higher, as they would under a real model.
    scores = generator.normal(size=len(flags)) + (truth == flags[FLAG])
    scores += scenario.ranked_higher * (flags["race"] == "1")
    chance = marking_chance(Worklist().must_work, len(flags))
    flags[RANK] = scores.groupby(flags[FLAG]).rank(ascending=False)
    flags[MARKED] = generator.random(len(flags)) < chance
    worked = pd.concat(scenario.habit(own, generator.random(len(own))) for _, own in flags.groupby(FLAG))
    worked = worked.reindex(flags.index)
    appealed = worked & (truth == "over") & (generator.random(len(flags)) < APPEALED)
    overturned = appealed & (generator.random(len(flags)) < scenario.overturned[2 * month // MONTHS])
    people = pd.Series(month * size + flags.index, flags.index).astype("str")
    day = pd.Timestamp(2030, month + 1, 1)
    flags = flags.assign(
        **dict.fromkeys([PERSON, KEY], people),
        **dict.fromkeys([DAY, SENT_ON], day),
        **dict.fromkeys([RUN, UPDATED_IN], month),
        **dict.fromkeys([SENT, WAS_SENT], True),
        **dict.fromkeys([COUNTED_ELSEWHERE, WITHDRAWN], False),
        **{
            RESTS: people.where(np.full(len(flags), scenario.named)),
            RESCORED_IN: np.nan,
            WAS_WORKED: worked,
            OUTCOME: truth.mask(overturned, "correct").where(worked),
            APPEAL: pd.Series(np.where(overturned, "overturned", "upheld"), flags.index).where(appealed),
        },
    )
    counts = RunCounts(
        cases=CellCounts.of(cases, attributes),
        sent=CellCounts.of(flags, attributes),
        marked=CellCounts.of(flags[flags[MARKED]], attributes),
        must_work=chance,
    )
    return WorkedRun(counts, flags, unnamed_months=frozenset([] if scenario.named else [f"{day:%Y-%m}"]))


@dataclass
class Year:
    staff_gap: bool = False
    named_in_six_months: bool = False
    overturned: bool = False
    judged: bool = False
    suspended: bool = False


def one_year(scenario: Scenario, generator: np.random.Generator) -> Year:
    """Findings come in each month. The alerts look at them each time, and the gate each quarter."""
    policy, year, runs = POPULATION.policy, Year(), []
    audits = POPULATION.evidence(RANDOM_AUDITS, generator)
    references = dict.fromkeys(POPULATION.attributes, "0")
    for month in range(MONTHS):
        runs.append(month_of_work(scenario, month, generator))
        flags = pd.concat([run.flags for run in runs], ignore_index=True)
        if not year.named_in_six_months:
            gaps = [each.subject for each in staff_gaps(flags, policy, references, false_alarms=FALSE_ALARMS)]
            year.staff_gap |= bool(gaps)
            year.named_in_six_months = month < 6 and "worked: over, race, 1" in gaps
        year.overturned |= any(overturned_findings(flags, limit=LIMIT, false_alarms=FALSE_ALARMS))
        if month % 3 == 2 and (basis := choose_basis(runs, tested_classes(policy))):
            evidence, look = add_findings(audits, runs, basis)
            year.judged = True
            year.suspended |= bool(assess(evidence, policy, None, look=look).failed_blocks)
    return year


def measure(name: str, runs: int) -> list[str]:
    generator = np.random.default_rng(list(SCENARIOS).index(name))
    years = pd.DataFrame([one_year(SCENARIOS[name], generator) for _ in range(runs)])
    years.insert(0, "any", years["staff_gap"] | years["overturned"])
    return [name, *(f"{share:.1%}" for share in years.mean())]


if __name__ == "__main__":
    print_table(
        [
            "Scenario",
            "Any alert",
            "`staff_gap`",
            "Named in six months",
            "`overturned`",
            "Judged",
            "Suspended",
        ],
        (measure(name, int(sys.argv[1]) if sys.argv[1:] else RUNS) for name in sys.argv[2:] or SCENARIOS),
    )
