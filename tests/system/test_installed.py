"""Installed outside the checkout."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pandas as pd
import pytest

from tests.support import ROOT, answers, free_port, wait_until
from tests.system.services import listening

UV = Path(sys.executable).with_name("uv")
CLEAN = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the checkout as it stands, committed or not."""
    root = tmp_path_factory.mktemp("source")
    for name in subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True
    ).splitlines():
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


def install(folder, requirement):
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, folder / "env"], check=True)
    options = [
        "--quiet",
        "--python",
        folder / "env",
        "--constraint",
        ROOT / "requirements.lock",
    ]
    subprocess.run([UV, "pip", "install", *options, requirement], check=True)
    return folder / "env/bin"


def run(program, *arguments, env=None):
    done = subprocess.run(
        [program, *arguments, "--json"],
        cwd=program.parents[2],
        env=CLEAN | (env or {}),
        capture_output=True,
        text=True,
        check=False,
    )
    assert not re.search("Traceback|Warning|WARNING|INFO", done.stderr), done.stderr
    return json.loads(done.stdout)


def check_demo(programs, env=None):
    story = run(programs / "fairgate", "demo", env=env)
    assert [(each["promoted"], each["verdict"] == "fail") for each in story["decisions"]] == [
        (True, False),
        (False, True),
    ]
    assert ("drift", "weekly_benefit") in [(each["kind"], each["subject"]) for each in story["alerts"]]
    return Path(story["workspace"])


def test_the_demo_from_a_git_url(source, tmp_path):
    check_demo(install(tmp_path, f"git+{source.as_uri()}"))


def test_the_demo_up_and_mlflow_serving_from_a_wheel(source, tmp_path, connections, page):
    subprocess.run([UV, "build", "--quiet", "--out-dir", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert {name.partition("/")[0].partition("-")[0] for name in zipfile.ZipFile(wheel).namelist()} == {
        "fairgate"
    }
    programs = install(tmp_path, wheel)
    root = check_demo(programs, connections.env)

    with subprocess.Popen(
        [programs / "fairgate", "-C", root, "up"],
        env=CLEAN | connections.env,
        stdout=subprocess.PIPE,
        text=True,
    ) as up:
        try:
            said = [up.stdout.readline() for _ in range(6)]
            assert said[-1].startswith("Ready")
            site, prefect, mlflow, evidently = re.findall(r"http://\S+", "".join(said))
            scored = run(
                programs / "fairgate",
                "-C",
                root,
                "score",
                root / "simulated_cases.csv",
                "--out",
                tmp_path / "out.csv",
            )
            login = tuple(re.search(r"password (\S+)\)", said[1])[1].split(":"))
            assert len(httpx.post(f"{prefect}/api/deployments/filter", auth=login).json()) == 4
            assert scored["out"] in httpx.post(f"{prefect}/api/artifacts/filter", auth=login).text
            models = httpx.get(f"{mlflow}/api/2.0/mlflow/registered-models/search", auth=login, timeout=60)
            assert "ui-audits-demo" in models.text
            projects = httpx.get(f"{evidently}/api/projects", auth=login).json()
            assert [project["name"] for project in projects] == ["ui-audits-demo"]
            page.goto(site)
            assert page.get_by_role("button", name="Sign in").is_visible()
        finally:
            up.send_signal(signal.SIGINT)
    assert up.returncode == 0
    assert not any(listening(httpx.URL(url).port) for url in (site, prefect, mlflow, evidently))
    assert connections.beyond_loopback() == set()

    port, env = (
        free_port(),
        CLEAN
        | {"MLFLOW_TRACKING_URI": f"sqlite:///{root}/store/mlflow.db", "PATH": f"{programs}:{CLEAN['PATH']}"},
    )
    command = [
        "mlflow",
        "models",
        "serve",
        "-m",
        "models:/ui-audits-demo@champion",
        "--env-manager",
        "local",
        "--port",
        str(port),
    ]
    with subprocess.Popen(command, env=env, cwd=tmp_path, start_new_session=True) as server:
        try:
            wait_until(lambda: answers(f"http://127.0.0.1:{port}/ping"))
            cases = json.loads(pd.read_csv(root / "simulated_cases.csv").to_json(orient="split", index=False))
            reply = httpx.post(
                f"http://127.0.0.1:{port}/invocations", json={"dataframe_split": cases}, timeout=60
            )
            refusal = httpx.post(
                f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": [{"state": "Atlantis"}]}
            )
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    assert (refusal.status_code, "Atlantis" in refusal.text) == (400, False)
    assert "NaN" not in reply.text
    served, own = pd.DataFrame(reply.json()["predictions"]), pd.read_csv(tmp_path / "out.csv")
    assert list(served.flag.fillna("")) == list(own.flag.fillna(""))
    assert served.p_overpayment.to_numpy() == pytest.approx(own.p_overpayment.to_numpy(), abs=1e-12)
