"""No small count can be solved for from all that a public copy shows, on random tables."""

import numpy as np
import pandas as pd
import pytest

from fairgate.gate.evidence import count_cases
from fairgate.gate.policy import Policy
from fairgate.gate.verdict import judge
from fairgate.reports.public import public_assessment
from tests.gate.tables import TODAY
from tests.reports.disclosure import Reader

ALL = slice(None)
POLICY = Policy(
    classes={
        "correct": {"values": ["0"]},
        "over": {"values": ["1"], "effect": "adverse"},
        "under": {"values": ["2"], "effect": "helpful"},
    },
    groups={"race": {"column": "race", "reference": "0"}},
)


def random_counts(generator):
    """By group, outcome and flag. Each group has error rates of its own, so each class hides other groups."""
    sizes = [6000, generator.integers(1, 15), *generator.choice([700, 1100, 1500], generator.integers(2, 5))]
    shares = np.array([[60, 5, 4], [6, 4, 1], [5, 1, 3]]) / 89
    counts = generator.multinomial(sizes, shares.ravel()).reshape(-1, 3, 3)
    for group in counts[2:]:
        label = generator.integers(3)
        group[label, label] = generator.choice([0, 6, 9, 9]) if label else group[0, 0]
    return counts


def published(counts):
    group, actual, flagged = (np.repeat(each.ravel(), counts.ravel()) for each in np.indices(counts.shape))
    groups = pd.DataFrame({"race": group.astype(str)})
    evidence = count_cases(actual=actual, flagged=flagged, groups=groups, classes=POLICY.classes)
    return public_assessment(judge(evidence, POLICY, today=TODAY, draws=0))


def counted(reader, group, label):
    return {
        "errors": reader.cells(group, label),
        "flags": reader.cells(group, ALL, label),
        "found": reader.cells(group, label, label),
    }


def read(public, counts):
    reader = Reader(counts)
    reader.learns(reader.cells(ALL))
    for actual, flag in np.ndindex(3, 3) if public.confusion else []:
        reader.learns(reader.cells(ALL, actual, flag))
    by_group = [(int(each.group), each.classes) for each in public.attributes[0].groups]
    for group, classes in [(ALL, public.classes), *by_group]:
        for label, figures in enumerate(classes.values(), start=1):
            for name, cells in counted(reader, group, label).items():
                if getattr(figures, name) is not None:
                    reader.learns(cells)
            if figures.error_rate is not None:
                reader.learns_share(reader.cells(group, label), reader.cells(group))
    for group in public.attributes[0].groups:
        if group.cases is not None or group.share is not None:
            reader.learns(reader.cells(int(group.group)))
    return reader


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 40), marks=pytest.mark.slow)])
def test_no_small_count_can_be_solved_for(seeds):
    for seed in seeds:
        counts = random_counts(np.random.default_rng(seed))
        reader = read(published(counts), counts)
        for group in range(len(counts)):
            targets = [reader.cells(group)]
            for label in (1, 2):
                errors, flags, found = counted(reader, group, label).values()
                targets += [errors, flags, found, errors - found, flags - found]
            assert not any(map(reader.solves_small, targets)), (seed, group)


def test_the_reader_solves_a_table_that_hides_one_group_alone():
    reader = Reader(np.array([500, 6, 40]))
    for cells in (ALL, 0, 2):
        reader.learns(reader.cells(cells))
    assert reader.solves_small(reader.cells(1))


def test_a_hidden_check_does_not_say_whether_a_count_is_zero():
    counts = np.array([[[3000, 200, 150], [200, 150, 20], [200, 20, 100]]] * 4)
    counts[2] = [[30, 0, 0], [0, 0, 0], [0, 0, 0]]
    counts[3] = [[22, 1, 1], [1, 1, 1], [1, 1, 1]]
    checks = published(counts).checks
    zeros, ones = (
        [each.model_dump(exclude={"group"}) for each in checks if each.group == group and each.between_groups]
        for group in "23"
    )
    assert zeros == ones


DIVISIONS = {"band": [0, 1, 1, 2, 2, 2], "older": [0, 0, 0, 0, 1, 1], "younger": [0, 0, 1, 1, 1, 1]}
"""Three attributes on one column: the group of each of six ranges of age."""


def published_by_age(counts, names):
    age, actual, flagged = (np.repeat(each.ravel(), counts.ravel()) for each in np.indices(counts.shape))
    groups = pd.DataFrame({name: np.array(DIVISIONS[name])[age].astype(str) for name in names})
    policy = Policy(
        classes=POLICY.classes, groups={name: {"column": name, "reference": "0"} for name in names}
    )
    evidence = count_cases(actual=actual, flagged=flagged, groups=groups, classes=policy.classes)
    return public_assessment(judge(evidence, policy, today=TODAY, draws=0))


def counts_by_age(sizes, seed=0):
    shares = np.array([[60, 5, 4], [6, 4, 1], [5, 1, 3]]) / 89
    return np.random.default_rng(seed).multinomial(sizes, shares.ravel()).reshape(-1, 3, 3)


@pytest.mark.parametrize("names", [["band", "older"], ["older", "band"], ["younger", "older", "band"]])
@pytest.mark.parametrize(
    "sizes",
    [
        [3000, 2000, 2000, 6, 1500, 1500],
        [3000, 2000, 2000, 90, 1500, 1500],
        [3000, 4, 2000, 2000, 1500, 1500],
    ],
)
def test_attributes_that_divide_one_column_give_no_small_count_away(names, sizes):
    counts = counts_by_age(sizes)
    reader = Reader(counts)
    public = published_by_age(counts, names)
    reader.learns(reader.cells(ALL))
    for label in (1, 2):
        for cells in counted(reader, ALL, label).values():
            reader.learns(cells)
    for attribute in public.attributes:
        for group in attribute.groups:
            ages = np.flatnonzero(np.array(DIVISIONS[attribute.attribute]) == int(group.group))
            if group.cases is not None:
                reader.learns(reader.cells(ages))
            for label, figures in enumerate(group.classes.values(), start=1):
                for name, cells in counted(reader, ages, label).items():
                    if getattr(figures, name) is not None:
                        reader.learns(cells)
    assert all(group.cases for group in public.attributes[0].groups)
    for age in range(len(counts)):
        targets = [reader.cells(age), *counted(reader, age, 1).values(), *counted(reader, age, 2).values()]
        assert not any(map(reader.solves_small, targets)), age


def test_attributes_that_differ_by_many_cases_or_by_none_are_all_shown():
    for between in (0, 2000):
        public = published_by_age(counts_by_age([3000, 2000, 2000, between, 1500, 1500]), list(DIVISIONS))
        groups = [group for attribute in public.attributes for group in attribute.groups]
        assert all(figures.found for group in groups for figures in group.classes.values())
