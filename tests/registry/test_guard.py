"""A loaded model flags only while the ledger says that it may."""

import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import mlflow
import pytest
import time_machine

from fairgate.core.clock import now, today
from fairgate.promotion.rules import why_not_serving
from fairgate.registry.client import tracking_uri
from fairgate.registry.guard import PATIENCE, NotInServiceError, ServiceUnknownError
from fairgate.registry.sync import sync_registry
from fairgate.storage.workspace import Workspace
from tests.registry.support import (
    NAME,
    cases,
    client_of,
    copy_of,
    load,
    load_from,
    noon,
    resume,
    rollback,
    suspend,
    version_of,
)
from tests.workspaces import add, unfair_year, workspace_of

pytestmark = pytest.mark.slow

CASES = cases(20)


def flags(model):
    try:
        return len(model.predict(CASES)) == len(CASES)
    except NotInServiceError:
        return False


def download(workspace, number, folder):
    source = version_of(workspace, number).source
    return Path(mlflow.artifacts.download_artifacts(source, dst_path=str(folder)))


@pytest.mark.parametrize("route", ["number", "run", "source", "alias moved by hand"])
def test_a_retired_version_gives_the_ledgers_reason_however_it_is_loaded(replaced, route):
    client_of(replaced).set_registered_model_alias(NAME, "champion", "1")
    entry = version_of(replaced, 1)
    uris = {
        "number": f"models:/{NAME}/1",
        "run": f"runs:/{entry.run_id}/model",
        "source": entry.source,
        "alias moved by hand": f"models:/{NAME}@champion",
    }
    with pytest.raises(NotInServiceError) as refusal:
        load(replaced, uris[route]).predict(CASES)
    assert str(refusal.value) == why_not_serving(replaced.state(), 1, today())


def test_the_champion_flags_when_loaded_by_its_run(replaced):
    assert flags(load(replaced, f"runs:/{version_of(replaced, 2).run_id}/model"))


def test_a_version_that_awaits_a_signature_does_not_flag(pending):
    assert not flags(load(workspace_of(pending), f"models:/{NAME}/1"))


def test_a_rejected_version_does_not_flag(pending):
    pending.reject(1, reason="Not convinced.")
    assert not flags(load(workspace_of(pending), f"models:/{NAME}/1"))


def test_a_loaded_model_follows_a_suspension_and_a_resumption_before_mlflow_does(registered):
    model = load(registered)
    assert flags(model)
    suspend(registered)
    assert not flags(model)
    resume(registered)
    assert flags(model)


def test_a_rollback_stops_one_loaded_model_and_starts_the_other(replaced):
    first = load(replaced, f"models:/{NAME}/1")
    second = load(replaced)
    rollback(replaced)
    assert flags(first)
    assert not flags(second)


def test_a_loaded_model_flags_to_its_last_day_and_no_longer(registered):
    model = load(registered)
    last_day = registered.state().ends(1)
    with time_machine.travel(noon(last_day)):
        assert flags(model)
    with time_machine.travel(noon(last_day + timedelta(days=1))):
        assert not flags(model)


def test_tags_edited_by_hand_do_not_overrule_the_ledger(registered):
    suspend(registered)
    client_of(registered).set_model_version_tag(NAME, "1", "fairgate.may_flag", "yes")
    assert not flags(load(registered))


def test_a_fresh_copy_stops_by_its_own_ledger(registered, tmp_path):
    copy = copy_of(registered, tmp_path / "copy")
    suspend(copy)
    assert version_of(copy, 1).source.startswith(registered.root.as_uri())
    assert not flags(load(copy))
    assert flags(load(registered))


def test_a_fresh_copy_does_not_stop_by_the_originals_ledger(registered, tmp_path):
    copy = copy_of(registered, tmp_path / "copy")
    suspend(registered)
    assert flags(load(copy))


def test_a_fresh_copy_of_a_workspace_whose_store_is_a_link_asks_its_own_ledger(registered, tmp_path):
    registered.store.symlink_to(registered.store.rename(tmp_path / "on another disk"))
    copy = copy_of(registered, tmp_path / "copy")
    suspend(copy)
    assert not flags(load(copy))


def test_files_of_one_workspace_do_not_ask_another_that_is_being_tracked(registered, replaced):
    assert flags(load(replaced, version_of(registered, 1).source))


def test_a_moved_workspace_serves_and_stops(registered):
    moved = Workspace(registered.root.rename(registered.root.with_name("moved 100% é #1")))
    sync_registry(moved)
    model = load(moved)
    assert flags(model)
    suspend(moved)
    assert not flags(model)


def test_a_failed_version_does_not_flag(promoted):
    add(promoted, unfair_year(2023))
    assert promoted.retrain().verdict == "fail"
    assert not flags(load(workspace_of(promoted), f"models:/{NAME}/2"))


def test_it_needs_no_config(registered):
    (registered.root / "fairgate.yaml").unlink()
    assert flags(load(registered))


