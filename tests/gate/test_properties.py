import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairgate.config.fairness_tests import GROUP_TESTS
from fairgate.gate.alpha_spending import allocate_look
from tests.gate.tables import assess, check, policy, rows

cell = st.one_of(st.integers(0, 3), st.integers(0, 400))
group = st.tuples(cell, cell, cell, st.integers(1, 3000))
tables = st.fixed_dictionaries({"a": group, "b": group, "c": group})


def statuses(result, rename=str):
    """The verdict, and each check's status by test and group."""
    by_check = {(each.test, each.group and rename(each.group)): each.status for each in result.checks}
    return {"verdict": result.verdict} | by_check


@given(tables, st.floats(1e-3, 1e6))
def test_row_order_and_the_scale_of_weights_change_no_status(cells, scale):
    data = rows(cells)
    generator = np.random.default_rng(0)
    weights = 20 ** generator.random(len(data["actual"]))
    order = generator.permutation(len(data["actual"]))
    moved = {
        "actual": data["actual"][order],
        "flagged": data["flagged"][order],
        "groups": data["groups"].iloc[order],
    }
    after = assess(cells, counted=moved | {"weights": weights[order] * scale})
    assert statuses(after) == statuses(assess(cells, counted={"weights": weights}))


@given(tables)
def test_renaming_groups_changes_no_status(cells):
    names = {"a": "z", "b": "y & x", "c": "=1+1"}
    renamed = assess({names[group]: counts for group, counts in cells.items()}, policy(reference="z"))
    assert statuses(assess(cells), names.get) == statuses(renamed)


@given(tables)
def test_swapping_group_and_reference_inverts_the_ratio(cells):
    forward, backward = assess(cells), assess(cells, policy(reference="b"))
    for test in GROUP_TESTS:
        one, other = check(forward, test, "b"), check(backward, test, "a")
        if one.must_pass and other.must_pass:
            assert (one.status == "fail") == (other.status == "fail")
        if one.value and other.value:
            assert one.value == pytest.approx(1 / other.value)
            assert one.low == pytest.approx(1 / other.high)
            assert one.high == pytest.approx(1 / other.low)


@given(tables, st.sampled_from(["adverse", "helpful", "neutral"]))
def test_flagging_nobody_or_everybody_never_passes(cells, effect):
    for flag in (0, 1):
        flags = np.full(sum(map(sum, cells.values())), flag)
        assert assess(cells, policy(effect=effect), counted={"flagged": flags}, draws=50).verdict != "pass"


@given(tables)
def test_a_group_without_errors_has_no_recall(cells):
    result = assess(cells | {"b": (0, 40, 0, 3000)}, policy(effect="helpful"), draws=50)
    found = check(result, "recall", "b")
    assert found.value is None
    assert found.status == "undefined"
    assert found.reason
    assert result.verdict != "pass"


@given(group)
def test_a_single_valued_attribute_never_passes(cells):
    assert assess({"a": cells}, draws=50).verdict != "pass"


@given(tables)
def test_every_check_that_holds_a_model_up_is_in_one_finding(cells):
    result = assess(
        {(first, second): counts for first in "ab" for second, counts in cells.items()},
        policy(("sex", "race")),
    )
    listed = sorted(position for finding in result.findings for position in finding.checks)
    assert listed == [at for at, each in enumerate(result.checks) if each.leads_to != "pass"]
    assert (result.verdict == "fail") == any(each.leads_to == "fail" for each in result.checks)


@given(tables, st.sampled_from([None, allocate_look("own sample", 3)]))
def test_the_interval_that_is_shown_agrees_with_the_status(cells, look):
    for each in assess(cells, look=look).checks:
        if each.between_groups and each.value and each.high:
            low, high = each.shown_range[0], each.shown_range[1] or np.inf
            fits = (
                each.pass_low <= low
                and high <= each.pass_high
                and each.limit_low <= each.value <= each.limit_high
            )
            assert fits == (each.status == "pass")
            assert (low > each.limit_high or high < each.limit_low) == (each.status == "fail")
