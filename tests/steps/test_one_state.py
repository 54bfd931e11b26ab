from datetime import date

import pandas as pd
import pytest

from fairgate.audits import years
from fairgate.audits.caseload import months_covered
from fairgate.core.errors import ConfigError
from fairgate.intake.read import PERIOD
from fairgate.monitoring.watch import monitor_file
from fairgate.ops.due import follow_up, retraining_due
from fairgate.ops.simulate import simulate_audits
from fairgate.ops.status import status
from fairgate.promotion.decide import retrain
from fairgate.record.verify import verify
from fairgate.scoring.run import score_file
from tests.workspaces import add, add_years, configure, decision, save, sign, unfair_year

SOURCES = {
    "own": {
        "files": "week_*",
        "constants": {"state": "NE"},
        "aliases": {"finding": "result"},
        "codes": {"sex": {1: "M", 2: "F"}},
    },
    "national": {"files": "national_*", "repeats": {"source": "own", "where": {"state": "NE"}}},
}


def caseload(cases, seed, state="NE"):
    frame = simulate_audits(2023, cases, seed=seed).drop(columns=["finding", "amount", "weight"])
    return frame.assign(
        state=state,
        key_week="2023-01-15",
        claim_date=pd.Timestamp("2023-01-15")
        - (pd.to_datetime(frame.key_week) - pd.to_datetime(frame.claim_date)),
    )


def as_the_state_writes(audits):
    return (
        audits.drop(columns="state")
        .rename(columns={"finding": "result"})
        .assign(sex=audits.sex.map({"M": 1, "F": 2}))
    )


