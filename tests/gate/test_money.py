import numpy as np
import pytest

from fairgate.gate.money import ClassAmounts, measure_money, with_money
from fairgate.reports.public import public_assessment
from tests.gate.tables import FAIR, assess, policy, rows

CELLS = {"a": FAIR, "b": FAIR}
CASES = rows(CELLS)
ERRORS, FLAGS = CASES["actual"] == 1, CASES["flagged"] == 1
AMOUNTS = np.random.default_rng(0).lognormal(5, 1, len(ERRORS))
WEIGHTS = np.random.default_rng(1).uniform(10, 90, len(ERRORS))


def measure(effect="adverse", **changes):
    given = {"actual": CASES["actual"], "flagged": CASES["flagged"], "amounts": AMOUNTS, "weights": WEIGHTS}
    return measure_money(**given | changes, classes=policy(effect=effect).classes)


def class_amounts():
    return ClassAmounts(errors=ERRORS, amounts=AMOUNTS, weights=WEIGHTS)


def first_errors(count):
    return ERRORS & (np.cumsum(ERRORS) <= count)


def test_the_figures_are_weighted_sums_over_the_class_alone():
    money = measure()["error"]
    found, in_error = (AMOUNTS * WEIGHTS)[ERRORS & FLAGS].sum(), (AMOUNTS * WEIGHTS)[ERRORS].sum()
    assert money.in_error.value == pytest.approx(in_error)
    assert money.model.amount.value == pytest.approx(found)
    assert money.model.share.value == pytest.approx(found / in_error)
    assert money.model.per_review.value == pytest.approx(found / WEIGHTS[FLAGS].sum())
    assert money.random.amount.value == pytest.approx(in_error * WEIGHTS[FLAGS].sum() / WEIGHTS.sum())


def test_a_caseload_scales_amounts_but_not_the_money_for_a_review():
    plain, scaled = measure()["error"], measure(caseload=1000)["error"]
    assert scaled.model.amount.high == pytest.approx(plain.model.amount.high * 1000 / WEIGHTS.sum())
    assert scaled.model.per_review == plain.model.per_review


def test_the_sign_of_an_amount_is_no_matter():
    assert measure(amounts=-AMOUNTS) == measure()


def test_blank_amounts_are_counted():
    assert measure(amounts=np.where(first_errors(7), np.nan, AMOUNTS))["error"].without_amount == 7


def test_a_neutral_class_or_one_without_amounts_has_no_figure():
    assert measure("neutral") == {}
    assert measure(amounts=AMOUNTS * np.nan) == {}


def test_no_flags_find_no_money():
    model = measure(flagged=np.zeros(len(ERRORS)))["error"].model
    assert model.share.value == 0
    assert model.per_review is None


@pytest.mark.parametrize("flags", [first_errors(4), ~first_errors(1)], ids=["few found", "one missed"])
def test_amounts_are_withheld_where_few_claimants_are_behind_them(flags):
    money = class_amounts().measure(flags, champion=FLAGS)
    assert 0 < money.model.share.value < 1
    assert money.in_error is None
    for reach in (money.model, money.random, money.champion):
        assert reach.amount is None
        assert reach.per_review is None


def test_a_rival_that_differs_by_one_claimant_gets_only_a_rounded_share():
    money = class_amounts().measure(first_errors(50), champion=first_errors(51), baseline=first_errors(55))
    assert money.champion.amount is None
    assert round(money.champion.share.value * ERRORS.sum(), 6) % 5 == 0
    assert money.baseline.amount.value > money.model.amount.value


def test_the_net_is_money_found_less_the_reviews():
    last = class_amounts().net_curve(FLAGS * 1.0, review_cost=30, upto=0.05)[-1]
    expected = (AMOUNTS * WEIGHTS)[ERRORS & FLAGS].sum() - 30 * WEIGHTS[FLAGS].sum()
    assert last.net.value == pytest.approx(expected)


def test_no_step_of_the_net_curve_is_one_claimants_amount():
    errors = np.arange(400) % 20 == 0
    amounts = ClassAmounts(errors=errors, amounts=np.full(400, 100.0), weights=np.ones(400))
    curve = amounts.net_curve(-np.arange(400.0), review_cost=0, upto=1)
    steps = np.diff([0, *(point.net.value for point in curve)]).round()
    assert set(steps) - {0} == {500}


def test_money_changes_no_check():
    before = assess(CELLS)
    after = with_money(before, measure())
    assert after.classes["error"].money_found == measure()["error"].model.share.value
    assert (after.checks, after.verdict) == (before.checks, before.verdict)


def test_a_public_copy_has_shares_and_no_amount():
    result = public_assessment(with_money(assess(CELLS), measure())).classes["error"]
    assert result.money.model.share.value == result.money_found
    assert result.money.in_error is result.money.model.amount is result.money.random.per_review is None
