"""Services that stop midway, a missing bucket, and a restore from backup."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

from fairgate.core.errors import ExitCode
from tests.system.production.support import SIGNED, CommandLine, failed_parts


@contextmanager
def deaf_address():
    """The address of a port that this process holds, and on which it takes no call."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_stopping_mlflow_or_the_database_midway_loses_nothing(services, tmp_path):
    run = CommandLine(services, tmp_path, "outage")
    run.add_reviewer()

    @contextmanager
    def running(files, *, until):
        """Enter the block once `fairgate run` has printed this, and wait for its end afterwards."""
        command = [sys.executable, "-m", "fairgate", "-C", run.root, "run", *files]
        with subprocess.Popen(
            command, env=os.environ | run.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            assert any(until in line for line in process.stderr)
            yield process
            said = process.stderr.read()
        assert not any(secret in said for secret in services.secrets.values())

    files = run.audits(2020, 2021, 2022)
    with running(files, until="Testing the candidate") as process:
        services.stop("mlflow", signal.SIGKILL)
    assert process.returncode == ExitCode.UNEXPECTED
    assert run("approve", 1, *SIGNED).json["champion"] == 1
    services.start("mlflow")
    services.wait_for("mlflow", "health")
    assert run("verify", "--repair").json["ok"]

    files += run.audits(2023)
    with running(files, until="Validating 2023"), deaf_address() as mlflow:
        services.stop("postgres", signal.SIGQUIT)
        doctor = run("doctor", FAIRGATE_MLFLOW_URL=mlflow)
        services.start("postgres")
        services.wait_for_postgres()
    assert {"database", "mlflow"} <= set(failed_parts(doctor))

    assert run("run", *files).json["version"] == 2
    status = run("status").json
    assert status["champion"] == 2
    assert [year["rows"] for year in status["years"]] == [4000] * 4
    assert len(status["batches"]) == 4
    verification = run("verify").json
    assert verification["ok"]
    assert verification["notes"] == []


def test_a_missing_bucket_is_named(serving):
    assert "does not exist" in serving("verify", FAIRGATE_FILES_URL="s3://no-such-bucket/files").err


def test_a_backup_restored_elsewhere_verifies_and_scores_alike(services, serving, tmp_path):
    (cases,) = serving.audits(2023)
    serving("score", cases, "--out", tmp_path / "before.csv")
    dump = services.postgres_tool("pg_dump", "--format=custom", "fairgate").stdout
    services.bucket().get("fairgate/files/serving/", str(tmp_path / "files" / "serving"), recursive=True)

    services.postgres_tool("createdb", "--owner", "fairgate", "restored")
    services.postgres_tool("pg_restore", "--dbname", "restored", input=dump)
    restored = CommandLine(services, tmp_path, "serving")
    restored.env |= {
        "FAIRGATE_DATABASE_URL": services.env["FAIRGATE_DATABASE_URL"].removesuffix("fairgate") + "restored",
        "FAIRGATE_FILES_URL": str(tmp_path / "files"),
        "FAIRGATE_MLFLOW_URL": "",
    }
    assert restored("verify", "--repair", "--replay", 1).json["ok"]
    restored("score", cases, "--out", tmp_path / "after.csv")
    assert (tmp_path / "after.csv").read_bytes() == (tmp_path / "before.csv").read_bytes()

    services.postgres_tool("psql", "restored", "-c", "UPDATE fairgate_version SET version_num = '9999'")
    assert "from a newer Fairgate" in restored("score", cases, "--out", tmp_path / "after.csv").err
