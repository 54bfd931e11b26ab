"""A caseload adds to the audits' flags, if it is of their period and agrees with them."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

from fairgate.gate.alpha_spending import allocate_look
from fairgate.gate.evidence import count_cases
from fairgate.gate.follow_up import CASES, FLAG, OUTCOME, CellCounts, with_samples
from fairgate.gate.periods import check_flag_rates, pool_periods, pooling_for
from fairgate.gate.verdict import judge
from fairgate.reports.public import public_assessment
from tests.gate.tables import DOUBLED, FAIR, TODAY, assess, check, kinds, policy, rows

UNFAIR = {"a": FAIR, "b": DOUBLED}
FEW = {"a": (30, 30, 45, 700), "b": (8, 8, 12, 170)}


def caseload(**groups):
    """From each group's flagged and unflagged cases."""
    counts = np.ravel(list(groups.values()))
    sexes = pd.DataFrame({"sex": np.repeat(np.repeat(list(groups), 2), counts)})
    return np.repeat([1, 0] * len(groups), counts), sexes


def judged(audits, pooling="all", **groups):
    return assess(audits, counted={"caseload": caseload(**groups), "pooling": pooling})


def wrong_flags(result):
    return check(result, "false_positive_rate", "b")


@pytest.mark.parametrize(
    ("years", "pooling"),
    [([2024] * 999 + [2019], "all"), ([2023] * 10, "none"), ([2024, 2025], "none"), ([np.nan] * 10, "none")],
    ids=["a stray date", "an earlier year", "partly later", "undated"],
)
def test_only_cases_of_the_audits_year_are_pooled(years, pooling):
    assert pooling_for(pd.Series(years), [2024]) == pooling


def test_a_caseload_adds_to_the_audits_flags():
    result = judged(FEW, a=(600, 7400), b=(150, 1850))
    flagged = (16 + 150) / (198 + 2000)
    wrong, clear = flagged * 8 / 16, (1 - flagged) * 170 / 182
    assert check(result, "selection_rate", "b").rate == pytest.approx(flagged)
    assert wrong_flags(result).rate == pytest.approx(wrong / (wrong + clear))

    evidence = count_cases(
        **rows(FEW), classes=policy().classes, caseload=caseload(a=(600, 7400), b=(150, 1850))
    )
    rates = evidence.sample(evidence.tables[0], "error").rate("selection_rate").at(1)
    assert (rates.low, rates.high) == pytest.approx(proportion_confint(166, 2198, method="jeffreys"))


def test_a_small_caseload_does_not_hide_a_failure():
    result, alone = judged(UNFAIR, a=(22, 228), b=(26, 224)), wrong_flags(assess(UNFAIR))
    assert wrong_flags(result).status == "fail"
    assert (wrong_flags(result).low, wrong_flags(result).high) == pytest.approx(
        (alone.low, alone.high), rel=0.02
    )


@pytest.mark.parametrize("pooling", ["all", "none"])
def test_a_caseload_that_disagrees_is_set_aside_and_the_signer_is_told(pooling):
    result = judged(UNFAIR, pooling, a=(4000, 46_000), b=(4000, 46_000))
    assert wrong_flags(result) == wrong_flags(assess(UNFAIR))
    assert check(result, "selection_rate", "b") == check(assess(UNFAIR), "selection_rate", "b")
    (point,) = (each for each in result.findings if each.kind == "flag_rates")
    assert (
        "“b” (sex), 120 are flagged for error in the random audits, and 80 in the caseload" in point.message
    )
    assert "120 are flagged" not in public_assessment(result).model_dump_json()


def test_a_later_caseload_shows_selection_rates_and_settles_no_wrong_flags():
    result = judged(FEW, "none", a=(6000, 74_000), b=(2400, 17_600))
    assert wrong_flags(result) == wrong_flags(assess(FEW))
    assert check(result, "selection_rate", "b").rate == pytest.approx(0.12)
    assert "flag_rates" not in kinds(result)


