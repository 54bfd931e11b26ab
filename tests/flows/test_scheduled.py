"""The flows that nobody watches: their inbox, and the hooks on how they end."""

import os
import time

import pandas as pd
import pytest
import time_machine
from prefect import flow

from fairgate.audits import batch
from fairgate.config.service import Worklist
from fairgate.core.errors import ConfigError
from fairgate.flows import scheduled
from fairgate.flows.ingest import ingest
from fairgate.ops import inbox
from fairgate.ops.simulate import simulate_audits
from fairgate.tasks.inbox import alert_on_failure
from tests.databases import agency_database
from tests.markers import MARKER
from tests.workspaces import WHY, configure, copy_of, rows_by_year, sign, unaudited, workspace_of

pytestmark = pytest.mark.slow


def drop(programme, name, frame, *, minutes_ago=10):
    """Put a file in the inbox. The oldest is taken first."""
    path = programme.root / "inbox" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, index=False)
    written = time.time() - 60 * minutes_ago
    os.utime(path, (written, written))


def run(job, programme):
    job(str(programme.root))


def open_alerts(programme, kind):
    return [alert.subject for alert in programme.alerts.open() if alert.kind == kind]


def stored_files(programme):
    return [batch.file for batch in programme.status().batches]


def scored_files(programme):
    return sorted(path.name for path in programme.root.glob("inbox/scored/*"))


class TestAuditsInTheInbox:
    @pytest.fixture(scope="class")
    @classmethod
    def taken(cls, programme_at):
        programme = programme_at("empty")
        new_code = simulate_audits(2020, 300).replace({"finding": {"Overpayment": "Fraud"}})
        drop(programme, "audits/refused.csv", new_code, minutes_ago=20)
        drop(programme, "audits/good.csv", simulate_audits(2021, 300))
        run(scheduled.ingest, programme)
        return programme

    @pytest.fixture
    def programme(self, taken, tmp_path):
        return copy_of(taken, tmp_path / "programme")

    def test_a_refused_file_does_not_hold_up_the_rest(self, taken):
        assert stored_files(taken) == ["good.csv"]

    def test_a_refused_file_is_an_alert_and_no_failure(self, taken):
        assert open_alerts(taken, "data_refused") == ["refused.csv"]
        assert open_alerts(taken, "flow_failed") == []

    def test_no_file_is_read_twice(self, programme, caplog):
        drop(programme, "audits/new.csv", simulate_audits(2022, 100))
        with caplog.at_level("INFO", logger="fairgate"):
            run(scheduled.ingest, programme)
        assert [each.getMessage() for each in caplog.records if each.name == "fairgate"] == [
            "Validating new.csv"
        ]

    def test_a_refused_file_is_tried_again_once_the_config_changes(self, programme):
        configure(programme, classes={"overpayment": {"values": ["Overpayment", "Fraud"]}})
        run(scheduled.ingest, programme)
        assert stored_files(programme) == ["good.csv", "refused.csv"]
        assert open_alerts(programme, "data_refused") == []

    def test_a_file_that_may_be_half_uploaded_waits(self, programme):
        drop(programme, "audits/new.csv", simulate_audits(2022, 100), minutes_ago=0)
        run(scheduled.ingest, programme)
        assert stored_files(programme) == ["good.csv"]


class TestAFileThatMeetsAnUnexpectedError:
    @pytest.fixture(scope="class")
    @classmethod
    def failed(cls, programme_at):
        programme, read_chunks = programme_at("empty"), batch.read_chunks

        def crashing(source, *settings, **options):
            if "odd" in source:
                raise OverflowError(MARKER)
            return read_chunks(source, *settings, **options)

        drop(programme, "audits/odd.csv", simulate_audits(2020, 100), minutes_ago=20)
        drop(programme, "audits/good.csv", simulate_audits(2021, 100))
        (programme.root / "inbox/audits/gone.csv").symlink_to("nowhere.csv")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(batch, "read_chunks", crashing)
            run(scheduled.ingest, programme)
        return programme

    def test_does_not_hold_up_the_rest(self, failed):
        assert stored_files(failed) == ["good.csv"]

    def test_is_an_alert_that_quotes_no_value(self, failed):
        (alert,) = failed.alerts.open()
        assert (alert.kind, alert.subject) == ("data_refused", "odd.csv")
        assert "OverflowError" in alert.message
        assert MARKER not in alert.message

    def test_is_taken_once_the_error_has_passed(self, failed, tmp_path):
        (failed.root / "inbox/audits/gone.csv").unlink(missing_ok=True)
        programme = copy_of(failed, tmp_path / "programme")
        run(scheduled.ingest, programme)
        assert stored_files(programme) == ["good.csv", "odd.csv"]
        assert open_alerts(programme, "data_refused") == []

    def test_waits_an_hour_after_a_second_error(self, failed, tmp_path):
        (failed.root / "inbox/audits/gone.csv").unlink(missing_ok=True)
        workspace = workspace_of(copy_of(failed, tmp_path / "programme"))
        inbox.mark_failed(workspace, *inbox.arrivals(workspace, "ingest"))
        assert inbox.arrivals(workspace, "ingest") == []
        with time_machine.travel(time.time() + 3601):
            assert len(inbox.arrivals(workspace, "ingest")) == 1


