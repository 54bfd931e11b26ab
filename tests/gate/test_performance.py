import pytest

from fairgate.gate.performance import Shortfall
from fairgate.gate.wording import describe_check
from tests.gate.tables import FAIR, assess, check, policy, rows


@pytest.mark.parametrize(
    ("cells", "shortfall"),
    [((80, 720, 920, 8280), Shortfall.WEAK_RECALL), ((2, 6, 8, 84), Shortfall.RANDOM_UNSETTLED)],
)
def test_weak_recall_is_told_from_too_few_cases(cells, shortfall):
    found = check(assess({"a": cells}), "better_than_random")
    assert found.status == "fail"
    assert Shortfall(found.reason) is shortfall


def test_more_audits_are_estimated_where_cases_are_too_few():
    assert check(assess({"a": (2, 6, 8, 84)}), "better_than_random").more_audits > 0


def test_no_more_audits_are_asked_for_where_recall_is_shown_to_be_weak():
    assert check(assess({"a": (80, 720, 920, 8280)}), "min_recall").more_audits is None


def test_the_default_floor_is_a_multiple_of_random_picks():
    assert check(assess({"a": FAIR}), "min_recall").limit_low == pytest.approx(0.12)


@pytest.mark.parametrize(("floor", "status"), [(0.3, "pass"), (0.39, "inconclusive"), (0.5, "fail")])
def test_recall_is_tested_against_the_floor_that_is_set(floor, status):
    assert check(assess({"a": FAIR}, policy(min_recall=floor)), "min_recall").status == status


@pytest.mark.parametrize(
    ("extra", "champion", "verdict"),
    [(0, "sound", "pass"), (45, "sound", "review"), (200, "sound", "fail"), (200, "unfair", "review")],
)
def test_the_champion_is_compared_case_by_case(extra, champion, verdict):
    cells = {"a": FAIR, "b": FAIR}
    flags = rows(cells)["flagged"].copy()
    flags[800 : 800 + extra] = 1
    result = assess(cells, counted={"champion_flagged": flags}, champion=champion)
    assert check(result, "champion_recall").value == pytest.approx(-extra / 2000)
    assert result.verdict == verdict


@pytest.mark.parametrize("test", ["min_recall", "better_than_random"])
def test_a_model_that_flags_nobody_is_told_so(test):
    found = check(assess({"a": (0, 0, 100, 900)}), test)
    assert describe_check(found, "adverse").endswith("none would be found, as nobody is flagged.")
