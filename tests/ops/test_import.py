"""What Fairgate does to the process that imports it."""

import json
import os
import subprocess
import sys


def run_python(code, **env):
    """Run in a new interpreter that has inherited none of the test run's settings."""
    env |= {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=env))


def test_importing_fairgate_only_switches_telemetry_off():
    changed = run_python(
        "import json, os; before = set(os.environ.items()); import fairgate;"
        "print(json.dumps(dict(before ^ set(os.environ.items()))))"
    )
    assert changed == {
        "DO_NOT_TRACK": "1",
        "GX_ANALYTICS_ENABLED": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    }


PREPARE = """
import json, os, pathlib, sys
from fairgate.ops.engine import prepare_command_line
prepare_command_line(pathlib.Path(os.environ["ROOT"]))
"""


def test_preparing_the_command_line_imports_nothing_heavy(tmp_path):
    modules = run_python(PREPARE + "print(json.dumps(list(sys.modules)))", ROOT=str(tmp_path))
    assert not {"prefect", "pandas", "httpx", "pydantic", "sqlalchemy"} & set(modules)


def test_preparing_the_command_line_creates_no_file(tmp_path):
    run_python(PREPARE + "print(0)", ROOT=str(tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_on_the_command_line_prefect_writes_nothing_in_the_users_home(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    (tmp_path / "store").mkdir()
    run_python(PREPARE + "import prefect.main; print(0)", ROOT=str(tmp_path), HOME=str(home))
    assert list(home.iterdir()) == []
