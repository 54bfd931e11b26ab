"""The advice on follow-up samples starts from what is known already."""

from fairgate.gate.power import Outlook
from tests.gate.tables import assess, check, policy
from tests.gate.test_follow_up import judged


def test_no_sample_is_said_to_clear_a_check_whose_interval_is_outside_the_limits():
    result = assess(
        {"a": (40, 40, 60, 860), "b": (20, 39, 30, 411), "c": (20, 20, 30, 430), "d": (20, 20, 30, 430)}
    )
    assert check(result, "false_positive_rate", "b").suggests_gap
    outlook = Outlook(result, policy(), 0.2, has_caseload=False)
    sizes = {each.group: each.to_clear for each in outlook.prospects()}
    assert sizes["b"] is None
    assert sizes["c"] is not None
    assert outlook.notes(20_000) == [
        "The interval already lies outside the limits, so more audits would not clear: “b” (sex)."
    ]


def test_a_few_more_audits_are_not_said_to_undo_a_large_sample():
    result = judged({"a": (400, 400, 0), "b": (100, 125, 0)}, {"a": (6000, 74_000), "b": (1750, 18_250)})
    assert check(result, "false_positive_rate", "b").status == "inconclusive"
    outlook = Outlook(result, policy(), 0.2, earlier_samples=[1250])
    assert outlook.at_size(100).chance_all_cleared < 0.05
    assert outlook.notes(500) == ["No sample of this caseload is likely to clear: “b” (sex)."]


def test_no_size_is_said_to_be_certain():
    outlook = Outlook(
        assess({"a": (20, 20, 30, 430), "b": (20, 20, 30, 430)}), policy(), 0.2, has_caseload=False
    )
    assert outlook.at_size(20_000).chance_all_cleared == 0.99