def test_two_years_of_one_state(empty, monkeypatch):
    workspace = configure(
        empty,
        serves={"state": "NE"},
        sources=SOURCES,
        closing={"lag_days": 60, "sources": ["own", "national"]},
    )
    add(workspace, simulate_audits(2021, 4000), "national_2021.csv")
    for year in (2022, 2023):
        national = simulate_audits(year, 5600)
        own = national[national.state == "NE"]
        late = own[::10]
        weeks = own.assign(finding=own.finding.mask(own.index.isin(late.index), "pending"))
        monkeypatch.setattr(years, "today", lambda year=year: date(year, 12, 31))
        for week, audits in weeks.groupby(pd.to_datetime(own.key_week).dt.dayofyear // 7):
            assert add(workspace, as_the_state_writes(audits), f"week_{year}_{week}.csv").status == "accepted"
            if week % 26 == 0:
                follow_up(workspace)
                assert retraining_due(workspace) is None
        assert [lack.split()[-1] for lack in status(workspace)["years"][-1]["lacks"]] == [
            "be",
            "'national'",
            str(date(year + 1, 1, 1) + pd.Timedelta(days=60)),
        ]

        monkeypatch.setattr(years, "today", lambda year=year: date(year + 1, 4, 1))
        assert add(workspace, as_the_state_writes(late), "week_late.csv").replaced == len(late)
        assert (
            add(
                workspace,
                as_the_state_writes(own[1:4].assign(finding="Overpayment", amount=9)),
                "week_fix.csv",
                replace=True,
            ).replaced
            == 3
        )
        follow_up(workspace)
        assert retraining_due(workspace) is None
        # The national file numbers its cases afresh, so that its ids collide with the state's own.
        add(workspace, national.assign(case_id=national.case_id[::-1].to_numpy()), f"national_{year}.csv")
        follow_up(workspace)
        result = decision(workspace, retrain(workspace, year=retraining_due(workspace).year))
        counted = result.provenance.years[-1]
        assert (result.test_year, result.cases, result.all_stored.cases) == (year, len(own), 5600)
        assert (counted.rows, counted.repeats, counted.pending) == (5600, len(own), 0)
        assert retraining_due(workspace) is None
    assert not verify(workspace, replay_version=2).problems


def test_a_file_of_no_source_is_refused_where_it_could_count_twice(empty):
    workspace, audits = configure(empty, sources=SOURCES), simulate_audits(2021, 400)
    assert add(workspace, audits, "national_2021.csv").source == "national"
    stray = add(workspace, audits[audits.state == "NE"], "nebraska.csv")
    assert (stray.status, "(own: week_*; national: national_*)" in stray.problems[0]) == ("refused", True)
    assert status(workspace)["years"][0]["rows"] == 400


def test_a_caseload_sets_the_cut_offs_and_narrows_the_checks(stored):
    changes = {"overpayment": {"capacity": None, "cases_per_month": 2000}, "underpayment": {"capacity": 0.04}}
    workspace = configure(stored, serves={"state": "OH"}, classes=changes, training={"earlier_years": 1})
    with pytest.raises(ConfigError, match="--caseload"):
        retrain(workspace)
    mixed = pd.concat([caseload(20_000, 1, "OH"), caseload(5000, 2, "CA")])
    result = decision(workspace, retrain(workspace, caseload=save(workspace, mixed)))
    assert (result.workload.cases, result.workload.months, result.workload.flags["overpayment"]) == (
        20_000,
        1,
        2000,
    )
    assert [each.label for each in result.earlier] == ["2021 (refitted)", "Pooled with 2022"]
    selection = next(each for each in result.checks if each.test == "selection_rate")
    assert selection.high / selection.low < 1.2
    assert "caseload" not in [finding.kind for finding in result.findings]
    assert not verify(workspace, replay_version=1).problems

    sign(workspace, 1)
    next_month = save(workspace, caseload(20_000, 3, "OH"), "next.csv")
    scored = score_file(workspace, next_month, str(workspace.root / "out.csv"), reasons=False)
    assert scored.flagged == pytest.approx({"overpayment": 2000, "underpayment": 800}, rel=0.1)
    assert b"the caseload on which" in workspace.files.get(monitor_file(workspace, next_month).window.report)


def test_files_without_ids_still_fill_the_capacity_where_scores_tie(stored):
    only = {"numeric": ["job_contacts", "employers"], "categorical": None, "dates": None, "derived": None}
    workspace, cases = configure(stored, features=only, screen=None), caseload(10_000, 1)
    unnamed = save(workspace, cases.drop(columns="case_id"), "unnamed.csv")
    sign(workspace, retrain(workspace, caseload=unnamed))
    scored = score_file(workspace, save(workspace, cases), str(workspace.root / "out.csv"), reasons=False)
    assert scored.flagged == pytest.approx({"overpayment": 1000, "underpayment": 800}, rel=0.06)
    assert monitor_file(workspace, unnamed).window.flag_rates == {"overpayment": 0.1, "underpayment": 0.08}


def test_the_champion_scores_only_cases_like_those_that_it_was_gated_on(stored):
    workspace = configure(stored, serves={"state": ["CA", "TX", "NY", "FL"]})
    sign(workspace, retrain(workspace))
    cases = simulate_audits(2023, 2000).drop(columns="finding")
    for serves, expected in [(None, ["CA", "TX", "NY", "FL"]), ({"state": ["ca", "OH"]}, ["CA"])]:
        workspace, served = configure(workspace, serves=serves), cases.state.isin(expected)
        scored = score_file(workspace, save(workspace, cases), str(workspace.root / "out.csv"), reasons=False)
        assert scored.not_served == (~served).sum()
        assert monitor_file(workspace, save(workspace, cases)).window.cases == served.sum()


def test_a_feature_that_audits_correct_sends_the_model_to_review(empty):
    for year in (2021, 2022):
        audits = simulate_audits(year, 4000)
        audits.loc[(audits.finding == "Underpayment") & (audits.index % 3 > 0), "employers"] += 6
        add(empty, audits)
    unaudited = simulate_audits(2023, 20_000).sample(20_000, replace=True, weights="weight", random_state=0)
    result = decision(empty, retrain(empty, caseload=save(empty, unaudited)))
    assert [each.message for each in result.findings if each.kind == "caseload"] == [
        "Audited cases differ from the caseload in: employers."
    ]


def test_a_block_check_that_fails_on_all_stored_cases_fails_the_model(empty):
    workspace = add_years(configure(empty, serves={"state": "NE"}), 2021)
    fair, unfair = simulate_audits(2022, 6000), unfair_year(2022)
    add(workspace, pd.concat([fair[fair.state == "NE"], unfair[unfair.state != "NE"]]))
    result = decision(workspace, retrain(workspace))
    assert (result.failed_blocks, result.verdict, result.findings[0].kind) == ([], "fail", "all_stored")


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
