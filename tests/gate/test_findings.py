import pytest

from tests.gate.tables import DOUBLED, FAIR, assess, check, policy


def test_a_disparity_is_told_in_people():
    message = assess({"a": FAIR, "b": DOUBLED}).findings[0].message
    figures = "Of 1,000 people in “b” with no error, 89 would be investigated; in “a”, 44."
    assert message == f"{figures} People in “b” (sex) are worse off."


def test_an_open_question_names_the_group_that_more_audits_would_settle():
    result = assess({"a": FAIR, "b": (10, 12, 15, 213), "c": (10, 10, 15, 215)})
    (finding,) = (each for each in result.findings if each.kind == "open_question")
    near, far = (check(result, "false_positive_rate", group).more_audits for group in "cb")
    assert near < far
    assert "of which “b” may have the widest gap" in finding.detail
    assert f"about {near:,} more random audits would settle it for “c” (sex)" in finding.detail


def test_a_gap_in_burden_comes_with_the_true_error_rates():
    finding = assess({"a": FAIR, "b": (600, 310, 2400, 6690)}).findings[0]
    assert "rightly or wrongly, would be 303; in “a”, 800" in finding.message
    assert "30.0% of the first group and 10.0% of the second" in finding.detail


def test_a_finding_on_a_handful_of_audits_says_so():
    detail = assess({"a": FAIR, "b": (1, 15, 1, 3)}).findings[0].detail
    assert "holds only 20 from this group" in detail
    assert "share flagged in “b”" in detail


def test_an_open_question_leads_with_the_best_shown_harm_and_not_the_widest_range():
    (finding,) = assess({"a": FAIR, "b": (8, 5, 12, 175), "c": (40, 58, 60, 842)}).findings
    assert finding.message.endswith("People in “c” (sex) seem worse off.")
    assert "“b” may have the widest gap" in finding.detail


def test_a_group_that_is_flagged_more_comes_before_one_that_is_flagged_less():
    (finding,) = assess({"a": FAIR, "less": (40, 22, 60, 878), "more": (120, 165, 180, 2535)}).findings[:1]
    assert finding.message.endswith("People in “more” (sex) seem worse off.")


@pytest.mark.parametrize(
    ("effect", "cells", "worse_off"),
    [
        ("adverse", (400, 150, 600, 8850), "a"),
        ("helpful", (200, 400, 800, 8600), "b"),
        ("helpful", (800, 400, 200, 8600), "a"),
    ],
)
def test_it_says_who_is_worse_off(effect, cells, worse_off):
    finding = assess({"a": FAIR, "b": cells}, policy(effect=effect)).findings[0]
    assert finding.message.endswith(f"People in “{worse_off}” (sex) are worse off.")