def test_an_unexpected_error_on_one_file_of_cases_does_not_stop_scoring(promoted):
    drop(promoted, "cases/odd.csv", unaudited(2023, 200), minutes_ago=20)
    drop(promoted, "cases/good.csv", unaudited(2023, 200))
    outputs_of = scheduled.outputs_of
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            scheduled, "outputs_of", lambda at, file: outputs_of(at, None if "odd" in file.source else file)
        )
        run(scheduled.score, promoted)
    assert scored_files(promoted) == ["good.csv.scores.csv"]
    assert open_alerts(promoted, "data_refused") == ["odd.csv"]


@pytest.mark.parametrize(("suffix", "read"), [("xlsx", pd.read_excel), ("parquet", pd.read_parquet)])
def test_the_lists_are_written_in_the_format_that_is_set(promoted, suffix, read):
    configure(promoted, worklist={"format": suffix}, scoring={"control": 0.2})
    drop(promoted, "cases/may.csv", unaudited(2023, 200))
    run(scheduled.score, promoted)
    folder = promoted.root / "inbox"
    scores = pd.read_csv(folder / "scored/may.csv.scores.csv")
    worklist = read(folder / f"worklists/may.csv.worklist.{suffix}")
    control_list = read(folder / f"control/may.csv.control.{suffix}")
    assert set(worklist.case_id) == set(scores.case_id[scores.flag.notna()]) != set()
    assert set(control_list.case_id) == set(scores.case_id[scores.control]) != set()


def test_the_default_format_of_lists_stays_out_of_stored_hashes():
    assert "format" not in Worklist(format="csv").model_dump(mode="json")
    assert Worklist(format="xlsx").model_dump(mode="json")["format"] == "xlsx"


class TestARunThatFails:
    @pytest.fixture(scope="class")
    @classmethod
    def failed(cls, programme_at):
        programme = programme_at("empty", trainng={})
        with pytest.raises(ConfigError):
            run(scheduled.ingest, programme)
        return configure(programme, trainng=None)

    @pytest.fixture
    def programme(self, failed, tmp_path):
        return copy_of(failed, tmp_path / "programme")

    def test_raises_a_critical_alert_with_the_cause(self, failed):
        (alert,) = failed.alerts.open()
        assert alert.kind == "flow_failed"
        assert alert.subject == "fairgate-inbox-ingest"
        assert alert.severity == "critical"
        assert "trainng" in alert.message

    def test_is_no_sign_of_life(self, failed):
        assert failed.operations.last_scheduled_run() is None

    def test_is_cleared_by_a_run_that_completes(self, programme):
        run(scheduled.ingest, programme)
        assert open_alerts(programme, "flow_failed") == []

    def test_is_not_cleared_by_another_flow(self, programme):
        run(scheduled.retrain, programme)
        assert open_alerts(programme, "flow_failed") == ["fairgate-inbox-ingest"]


def test_an_error_that_could_quote_a_claimant_stays_out_of_the_alert(empty):
    @flow(on_failure=[alert_on_failure])
    def careless(workspace):
        raise ValueError(MARKER)

    with pytest.raises(ValueError, match=MARKER):
        run(careless, empty)
    (alert,) = empty.alerts.open()
    assert alert.kind == "flow_failed"
    assert MARKER not in alert.message


def test_a_run_that_finds_no_work_is_a_sign_of_life(empty):
    run(scheduled.retrain, empty)
    assert empty.operations.last_scheduled_run() is not None


def test_cases_wait_to_be_scored_until_there_is_a_champion(pending):
    drop(pending, "cases/week.csv", unaudited(2023, 200))
    run(scheduled.score, pending)
    assert scored_files(pending) == []
    sign(pending, 1)
    run(scheduled.score, pending)
    assert len(pd.read_csv(pending.root / "inbox" / "scored" / "week.csv.scores.csv")) == 200


