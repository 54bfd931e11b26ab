import numpy as np
import pandas as pd
import pytest

from fairgate.gate.alpha_spending import allocate_look
from fairgate.gate.evidence import count_cases
from fairgate.gate.follow_up import (
    CASES,
    FLAG,
    OUTCOME,
    SQUARES,
    WEIGHT,
    CellCounts,
    with_follow_up,
    with_samples,
)
from fairgate.gate.verdict import judge
from tests.gate.tables import TODAY, assess, check, policy, rows

RANDOM = {"a": (30, 30, 45, 700), "b": (8, 8, 12, 170)}
FAIR_CASELOAD = {"a": (6000, 74_000), "b": (1500, 18_500)}
DOUBLED_CASELOAD = {"a": (6000, 74_000), "b": (2250, 17_750)}
FIRST = allocate_look("own sample", 1)


def followed(results):
    """From counts of flagged cases (with the error, without it, with no result) by group."""
    return pd.DataFrame(
        [
            {"sex": group, FLAG: "error", OUTCOME: outcome, CASES: cases}
            for group, counts in results.items()
            for outcome, cases in zip(["error", "correct", None], counts, strict=True)
        ]
    )


def judged(results, caseload, *, look=FIRST, blind=True, draws=0, audits=RANDOM, **gate):
    counts = pd.DataFrame(
        [
            {"sex": group, FLAG: flag, CASES: cases}
            for group, by_flag in caseload.items()
            for flag, cases in zip(["error", "correct"], by_flag, strict=True)
        ]
    )
    evidence = count_cases(**rows(audits), classes=policy().classes)
    evidence = with_follow_up(evidence, followed=followed(results), caseload=counts, blind=blind)
    return judge(evidence, policy(**gate), today=TODAY, draws=draws, look=look)


def wrong_flags(*arguments, **options):
    return check(judged(*arguments, **options), "false_positive_rate", "b")


def by_hand(flagged, wrong, clear):
    return flagged * wrong / (flagged * wrong + (1 - flagged) * clear)


def test_the_rate_of_wrong_flags_joins_the_caseload_the_follow_up_and_the_random_audits():
    found = wrong_flags({"a": (400, 400, 0), "b": (100, 200, 0)}, DOUBLED_CASELOAD)

    assert found.rate == pytest.approx(by_hand(2250 / 20_000, 208 / 316, 170 / 182))
    assert found.reference_rate == pytest.approx(by_hand(6000 / 80_000, 430 / 860, 700 / 745))


def test_investigators_results_are_not_pooled_with_blind_audits():
    found = wrong_flags({"a": (400, 400, 0), "b": (100, 200, 0)}, DOUBLED_CASELOAD, blind=False)

    assert found.rate == pytest.approx(by_hand(2250 / 20_000, 200 / 300, 170 / 182))


def test_the_interval_agrees_with_a_bootstrap():
    generator = np.random.default_rng(0)

    def drawn(*counts):
        return by_hand(*(generator.binomial(total, hits / total, 20_000) / total for hits, total in counts))

    ratios = drawn((2250, 20_000), (208, 316), (170, 182)) / drawn((6000, 80_000), (430, 860), (700, 745))
    found = wrong_flags({"a": (400, 400, 0), "b": (100, 200, 0)}, DOUBLED_CASELOAD)

    assert [found.low, found.high] == pytest.approx(np.quantile(ratios, [0.025, 0.975]), rel=0.01)


def test_a_fair_model_is_cleared():
    assert wrong_flags({"a": (400, 400, 0), "b": (100, 100, 0)}, FAIR_CASELOAD).status == "pass"


def test_a_doubled_rate_is_failed():
    found = wrong_flags({"a": (400, 400, 0), "b": (100, 200, 0)}, DOUBLED_CASELOAD, draws=200)

    assert found.status == "fail"
    assert found.p_value < 1e-9


def test_withholding_a_groups_wrong_flags_does_not_clear_a_doubled_rate():
    found = wrong_flags({"a": (400, 400, 0), "b": (100, 50, 150)}, DOUBLED_CASELOAD)

    assert 0.8 < found.value < 1.25
    assert found.status == "inconclusive"


@pytest.mark.parametrize("wrong_in_a", [0, 20, 60])
@pytest.mark.parametrize("wrong_in_b", [0, 15, 40])
def test_a_group_that_lacks_more_results_is_cleared_only_on_the_worst_case(wrong_in_a, wrong_in_b):
    partial = wrong_flags({"a": (370, 370, 60), "b": (80, 80, 40)}, FAIR_CASELOAD)
    whole = wrong_flags(
        {"a": (430 - wrong_in_a, 370 + wrong_in_a, 0), "b": (120 - wrong_in_b, 80 + wrong_in_b, 0)},
        FAIR_CASELOAD,
    )

    assert partial.clear_low <= whole.clear_low
    assert partial.clear_high >= whole.clear_high


def test_ordinary_gaps_in_the_results_neither_hide_a_doubled_rate_nor_keep_a_fair_one_open():
    assert wrong_flags({"a": (320, 320, 160), "b": (80, 160, 60)}, DOUBLED_CASELOAD).status == "fail"
    assert wrong_flags({"a": (320, 320, 160), "b": (80, 80, 40)}, FAIR_CASELOAD).status == "pass"


