"""No small count can be solved for from all of explore's tables together, on random audits."""

import numpy as np
import pandas as pd
import pytest

from fairgate.analysis.breakdowns import crossed_table, rate_tables, withheld_levels
from fairgate.analysis.clusters import find_clusters
from fairgate.audits.cases import Cases
from fairgate.config import Config
from tests.reports.disclosure import Reader
from tests.workspaces import small_config

ALL = slice(None)
CONFIG = Config.model_validate(small_config())


def cases_of(counts):
    """`counts` are by state, year and outcome."""
    state, year, labels = (np.repeat(each.ravel(), counts.ravel()) for each in np.indices(counts.shape))
    features = pd.DataFrame({"state": state, "year": year}).astype(str).astype("category")
    ones = np.ones(len(labels))
    return Cases(features, features[[]], labels, ones, year, ones, ones > 0, None)


def read(counts):
    cases, reader = cases_of(counts), Reader(counts)
    tables = rate_tables(dict(cases.features.items()), cases, CONFIG, None)
    for label in range(3):
        reader.learns(reader.cells(ALL, ALL, label))
    for name, lines in tables.items():
        for line in lines:
            level = (int(line.label), ALL) if name == "state" else (ALL, int(line.label))
            if line.cases is not None:
                reader.learns(reader.cells(*level))
            for label, rate in enumerate(line.rates.values(), start=1):
                if rate:
                    reader.learns_share(reader.cells(*level, label), reader.cells(*level))
    withheld = [withheld_levels(lines) for lines in tables.values()]
    crossed = crossed_table(cases.features.state, cases.features.year, cases, CONFIG, withheld=withheld)
    for (state, year), share in crossed.stack().items():
        if not pd.isna(share):
            cell = int(state), int(year)
            reader.learns_share(reader.cells(*cell, slice(1, None)), reader.cells(*cell))
    return reader


@pytest.mark.parametrize("seeds", [range(5), pytest.param(range(5, 60), marks=pytest.mark.slow)])
def test_no_small_count_can_be_solved_for(seeds):
    for seed in seeds:
        generator = np.random.default_rng(seed)
        sizes = generator.choice([12, 150, 400, 2000], (generator.integers(3, 7), generator.integers(1, 4)))
        sizes[0] = 2000
        counts = generator.multinomial(sizes, [0.85, 0.12, 0.03])
        reader = read(counts)
        for state, year in np.ndindex(sizes.shape):
            targets = [reader.cells(state, ALL, label) for label in range(3)]
            targets += [reader.cells(state, year), reader.cells(state, year, slice(1, None))]
            assert not any(map(reader.solves_small, targets)), (seed, state, year)


def test_the_tree_does_not_part_the_levels_that_a_table_hides_together():
    counts = np.array([[[1500, 500, 100]], [[2000, 60, 100]], [[30, 9, 2]], [[300, 10, 15]]])
    cases = cases_of(counts)
    lines = rate_tables({"state": cases.features.state}, cases, CONFIG, None)["state"]
    assert withheld_levels(lines) == {"2", "3"}
    tree, _ = find_clusters(cases, CONFIG, withheld={"state": withheld_levels(lines)})
    assert sorted(branch.condition for branch in tree.children) == ["state: 0, 2", "state: 1, 3"]
    assert all(branch.cases is None and not any(branch.rates.values()) for branch in tree.children)


def test_two_breakdowns_that_differ_by_a_few_cases_are_not_both_shown():
    cases = cases_of(np.array([[[900, 80, 40]], [[4, 1, 1]], [[700, 60, 30]]]))
    state = cases.features.state
    breakdowns = {"band": (state == "0").astype("category"), "older": (state == "2").astype("category")}
    tables = rate_tables(breakdowns, cases, CONFIG, None)
    assert [line.cases for lines in tables.values() for line in lines] == [796, 1020, None, None]
