"""A state that trains on national audits, and serves its own cases."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest
import time_machine

from fairgate.ops.schedule import retraining_due
from fairgate.ops.simulate import simulate_audits
from tests.workspaces import add, add_years, configure, save, sign, unaudited, unfair_year, workspace_of

pytestmark = pytest.mark.slow

SOURCES = {
    "own": {
        "files": "week_*",
        "constants": {"state": "NE"},
        "aliases": {"finding": "result"},
        "codes": {"sex": {1: "M", 2: "F"}},
    },
    "national": {"files": "national_*", "repeats": {"source": "own", "where": {"state": "NE"}}},
}
SERVED = ["CA", "TX", "NY", "FL"]


def as_the_state_writes(audits):
    renamed = audits.drop(columns="state").rename(columns={"finding": "result"})
    return renamed.assign(sex=audits.sex.map({"M": 1, "F": 2}))


def due(programme):
    return retraining_due(workspace_of(programme).snapshot())


@dataclass
class Year:
    """What a year's files led to."""

    number: int
    own: pd.DataFrame
    late: pd.DataFrame
    weekly: list = field(default_factory=list)
    due_before_closing: list = field(default_factory=list)


def live_through(programme, number):
    national = simulate_audits(number, 5600)
    own = national[national.state == "NE"]
    year = Year(number, own, late=own[::10])
    unfinished = own.assign(finding=own.finding.mask(own.index.isin(year.late.index), "pending"))
    weeks = unfinished.groupby(pd.to_datetime(own.key_week).dt.dayofyear // 7)
    files = [save(programme, as_the_state_writes(rows), f"week_{number}_{week}.csv") for week, rows in weeks]
    with time_machine.travel(datetime(number, 12, 31, tzinfo=UTC)):
        for part in (files[:1], files[1:27], files[27:]):
            year.weekly += programme.ingest(part)
            year.due_before_closing.append(due(programme))
        year.lacks = programme.status().years[-1].lacks
    with time_machine.travel(datetime(number + 1, 4, 1, tzinfo=UTC)):
        year.finished = add(programme, as_the_state_writes(year.late), "week_late.csv")
        corrections = as_the_state_writes(own[1:4].assign(finding="Overpayment", amount=9))
        year.corrected = add(programme, corrections, "week_fix.csv", replace=True)
        year.due_before_closing.append(due(programme))
        # The national file numbers its cases afresh, so that its ids collide with the state's own.
        add(programme, national.assign(case_id=national.case_id[::-1].to_numpy()), f"national_{number}.csv")
        year.decision = programme.retrain(year=due(programme).year)
        year.due_afterwards = due(programme)
    return year


class TestTwoYearsOfWeeklyFiles:
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, programme_at):
        closing = {"lag_days": 60, "sources": ["own", "national"]}
        return programme_at("empty", serves={"state": "NE"}, sources=SOURCES, closing=closing)

    @pytest.fixture(scope="class")
    @classmethod
    def years(cls, programme):
        with time_machine.travel(datetime(2022, 6, 1, tzinfo=UTC)):
            add(programme, simulate_audits(2021, 4000), "national_2021.csv")
        return {number: live_through(programme, number) for number in (2022, 2023)}

    @pytest.fixture(params=[2022, 2023])
    def year(self, years, request):
        return years[request.param]

    def test_each_week_is_accepted(self, year):
        assert {each.status for each in year.weekly} == {"accepted"}

    def test_an_open_year_says_what_it_lacks(self, year):
        pending, source, lag = year.lacks
        assert "pending" in pending
        assert "'national'" in source
        assert str(date(year.number + 1, 1, 1) + timedelta(days=60)) in lag

    def test_late_results_replace_pending_audits(self, year):
        assert year.finished.replaced == len(year.late)

    def test_corrections_replace_finished_audits(self, year):
        assert year.corrected.replaced == 3

    def test_retraining_is_due_only_between_closing_and_the_decision(self, year):
        assert set(year.due_before_closing) == {None}
        assert year.decision.test_year == year.number
        assert year.due_afterwards is None

    def test_the_gate_tests_the_states_own_cases(self, year):
        assert year.decision.cases == len(year.own)
        assert year.decision.all_stored.cases == 5600

    def test_audits_that_both_sources_send_count_once(self, year):
        counted = year.decision.provenance.years[-1]
        assert counted.rows == 5600
        assert counted.repeats == len(year.own)
        assert counted.pending == 0

    def test_the_last_decision_replays(self, programme, years):
        assert programme.verify(replay=2).problems == []


@pytest.mark.parametrize(
    ("serves", "states"), [(None, SERVED), ({"state": ["ca", "OH"]}, ["CA"])], ids=["widened", "moved"]
)
class TestAfterServesChanges:
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, programme_at):
        programme = programme_at("stored", serves={"state": SERVED})
        sign(programme, programme.retrain().version)
        return programme

    def test_the_champion_scores_only_cases_like_those_that_it_was_gated_on(
        self, programme, serves, states, tmp_path
    ):
        cases = unaudited(2023, 2000)
        scored = configure(programme, serves=serves).score(cases, out=tmp_path / "out.csv", reasons=False)
        assert scored.not_served == (~cases.state.isin(states)).sum()

    def test_only_those_cases_are_monitored(self, programme, serves, states):
        cases = unaudited(2023, 2000)
        assert configure(programme, serves=serves).monitor(cases).cases == cases.state.isin(states).sum()


def test_a_block_check_that_fails_on_all_stored_cases_fails_the_model(empty):
    add_years(configure(empty, serves={"state": "NE"}), 2021)
    fair, unfair = simulate_audits(2022, 6000), unfair_year(2022)
    add(empty, pd.concat([fair[fair.state == "NE"], unfair[unfair.state != "NE"]]))
    decision = empty.retrain()
    assert decision.failed_blocks == []
    assert decision.verdict == "fail"
    assert decision.findings[0].kind == "all_stored"
