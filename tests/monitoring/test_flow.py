"""A champion through some months of service. The steps run once, in order, and each test reads one."""

from datetime import date
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from fairgate.core.errors import DataError, UsageError
from fairgate.monitoring.months import Month
from fairgate.ops.simulate import simulate_audits, simulate_claims
from fairgate.scoring.holding import _Pool
from fairgate.storage.database import Documents
from tests.workspaces import add_years, configure, copy_of, save, sign, unfair_year, workspace_of

pytestmark = pytest.mark.slow

BLANK = ("missing", "job_contacts")
DATES = ("key_week", "claim_date")
CENTS = ("drift", "weekly_benefit")


def month(number, cases=600):
    year = simulate_audits(2023, 12 * cases, seed=1).drop(columns=["finding", "amount"])
    return year[year.key_week.str[:7] == f"2023-{number:02d}"].reset_index(drop=True)


def topics(alerts):
    return {(alert.kind, alert.subject) for alert in alerts}


@pytest.fixture(scope="module")
def service(templates, tmp_path_factory):
    programme = copy_of(templates["promoted"], tmp_path_factory.mktemp("service") / "programme")

    def monitor(frame, name, **options):
        return programme.monitor(save(programme, frame, name), **options)

    faulty = month(6).drop(columns="job_contacts")
    faulty["weekly_benefit"] *= 100
    faulty.loc[:100, "state"] = "Atlantis"
    cents = month(7).assign(weekly_benefit=lambda cases: cases.weekly_benefit * 100)
    steps = SimpleNamespace(programme=programme)
    steps.compared = monitor(cents, "cents.csv", reference=save(programme, month(5), "may.csv"))
    steps.june = monitor(faulty, "june.csv")
    steps.january = monitor(month(1), "january.csv")
    steps.compared_again = monitor(month(8), "august.csv", reference=save(programme, month(5), "may.csv"))
    steps.open_before_mending = programme.alerts.open()
    steps.mended = monitor(month(6), "june.csv")
    return steps


def test_faults_are_named_by_importance(service):
    alerts = service.june.alerts
    assert {BLANK, CENTS, ("unseen", "state")} <= topics(alerts)
    assert alerts[0].subject == "job_contacts"
    assert alerts[0].severity == "critical"


def test_an_alert_holds_no_value(service):
    assert "Atlantis" not in str(service.june.alerts)


def test_an_alert_says_what_changed_and_where(service):
    (message,) = (alert.message for alert in service.june.alerts if alert.subject == "weekly_benefit")
    assert "In 100% of cases it is over 4 times its usual size." in message
    assert "Seen in june.csv, with version 1." in message


def test_a_missing_column_is_said_to_stop_scoring(service):
    assert "lacks job_contacts, so `score` refuses it" in service.june.untested[-1]


def test_an_unchanged_month_is_quiet(service):
    assert service.january.alerts == ()


def test_recall_is_an_estimate_until_audits_come(service):
    assert service.january.realised_recall == {}
    assert 0.2 < service.january.expected_recall["overpayment"] < 0.45
    assert "an estimate" in Path(service.january.reports[0]).read_text()


def test_a_clean_earlier_month_clears_nothing(service):
    assert service.january.cleared == ()
    assert topics(service.january.ongoing) >= {BLANK, CENTS}


def test_a_run_with_a_reference_says_what_it_was_against(service):
    (alert,) = (alert for alert in service.compared.alerts if alert.subject == "weekly_benefit")
    assert "against may.csv" in alert.message


def test_a_run_with_a_reference_does_not_mask_the_champions_alert(service):
    assert CENTS in topics(service.compared.alerts) & topics(service.june.alerts)


def test_a_run_with_a_reference_clears_only_its_own_alerts(service):
    assert topics(service.compared_again.cleared) == topics(service.compared.alerts)
    assert set(service.open_before_mending) == set(service.june.alerts)


def test_a_mended_file_clears_its_periods_alerts(service):
    assert topics(service.mended.cleared) >= {BLANK, CENTS}


def test_the_summary_says_what_could_not_be_tested(service):
    assert "What could not be tested" in Path(service.june.reports[0]).read_text()


def test_without_a_champion_a_reference_is_needed(empty):
    with pytest.raises(UsageError, match="--reference"):
        empty.monitor(month(1, 40))


def test_a_run_with_a_reference_does_not_clear_the_champions_refusal(promoted):
    with pytest.raises(DataError):
        promoted.monitor(save(promoted, month(1, 40)[["case_id"]]))
    promoted.monitor(save(promoted, month(1, 40)), reference=month(2, 40))
    assert ("data_refused", "cases.csv") in topics(promoted.alerts.open())


def test_one_case_without_id_date_or_group_is_reported_as_untested(promoted):
    result = promoted.monitor(month(1, 40)[:1].drop(columns=["sex", "key_week", "case_id"]))
    assert "Disparity: the file has no group's column." in result.untested


