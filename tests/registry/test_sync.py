"""MLflow's alias and tags follow the ledger, whatever else is wrong."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
import time_machine

from fairgate.core.errors import RecordError
from fairgate.record.verify import verify
from fairgate.registry.sync import read_registry, sync_registry
from fairgate.storage.workspace import Workspace
from tests.registry.support import (
    ME,
    NAME,
    alias_of,
    cases,
    client_of,
    copy_of,
    load,
    noon,
    reconfigured,
    resume,
    rollback,
    run_of,
    suspend,
    version_of,
)
from tests.workspaces import configure, small_config, workspace_of

pytestmark = pytest.mark.slow


def may_flag(workspace, number, name=NAME):
    return version_of(workspace, number, name).tags["fairgate.may_flag"]


def with_typo(workspace):
    path = workspace.root / "fairgate.yaml"
    path.write_text(path.read_text() + "gaet: [\n")
    return Workspace(workspace.root)


def test_only_the_version_in_service_has_the_alias_and_leave_to_flag(replaced):
    assert alias_of(replaced) == 2
    assert may_flag(replaced, 1) == "no"
    assert may_flag(replaced, 2) == "yes"


def test_a_rollback_moves_the_alias(replaced):
    rollback(replaced)
    sync_registry(replaced)
    assert alias_of(replaced) == 1
    assert may_flag(replaced, 1) == "yes"
    assert may_flag(replaced, 2) == "no"


def test_a_resumption_brings_the_alias_back(registered):
    suspend(registered)
    sync_registry(registered)
    assert alias_of(registered) is None
    resume(registered)
    sync_registry(registered)
    assert alias_of(registered) == 1
    assert may_flag(registered, 1) == "yes"


def test_the_end_of_a_promotion_takes_the_alias_off(registered):
    with time_machine.travel(noon(registered.state().ends(1) + timedelta(days=1))):
        sync_registry(registered)
    assert alias_of(registered) is None
    assert version_of(registered, 1).tags["fairgate.standing"] == "expired"


def test_a_version_is_tagged_with_its_verdict_and_signer(registered):
    tags = version_of(registered, 1).tags
    assert tags["fairgate.verdict"] == registered.state().decision(1).verdict
    assert tags["fairgate.signature"] == "approved"
    assert tags["fairgate.signed_by"] == ME.name


def test_with_nothing_to_do_it_writes_nothing(replaced):
    before = (replaced.store / "mlflow.db").read_bytes()
    sync_registry(replaced)
    assert (replaced.store / "mlflow.db").read_bytes() == before


def test_a_typo_in_the_config_does_not_keep_the_alias_on(registered):
    suspend(registered)
    sync_registry(with_typo(registered))
    assert alias_of(registered) is None
    assert may_flag(registered, 1) == "no"


def test_a_deleted_experiment_blocks_neither_stopping_nor_registering(overtaken):
    client_of(overtaken).delete_experiment(run_of(overtaken, 1).info.experiment_id)
    sync_registry(overtaken)
    assert may_flag(overtaken, 1) == "no"
    assert alias_of(overtaken) == 2


def test_class_names_that_give_one_key_keep_their_own_figures(stored):
    classes = small_config()["classes"]
    renamed = {"paid>due": classes["overpayment"], "paid<due": classes["underpayment"]}
    programme = configure(stored, screen=None, classes={"overpayment": None, "underpayment": None} | renamed)
    programme.retrain()
    parameters = run_of(workspace_of(programme), 1).data.params
    assert parameters["capacity.paid_due"] == "0.1"
    assert parameters["capacity.paid_due_2"] == "0.08"


class TestAVersionThatCannotBeRegistered:
    @pytest.fixture
    def lost(self, replaced):
        """Hides one version's stored model, and starts MLflow afresh. Gives a function that puts it back."""

        def lose(version):
            path = replaced.store / replaced.state().decision(version).model.key
            content = path.read_bytes()
            path.unlink()
            client_of(replaced).delete_registered_model(NAME)
            with pytest.raises(RecordError):
                sync_registry(replaced)
            return lambda: path.write_bytes(content)

        return lose

    def test_blocks_no_other_and_shifts_no_number(self, replaced, lost):
        lost(1)
        assert alias_of(replaced) == 2
        assert len(load(replaced).predict(cases(5))) == 5
        assert read_registry(replaced).incomplete == (1,)

    def test_gets_the_alias_only_when_it_is_whole(self, replaced, lost):
        restore = lost(2)
        assert alias_of(replaced) is None
        restore()
        sync_registry(replaced)
        assert alias_of(replaced) == 2


