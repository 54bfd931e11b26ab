from datetime import date

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate
from sklearn.metrics import precision_score, recall_score

from tests.gate.tables import DOUBLED, FAIR, assess, check, policy, rows

WAIVER = {
    "test": "false_positive_rate",
    "class": "error",
    "attribute": "sex",
    "group": "b",
    "limits": [0.8, 2.2],
    "reason": "Known.",
    "expires": "2026-06-01",
}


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
            rates = expected.by_group[test]
            found = check(result, test, group)
            assert found.rate == pytest.approx(rates[group])
            assert found.value == pytest.approx(rates[group] / rates["a"])
    figures = result.classes["error"]
    assert figures.recall == pytest.approx(expected.overall["recall"])
    assert figures.precision == pytest.approx(expected.overall["precision"])
    assert figures.flagged == pytest.approx(expected.overall["selection_rate"])


def test_an_intersection_fails_where_both_attributes_look_fair():
    low = (400, 200, 600, 8800)
    high = (400, 600, 600, 8400)
    result = assess(
        {("a", "a"): low, ("b", "b"): low, ("a", "b"): high, ("b", "a"): high}, policy(("sex", "race"))
    )
    assert {each.attribute for each in result.failed_blocks} == {"sex & race"}
    assert {each.group for each in result.failed_blocks} == {"a & b", "b & a"}
    assert {each.reference for each in result.failed_blocks} == {"a & a"}


def test_a_reference_that_is_never_wrongly_flagged_is_no_escape():
    found = check(assess({"a": (400, 0, 600, 9000), "b": FAIR}), "false_positive_rate", "b")
    assert found.status == "fail"
    assert found.value is None
    assert found.high is None


@pytest.mark.parametrize("cells", [(20, 20, 30, 430), (40, 66, 60, 834)])
def test_the_audits_asked_for_do_settle_it(cells):
    small = {"a": (40, 40, 60, 860), "b": cells}
    first = assess(small)
    factor = 1 + check(first, "false_positive_rate", "b").more_audits / first.cases

    def status(scale):
        grown = {group: np.round(np.array(counts) * scale).astype(int) for group, counts in small.items()}
        return check(assess(grown), "false_positive_rate", "b").status

    assert status(factor * 0.6) == "inconclusive"
    assert status(factor * 1.1) != "inconclusive"


def test_the_p_value_matches_resampling_the_rows():
    cells = {"a": (40, 40, 60, 860), "b": (40, 52, 60, 848)}
    data = rows(cells)
    generator = np.random.default_rng(1)
    picks = generator.integers(2000, size=(4000, 2000))
    no_error = data["actual"][picks] == 0
    flagged = data["flagged"][picks]
    second = picks >= 1000
    rates = [(flagged * side * no_error).sum(1) / (side * no_error).sum(1) for side in (~second, second)]
    found = check(assess(cells, draws=10_000), "false_positive_rate", "b").p_value
    assert found == pytest.approx(np.mean(rates[1] <= rates[0]), abs=0.015)


def test_an_absent_reference_leaves_a_check_undefined():
    assert check(assess({"b": FAIR, "c": FAIR}), "false_positive_rate", "b").status == "undefined"


def test_a_waiver_counts_on_its_last_day():
    result = assess({"a": FAIR, "b": DOUBLED}, policy(waivers=[WAIVER]), today=date(2026, 6, 1))
    assert check(result, "false_positive_rate", "b").status == "pass"
    assert len(result.waivers) == 1


def test_an_expired_waiver_is_unused():
    result = assess({"a": FAIR, "b": DOUBLED}, policy(waivers=[WAIVER]), today=date(2026, 6, 2))
    assert result.verdict == "fail"
    assert len(result.unused_waivers) == 1
