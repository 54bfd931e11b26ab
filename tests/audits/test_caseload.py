from pathlib import Path

import pandas as pd
import pytest

from fairgate.audits.caseload import months_covered
from fairgate.core.errors import ConfigError
from fairgate.intake.read import PERIOD
from fairgate.ops.simulate import simulate_audits
from tests.workspaces import add_each, configure, copy_of, save, sign, unaudited

BY_MONTH = {"overpayment": {"capacity": None, "cases_per_month": 2000}, "underpayment": {"capacity": 0.04}}


def one_month(cases, seed, state):
    frame = unaudited(2023, cases, seed=seed)
    since_claim = pd.to_datetime(frame.key_week) - pd.to_datetime(frame.claim_date)
    return frame.assign(
        state=state, key_week="2023-01-15", claim_date=pd.Timestamp("2023-01-15") - since_claim
    )


def test_cases_per_month_needs_a_caseload(stored):
    with pytest.raises(ConfigError, match="--caseload"):
        configure(stored, classes=BY_MONTH).retrain()


@pytest.mark.slow
class TestARetrainWithACaseload:
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, programme_at):
        return programme_at("stored", serves={"state": "OH"}, classes=BY_MONTH, training={"earlier_years": 1})

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def decision(cls, programme):
        mixed = pd.concat([one_month(20_000, 1, "OH"), one_month(5000, 2, "CA")])
        return programme.retrain(caseload=save(programme, mixed))

    @pytest.fixture
    def in_service(self, programme, tmp_path):
        copy = copy_of(programme, tmp_path / "programme")
        sign(copy, 1)
        return copy

    def test_sets_the_cut_offs_on_the_served_cases(self, decision):
        assert decision.workload.cases == 20_000
        assert decision.workload.months == 1
        assert decision.workload.flags["overpayment"] == 2000

    def test_narrows_the_interval_of_the_selection_rate(self, decision):
        selection = next(each for each in decision.checks if each.test == "selection_rate")
        assert selection.high / selection.low < 1.2

    def test_finds_no_fault_in_a_caseload_like_the_audits(self, decision):
        assert "caseload" not in [finding.kind for finding in decision.findings]

    def test_shows_an_earlier_year_alone_and_pooled(self, decision):
        assert [each.label for each in decision.earlier] == ["2021 (refitted)", "Pooled with 2022"]

    def test_replays(self, programme):
        assert programme.verify(replay=1).problems == []

    def test_fills_the_capacity_next_month(self, in_service, tmp_path):
        scored = in_service.score(one_month(20_000, 3, "OH"), out=tmp_path / "out.csv", reasons=False)
        assert scored.flagged == pytest.approx({"overpayment": 2000, "underpayment": 800}, rel=0.1)

    def test_is_monitored_against_that_caseload(self, in_service):
        summary = Path(in_service.monitor(one_month(20_000, 3, "OH")).reports[0])
        assert "the caseload on which" in summary.read_text()


@pytest.mark.slow
class TestACaseloadWithoutIdsWhoseScoresTie:
    @pytest.fixture(scope="class")
    @classmethod
    def cases(cls):
        return one_month(10_000, 1, "NE")

    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, programme_at, cases):
        few = {"numeric": ["job_contacts", "employers"], "categorical": None, "dates": None, "derived": None}
        programme = programme_at("stored", features=few, screen=None)
        sign(programme, programme.retrain(caseload=cases.drop(columns="case_id")).version)
        return programme

    def test_fills_the_capacity_in_scoring(self, programme, cases, tmp_path):
        scored = programme.score(cases, out=tmp_path / "out.csv", reasons=False)
        assert scored.flagged == pytest.approx({"overpayment": 1000, "underpayment": 800}, rel=0.06)

    def test_fills_the_capacity_in_monitoring(self, programme, cases):
        watched = programme.monitor(cases.drop(columns="case_id"))
        assert watched.flag_rates == {"overpayment": 0.1, "underpayment": 0.08}


@pytest.mark.slow
def test_a_feature_that_audits_correct_sends_the_model_to_review(empty):
    years = [simulate_audits(year, 4000) for year in (2021, 2022)]
    for audits in years:
        audits.loc[(audits.finding == "Underpayment") & (audits.index % 3 > 0), "employers"] += 6
    add_each(empty, *years)
    cases = simulate_audits(2023, 20_000).sample(20_000, replace=True, weights="weight", random_state=0)
    decision = empty.retrain(caseload=save(empty, cases.drop(columns="weight")))
    (finding,) = [each for each in decision.findings if each.kind == "caseload"]
    assert finding.leads_to == "review"
    assert finding.message == "Audited cases differ from the caseload in: employers."


@pytest.mark.parametrize(
    ("days", "months"),
    [
        (pd.date_range("2023-01-01", "2023-03-01", freq="MS"), 3),
        (pd.date_range("2023-01-01", "2023-12-31", freq="W"), 12),
        (pd.bdate_range("2023-02-01", "2023-02-28"), 1),
        (pd.date_range("2023-02-01", "2023-02-07"), 0.23),
    ],
)
def test_the_months_of_a_caseload(days, months):
    assert months_covered(pd.DataFrame({PERIOD: days})) == months
