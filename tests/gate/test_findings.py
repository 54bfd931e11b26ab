from tests.gate.tables import DOUBLED, FAIR, assess, check


def test_a_disparity_is_told_in_people():
    message = assess({"a": FAIR, "b": DOUBLED}).findings[0].message
    assert message == "Of 1,000 people in “b” with no error, 89 would be investigated; in “a”, 44."


def test_an_open_question_names_the_group_that_more_audits_would_settle():
    result = assess({"a": FAIR, "b": (20, 25, 30, 425), "c": (20, 20, 30, 430)})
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


def test_an_open_question_also_gives_the_clearest_gap():
    result = assess({"a": FAIR, "b": (12, 9, 18, 261), "c": (80, 115, 120, 1685)})
    (finding,) = (each for each in result.findings if each.kind == "open_question")
    assert "“b”" in finding.message
    assert "The clearest gap is another: Of 1,000 people in “c” with no error, 64 would" in finding.detail
