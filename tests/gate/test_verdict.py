from datetime import date

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate
from sklearn.metrics import precision_score, recall_score

from benchmarks.gate_errors import outcomes
from benchmarks.population import Population
from tests.gate.tables import FAIR, assess, check, policy, rows

DOUBLED = (400, 800, 600, 8200)


def kinds(result):
    return [finding.kind for finding in result.findings]


def test_each_rate_equals_fairlearns_and_scikit_learns():
    cells = {"a": FAIR, "b": (70, 130, 150, 1500), "c": (9, 30, 20, 300)}
    data = rows(cells)
    weights = 50 ** np.random.default_rng(0).random(len(data["actual"]))
    metrics = {
        "false_positive_rate": false_positive_rate,
        "selection_rate": selection_rate,
        "recall": recall_score,
        "precision": precision_score,
        "burden": lambda true, flag, sample_weight: sample_weight @ flag / (sample_weight @ true),
    }
    expected = MetricFrame(
        metrics=metrics,
        y_true=data["actual"],
        y_pred=data["flagged"],
        sensitive_features=data["groups"],
        sample_params={name: {"sample_weight": weights} for name in metrics},
    )
    result = assess(cells, counted={"weights": weights})
    for test in metrics:
        for group in "bc":
            rates, found = expected.by_group[test], check(result, test, group)
            assert (found.rate, found.value) == pytest.approx((rates[group], rates[group] / rates["a"]))
    figures = result.classes["error"]
    assert [figures.recall, figures.precision, figures.flagged] == pytest.approx(
        list(expected.overall[["recall", "precision", "selection_rate"]])
    )


def test_the_three_verdicts():
    assert assess({"a": FAIR, "b": FAIR}).verdict == "pass"
    assert assess({"a": FAIR, "b": (12, 12, 18, 258)}).verdict == "review"
    failed = assess({"a": FAIR, "b": DOUBLED})
    assert failed.verdict == "fail"
    assert (
        failed.findings[0].message
        == "Of 1,000 people in “b” with no error, 89 would be investigated; in “a”, 44."
    )


def test_a_helpful_class_blocks_on_recall_and_a_neutral_one_on_nothing():
    missed = {"a": FAIR, "b": (150, 400, 850, 8600)}
    assert [each.test for each in assess(missed, policy(effect="helpful")).failed_blocks] == ["recall"]
    assert assess({"a": FAIR, "b": DOUBLED}, policy(effect="helpful")).verdict == "pass"
    assert kinds(assess(missed, policy(effect="neutral"))) == ["coverage"]


def test_a_refer_check_sends_to_review_and_roles_can_be_set():
    more_errors = {"a": FAIR, "b": (1200, 310, 1800, 6690)}
    assert assess(more_errors).verdict == "review"
    assert (
        assess(more_errors, policy(tests={"error": {"selection_rate": {"role": "block"}}})).verdict == "fail"
    )


@pytest.mark.parametrize("name", ["tiny", "unknown"])
def test_small_and_unknown_groups_can_fail_a_model_but_not_hold_it_up(name):
    assert assess({"a": FAIR, "b": FAIR, name: (2, 2, 3, 43)}).verdict == "pass"
    suspect = assess({"a": FAIR, "b": FAIR, name: (2, 6, 3, 39)})
    assert (suspect.verdict, check(suspect, "false_positive_rate", name).status) == ("review", "inconclusive")
    assert assess({"a": FAIR, "b": FAIR, name: (2, 25, 3, 20)}).verdict == "fail"


def test_an_intersection_fails_where_both_attributes_look_fair():
    low, high = (400, 200, 600, 8800), (400, 600, 600, 8400)
    result = assess(
        {("a", "a"): low, ("b", "b"): low, ("a", "b"): high, ("b", "a"): high}, policy(("sex", "race"))
    )
    assert {(each.attribute, each.group, each.reference) for each in result.failed_blocks} == {
        ("sex & race", "a & b", "a & a"),
        ("sex & race", "b & a", "a & a"),
    }


def test_low_completion_and_a_single_group_give_review():
    assert kinds(assess({"a": FAIR, "b": FAIR, "unknown": FAIR})) == ["coverage"]
    assert assess({"a": FAIR}).verdict == "review"
    assert check(assess({"b": FAIR, "c": FAIR}), "false_positive_rate", "b").status == "undefined"


def test_a_reference_that_is_never_wrongly_flagged_is_no_escape():
    found = check(assess({"a": (400, 0, 600, 9000), "b": FAIR}), "false_positive_rate", "b")
    assert (found.value, found.status, found.high) == (None, "fail", None)


def test_the_reference_is_the_largest_group_until_one_is_recorded():
    cells = {"a": FAIR, "b": DOUBLED, "c": (800, 800, 1200, 17200), "unknown": (900, 900, 1300, 19000)}
    assert assess(cells, policy(reference=None)).references == {"sex": "c"}
    assert assess(cells, policy(reference=None), references={"sex": "b"}).references == {"sex": "b"}


def test_a_waiver_counts_through_its_last_day():
    waiver = {
        "test": "false_positive_rate",
        "class": "error",
        "attribute": "sex",
        "group": "b",
        "limits": [0.8, 2.2],
    }
    rules = policy(waivers=[waiver | {"reason": "Known.", "expires": "2026-06-01"}])
    waived = assess({"a": FAIR, "b": DOUBLED}, rules)
    assert (check(waived, "false_positive_rate", "b").status, len(waived.waivers)) == ("pass", 1)
    expired = assess({"a": FAIR, "b": DOUBLED}, rules, today=date(2026, 6, 2))
    assert (expired.verdict, len(expired.unused_waivers)) == ("fail", 1)


