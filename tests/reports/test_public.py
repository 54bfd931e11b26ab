import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairgate.reports.hiding import MIN_COUNT, hide_small
from fairgate.reports.public import public_assessment
from tests.gate.tables import FAIR, assess, check, policy

tables = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 400)), min_size=2, max_size=8).map(np.array)


@given(tables)
def test_no_small_count_is_shown(cells):
    assert (cells[~hide_small(cells)] >= MIN_COUNT).all()


@given(tables)
def test_subtraction_gives_no_small_count_back(cells):
    hidden = hide_small(cells)
    if hidden.any() and not hidden.all():
        assert hidden.sum() > 1
        assert (cells[hidden].sum(axis=0) >= MIN_COUNT).all()


@pytest.fixture(scope="module")
def full():
    races = {"a": FAIR, "b": (200, 200, 300, 4300), "c": (40, 40, 60, 860), "d": (3, 47, 12, 38)}
    cells = {("a", race): counts for race, counts in races.items()} | {("b", "a"): FAIR}
    return assess(cells, policy(("sex", "race")))


@pytest.fixture(scope="module")
def public(full):
    return public_assessment(full)


def test_a_public_copy_keeps_the_verdict_and_the_totals(full, public):
    assert public.verdict == "fail"
    assert public.classes["error"].found == full.classes["error"].found


def test_a_small_group_is_hidden_with_the_next_smallest(public):
    assert [each.group for each in public.attributes[1].groups if each.cases is None] == ["c", "d"]


def test_a_hidden_group_has_no_rate(public):
    assert check(public, "false_positive_rate", "d").rate is None


def test_a_finding_loses_a_figure_that_rests_on_small_counts(full, public):
    assert "553" in full.findings[0].message
    assert "553" not in str(public.findings)


def test_a_public_copy_has_no_intersections(full, public):
    assert any(each.intersection for each in full.attributes)
    assert " & " not in public.model_dump_json()


def test_a_combination_that_fails_the_model_is_not_named():
    cells = {("a", "a"): FAIR, ("a", "b"): FAIR, ("b", "a"): FAIR, ("b", "b"): (40, 200, 60, 700)}
    full = assess(cells, policy(("sex", "race")))
    assert [each.group for each in full.failed_blocks] == ["b & b"]
    public = public_assessment(full)
    assert public.verdict == "fail"
    assert "a combination of groups" in public.findings[0].title
    assert " & " not in public.model_dump_json()
