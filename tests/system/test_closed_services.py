"""Under `fairgate up`, another user of the machine gets nothing without the password."""

import os
import re
import signal
import stat
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from fairgate.ops.publish import publish
from fairgate.storage.workspace import Workspace
from tests.support import fairgate, free_port, prefect_api, wait_until
from tests.workspaces import copy_of, workspace_of

NO_SERVER = {"PREFECT_API_URL": ""}
ALIAS = "/api/2.0/mlflow/registered-models/alias"
# For each service, a request that reads something.
PRIVATE = {
    "Review site": "/history",
    "Prefect": "/api/admin/settings",
    "MLflow": "/api/2.0/mlflow/registered-models/search",
    "Evidently": "/api/projects",
}


@dataclass
class Up:
    workspace: Workspace
    process: psutil.Process
    urls: dict[str, str]
    login: tuple[str, str]

    def processes(self):
        return [self.process, *self.process.children(recursive=True)]

    def client(self, service, **options):
        return httpx.Client(base_url=self.urls[service], timeout=60, **options)

    def alias(self, name):
        with self.client("MLflow", auth=self.login) as mlflow:
            found = mlflow.get(ALIAS, params={"name": self.workspace.config.name, "alias": name})
        return found.json()["model_version"]["version"] if found.is_success else None


@pytest.fixture(scope="module")
def up(templates, tmp_path_factory):
    workspace = workspace_of(copy_of(templates["promoted"], tmp_path_factory.mktemp("up") / "workspace"))
    publish(workspace)
    # With these settings a Prefect worker would listen on a port of its own.
    metrics = {"PREFECT_CLIENT_METRICS_ENABLED": "true", "PREFECT_CLIENT_METRICS_PORT": str(free_port())}
    command = [sys.executable, "-m", "fairgate", "-C", workspace.root, "up"]
    env = os.environ | NO_SERVER | metrics
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            said = "".join(process.stdout.readline() for _ in range(6))
            assert "Ready" in said
            urls = dict(re.findall(r"^(.+?) +(http://\S+)", said, re.MULTILINE))
            login = re.search(r"user (\S+), password (\S+)\)", said).groups()
            running = Up(workspace, psutil.Process(process.pid), urls, login)
            with prefect_api(urls["Prefect"], login) as prefect:
                wait_until(lambda: prefect.post("/api/work_pools/fairgate/workers/filter").json())
            yield running
            children = running.processes()[1:]
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert psutil.wait_procs(children, timeout=20)[1] == []


@pytest.fixture
def signed_in(up, browser):
    """A page of a browser that has been given the password, as when it asks."""
    user, password = up.login
    return browser.new_context(http_credentials={"username": user, "password": password}).new_page()


def test_only_the_printed_addresses_listen(up):
    sockets = [each for process in up.processes() for each in process.net_connections()]
    listening = {f"http://{each.laddr.ip}:{each.laddr.port}" for each in sockets if each.status == "LISTEN"}
    assert listening == {up.urls[service] for service in PRIVATE}


@pytest.mark.parametrize("service", ["Prefect", "MLflow", "Evidently"])
@pytest.mark.parametrize("login", [None, ("fairgate", "wrong")])
def test_a_stranger_is_refused(up, service, login):
    with up.client(service, auth=login) as client:
        assert client.get(PRIVATE[service]).status_code == 401


def test_the_site_sends_a_stranger_to_sign_in(up):
    with up.client("Review site", follow_redirects=True) as site:
        assert site.get(PRIVATE["Review site"]).url.path == "/login"


@pytest.mark.parametrize("service", ["Prefect", "MLflow", "Evidently"])
def test_the_password_works(up, service):
    with up.client(service, auth=up.login) as client:
        assert client.get(PRIVATE[service]).status_code == 200


def test_the_champion_alias_needs_the_password(up):
    champion = {"name": up.workspace.config.name, "alias": "champion"}
    with up.client("MLflow") as mlflow:
        assert mlflow.request("DELETE", ALIAS, json=champion).status_code == 401
        assert up.alias("champion") == "1"
        mlflow.request("DELETE", ALIAS, json=champion, auth=up.login).raise_for_status()

        assert mlflow.post(ALIAS, json=champion | {"version": "1"}).status_code == 401
        assert up.alias("champion") is None
        mlflow.post(ALIAS, json=champion | {"version": "1"}, auth=up.login).raise_for_status()
    assert up.alias("champion") == "1"


def test_the_password_is_on_no_command_line(up):
    assert [each for each in up.processes() if up.login[1] in " ".join(each.cmdline())] == []


def test_the_password_is_in_one_file_that_only_its_owner_can_read(up):
    files = [path for path in up.workspace.root.rglob("*") if path.is_file()]
    (note,) = [path for path in files if up.login[1].encode() in path.read_bytes()]
    assert stat.S_IMODE(note.stat().st_mode) == 0o600


def test_the_worker_runs_a_deployment_and_logs_it(up):
    with prefect_api(up.urls["Prefect"], up.login) as prefect:
        deployment = prefect.get(f"/api/deployments/name/fairgate-inbox-score/{up.workspace.config.name}")
        run = prefect.post(f"/api/deployments/{deployment.json()['id']}/create_flow_run", json={}).json()
        wait_until(lambda: prefect.get(f"/api/flow_runs/{run['id']}").json()["state_type"] == "COMPLETED")
    assert run["name"] in (up.workspace.store / "logs" / "worker.log").read_text()


def test_deploy_and_doctor_find_the_server(up):
    assert fairgate(up.workspace.root, "deploy", env=NO_SERVER).code == 0
    checks = fairgate(up.workspace.root, "doctor", "--json", env=NO_SERVER).json["checks"]
    (prefect,) = [each for each in checks if each["part"] == "prefect"]
    assert prefect["detail"] == "5 deployments, and a worker"


def test_the_mlflow_ui_works_in_a_browser(up, signed_in):
    signed_in.goto(f"{up.urls['MLflow']}/#/models")
    expect(signed_in.get_by_role("link", name=up.workspace.config.name)).to_be_visible(timeout=60_000)


def test_the_evidently_ui_works_in_a_browser(up, signed_in):
    with up.client("Evidently", auth=up.login) as evidently:
        evidently.post("/api/projects", json={"name": "A new project"}).raise_for_status()
    signed_in.goto(up.urls["Evidently"])
    expect(signed_in.get_by_text("A new project")).to_be_visible(timeout=60_000)


def test_a_page_on_another_port_cannot_use_the_browsers_password(up, signed_in, tmp_path):
    signed_in.goto(f"{up.urls['MLflow']}/health")
    send = """([url, body]) => fetch(url, {
        method: "POST", credentials: "include", headers: {"Content-Type": "application/json"}, body
    }).catch(() => null)"""
    url = up.urls["MLflow"] + ALIAS
    body = '{"name": "%s", "alias": "%s", "version": "1"}'
    signed_in.evaluate(send, [url, body % (up.workspace.config.name, "own")])
    assert up.alias("own") == "1"

    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        signed_in.goto(f"http://127.0.0.1:{other.server_port}")
        signed_in.evaluate(send, [url, body % (up.workspace.config.name, "foreign")])
        plain = '(url) => fetch(url, {method: "POST", credentials: "include", mode: "no-cors"})'
        with signed_in.expect_response(url) as response:
            signed_in.evaluate(plain + ".catch(() => null)", url)
        other.shutdown()
    assert response.value.status == 403
    assert up.alias("foreign") is None
