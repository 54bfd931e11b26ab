"""Places where Prefect, MLflow, Apprise, S3 or Kubernetes do not do what one might assume."""

import json
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
import requests
from prefect.settings import temporary_settings

from fairgate.alerts.delivery import deliver_alerts
from fairgate.alerts.raising import clear_alerts, raise_alerts
from fairgate.alerts.store import Problem
from fairgate.errors import FairgateError
from fairgate.expectations.suite import FOLDER
from fairgate.promotion.signatures import why_not_a_second_person
from fairgate.registry.client import local_uri
from fairgate.storage import settings
from fairgate.storage.events import Actor
from fairgate.storage.files import FileStore
from fairgate.storage.ledger import list_heads
from fairgate.tasks import base
from tests.markers import MARKER
from tests.receivers import webhook
from tests.site.support import client_for
from tests.support import ROOT, free_port
from tests.workspaces import WHY, configure, workspace_of


@pytest.fixture
def workspace(tmp_path):
    return workspace_of(configure(tmp_path / "programme"))


def raise_alert(workspace, subject):
    raise_alerts(workspace, [Problem(kind="drift", subject=subject, severity="critical", message=subject)])
    return deliver_alerts(workspace)


class TestSecretBlocks:
    @pytest.fixture(autouse=True)
    def nothing_remembered(self, monkeypatch):
        monkeypatch.setattr(settings, "_blocks", {})

    def outage(self):
        return temporary_settings({"api.url": f"http://127.0.0.1:{free_port()}/api"})

    def test_an_outage_blocks_neither_suspend_nor_the_site(self, promoted, monkeypatch):
        for name in ("ALERT_URLS", "METRICS_TOKEN", "OIDC_CLIENT_SECRET", "SOURCE_URL"):
            monkeypatch.setenv(f"FAIRGATE_{name}", "prefect-block:secret")
        for name in ("OIDC_ISSUER", "OIDC_CLIENT_ID", "SITE_URL"):
            monkeypatch.setenv(f"FAIRGATE_{name}", "http://127.0.0.1")
        with self.outage():
            assert not promoted.suspend(reason=WHY).serving
            assert client_for(promoted, "reviewer").get("/").status_code == 200
        assert "suspended" in [alert.kind for alert in promoted.alerts.open()]

    def test_a_running_process_keeps_the_last_value(self, prefect_server, monkeypatch):
        from prefect.blocks.system import Secret

        Secret(value=MARKER).save("kept-through-an-outage", overwrite=True)
        monkeypatch.setattr(settings, "_FRESH_SECONDS", -1)
        secret = settings.Settings(database_url="prefect-block:kept-through-an-outage").database_url
        with self.outage(), pytest.raises(FairgateError, match="set the variable to the secret itself"):
            secret.get_secret_value()
        assert secret.get_secret_value() == MARKER
        with self.outage():
            assert secret.get_secret_value() == MARKER


def test_the_link_to_a_run_has_no_password(monkeypatch):
    monkeypatch.setattr(base.flow_run, "get_id", lambda: "7")
    with temporary_settings({"ui_url": f"https://admin:{MARKER}@prefect.example:4200"}):
        assert base.run_url() == "https://prefect.example:4200/flow-runs/flow-run/7"


@pytest.mark.slow
def test_a_store_of_an_older_mlflow_is_upgraded_and_a_newer_one_is_explained(promoted, tmp_path):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    newer = configure(shutil.copytree(promoted.root, tmp_path / "newer"))
    command.downgrade(_get_alembic_config(local_uri(promoted.root / "store")), "-1")
    result = promoted.verify()
    assert (result.ok, result.notes) == (True, [])
    with closing(sqlite3.connect(newer.root / "store/mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'unknown'")
    with pytest.raises(FairgateError, match="a newer one may have made"):
        newer.verify()


def test_a_files_name_mentions_nobody_in_a_chat(tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setenv("FAIRGATE_ALERT_URLS", f"mmost://127.0.0.1:{port}/token")
    with webhook(port) as posts:
        raise_alert(workspace_of(configure(tmp_path)), "@everyone <!channel> <@&12>.csv")
    text = posts[0]["text"]
    assert not any(mention in text for mention in ("@everyone", "<!channel>", "<@&12>"))
    assert "@everyone <!channel> <@&12>.csv" in text.replace("\u200b", "")


def test_a_cleared_alert_pages_nobody(tmp_path, monkeypatch):
    events = []

    def post(_url, data, **_):
        events.append(json.loads(data)["event_action"])
        return SimpleNamespace(status_code=202)

    monkeypatch.setattr(requests, "post", post)  # Apprise has no setting for PagerDuty's address.
    monkeypatch.setenv("FAIRGATE_ALERT_URLS", "pagerduty://routing@token")
    workspace = workspace_of(configure(tmp_path))
    raise_alert(workspace, "wage")
    assert clear_alerts(workspace, [("drift", "wage")])
    assert (deliver_alerts(workspace), events) == (0, ["trigger"])


@pytest.mark.parametrize("marker", ["heads/", "heads", "heads/notes.txt"])
def test_a_folder_marker_is_no_head(monkeypatch, marker):
    files = FileStore("memory://bucket")
    keys = [marker, f"heads/00000001-{'a' * 64}"]
    monkeypatch.setattr(files._system, "find", lambda _: [f"/bucket/{key}" for key in keys])
    assert [head.number for head in list_heads(files)] == [1]


def test_the_kubernetes_job_cannot_start_without_the_workspaces_expectations():
    template = json.loads((ROOT / "deploy/kubernetes-job-template.json").read_text())
    pod = template["job_configuration"]["job_manifest"]["spec"]["template"]["spec"]
    mounts = {each["mountPath"]: each for each in pod["containers"][0]["volumeMounts"]}
    volumes = {each["name"]: each for each in pod["volumes"]}
    assert "subPath" not in mounts["/workspace"]
    assert volumes[mounts[f"/workspace/{FOLDER}"]["name"]]["configMap"].keys() == {"name"}


@pytest.mark.parametrize(
    ("name", "domain", "answer"),
    [
        ("bob", None, None),
        ("Alice", None, "started this run"),
        ("alice@agency.gov", None, "started this run"),
        ("AGENCY\\alice", None, "started this run"),
        ("a.smith@agency.gov", None, "cannot be compared"),
        ("Alice Smith", None, "cannot be compared"),
        ("u-17", None, "cannot be compared"),
        ("bob@agency.gov", "agency.gov", None),
        ("alice@agency.gov", "agency.gov", "started this run"),
        ("bob@elsewhere.gov", "agency.gov", "cannot be compared"),
    ],
)
def test_a_second_person_must_be_shown_to_be_one(workspace, name, domain, answer):
    workspace.settings.login_domain = domain
    signer = Actor(name=name, identified_by="single sign-on", issuer="https://id.example", subject="u-17")
    said = why_not_a_second_person(workspace, signer, Actor(name="alice", identified_by="system user"))
    assert answer in said if answer else said is None