def test_it_writes_nothing_to_the_workspace(registered):
    def snapshot():
        files = (path for path in registered.root.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files if "__pycache__" not in path.parts}

    before = snapshot()
    assert flags(load(registered))
    assert snapshot() == before


def test_another_bundle_under_the_champions_number_does_not_flag(replaced, tmp_path):
    champion = download(replaced, 2, tmp_path / "champion")
    assert flags(load(replaced, str(champion)))
    retired = download(replaced, 1, tmp_path / "retired")
    shutil.copy(retired / "artifacts" / "bundle.zip", champion / "artifacts")
    assert not flags(load(replaced, str(champion)))


def test_an_edited_ledger_stops_it_at_once(registered):
    model = load(registered)
    assert flags(model)
    with closing(sqlite3.connect(registered.store / "records.db")) as connection, connection:
        connection.execute("UPDATE ledger SET body = body || ' ' WHERE number = 1")
    assert not flags(model)


def test_it_outlasts_a_lost_ledger_for_the_stated_time_only(registered):
    model = load(registered)
    records = registered.store / "records.db"
    with time_machine.travel(now(), tick=False) as clock:
        assert flags(model)
        away = records.rename(records.with_name("away.db"))
        clock.shift(PATIENCE - timedelta(seconds=1))
        assert flags(model)
        clock.shift(timedelta(seconds=1))
        with pytest.raises(ServiceUnknownError):
            model.predict(CASES)
        away.rename(records)
        assert flags(model)


def test_a_clock_set_back_does_not_prolong_an_old_answer(registered):
    model = load(registered)
    assert flags(model)
    (registered.store / "records.db").unlink()
    with time_machine.travel(now() - timedelta(hours=1)), pytest.raises(ServiceUnknownError):
        model.predict(CASES)


def test_a_model_that_has_never_found_out_does_not_flag(registered, tmp_path):
    nowhere = tmp_path / "nowhere.db"
    model = load_from(f"sqlite:///{nowhere}", str(download(registered, 1, tmp_path / "download")))
    with pytest.raises(ServiceUnknownError):
        model.predict(CASES)
    assert not nowhere.exists()


def test_a_relative_tracking_address_is_fixed_as_the_model_loads(registered, tmp_path, monkeypatch):
    folder = download(registered, 1, tmp_path / "download")
    monkeypatch.chdir(registered.root)
    model = load_from("sqlite:///store/mlflow.db", str(folder))
    monkeypatch.chdir(tmp_path)
    suspend(registered)
    with pytest.raises(NotInServiceError) as refusal:
        model.predict(CASES)
    assert refusal.type is NotInServiceError


class TestWithASharedDatabase:
    @pytest.fixture
    def shared(self, registered, tmp_path, monkeypatch):
        client_of(registered).delete_registered_model(NAME)
        database = (registered.store / "records.db").rename(tmp_path / "shared.db")
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute("UPDATE ledger SET programme = ?", [NAME])
        monkeypatch.setenv("FAIRGATE_DATABASE_URL", f"sqlite:///{database}")
        workspace = Workspace(registered.root)
        sync_registry(workspace)
        return workspace

    @pytest.fixture
    def by_tags(self, shared, monkeypatch):
        """Loads a model as a machine does that has MLflow's address and not the database's."""
        monkeypatch.delenv("FAIRGATE_DATABASE_URL")
        return lambda uri=f"models:/{NAME}/1": load_from(tracking_uri(shared), uri)

    def test_it_asks_the_database_within_a_minute(self, shared):
        model = load(shared)
        assert flags(model)
        suspend(shared)
        with time_machine.travel(now() + timedelta(seconds=59)):
            assert not flags(model)

    def test_without_the_database_it_follows_the_tags(self, shared, by_tags):
        model = by_tags()
        assert flags(model)
        suspend(shared)
        sync_registry(shared)
        with time_machine.travel(now() + timedelta(seconds=59)):
            assert not flags(model)

    def test_by_tags_it_checks_the_end_with_its_own_clock(self, shared, by_tags):
        model = by_tags()
        last_day = shared.state().ends(1)
        with time_machine.travel(noon(last_day)):
            assert flags(model)
        with time_machine.travel(noon(last_day + timedelta(days=1))):
            assert not flags(model)

    def test_tags_for_another_hash_are_no_answer(self, shared, by_tags):
        client_of(shared).set_model_version_tag(NAME, "1", "fairgate.model_hash", "0" * 64)
        assert not flags(by_tags())

    def test_a_copy_made_in_mlflow_stops_with_its_original(self, shared, by_tags):
        entry = version_of(shared, 1)
        client_of(shared).create_registered_model("production")
        client_of(shared).create_model_version("production", entry.source, entry.run_id, tags=entry.tags)
        assert flags(by_tags("models:/production/1"))
        suspend(shared)
        sync_registry(shared)
        assert not flags(by_tags("models:/production/1"))
