"""Worklists that fit the staff, and edits that wait for a new version."""

import pytest

from fairgate.errors import ConfigError, DataError
from fairgate.ops.simulate import simulate_claims
from fairgate.site.in_service import answers_in_service
from fairgate.site.monitoring import trends_of
from tests.scoring.support import month_of_cases, notice_of, score, send
from tests.workspaces import WHY, configure, copy_of

CASES = month_of_cases(cases=2000)


def over(sheet):
    return sheet[sheet.flag == "overpayment"]


def limited(programme, limit, **settings):
    configure(programme, worklist={"limit": None})
    return configure(programme, worklist={"limit": {"overpayment": limit}, **settings})


@pytest.fixture(scope="module")
def unlimited(programme_at):
    return send(programme_at("promoted"), CASES)[1]


def test_a_limit_trims_from_the_bottom_and_keeps_the_marked_flags(promoted, unlimited):
    result, sheet = send(limited(promoted, 60), CASES)
    whole, marked = over(unlimited), set(over(unlimited).query("must_work").case_id)
    top = whole[~whole.must_work].case_id[: 60 - len(marked)]
    assert set(over(sheet).case_id) == marked | set(top)
    assert set(over(sheet).query("must_work").case_id) == marked
    assert over(sheet)["rank"].tolist() == list(range(1, 61))
    assert result.over_limit == len(whole) - 60 == len(unlimited) - result.sent
    assert promoted.status().lists[0].sent == result.sent


def test_a_small_offices_limit_still_goes_by_rank(promoted, tmp_path):
    """Without a limit, most flags of so short a list are marked."""
    whole = over(send(copy_of(promoted, tmp_path / "whole"), CASES[:150])[1])
    sheet = over(send(limited(promoted, 8), CASES[:150])[1])
    assert whole.must_work.sum() > 8
    assert len(sheet) == 8 < len(whole)
    assert sheet.case_id[:2].tolist() == whole.case_id[:2].tolist()
    assert not sheet.must_work.all()


def test_a_limit_holds_even_if_the_marked_flags_do_not_fit(promoted):
    sheet = over(send(limited(promoted, 5), CASES)[1])
    assert sheet.must_work.tolist() == [True] * 5


def test_a_flag_that_is_not_sent_starts_no_rest(promoted, unlimited):
    first = set(over(send(limited(promoted, 60), CASES)[1]).case_id)
    left_off = set(over(unlimited).case_id) - first
    assert promoted.explain(min(left_off))[0].state == "over_limit"
    assert "had no room" in notice_of(promoted, min(left_off))
    _, february = send(limited(promoted, 1000), month_of_cases("2023-02-15", cases=2000), "february.csv")
    assert set(over(february).case_id) == left_off


def test_a_household_that_was_not_sent_is_not_said_to_rest(promoted):
    configure(limited(promoted, 0), data={"person": "household_id"})
    result, _ = send(promoted, simulate_claims(2023, 3, 300))
    assert (result.held_back, result.over_limit) == (0, result.flagged["overpayment"])


def test_each_office_has_its_own_limit_for_the_month(promoted):
    limited(promoted, {"ca": 10, "TX": 0, "NY": 1000})
    first, sheet = send(promoted, CASES[:1000], "first.csv")
    assert over(sheet).state.value_counts().reindex(["CA", "TX"], fill_value=0).tolist() == [10, 0]
    assert "`worklist.limit.overpayment` lacks" in " ".join(first.warnings)
    _, sheet = send(limited(promoted, {"CA": 13}), CASES[1000:], "second.csv")
    assert (over(sheet).state == "CA").sum() == 3


def test_scoring_again_repeats_the_list_until_the_limit_is_raised(promoted):
    first, sheet = send(limited(promoted, 60), CASES)
    again, same = send(limited(promoted, 40), CASES)
    assert again.list == first.list
    assert same.equals(sheet)
    more, longer = send(limited(promoted, 70), CASES)
    assert (more.list, more.withdrawn) == (2, 0)
    assert set(over(longer).query("already_sent").case_id) == set(over(sheet).case_id)
    assert len(over(longer)) == 70


