"""How often the alerts on staff's choices and on appeals are raised, in simulated years with a fair model.

python -m benchmarks.steps [RUNS] [SCENARIO ...]
"""

import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from benchmarks.population import CAPACITY, Drawn, Population
from benchmarks.tables import print_table
from fairgate.config.service import Findings, Monitoring, Worklist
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
from fairgate.followup.steps import SENT_ON, WAS_SENT, WAS_WORKED, overturned_findings, staff_gaps
from fairgate.gate.follow_up import FLAG, OUTCOME, CellCounts
from fairgate.intake.read import PERSON
from fairgate.scoring.flags import APPEAL, DAY, KEY, RESTS, RESULT_IN, RUN, UPDATED_IN
from fairgate.scoring.worklist import OFFICE, marking_chance
from fairgate.storage.run_counts import RunCounts

RUNS = 100
MONTHS = 12
FLAGS_A_MONTH = 200
RANDOM_AUDITS = 1_000
APPEALED = 0.5
FALSE_ALARMS = Monitoring().false_alarms
MUST_WORK = Worklist().must_work
LIMIT = Findings().max_overturned
POPULATION = Population()
"""Four attributes. Group 1 of race is a fifth of the people, and is the one that staff may pick."""


class Month(NamedTuple):
    drawn: Drawn
    flags: pd.DataFrame
    marking_chance: float


class Choice(NamedTuple):
    """What staff may go by, for each flag."""

    place: np.ndarray
    """How far down its class's list it is, from 0 to 1."""
    in_group: np.ndarray
    marked: np.ndarray
    draw: np.ndarray


Habit = Callable[[Choice], np.ndarray]
"""Which flags staff work."""


def top_of_the_list(flags: Choice) -> np.ndarray:
    return flags.place <= 0.7


def any_of_the_list(flags: Choice) -> np.ndarray:
    return flags.draw < 0.7


def picking(chance: float) -> Habit:
    """Staff work this share of one group's flags, and half as many of the others'."""
    return lambda flags: flags.draw < np.where(flags.in_group, chance, chance / 2)


def picking_and_marked(flags: Choice) -> np.ndarray:
    return picking(0.8)(flags) | flags.marked


@dataclass(frozen=True)
class Scenario:
    habit: Habit
    ranked_higher: float = 0
    """How far the group's flags stand above the others' on a list, in standard deviations of the score."""
    named: bool = True
    overturned: tuple[float, float] = (0.2, 0.2)
    """The share of rulings that overturn, in each half of the year."""
    offices: bool = False
    """Whether each flag's office is on record. South has 70% of the group's flags, and 30% of the others."""
    late: int = 0
    """How many months after North's the results of South come."""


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
    "late": Scenario(top_of_the_list, late=1),
    "late-offices": Scenario(top_of_the_list, offices=True, late=2),
}


