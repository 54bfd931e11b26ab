"""Which years a retraining uses, and what stops it before anything is fitted."""

import pytest

from fairgate.errors import DataError
from fairgate.ops.simulate import simulate_audits
from fairgate.training.plan import plan_retraining
from tests.workspaces import configure, workspace_of


def test_each_window_takes_the_latest_years_before_the_test_year(pending):
    first = pending.decision(1)
    assert first.test_year == 2022
    assert [trial.years for trial in first.trials] == [(2021,), (2020, 2021)]


def test_a_short_window_is_noted(pending):
    assert "3-year window is short" in pending.decision(1).notes[0]


def test_an_unfinished_year_is_not_the_test_year(stored):
    waiting = simulate_audits(2024, 1000)
    waiting["finding"] = waiting.finding.mask(waiting.index < 60, "pending")
    stored.ingest([simulate_audits(2023, 1000).query("key_week < '2023-11'"), waiting])
    assert plan_retraining(workspace_of(stored).snapshot()).test_year == 2022


@pytest.mark.slow
@pytest.mark.parametrize(
    ("without", "cause"), [(2020, "training window"), (2021, "test year"), (None, "at least two")]
)
def test_too_little_to_learn_from_changes_nothing(empty, without, cause):
    years = {year: simulate_audits(year, 600) for year in ((2020, 2021) if without else (2020,))}
    empty.ingest([rows[(rows.finding != "Underpayment") | (year != without)] for year, rows in years.items()])
    before = empty.record.head()
    with pytest.raises(DataError, match=cause):
        empty.retrain()
    assert empty.record.head() == before


@pytest.mark.slow
def test_a_leak_stops_the_run_unless_vouched_for(empty):
    programme = configure(empty, features={"numeric": ["job_contacts", "employers", "owed"]})
    programme.ingest(
        [simulate_audits(year, 800).assign(owed=lambda rows: rows.amount) for year in (2020, 2021)]
    )
    with pytest.raises(DataError, match="'owed'"):
        programme.retrain()
    decision = configure(programme, leakage={"vouched": {"owed": "Set at application."}}).retrain()
    assert b"Set at application." in programme.record.report(decision.version)