def test_cases_wait_to_be_scored_while_the_champion_is_suspended(promoted):
    drop(promoted, "cases/week.csv", unaudited(2023, 200))
    promoted.suspend(reason=WHY)
    run(scheduled.score, promoted)
    assert scored_files(promoted) == []
    promoted.resume(reason=WHY)
    run(scheduled.score, promoted)
    assert scored_files(promoted) == ["week.csv.scores.csv"]


def test_cases_wait_to_be_monitored_until_there_is_a_champion(pending):
    drop(pending, "cases/week.csv", unaudited(2023, 200))
    run(scheduled.monitor, pending)
    assert pending.record.windows() == []
    sign(pending, 1)
    run(scheduled.monitor, pending)
    assert [window.label for window in pending.record.windows()] == ["week.csv"]


def test_a_bad_file_of_cases_is_set_aside_and_the_rest_are_scored(promoted):
    drop(promoted, "cases/bad.csv", unaudited(2023, 200).drop(columns="employers"), minutes_ago=20)
    drop(promoted, "cases/good.csv", unaudited(2023, 200))
    run(scheduled.score, promoted)
    assert scored_files(promoted) == ["good.csv.scores.csv"]
    assert open_alerts(promoted, "data_refused") == ["bad.csv"]


def test_nothing_is_retrained_while_no_year_is_closed(stored):
    run(scheduled.retrain, stored)
    assert stored.service().versions == ()


def test_a_closed_year_is_retrained_with_the_newest_caseload(stored):
    drop(stored, "caseload/older.csv", unaudited(2023, 100), minutes_ago=20)
    drop(stored, "caseload/newest.csv", unaudited(2023, 2000))
    stored.close_year(2021)
    run(scheduled.retrain, stored)
    assert stored.decision(1).test_year == 2021
    assert stored.decision(1).workload.file == "newest.csv"


def test_a_retraining_that_was_refused_is_not_tried_again(stored):
    configure(stored, classes={"overpayment": {"capacity": None, "cases_per_month": 100}}).close_year(2022)
    with pytest.raises(ConfigError, match="--caseload"):
        run(scheduled.retrain, stored)
    assert open_alerts(stored, "flow_failed") == ["fairgate-due-retrain"]
    assert scheduled.retrain(str(stored.root), return_state=True).is_completed()


def test_a_query_is_taken_whenever_its_rows_change_and_only_then(empty, tmp_path, monkeypatch):
    database = agency_database(tmp_path, monkeypatch)
    queries = {"audits": "SELECT * FROM audits ORDER BY random()", "wrong": "SELECT * FROM absent"}
    programme = configure(empty, queries=queries, inbox={"audits": "sql:audits"})
    taken, ingest_file = [], scheduled.ingest_file
    monkeypatch.setattr(scheduled, "ingest_file", lambda *a, **k: taken.append(a) or ingest_file(*a, **k))
    first, second = simulate_audits(2020, 200), simulate_audits(2021, 200)
    for rows, count in [(first[:0], 0), (first, 1), (first, 1), (second, 2), (first, 3)]:
        rows.to_sql("audits", database, if_exists="replace", index=False)
        run(scheduled.ingest, programme)
        assert len(taken) == count
    assert not programme.alerts.open()

    simulate_audits(2022, 200).to_sql("audits", database, if_exists="append", index=False)
    with pytest.raises(ConfigError, match="no such table: absent"):
        run(scheduled.ingest, configure(programme, inbox={"audits": ["sql:wrong", "sql:audits"]}))
    assert rows_by_year(programme) == {2020: 200, 2021: 200, 2022: 200}


def test_a_folder_of_parts_in_the_inbox_is_one_file_once_every_part_has_settled(empty):
    folder = empty.root / "inbox/audits/2020"
    simulate_audits(2020, 200).to_parquet(folder, partition_cols=["sex"])
    for part in folder.glob("*/*.parquet"):
        assert inbox.arrivals(workspace_of(empty), "ingest") == []
        os.utime(part, (time.time() - 600,) * 2)
    run(scheduled.ingest, empty)
    assert (stored_files(empty), rows_by_year(empty)) == (["2020"], {2020: 200})


def test_a_flow_that_is_called_directly_takes_a_query(empty, tmp_path, monkeypatch):
    simulate_audits(2020, 200).to_sql("audits", agency_database(tmp_path, monkeypatch))
    (batch,) = ingest(str(configure(empty, queries={"all": "SELECT * FROM audits"}).root), ["sql:all"])
    assert batch.rows == 200