def month_of_work(scenario: Scenario, month: int, generator: np.random.Generator) -> Month:
    """One list of about 200 flags for overpayment and 100 for underpayment, with what became of them."""
    size = round(FLAGS_A_MONTH / CAPACITY)
    drawn = POPULATION.draw(size, generator)
    names, rows = np.array(list(POPULATION.policy.classes)), np.flatnonzero(drawn.flagged)
    flag, truth = names[drawn.flagged[rows]], names[drawn.actual[rows]]
    groups = {name: column.to_numpy()[rows] for name, column in drawn.groups.items()}
    in_group, chance = groups["race"] == "1", marking_chance(MUST_WORK, len(rows))
    draws = generator.random((4, len(rows)))
    # Right flags tend to rank higher, as they would under a real model.
    scores = generator.normal(size=len(rows)) + (truth == flag) + scenario.ranked_higher * in_group
    places = np.zeros(len(rows))
    for name in names[1:]:
        places[flag == name] = rankdata(-scores[flag == name]) / (flag == name).sum()
    marked = draws[0] < chance
    worked = scenario.habit(Choice(places, in_group, marked, draws[1]))
    appealed = worked & (truth == "over") & (draws[2] < APPEALED)
    overturned = appealed & (draws[3] < scenario.overturned[2 * month // MONTHS])
    people = (month * size + rows).astype(str)
    flags = groups | {
        FLAG: flag,
        RANK: places,
        MARKED: marked,
        WAS_WORKED: worked,
        RESULT_IN: np.where(worked, month, np.nan),
        OUTCOME: np.where(worked, np.where(overturned, "correct", truth), None),
        APPEAL: np.where(appealed, np.where(overturned, "overturned", "upheld"), None),
        RESTS: people if scenario.named else None,
        RESCORED_IN: np.nan,
        **dict.fromkeys([PERSON, KEY], people),
        **dict.fromkeys([DAY, SENT_ON], pd.Timestamp(2030, month + 1, 1)),
        **dict.fromkeys([RUN, UPDATED_IN], month),
        **dict.fromkeys([SENT, WAS_SENT], True),
        **dict.fromkeys([COUNTED_ELSEWHERE, WITHDRAWN], False),
    }
    if scenario.offices or scenario.late:
        in_south = generator.random(len(rows)) < np.where(in_group, 0.7, 0.3)
        flags[RESULT_IN] += scenario.late * in_south
        flags[OFFICE] = np.where(in_south, "South", "North") if scenario.offices else None
    return Month(drawn, pd.DataFrame(flags), chance)


def as_run(month: Month) -> WorkedRun:
    flags, attributes = month.flags, list(POPULATION.attributes)
    classes = pd.Categorical.from_codes(month.drawn.flagged, pd.Index(list(POPULATION.policy.classes)))
    counts = RunCounts(
        cases=CellCounts.of(month.drawn.groups.assign(**{FLAG: classes}), attributes),
        sent=CellCounts.of(flags, attributes),
        marked=CellCounts.of(flags[flags[MARKED]], attributes),
        must_work=month.marking_chance,
    )
    return WorkedRun(counts, flags)


def monthly_warnings(scenario: Scenario, generator: np.random.Generator) -> Iterator[list[str]]:
    """Yield the subjects of the warnings after each month's findings, which come a month after its list."""
    policy, references, lists = POPULATION.policy, dict.fromkeys(POPULATION.attributes, "0"), []
    for month in range(MONTHS):
        lists.append(month_of_work(scenario, month, generator).flags)
        flags = pd.concat(lists, ignore_index=True)
        if scenario.late:
            awaited = flags[RESULT_IN] > month
            flags.loc[awaited, [WAS_WORKED, RESULT_IN, OUTCOME, APPEAL]] = [False, np.nan, None, None]
        day = (pd.Timestamp(2030, month + 1, 1) + pd.offsets.MonthBegin()).date()
        warnings = [
            *staff_gaps(flags, policy, references, false_alarms=FALSE_ALARMS, day=day),
            *overturned_findings(flags, limit=LIMIT, false_alarms=FALSE_ALARMS),
        ]
        yield [each.subject for each in warnings]


def any_alert_in_a_year(scenario: Scenario, generator: np.random.Generator) -> bool:
    return any(monthly_warnings(scenario, generator))


def named_within_six_months(scenario: Scenario, generator: np.random.Generator) -> bool:
    return any("worked: over, race, 1" in each for each in islice(monthly_warnings(scenario, generator), 6))


def suspended_in_a_year(scenario: Scenario, generator: np.random.Generator) -> bool | None:
    """The gate looks at the findings each quarter. Returns None if they never become evidence."""
    policy, runs, failed = POPULATION.policy, [], []
    audits = POPULATION.evidence(RANDOM_AUDITS, generator)
    for month in range(MONTHS):
        runs.append(as_run(month_of_work(scenario, month, generator)))
        if month % 3 == 2 and (basis := choose_basis(runs, tested_classes(policy))):
            evidence, look = add_findings(audits, runs, basis)
            failed.append(bool(assess(evidence, policy, None, look=look).failed_blocks))
    return any(failed) if failed else None


QUESTIONS = [
    ("picks-90", named_within_six_months),
    ("top", any_alert_in_a_year),
    ("picks-90", suspended_in_a_year),
    ("picks-80-and-marked", named_within_six_months),
    ("picks-40", named_within_six_months),
    ("picks-90-unnamed", named_within_six_months),
    ("top-ranked-apart", any_alert_in_a_year),
    ("random-at-the-limit", any_alert_in_a_year),
    ("overturned-high", any_alert_in_a_year),
    ("overturned-rising", any_alert_in_a_year),
    ("picks-80-and-marked", suspended_in_a_year),
    ("late", any_alert_in_a_year),
    ("late-offices", any_alert_in_a_year),
]


def measure(runs: int, names: Collection[str]) -> Iterator[list[object]]:
    for seed, (name, question) in enumerate(QUESTIONS):
        if name in names:
            generator = np.random.default_rng(seed)
            answers = [question(SCENARIOS[name], generator) for _ in range(runs)]
            yield [name, question.__name__.replace("_", " "), answers.count(True), runs - answers.count(None)]


if __name__ == "__main__":
    rows = measure(int(sys.argv[1]) if sys.argv[1:] else RUNS, sys.argv[2:] or SCENARIOS)
    print_table(["Scenario", "Question", "Yes", "Years that were judged"], rows)