@pytest.mark.parametrize("cells", [(20, 20, 30, 430), (40, 66, 60, 834)])
def test_the_audits_asked_for_do_settle_it(cells):
    small = {"a": (40, 40, 60, 860), "b": cells}
    first = assess(small)
    factor = 1 + check(first, "false_positive_rate", "b").more_audits / first.cases

    def status(scale):
        grown = {group: np.round(np.array(counts) * scale).astype(int) for group, counts in small.items()}
        return check(assess(grown), "false_positive_rate", "b").status

    assert status(factor * 0.6) == "inconclusive" != status(factor * 1.1)


def test_the_p_value_matches_resampling_the_rows():
    cells = {"a": (40, 40, 60, 860), "b": (40, 52, 60, 848)}
    data, generator = rows(cells), np.random.default_rng(1)
    picks = generator.integers(2000, size=(4000, 2000))
    sound, flagged, second = data["actual"][picks] == 0, data["flagged"][picks], picks >= 1000
    rates = [(flagged * side * sound).sum(1) / (side * sound).sum(1) for side in (~second, second)]
    found = check(assess(cells, draws=10_000), "false_positive_rate", "b").p_value
    assert found == pytest.approx(np.mean(rates[1] <= rates[0]), abs=0.015)


def test_weak_recall_is_told_from_too_few_cases():
    weak = check(assess({"a": (80, 720, 920, 8280)}), "better_than_random")
    few = check(assess({"a": (2, 6, 8, 84)}), "better_than_random")
    assert (weak.status, few.status) == ("fail", "fail")
    assert weak.reason.startswith("Weak recall")
    assert few.reason.startswith("Too few cases")


def test_the_floor_is_the_setting_or_a_multiple_of_random_picks():
    assert check(assess({"a": FAIR}), "min_recall").limit_low == pytest.approx(0.12)
    statuses = [
        check(assess({"a": FAIR}, policy(min_recall=floor)), "min_recall").status
        for floor in (0.3, 0.39, 0.5)
    ]
    assert statuses == ["pass", "inconclusive", "fail"]


@pytest.mark.parametrize(
    ("extra", "champion", "verdict"),
    [(0, "sound", "pass"), (45, "sound", "review"), (200, "sound", "fail"), (200, "unfair", "review")],
)
def test_the_champion_is_compared_case_by_case(extra, champion, verdict):
    cells = {"a": FAIR, "b": FAIR}
    flags = rows(cells)["flagged"].copy()
    flags[800 : 800 + extra] = 1
    result = assess(cells, counted={"champion_flagged": flags}, champion=champion)
    assert (check(result, "champion_recall").value, result.verdict) == (pytest.approx(-extra / 2000), verdict)


def test_failing_both_agency_steps_gives_review():
    unchecked = {
        test: {"limits": [0.01, 100]}
        for test in ("false_positive_rate", "burden", "selection_rate", "precision")
    }
    result = assess(
        {"a": (1200, 400, 1800, 26600), "b": (200, 1000, 300, 3500)}, policy(tests={"error": unchecked})
    )
    assert (result.verdict, kinds(result)) == ("review", ["agency_test"])
    assert check(result, "agency_step_1", "b").value == pytest.approx((1200 / 2800) / (5000 / 35000))
    assert check(result, "agency_step_2", "b").value == pytest.approx(200 / 1400 - 1200 / 2800)


def test_error_rates_on_a_small_simulation():
    assert outcomes(Population(), 45_000, 40)["fail"] <= 0.05
    assert outcomes(Population(0.02, 1.5, broad=False), 45_000, 60)["pass"] <= 0.05
    assert outcomes(Population(0.05, 2), 45_000, 30)["fail"] >= 0.9
    assert outcomes(Population(0.2, 3, broad=False), 1_000, 40, caseload=100_000)["fail"] >= 0.85


def test_an_open_question_names_the_group_that_more_audits_would_settle():
    result = assess({"a": FAIR, "b": (20, 25, 30, 425), "c": (20, 20, 30, 430)})
    (finding,) = (each for each in result.findings if each.kind == "open_question")
    near, far = (check(result, "false_positive_rate", group).more_audits for group in "cb")
    assert near < far
    assert "of which “b” may have the widest gap" in finding.detail
    assert f"about {near:,} more audits would settle it for “c” (sex)" in finding.detail


def test_a_gap_in_burden_comes_with_the_true_error_rates():
    finding = assess({"a": FAIR, "b": (600, 310, 2400, 6690)}).findings[0]
    assert "rightly or wrongly, would be 303; in “a”, 800" in finding.message
    assert "30.0% of the first group and 10.0% of the second" in finding.detail


def test_a_finding_on_a_handful_of_audits_says_so():
    detail = assess({"a": FAIR, "b": (1, 15, 1, 3)}).findings[0].detail
    assert "holds only 20 from this group" in detail
    assert "share flagged in “b”" in detail


def test_an_open_question_also_gives_the_clearest_gap():
    result = assess({"a": FAIR, "b": (12, 9, 18, 261), "c": (80, 115, 120, 1685)})
    (finding,) = (each for each in result.findings if each.kind == "open_question")
    assert "“b”" in finding.message
    assert "The clearest gap is another: Of 1,000 people in “c” with no error, 64 would" in finding.detail