def test_audits_of_the_caseload_itself_seldom_disagree_with_it():
    generator, shares = np.random.default_rng(0), np.array([0.04, 0.04, 0.06, 0.86])
    cases, alarms = caseload(a=(640, 7360), b=(160, 1840)), 0
    for _ in range(300):
        audits = {"a": generator.multinomial(800, shares), "b": generator.multinomial(200, shares)}
        evidence = count_cases(**rows(audits), classes=policy().classes, caseload=cases)
        alarms += bool(check_flag_rates(evidence, ["error"])[1])
    assert alarms <= 6


def sampled(pooling, *, promotion=None, unflagged_b=(3, 47)):
    """A sample of a caseload in which "b" is flagged half as often again."""
    results = {("a", "error"): (400, 400), ("a", "correct"): (12, 188)}
    results |= {("b", "error"): (100, 200), ("b", "correct"): unflagged_b}
    followed = pd.DataFrame(
        {"sex": sex, FLAG: flag, OUTCOME: outcome, CASES: cases}
        for (sex, flag), counts in results.items()
        for outcome, cases in zip(["error", "correct"], counts, strict=True)
    )
    flags, sexes = caseload(a=(6000, 74_000), b=(2250, 17_750))
    counts = CellCounts.of(sexes.assign(**{FLAG: np.where(flags, "error", "correct")}), ["sex"])
    random = count_cases(**rows(FEW), classes=policy().classes, caseload=promotion)
    evidence = with_samples(random, followed=[followed], caseloads=[counts], pooling=pooling)
    return wrong_flags(judge(evidence, policy(), today=TODAY, draws=0, look=allocate_look("own sample", 1)))


def test_a_sample_of_another_period_stands_alone():
    wrong, clear = 2250 * 200 / 300, 17_750 * 47 / 50
    assert sampled("none").rate == pytest.approx(wrong / (wrong + clear))
    assert sampled("none").status == "fail"


def test_a_sample_of_another_period_borrows_nothing_for_a_group_that_it_lacks():
    lacking = sampled("none", unflagged_b=(0, 0))
    assert (lacking.rate, lacking.value) == (None, None)
    assert lacking.high > 10


@pytest.mark.parametrize("pooling", ["all", "none"])
def test_a_sample_is_not_pooled_with_the_caseload_on_which_the_model_was_cut(pooling):
    assert sampled(pooling, promotion=caseload(a=(24_000, 296_000), b=(6000, 74_000))) == sampled(pooling)


def test_each_period_weighs_in_the_flag_rates_as_its_audits_do():
    def period(cases):
        return count_cases(**rows(FEW), classes=policy().classes, caseload=cases)

    small, large = caseload(a=(60, 740), b=(10, 190)), caseload(a=(6000, 74_000), b=(2000, 18_000))
    pooled = pool_periods([period(small), period(large)], ["error"])
    first, second = np.array([10 + 16, 200 + 198]) / (1000 + 1003), np.array([2016, 20_198]) / 101_003
    result = judge(pooled, policy(), today=TODAY, draws=0)
    assert check(result, "selection_rate", "b").rate == pytest.approx(np.divide(*(first + second)))


def test_a_caseload_narrows_recall():
    audits = {"a": (30, 30, 45, 700), "b": (4, 4, 16, 174)}
    alone, both = (
        check(each, "recall", "b") for each in (assess(audits), judged(audits, a=(600, 7400), b=(80, 1920)))
    )
    found, missed = 88 / 2198 * 4 / 8, 2110 / 2198 * 16 / 190
    assert both.rate == pytest.approx(found / (found + missed))
    assert both.high / both.low < 0.9 * alone.high / alone.low


@pytest.mark.parametrize("pooling", ["all", "outcomes"])
def test_one_flag_more_or_less_in_a_caseload_hardly_moves_the_rate(pooling):
    audits = {"a": FAIR, "b": (0, 1, 0, 4)}
    none, one = (wrong_flags(judged(audits, pooling, a=(800, 9200), b=(n, 500 - n))).rate for n in (0, 1))
    assert none < one < none + 0.005
