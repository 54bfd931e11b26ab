"""Installed outside the checkout, without any extra."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import zipfile
from dataclasses import dataclass
from pathlib import Path

import httpx
import pandas as pd
import pytest

from tests.support import ROOT, answers, free_port, wait_until
from tests.system.services import listening

UV = Path(sys.executable).with_name("uv")
# The checkout must not stand in for what is installed. Without bytecode, each process would compile afresh.
CLEAN = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("PREFECT_", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE"))
}


def borrow_bytecode(environment):
    """Copy this environment's compiled libraries. Python recompiles any that do not match their source."""
    own = Path(sysconfig.get_path("purelib"))
    (packages,) = environment.glob("lib/*/site-packages")
    for cache in own.rglob("__pycache__"):
        target = packages / cache.relative_to(own)
        # Bytecode that came with a package is a hard link into uv's cache, and must not be written over.
        if target.parent.is_dir() and not target.exists():
            shutil.copytree(cache, target)


@dataclass
class Installation:
    folder: Path
    env: dict

    @classmethod
    def of(cls, requirement, folder, env):
        subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, folder / "env"], check=True)
        options = ["--quiet", "--python", folder / "env", "--constraint", ROOT / "requirements.lock"]
        subprocess.run([UV, "pip", "install", *options, requirement], check=True)
        borrow_bytecode(folder / "env")
        return cls(folder, env | {"PATH": f"{folder / 'env/bin'}{os.pathsep}{env['PATH']}"})

    def start(self, program, *arguments, env=None, **options):
        command = [self.folder / "env/bin" / program, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self.env | (env or {}), text=True, **options)

    def fairgate(self, *arguments):
        with self.start(
            "fairgate", *arguments, "--json", stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as run:
            out, err = run.communicate()
        assert run.returncode == 0, err
        assert not re.search("Traceback|Warning|WARNING|INFO", err), err
        return json.loads(out)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the checkout as it stands, committed or not."""
    root = tmp_path_factory.mktemp("source")
    listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in listed.splitlines():
        if (ROOT / name).exists():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, root / name, follow_symlinks=False)
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "Copy"],
    ):
        subprocess.run(["git", *command], cwd=root, check=True, capture_output=True)
    return root


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """Built from a checkout that has no symbolic links, as on Windows. The git URL is tested with them."""
    folder, checkout = tmp_path_factory.mktemp("wheel"), tmp_path_factory.mktemp("checkout")
    subprocess.run(["git", "clone", "--quiet", "-c", "core.symlinks=false", source, checkout], check=True)
    subprocess.run([UV, "build", "--quiet", "--out-dir", folder, checkout], check=True)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def installed(wheel, connections, tmp_path_factory):
    return Installation.of(wheel, tmp_path_factory.mktemp("installed"), connections.observed(CLEAN))


@pytest.fixture(scope="module")
def demo(installed):
    return installed.fairgate("demo")


def files_in(folder):
    """Every file under a folder and the folders that it links to, named from the folder's parent."""
    return {
        Path(parent, name).relative_to(folder.parent).as_posix()
        for parent, _, names in os.walk(folder, followlinks=True)
        for name in names
    }


def check_story(installation, demo):
    first, second = demo["decisions"]
    assert first["promoted"]
    assert first["verdict"] != "fail"
    assert not second["promoted"]
    assert second["verdict"] == "fail"
    alerts = installation.fairgate("-C", demo["workspace"], "alerts", "--all")["alerts"]
    (held,) = [alert for alert in alerts if alert["kind"] == "held" and alert["change"] == "raised"]
    assert "weekly_benefit" in held["message"]
    for output in ("scores", "worklist", "notice", "monitoring"):
        assert Path(demo[output]).stat().st_size > 0


def test_the_wheel_holds_every_module_template_and_preset_and_nothing_else(source, wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}
    assert set(packed) == files_in(source / "fairgate")
    assert [name for name, content in packed.items() if content != (source / name).read_bytes()] == []


def test_the_production_extra_is_not_installed(installed):
    (packages,) = installed.folder.glob("env/lib/*/site-packages")
    names = {path.name for path in packages.iterdir()}
    assert "fairgate" in names
    assert not names & {"flask_wtf", "prefect_dask", "psycopg"}


def test_the_demo_from_a_wheel(installed, demo):
    check_story(installed, demo)


def test_the_demo_from_a_git_url(source, tmp_path):
    installation = Installation.of(f"git+{source.as_uri()}", tmp_path, CLEAN)
    check_story(installation, installation.fairgate("demo"))


def test_up_serves_the_demo_calls_nobody_and_stops(installed, demo, connections, page, tmp_path):
    root = Path(demo["workspace"])
    with installed.start("fairgate", "-C", root, "up", stdout=subprocess.PIPE) as up:
        try:
            said = [up.stdout.readline() for _ in range(6)]
            assert said[-1].startswith("Ready")
            addresses = re.findall(r"http://\S+", "".join(said))
            site, prefect, mlflow, evidently = addresses
            login = tuple(re.search(r"password (\S+)\)", said[1])[1].split(":"))
            scored = installed.fairgate(
                "-C", root, "score", root / "simulated_cases.csv", "--out", tmp_path / "out.csv"
            )
            with httpx.Client(auth=login, timeout=60) as client:
                assert len(client.post(f"{prefect}/api/deployments/filter").json()) == 5
                assert scored["out"] in client.post(f"{prefect}/api/artifacts/filter").text
                models = client.get(f"{mlflow}/api/2.0/mlflow/registered-models/search").json()
                assert [model["name"] for model in models["registered_models"]] == ["ui-audits-demo"]
                projects = client.get(f"{evidently}/api/projects").json()
                assert [project["name"] for project in projects] == ["ui-audits-demo"]
            page.goto(site)
            assert page.get_by_role("button", name="Sign in").is_visible()
        finally:
            up.send_signal(signal.SIGINT)
    assert up.returncode == 0
    assert not any(listening(httpx.URL(address).port) for address in addresses)
    assert connections.beyond_loopback() == set()


class TestMlflowServingTheDemo:
    @pytest.fixture(scope="class")
    @classmethod
    def invocations(cls, installed, demo):
        port = free_port()
        arguments = ["-m", "models:/ui-audits-demo@champion", "--env-manager", "local", "--port", port]
        env = {"MLFLOW_TRACKING_URI": f"sqlite:///{demo['workspace']}/store/mlflow.db"}
        with installed.start(
            "mlflow", "models", "serve", *arguments, env=env, start_new_session=True
        ) as server:
            try:
                wait_until(lambda: answers(f"http://127.0.0.1:{port}/ping"))
                yield f"http://127.0.0.1:{port}/invocations"
            finally:
                os.killpg(server.pid, signal.SIGTERM)

    def test_it_gives_the_scores_that_fairgate_gave(self, invocations, demo):
        cases = pd.read_csv(Path(demo["workspace"], "simulated_cases.csv"))
        request = {"dataframe_split": json.loads(cases.to_json(orient="split", index=False))}
        reply = httpx.post(invocations, json=request, timeout=60)
        assert "NaN" not in reply.text
        served = pd.DataFrame(reply.json()["predictions"])
        own = pd.read_csv(demo["scores"])
        assert list(served.flag.fillna("")) == list(own.flag.fillna(""))
        assert served.p_overpayment.to_numpy() == pytest.approx(own.p_overpayment.to_numpy(), abs=1e-12)

    def test_it_refuses_bad_cases_without_quoting_them(self, invocations):
        refusal = httpx.post(invocations, json={"dataframe_records": [{"state": "Atlantis"}]}, timeout=60)
        assert refusal.status_code == 400
        assert "Atlantis" not in refusal.text
