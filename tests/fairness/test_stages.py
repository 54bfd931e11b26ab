"""Ratios at a stage, against statsmodels and against simulation."""

import numpy as np
import pytest
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.proportion import confint_proportions_2indep

from fairgate.fairness.stages import GroupedCases, StageComparison


def drawn(size=2000, seed=0):
    generator = np.random.default_rng(seed)
    groups = (generator.random(size) < 0.7).astype(np.intp)
    return generator, groups, generator.random(size) < np.where(groups == 0, 0.4, 0.2), np.ones(size, bool)


def test_a_steps_ratio_and_interval_agree_with_the_score_method():
    generator, groups, reached, _ = drawn()
    among = generator.random(len(groups)) < 0.5
    found = StageComparison(GroupedCases(groups, 2).step(reached, among)).ratio()
    counts = [int((rows & among & (groups == at)).sum()) for at in (0, 1) for rows in (reached, among)]
    assert found.value == pytest.approx(counts[0] / counts[1] / (counts[2] / counts[3]))
    expected = confint_proportions_2indep(*counts, compare="ratio", method="score")
    assert (found.low, found.high) == pytest.approx(expected, rel=0.01)


def test_the_ratio_within_strata_is_mantel_and_haenszels():
    generator, groups, reached, everyone = drawn()
    strata = generator.integers(0, 20, len(groups)) + 3 * groups
    tables = [
        [
            [((strata == at) & (groups == group) & (reached == hit)).sum() for hit in (True, False)]
            for group in (0, 1)
        ]
        for at in np.unique(strata)
    ]
    found = StageComparison(GroupedCases(groups, 2).within_strata(reached, everyone, strata, 0, 1)).ratio()
    assert found.value == pytest.approx(StratifiedTable(np.moveaxis(tables, 0, -1)).riskratio_pooled)


def test_a_table_of_counts_gives_the_same_as_its_rows():
    _, groups, reached, _ = drawn()
    cells = GroupedCases(np.array([0, 0, 1, 1]), 2, counts=np.bincount(2 * groups + reached).astype(float))
    assert cells.reach(np.array([False, True] * 2)) == pytest.approx(GroupedCases(groups, 2).reach(reached))


@pytest.mark.parametrize("way", ["step", "strata", "unlisted"])
def test_a_person_who_is_there_four_times_counts_once(way):
    _, groups, reached, everyone = drawn()

    def interval(times):
        rows = np.tile(np.arange(len(groups)), times)
        unlisted = np.array([9e3, 2e4]) * times if way == "unlisted" else None
        cases = GroupedCases(groups[rows], 2, people=rows, unlisted=unlisted)
        if way == "strata":
            return StageComparison(cases.within_strata(reached[rows], everyone[rows], rows % 7, 0, 1)).ratio()
        return StageComparison(cases.reach(reached[rows])).ratio()

    assert np.array(interval(4)) == pytest.approx(np.array(interval(1)), rel=0.005)


def test_the_interval_within_small_strata_covers_the_truth():
    covered = []
    for seed in range(300):
        generator, groups, _, everyone = drawn(400, seed)
        strata = np.arange(400) // 10
        reached = generator.random(400) < np.linspace(0.45, 0.05, 40)[strata] * np.where(groups == 0, 2, 1)
        found = StageComparison(
            GroupedCases(groups, 2).within_strata(reached, everyone, strata, 0, 1)
        ).ratio()
        covered.append(found.low <= 2 <= found.high)
    assert 0.93 <= np.mean(covered) < 1