def test_missing_results_are_bounded_by_the_signed_factor_on_their_odds():
    many = 10**6
    results = {"a": (4 * many, 4 * many, 2 * many), "b": (4 * many, 4 * many, 2 * many)}
    caseload = {"a": (100 * many, 100_000 * many), "b": (100 * many, 100_000 * many)}
    for odds in (2, 5):
        highest, lowest = (0.8 * 0.5 + 0.2 * each / (1 + each) for each in (odds, 1 / odds))
        found = check(judged(results, caseload, missing_odds=odds), "precision", "b")
        assert found.high == pytest.approx(highest / lowest, rel=0.002)


def test_results_that_are_withheld_evenly_from_both_groups_do_not_clear_a_doubled_rate():
    found = wrong_flags({"a": (1600, 4000, 2400), "b": (1000, 1100, 900)}, DOUBLED_CASELOAD)

    assert 0.8 < found.value < 1.25
    assert found.status == "inconclusive"


def test_a_check_that_random_audits_could_have_cleared_gets_no_second_chance_at_the_same_level():
    results = {"a": (4000, 4000, 0), "b": (1000, 1000, 0)}
    first = wrong_flags(results, FAIR_CASELOAD)
    second = wrong_flags(
        results, FAIR_CASELOAD, audits={"a": (300, 300, 450, 7000), "b": (75, 75, 112, 1750)}
    )

    assert second.clear_high > first.high > first.clear_high


@pytest.mark.parametrize("test", ["burden", "recall"])
def test_a_test_that_gains_no_evidence_stays_as_it_was(test):
    results = {"a": (200, 300, 0), "b": (200, 300, 0)}
    before = check(assess(RANDOM), test, "b")
    assert check(judged(results, FAIR_CASELOAD, look=allocate_look("own sample", 5)), test, "b") == before


def test_a_later_look_has_wider_intervals():
    results = {"a": (400, 400, 0), "b": (100, 100, 0)}
    first, third = (
        wrong_flags(results, FAIR_CASELOAD, look=allocate_look("own sample", number)) for number in (1, 3)
    )

    assert third.high > first.high
    assert third.wide_high > first.wide_high


def test_recall_rests_on_the_random_audits_alone():
    result = judged({"a": (400, 400, 0), "b": (100, 100, 0)}, FAIR_CASELOAD)

    assert check(result, "recall", "b").rate == pytest.approx(8 / 20)
    assert result.classes["error"].recall == pytest.approx(38 / 95)


def test_groups_in_other_capitals_are_the_same_groups():
    result = judged({"A": (400, 400, 0), "B": (100, 100, 0)}, FAIR_CASELOAD)

    assert [group.group for group in result.attributes[0].groups] == ["a", "b"]


@pytest.mark.parametrize(
    ("pooling", "labels"),
    [("all", ["01", "02"]), ("none", ["01", "02"]), ("outcomes", ["01", "02", "1", "2"])],
)
def test_groups_that_lost_their_zeros_are_the_same_groups_except_in_older_judgements(pooling, labels):
    evidence = count_cases(**rows({"01": RANDOM["a"], "02": RANDOM["b"]}), classes=policy().classes)
    caseload = pd.DataFrame(
        {"sex": ["1", "1", "2", "2"], FLAG: ["error", "correct"] * 2, CASES: [100, 900] * 2}
    )
    extended = with_samples(
        evidence,
        followed=[followed({"1": (20, 20, 0), "2": (20, 20, 0)})],
        caseloads=[CellCounts.of(caseload, ["sex"])],
        pooling=pooling,
    )

    assert list(extended.tables[0].labels) == labels


def test_a_group_that_no_random_audit_has_is_still_listed():
    result = judged({"a": (400, 400, 0), "c": (5, 5, 0)}, FAIR_CASELOAD | {"c": (75, 925)})

    assert check(result, "false_positive_rate", "c").status == "undefined"


def test_cases_that_were_drawn_and_not_returned_have_no_outcome():
    drawn = pd.DataFrame({"sex": ["a", "a", "a", "b"], FLAG: "error", WEIGHT: 0.3})
    cases = CellCounts.of(drawn, ["sex"]).with_results(drawn[:1].assign(**{OUTCOME: "error"}))

    assert cases[cases[OUTCOME].isna()].set_index("sex")[CASES].to_dict() == {"a": 2, "b": 1}


@pytest.mark.parametrize("samples", [1, 2])
def test_a_weighted_caseload_is_as_certain_through_samples_as_in_the_first_decision(samples):
    generator = np.random.default_rng(0)
    groups = pd.DataFrame({"sex": np.repeat(["a", "b"], 1000)})
    flags, weights = (
        generator.random(2000) < 0.1,
        np.repeat([1.0, 0.05], 1000) * generator.uniform(1, 3, 2000),
    )
    audits = {**rows(RANDOM), "classes": policy().classes}
    first = count_cases(**audits, caseload=(flags, groups), caseload_weights=weights)
    cases = groups.assign(**{FLAG: np.where(flags, "error", "correct"), CASES: weights, SQUARES: weights**2})
    stored = CellCounts.model_validate_json(CellCounts.of(cases, ["sex"]).model_dump_json())

    def selection(evidence):
        return np.array(evidence.sample(evidence.tables[0], "error").rate("selection_rate"))

    for earlier in (count_cases(**audits), first):
        later = with_samples(earlier, followed=[followed({"a": (5, 5, 0)})], caseloads=[stored] * samples)
        assert selection(later) == pytest.approx(selection(first))