def test_an_office_column_need_not_be_a_feature_but_must_be_in_the_file(promoted):
    limited(promoted, {"North": 7, "South": 9}, office="team", columns=["team"])
    with pytest.raises(DataError, match="team"):
        send(promoted, CASES)
    _, sheet = send(promoted, CASES.assign(team=["North", "South"] * 1000))
    assert over(sheet).team.value_counts().to_dict() == {"North": 7, "South": 9}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"worklist": {"limit": {"overpaid": 5}}}, "Did you mean 'overpayment'"),
        ({"worklist": {"limit": {"overpayment": {"A": 5}}}, "scoring": {"split_by": []}}, "worklist.office"),
        ({"worklist": {"limit": {"overpayment": -1}}}, "limit"),
    ],
)
def test_a_limit_that_cannot_be_followed_is_refused(tmp_path, changes, message):
    with pytest.raises(ConfigError, match=message):
        configure(tmp_path / "programme", **changes).status()


def test_score_and_status_name_the_edits_that_are_not_in_force(promoted):
    assert limited(promoted, 60).status().not_in_force == ()
    configure(promoted, classes={"overpayment": {"capacity": 0.05}}, training={"depth": 4})
    result = score(promoted, CASES[:100])
    assert (
        result.not_in_force == promoted.status().not_in_force == ("training", "classes.overpayment.capacity")
    )
    assert all("not in force for version 1" in str(each) for each in (result, promoted.status()))


def test_the_front_page_adds_up_the_months_lists(promoted, tmp_path):
    def answer(programme):
        found = answers_in_service(programme.record, programme.decision(1))
        return next(each for each in found if "went to staff" in each.question)

    send(promoted, CASES)
    february = month_of_cases("2023-02-15", cases=2000)
    send(promoted, february[:1000], "north.csv")
    lists = [
        send(promoted, own, name)[0]
        for name, own in [("north.csv", february[5:1000]), ("south.csv", february[1000:])]
    ]
    sent, held_back = (sum(getattr(each, name) for each in lists) for name in ("sent", "held_back"))
    assert (
        f"{sent + held_back} were flagged, {held_back} were held back and {sent} were sent"
        in answer(promoted).sentence
    )
    other = copy_of(promoted, tmp_path / "other")
    other.withdraw(list=lists[1].list, reason=WHY)
    assert answer(other).status.startswith(f"{lists[0].sent} sent")


def test_the_front_page_does_not_judge_capacity_on_one_office(promoted):
    def status(cases):
        promoted.monitor(cases)
        return answers_in_service(promoted.record, promoted.decision(1))[0].status

    assert status(CASES[CASES.state == "CA"]) == "Waiting for other offices' files"
    assert trends_of(promoted.record.windows(), {})[0].title != "Share of cases flagged"
    assert "capacity" in status(CASES[CASES.state != "CA"])


def test_an_office_without_a_limit_is_named(promoted):
    """So that a mistyped name shows."""
    limits = dict.fromkeys(["CA", "TX", "NY", "FL", "OH", "WA", "NM", "NEE"], 1000)
    (warning,) = (each for each in send(limited(promoted, limits), CASES)[0].warnings if "limit" in each)
    assert warning.endswith("lacks: ne.")


def test_short_lists_of_one_month_share_their_extra_marks(promoted):
    months = {"2023-01-15": 1, "2023-02-15": 2}
    marked = {}
    for day, seed in months.items():
        offices = month_of_cases(day, cases=1800, seed=seed).groupby(lambda row: row % 12)
        sheets = [send(promoted, cases, f"{office}.csv")[1] for office, cases in offices]
        assert max(map(len, sheets)) < 45
        marked[seed] = sum(each.must_work.sum() for each in sheets) / sum(map(len, sheets))
    # The first month's size is not known until its lists have come.
    assert marked[1] < 0.45
    assert 0.04 < marked[2] < 0.2
