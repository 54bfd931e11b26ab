"""What follow-up samples settle, on simulated audits with known truth and on real rows.

python -m benchmarks.follow_up [simulated | real] [TRIALS]
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.datasets import DATA
from benchmarks.population import Drawn, Population
from benchmarks.tables import print_table
from fairgate.config.classes import OutcomeClass
from fairgate.config.groups import Attribute
from fairgate.config.service import FollowUp
from fairgate.evaluation.predictions import assess
from fairgate.followup.draw import choose_cases, small_groups_first
from fairgate.gate.alpha_spending import allocate_look
from fairgate.gate.evidence import Evidence, count_cases
from fairgate.gate.follow_up import FLAG, OUTCOME, CellCounts, with_samples
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment, Check

TRIALS = 200
RANDOM_AUDITS = 1_000
CASELOAD = 100_000
OTHERS = FollowUp().others
CAPACITY = 0.08

SCENARIOS = {
    "fair": Population(),
    "1.5 in 20%": Population(ratio=1.5),
    "2 in 20%": Population(ratio=2),
    "2 in 5%": Population(share=0.05, ratio=2),
}


class Trial:
    """A caseload whose outcomes are hidden until they are drawn."""

    def __init__(self, policy: Policy, caseload: Drawn, generator: np.random.Generator) -> None:
        self.policy, self.caseload, self.generator = policy, caseload, generator

    def count(self, audits: Drawn) -> Evidence:
        return count_cases(
            actual=audits.actual, flagged=audits.flagged, groups=audits.groups, classes=self.policy.classes
        )

    def on_random_audits(self, audits: Drawn) -> Assessment:
        evidence = count_cases(
            actual=audits.actual,
            flagged=audits.flagged,
            groups=audits.groups,
            classes=self.policy.classes,
            caseload=(self.caseload.flagged, self.caseload.groups),
        )
        return assess(evidence, self.policy, None)

    def followed_up(self, audits: Drawn, size: int, *, small_groups: bool = False) -> Assessment:
        """`size` counts the others that are mixed in with the flagged cases."""
        attributes, priorities = list(self.policy.groups), None
        if small_groups:
            priorities = small_groups_first(self.cases, attributes, smallest=self.policy.gate.small_group)
        draws = self.generator.random(len(self.cases))
        drawn = choose_cases(
            self.cases, draws, audits=size, followed=["over"], others=OTHERS, priorities=priorities
        )
        evidence = with_samples(self.count(audits), followed=[drawn], caseloads=[self.counts])
        return assess(evidence, self.policy, None, look=allocate_look("own sample", 1))

    @cached_property
    def cases(self) -> pd.DataFrame:
        names = pd.Index(list(self.policy.classes))
        flags, outcomes = (
            pd.Categorical.from_codes(each, names) for each in (self.caseload.flagged, self.caseload.actual)
        )
        return self.caseload.groups.assign(**{FLAG: flags, OUTCOME: outcomes})

    @cached_property
    def counts(self) -> CellCounts:
        return CellCounts.of(self.cases, list(self.policy.groups))


def with_others(flagged: int) -> int:
    return round(flagged / (1 - OTHERS))


def wrong_flag_checks(assessment: Assessment) -> list[Check]:
    """Those that a model must pass."""
    checks = (each for each in assessment.checks if each.test == "false_positive_rate")
    return [each for each in checks if each.class_ == "over" and each.must_pass]


def _designs(population: Population, generator: np.random.Generator) -> Iterator[tuple[str, Assessment]]:
    audits = population.draw(RANDOM_AUDITS, generator)
    trial = Trial(population.policy, population.draw(CASELOAD, generator), generator)
    yield "1,000 more random", trial.on_random_audits(population.draw(2 * RANDOM_AUDITS, generator))
    yield "1,000 flagged", trial.followed_up(audits, with_others(1_000))
    yield "2,000 flagged", trial.followed_up(audits, with_others(2_000))
    favouring = trial.followed_up(audits, with_others(1_000), small_groups=True)
    yield "1,000 flagged, more from small groups", favouring


def simulated(trials: int) -> None:
    results: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for seed, (scenario, population) in enumerate(SCENARIOS.items()):
        generator = np.random.default_rng(seed)
        for _ in range(trials):
            for name, assessment in _designs(population, generator):
                checks = wrong_flag_checks(assessment)
                truths = [population.ratio if (c.attribute, c.group) == ("race", "1") else 1 for c in checks]
                affected = next(c for c in checks if (c.attribute, c.group) == ("race", "1"))
                own = results[name]
                own[f"{scenario}: failed"].append(assessment.verdict == "fail")
                own[f"{scenario}: all cleared"].append(all(each.status == "pass" for each in checks))
                own[f"{scenario}: cleared"].append(affected.status == "pass")
                own["coverage"] += [
                    _covers(check, truth)
                    for check, truth in zip(checks, truths, strict=True)
                    if check.low is not None
                ]
    columns = [
        "fair: all cleared",
        "fair: failed",
        "1.5 in 20%: cleared",
        "2 in 20%: failed",
        "2 in 5%: failed",
        "coverage",
    ]
    rows = ([name, *(_share(own[column]) for column in columns)] for name, own in results.items())
    print_table(["Further audits", *columns], rows)


def _covers(check: Check, truth: float) -> bool:
    return check.low is not None and check.low <= truth <= (check.high or np.inf)


def _share(outcomes: list[bool]) -> str:
    return f"{np.mean(outcomes):.1%}" if outcomes else ""


def _flagged_file(features: pd.DataFrame, errors: pd.Series, groups: pd.Series) -> Drawn:
    """Flag the top of a file by a model that has not seen the row."""
    model, folds = HistGradientBoostingClassifier(random_state=0), KFold(2, shuffle=True, random_state=0)
    scores = cross_val_predict(model, features, errors, cv=folds, method="predict_proba")[:, 1]
    flagged = scores >= np.quantile(scores, 1 - CAPACITY)
    return Drawn(errors.to_numpy(int), flagged.astype(int), groups.astype("category").to_frame("group"))


def _real_files() -> Iterator[tuple[str, Drawn]]:
    census = pd.concat(pd.read_csv(path) for path in sorted((DATA / "census").iterdir()))
    census = census[census.year == 95].reset_index(drop=True)
    features = census.drop(columns=["income_gt_50k", "sex", "race", "instance_weight", "year"])
    features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    yield (
        "Census 1995, by sex",
        _flagged_file(features, census.income_gt_50k.str.contains("+", regex=False), census.sex),
    )

    snap = pd.read_csv(DATA / "snap_national" / "fy2018_34states.csv")
    features = snap.loc[:, "FSSLTDED":"TPOV"].drop(columns="HWGT")
    overpaid = (snap.STATUS == 2) & (snap.over_tolerance == 1)
    yield "SNAP 2018, by `TANF_IND`", _flagged_file(features, overpaid, snap.TANF_IND.astype("str"))


def _resample(file: Drawn, cases: int, generator: np.random.Generator) -> Drawn:
    rows = generator.integers(len(file.actual), size=cases)
    return Drawn(file.actual[rows], file.flagged[rows], file.groups.take(rows).reset_index(drop=True))


def real(trials: int) -> None:
    rows = []
    for name, file in _real_files():
        policy = Policy(
            classes={
                "correct": OutcomeClass(values=("correct",)),
                "over": OutcomeClass(values=("over",), effect="adverse"),
            },
            groups={"group": Attribute(column="group", reference=file.groups.group.mode()[0].strip())},
        )
        file = file._replace(groups=file.groups.assign(group=file.groups.group.str.strip()))
        generator = np.random.default_rng(0)
        (whole,) = wrong_flag_checks(assess(Trial(policy, file, generator).count(file), policy, None))
        assert whole.value is not None
        checks = defaultdict(list)
        for _ in range(trials):
            trial = Trial(policy, _resample(file, CASELOAD, generator), generator)
            followed = trial.followed_up(_resample(file, RANDOM_AUDITS, generator), 1_000)
            checks["1,000 random, 1,000 follow-up"] += wrong_flag_checks(followed)
            checks["2,000 random"] += wrong_flag_checks(
                trial.on_random_audits(_resample(file, 2_000, generator))
            )
        for audits, own in checks.items():
            covered = _share([_covers(check, whole.value) for check in own])
            reached = _share([check.status == whole.status for check in own])
            rows.append([name, f"{whole.value:.2f} ({whole.status})", audits, covered, reached])
    print_table(["File", "Whole file's ratio", "Audits", "Covers it", "Reaches its status"], rows)


if __name__ == "__main__":
    parts = {"simulated": simulated, "real": real}
    for part in sys.argv[1:2] or parts:
        parts[part](int(sys.argv[2]) if sys.argv[2:] else TRIALS)