def test_a_file_of_many_cases_without_group_columns_is_tested_for_drift(promoted):
    result = promoted.monitor(month(1).drop(columns=["sex", "job_contacts"]))
    assert "Disparity: the file has no group's column." in result.untested
    assert BLANK in topics(result.alerts)


def test_drift_is_still_tested_after_a_purge(promoted):
    promoted.purge(before=date(2023, 1, 1), reason="Too old to keep.")
    assert CENTS in topics(promoted.monitor(month(1).assign(weekly_benefit=30_000)).alerts)


def test_a_purge_drops_the_counts_of_a_file_that_is_small_enough_to_describe_people(promoted):
    def sizes_kept():
        database = workspace_of(promoted).database
        months = Documents(database, "month", Month).all()
        pools = Documents(database, "small_files", _Pool).all()
        return (
            sorted([file.counts.rows for file in each.files] for each in months),
            sorted(counts.rows for each in pools for counts in each.files.values()),
        )

    january = month(1)
    for cases in (january[:300], january[300:303], month(2)[:1]):
        promoted.monitor(cases)
        promoted.score(cases, reasons=False)
    assert sizes_kept() == ([[1], [300, 3]], [1, 3, 300])
    promoted.purge(ids=[january.case_id[300]], reason="An erasure request.")
    assert sizes_kept() == ([[300]], [300])
    assert promoted.monitor(month(3)).cases == len(month(3))


def test_a_months_figures_are_those_of_all_its_files(promoted, tmp_path):
    cases = month(1, 1200)
    cases = cases.assign(job_contacts=cases.job_contacts.mask(cases.state == "CA"))
    whole = copy_of(promoted, tmp_path / "whole").monitor(cases)
    promoted.monitor(cases.query("state == 'CA'"))
    last = promoted.monitor(cases.query("state != 'CA'"))
    window = max(promoted.record.windows(), key=lambda window: window.at)
    assert (window.files, window.drifted) == (2, 1)
    assert window.flag_rates == pytest.approx(whole.flag_rates)
    assert last.expected_recall == pytest.approx(whole.expected_recall)
    assert last.ratios == pytest.approx(whole.ratios)


def test_the_inbox_takes_a_month_of_office_files_without_merging(promoted, monkeypatch):
    from fairgate.flows import scheduled

    monkeypatch.setenv("FAIRGATE_SETTLE_SECONDS", "0")
    configure(promoted, data={"person": "household_id"}, serves={"state": ["CA", "TX", "NY"]})
    claims = (
        simulate_claims(2023, 3, 1500)
        .drop(columns=["finding", "amount"])
        .query("state in ['CA', 'TX', 'NY']")
    )
    folder = promoted.root / "inbox" / "cases"
    folder.mkdir(parents=True)
    for state, own in claims.groupby("state"):
        (own.assign(job_contacts=0) if state == "TX" else own).to_csv(folder / f"{state}.csv", index=False)

    def run():
        scheduled.score(str(promoted.root))
        scheduled.monitor(str(promoted.root))
        return {(alert.kind, alert.subject, alert.place) for alert in promoted.alerts.open()}

    alerts = run()
    assert {("held", "TX.csv", ""), ("drift", "job_contacts", "state TX")} <= alerts
    assert [each for each in alerts if each[0] != "held" and each[2] != "state TX"] == []
    claims.query("state == 'TX'").to_csv(folder / "TX.csv", index=False)
    assert run() == set()
    latest = max(promoted.record.windows(), key=lambda window: window.at)
    assert (latest.files, latest.cases) == (3, len(claims))
    assert len(promoted.status().lists) == 3


def test_a_small_groups_disparity_is_found_among_different_people_only(stored, tmp_path):
    programme = configure(stored, groups={"race": {"column": "race", "reference": "White"}})
    add_years(programme, 2020, 2021, 2022)
    sign(programme, programme.retrain().version)
    configure(programme, data={"person": "household_id"})
    returning = copy_of(programme, tmp_path / "returning")
    year = (
        simulate_audits(2023, 4800, seed=1)
        .drop(columns="finding")
        .rename(columns={"case_id": "household_id"})
    )
    year.loc[(year.race == "Asian") & (year.index % 4 == 0), "job_contacts"] = 0
    months = [cases for _, cases in year.groupby(year.key_week.str[:7])]
    topic = ("disparity", "race: Asian (overpayment)")
    assert any(topic in topics(programme.monitor(cases).alerts) for cases in months)
    for later in range(6):
        dates = {name: pd.to_datetime(months[0][name]) + pd.Timedelta(days=31 * later) for name in DATES}
        assert topic not in topics(returning.monitor(months[0].assign(**dates)).alerts)


def test_disparity_needs_no_outcomes(promoted):
    result = promoted.monitor(unfair_year(2023, 3000).drop(columns="finding"))
    assert ("disparity", "sex: women (overpayment)") in topics(result.alerts)
    assert promoted.service().serving
