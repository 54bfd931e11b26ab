from datetime import date

import numpy as np
import pandas as pd
import pytest

from fairgate.intake.read import PERIOD, YEAR
from fairgate.scoring.referrals import DAY, PERSON, refer, with_days


def flags(*days, person="a", flag="over", probability=0.5, sent=True):
    columns = {PERSON: person, "flag": flag, "probability": probability, "sent": sent}
    return pd.DataFrame({DAY: pd.to_datetime(list(days)).astype("datetime64[s]")} | columns)


def referred(now, *earlier, rest_days=180):
    return refer(now, earlier, helpful=["under"], rest_days=rest_days)


@pytest.mark.parametrize(
    ("day", "sent"),
    [
        ("2025-01-01", True),
        ("2025-01-02", False),
        ("2025-06-29", False),
        ("2025-06-30", True),
        ("2024-12-01", False),
    ],
)
def test_a_person_rests_around_the_day_that_they_were_sent_for(day, sent):
    assert referred(flags(day), flags("2025-01-01")).sent.tolist() == [sent]


@pytest.mark.parametrize("earlier", [{"person": "b"}, {"sent": False}, {"flag": "under"}])
def test_only_being_sent_for_an_unhelpful_flag_starts_a_rest(earlier):
    assert referred(flags("2025-02-01"), flags("2025-01-01", **earlier)).sent.all()


def test_a_helpful_flag_is_never_held_back():
    assert referred(flags("2025-02-01", "2025-03-01", flag="under"), flags("2025-01-01")).sent.all()


def test_no_rest_sends_every_flag():
    assert referred(flags("2025-02-01", "2025-03-01"), flags("2025-01-01"), rest_days=0).sent.all()


def test_cases_without_a_person_are_not_taken_for_one():
    nobody = pd.array([None, None], dtype="str")
    assert referred(
        flags("2025-02-01", "2025-03-01", person=nobody), flags("2025-01-01", "2025-01-02", person=nobody)
    ).sent.all()


def test_a_person_rests_within_one_file_too():
    months = flags("2025-08-01", "2025-02-01", "2025-01-01", "2025-07-01")
    assert referred(months).sent.tolist() == [False, False, True, True]


def test_the_mark_gives_the_latest_other_period():
    earlier = [flags("2024-03-01", sent=False), flags("2024-01-01", "2025-01-01")]
    marked = referred(flags("2025-01-01", "2025-01-01", person=["a", "b"]), *earlier)
    assert marked.last_flagged.tolist() == [pd.Timestamp("2024-03-01"), pd.NaT]


def test_ranks_run_within_a_class_and_skip_those_held_back():
    now = flags(*["2025-02-01"] * 4, person=list("abcd"), flag=["over", "over", "under", "over"])
    ranked = referred(now.assign(probability=[0.9, 0.3, 0.2, 0.6]), flags("2025-01-01"))
    assert ranked["rank"].tolist() == [pd.NA, 2, 1, 1]


def test_a_flag_is_dated_by_its_period_its_year_or_the_month_of_scoring():
    periods = pd.DataFrame({PERIOD: pd.to_datetime(["2024-05-06", None, None]), YEAR: [2024, 2023, np.nan]})
    days = with_days(periods, date(2025, 3, 9))[DAY]
    assert days.astype("str").tolist() == ["2024-05-06", "2023-01-01", "2025-03-01"]
