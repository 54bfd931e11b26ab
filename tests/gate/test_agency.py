import pytest

from tests.gate.tables import assess, check, kinds, policy


def test_failing_both_agency_steps_gives_review():
    unchecked = {
        test: {"limits": [0.01, 100]}
        for test in ("false_positive_rate", "burden", "selection_rate", "precision")
    }
    result = assess(
        {"a": (1200, 400, 1800, 26600), "b": (200, 1000, 300, 3500)}, policy(tests={"error": unchecked})
    )
    assert result.verdict == "review"
    assert kinds(result) == ["agency_test"]
    assert check(result, "agency_step_1", "b").value == pytest.approx((1200 / 2800) / (5000 / 35000))
    assert check(result, "agency_step_2", "b").value == pytest.approx(200 / 1400 - 1200 / 2800)