class TestARenamedProgramme:
    def test_stops_under_its_old_name(self, registered):
        renamed = reconfigured(registered, name="renamed")
        suspend(renamed)
        sync_registry(renamed)
        assert alias_of(renamed) is None
        assert alias_of(renamed, "renamed") is None
        assert may_flag(renamed, 1) == "no"

    def test_serves_one_champion_under_both_names(self, registered):
        renamed = reconfigured(registered, name="renamed")
        sync_registry(renamed)
        assert len(load(renamed).predict(cases(5))) == 5
        assert len(load(renamed, "models:/renamed@champion").predict(cases(5))) == 5
        assert version_of(renamed, 1, "renamed").run_id == version_of(renamed, 1).run_id

    def test_gains_versions_under_its_new_name_only(self, overtaken):
        renamed = reconfigured(overtaken, name="renamed")
        sync_registry(renamed)
        assert alias_of(renamed, "renamed") == 2
        assert alias_of(renamed) is None
        assert len(client_of(renamed).search_model_versions(f"name = '{NAME}'")) == 1

    def test_stops_under_a_name_that_no_decision_had(self, registered):
        sync_registry(reconfigured(registered, name="for a while"))
        workspace = reconfigured(registered, name=NAME)
        suspend(workspace)
        sync_registry(workspace)
        assert alias_of(workspace, "for a while") is None

    def test_an_alias_left_under_the_old_name_is_seen(self, overtaken):
        renamed = reconfigured(overtaken, name="renamed")
        sync_registry(renamed)
        client_of(renamed).set_registered_model_alias(NAME, "champion", "1")
        assert read_registry(renamed).aliased == "1"


def test_an_outside_model_loses_the_alias(registered):
    client = client_of(registered)
    outside = client.create_model_version(NAME, "file:///elsewhere")
    client.set_registered_model_alias(NAME, "champion", outside.version)
    assert read_registry(registered).aliased == "an outside model"
    sync_registry(registered)
    assert alias_of(registered) == 1


def test_another_programmes_model_is_left_alone(registered):
    client = client_of(registered)
    client.create_registered_model("other", {"fairgate.ledger_head": f"3-{'a' * 64}"})
    client.set_registered_model_alias(
        "other", "champion", client.create_model_version("other", "file:///x").version
    )
    suspend(registered)
    sync_registry(registered)
    assert alias_of(registered, "other") == 1


class TestALedgerThatMlflowHasSeenMoreOf:
    def restore(self, workspace, backup):
        for path in (workspace.store / "heads").iterdir():
            path.unlink()
        with (
            closing(sqlite3.connect(backup.store / "records.db")) as source,
            closing(sqlite3.connect(workspace.store / "records.db")) as target,
        ):
            source.backup(target)
        return Workspace(workspace.root)

    def test_cannot_start_a_model_or_erase_the_evidence(self, registered, tmp_path):
        backup = copy_of(registered, tmp_path / "backup")
        suspend(registered)
        sync_registry(registered)
        seen = registered.state().numbered_head
        registered = self.restore(registered, backup)
        with pytest.raises(RecordError):
            sync_registry(registered)
        assert alias_of(registered) is None
        assert may_flag(registered, 1) == "no"
        assert read_registry(registered).head == seen

    def test_can_still_stop_one(self, registered, tmp_path):
        backup = copy_of(registered, tmp_path / "backup")
        suspend(registered)
        resume(registered)
        sync_registry(registered)
        registered = self.restore(registered, backup)
        suspend(registered)
        with pytest.raises(RecordError):
            sync_registry(registered)
        assert alias_of(registered) is None
        assert may_flag(registered, 1) == "no"


def test_a_successor_that_could_not_be_registered_leaves_mlflow_behind_not_tampered_with(overtaken):
    path = overtaken.store / overtaken.state().decision(2).model.key
    away = path.rename(path.with_name("away"))
    with pytest.raises(RecordError):
        sync_registry(overtaken)
    away.rename(path)
    assert alias_of(overtaken) is None
    assert verify(overtaken).problems == []


def test_an_alias_removed_by_hand_is_a_problem(registered):
    client_of(registered).delete_registered_model_alias(NAME, "champion")
    assert len(verify(registered).problems) == 1
