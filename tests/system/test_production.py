"""PostgreSQL, S3, MLflow, Prefect, a worker and Dask, with authentication on."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pandas as pd
import psutil
import pytest
import s3fs
import yaml

from fairgate.ops.simulate import simulate_audits
from tests.markers import MARKER, files_holding
from tests.receivers import webhook
from tests.support import ROOT, answers, fairgate, free_port, wait_until
from tests.system.services import COMPOSE, PATH, Services, listening
from tests.workspaces import configure, save

PASSWORD = "correct horse battery"


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    services = Services()
    try:
        services.start_all()
        root = configure(tmp_path_factory.mktemp("setup")).root
        assert "fairgate migrate" in fairgate(root, "status", env=services.env).err
        with ThreadPoolExecutor() as pool:
            assert [
                done.code
                for done in pool.map(lambda _: fairgate(root, "migrate", env=services.env), range(2))
            ] == [0, 0]
        yield services
    finally:
        services.close()


class Programme:
    def __init__(self, services, root, name, **changes):
        self.workspace, self.env = configure(root / name, name=name, **changes), dict(services.env)
        self("account", "add", "officer", "--role", "reviewer")

    def __call__(self, *arguments, **env):
        return fairgate(self.workspace.root, *arguments, "--json", env=self.env | env, stdin=PASSWORD)

    def years(self, *years):
        return [save(self.workspace, simulate_audits(year, 4000), f"{year}.csv") for year in years]

    def promote(self, **env):
        made = self("run", *self.years(2020, 2021, 2022), **env)
        assert made.code == 4, made.err
        assert self("approve", 1, "--reason", "Read.", "--as", "officer").json["champion"] == 1
        return made.json


def bucket(services):
    env = services.env
    return s3fs.S3FileSystem(
        key=env["AWS_ACCESS_KEY_ID"],
        secret=env["AWS_SECRET_ACCESS_KEY"],
        endpoint_url=services.url("s3"),
        use_listings_cache=False,
    )


def prefect_api(services):
    return httpx.Client(
        base_url=services.env["PREFECT_API_URL"],
        auth=("admin", services.secrets["PREFECT_PASSWORD"]),
        timeout=60,
    )


def planted(year):
    frame = simulate_audits(year, 4000).astype(object)
    frame.loc[0, ["case_id", "occupation", "race"]] = MARKER
    for row, column in enumerate(["employers", "finding", "key_week", "weight"], start=1):
        frame.loc[row, column] = MARKER
    return frame


def test_every_service_wants_credentials(services):
    assert httpx.get(f"{services.url('s3')}/fairgate").status_code == 403
    assert httpx.post(f"{services.url('prefect')}/api/flows/filter").status_code == 401
    assert httpx.get(f"{services.url('mlflow')}/api/2.0/mlflow/registered-models/search").status_code == 401


def test_files_in_the_inbox_end_as_a_delivered_alert(services, tmp_path, connections):
    port, store = free_port(), bucket(services)
    run = Programme(services, tmp_path, "unattended", closing={"lag_days": 0})
    # Only a first promotion needs a person.
    run.promote()
    with prefect_api(services) as api:
        block = api.get("/block_types/slug/secret").json()["id"]
        schema = api.post(
            "/block_schemas/filter", json={"block_schemas": {"block_type_id": {"any_": [block]}}}
        ).json()[0]["id"]
        secret = {
            "name": "alert-urls",
            "data": {"value": f"json://127.0.0.1:{port}"},
            "block_type_id": block,
            "block_schema_id": schema,
        }
        api.post("/block_documents/", json=secret).raise_for_status()
    run.env |= connections.env | {
        "FAIRGATE_INBOX": "s3://fairgate/inbox",
        "FAIRGATE_SETTLE_SECONDS": "2",
        "FAIRGATE_ALERT_URLS": "prefect-block:alert-urls",
    }
    # The shipped file, on a quicker clock.
    shipped = (ROOT / "prefect.yaml").read_text()
    (run.workspace.root / "prefect.yaml").write_text(
        shipped.replace("interval: 3600", "interval: 45")
        .replace("interval: 600", "interval: 40")
        .replace("interval: 300", "interval: 30")
    )
    names = {"FAIRGATE_WORKSPACE": str(run.workspace.root), "FAIRGATE_PROGRAMME": "unattended"}
    assert fairgate(run.workspace.root, "deploy", env=run.env).code == 0
    with prefect_api(services) as api:
        deployed = api.post("/deployments/filter").json()
    assert {each["schedule"]["interval"] for one in deployed for each in one["schedules"]} == {30, 40, 45}
    assert [each["part"] for each in run("doctor").json["checks"] if not each["ok"]] == ["prefect"]
    subprocess.run(
        ["prefect", "--no-prompt", "deploy", "--all"],
        cwd=run.workspace.root,
        env=os.environ | run.env | names,
        check=True,
        capture_output=True,
    )
    services.start("worker", COMPOSE["worker"]["command"][:-1], run.env)
    try:
        with webhook(port) as posts:

            def delivered(text):
                return wait_until(lambda: any(text in post["message"] for post in posts), 400)

            store.pipe("fairgate/inbox/audits/2023.csv", planted(2023).to_csv(index=False).encode())
            store.pipe("fairgate/inbox/audits/2024.csv.part", b"case_id,key_")
            store.pipe(
                "fairgate/inbox/audits/bad.csv",
                planted(2024).assign(finding=MARKER).to_csv(index=False).encode(),
            )
            delivered("bad.csv was refused")
            wait_until(lambda: store.glob("fairgate/files/unattended/reports/v2-*.html"), 400)
            assert wait_until(lambda: run("status").json["champion"] == 2, 30)
            cases = planted(2024).drop(columns="finding").assign(job_contacts=None)
            store.pipe("fairgate/inbox/cases/january.csv", cases.to_csv(index=False).encode())
            delivered("'job_contacts' is blank in 100.0%")
            wait_until(lambda: store.exists("fairgate/inbox/scored/january.csv.scores.csv"), 400)

            assert wait_until(lambda: run("doctor").json["ok"], 60)

            # A flow that fails tells someone.
            (run.workspace.root / "expectations").mkdir()
            (run.workspace.root / "expectations/own.json").write_text("{")
            store.pipe(
                "fairgate/inbox/audits/late.csv", simulate_audits(2025, 20).to_csv(index=False).encode()
            )
            delivered("flow_failed: fairgate-inbox-ingest")

            # So does one that is killed. The process is a child of this test's own worker.
            running = {
                "flows": {"name": {"any_": ["fairgate-inbox-monitor"]}},
                "flow_runs": {"state": {"type": {"any_": ["RUNNING"]}}},
            }
            store.pipe("fairgate/inbox/cases/february.csv", cases[1:].to_csv(index=False).encode())
            with prefect_api(services) as api:
                flow_run = wait_until(lambda: api.post("/flow_runs/filter", json=running).json(), 200)[0]
            pid = int(flow_run["infrastructure_pid"].rpartition(":")[2])
            assert services.processes["worker"].pid in [each.pid for each in psutil.Process(pid).parents()]
            os.kill(pid, signal.SIGKILL)
            delivered(f"{flow_run['name']} crashed")
    finally:
        services.stop("worker")
    with store.open("fairgate/inbox/scored/january.csv.scores.csv") as scores:
        assert pd.read_csv(scores).version.tolist() == [2] * 4000
    assert [each["file"] for each in run("status").json["batches"]] == [
        f"{year}.csv" for year in range(2020, 2024)
    ]
    assert run("verify", "--replay", 2).json["ok"]
    assert connections.beyond_loopback() == set()

    store.get("fairgate/files/unattended/", str(tmp_path / "files"), recursive=True)
    assert {path.parent.name for path in files_holding(tmp_path / "files")} == {
        "rows",
        "quarantine",
        "scores",
    }
    dumps = b"".join(
        services.postgres_tool("pg_dump", name).stdout for name in ("fairgate", "prefect", "mlflow")
    )
    logs = b"".join(path.read_bytes() for path in services.folder.glob("*.log")) + json.dumps(posts).encode()
    assert b"fairgate.alert.missing" in dumps
    assert b"unattended\trun\tfairgate-inbox-ingest" in dumps
    planted_or_secret = services.secrets | {"marker": MARKER}
    # The S3 server logs its own key's name, which is no secret.
    assert {name for name, value in planted_or_secret.items() if value.encode() in dumps + logs} <= {
        "S3_ACCESS_KEY"
    }
    assert files_holding(services.folder / "artifacts") == files_holding(run.workspace.root) == []


def test_dask_gives_the_same_model_and_scores_and_programmes_do_not_mix(services, tmp_path):
    address = f"tcp://127.0.0.1:{services.ports['dask']}"
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    services.start("scheduler", ["dask", "scheduler", "--port", services.ports["dask"], *quiet], services.env)
    wait_until(lambda: listening(services.ports["dask"]))
    for name in ("dask-1", "dask-2"):
        services.start(
            name, ["dask", "worker", address, "--nthreads", "1", "--no-nanny", *quiet], services.env
        )
    here, there = (Programme(services, tmp_path, name) for name in ("here", "there"))
    wait_until(lambda: "2 workers" in there("doctor", FAIRGATE_DASK_ADDRESS=address).out)
    decisions = here.promote(), there.promote(FAIRGATE_DASK_ADDRESS=address)
    assert decisions[0]["provenance"]["model_hash"] == decisions[1]["provenance"]["model_hash"]
    assert decisions[0]["checks"] == decisions[1]["checks"]

    simulate_audits(2023, 250_000).to_parquet(tmp_path / "cases.parquet")
    here("score", tmp_path / "cases.parquet", "--out", tmp_path / "here.parquet")
    there(
        "score",
        tmp_path / "cases.parquet",
        "--out",
        tmp_path / "there.parquet",
        FAIRGATE_DASK_ADDRESS=address,
    )
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("here", "there"))
    )
    logs = [(services.folder / f"dask-{number}.log").read_text() for number in (1, 2)]
    assert all("fit a window" in log for log in logs)
    assert "score a part" in "".join(logs)

    assert "reviewer's account" in here("suspend", "--reason", "A complaint.").err
    assert here("suspend", "--reason", "A complaint.", "--as", "officer").json["suspended"]
    assert (there("status").json["suspended"], len(there("status").json["batches"])) == (False, 3)
    for name in ("dask-1", "dask-2", "scheduler"):
        services.stop(name)


def test_stopping_mlflow_or_the_database_midway_loses_nothing(services, tmp_path):
    run = Programme(services, tmp_path, "outage")
    files = run.years(2020, 2021, 2022)

    def interrupted(service, how, at):
        command = [sys.executable, "-m", "fairgate", "-C", run.workspace.root, "run", *files]
        with subprocess.Popen(
            command, env=os.environ | run.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            assert any(at in line for line in process.stderr)
            services.stop(service, how)
            if service == "postgres":
                found = run("doctor", FAIRGATE_MLFLOW_URL=f"http://127.0.0.1:{free_port()}").json["checks"]
                services.start(service)
                services.wait_for_postgres()
                assert {"database", "mlflow"} <= {each["part"] for each in found if not each["ok"]}
            said = process.stderr.read()
        assert not any(secret in said for secret in services.secrets.values())
        return process.returncode, said

    assert interrupted("mlflow", signal.SIGKILL, "Testing the candidate")[0] == 1
    assert run("approve", 1, "--reason", "Read.", "--as", "officer").json["champion"] == 1
    services.start("mlflow")
    services.wait_for("mlflow", "health")
    assert run("verify", "--repair").json["ok"]
    files += run.years(2023)
    interrupted("postgres", signal.SIGQUIT, "Validating 2023")
    assert run("run", *files).json["version"] == 2
    status = run("status").json
    assert (status["champion"], [each["rows"] for each in status["years"]], len(status["batches"])) == (
        2,
        [4000] * 4,
        4,
    )
    assert (run("verify").json["ok"], run("verify").json["notes"]) == (True, [])


def test_a_backup_restored_elsewhere_verifies_and_scores_alike(services, tmp_path):
    run = Programme(services, tmp_path, "backed-up")
    run.promote()
    cases = run.years(2023)[0]
    run("score", cases, "--out", tmp_path / "before.csv")
    dump = services.postgres_tool("pg_dump", "--format=custom", "fairgate").stdout
    bucket(services).get(
        "fairgate/files/backed-up/", str(tmp_path / "restored" / "backed-up"), recursive=True
    )

    assert "does not exist" in run("verify", FAIRGATE_FILES_URL="s3://no-such-bucket/files").err
    services.postgres_tool("createdb", "--owner", "fairgate", "restored")
    services.postgres_tool("pg_restore", "--dbname", "restored", input=dump)
    run.workspace = configure(tmp_path / "elsewhere", name="backed-up")
    run.env |= {
        "FAIRGATE_DATABASE_URL": run.env["FAIRGATE_DATABASE_URL"].removesuffix("fairgate") + "restored",
        "FAIRGATE_FILES_URL": str(tmp_path / "restored"),
        "FAIRGATE_MLFLOW_URL": "",
    }
    assert run("verify", "--repair", "--replay", 1).json["ok"]
    run("score", cases, "--out", tmp_path / "after.csv")
    assert (tmp_path / "after.csv").read_bytes() == (tmp_path / "before.csv").read_bytes()
    services.postgres_tool("psql", "restored", "-c", "UPDATE fairgate_version SET version_num = '9999'")
    assert "from a newer Fairgate" in run("score", cases, "--out", tmp_path / "after.csv").err


def test_prometheus_loads_the_rules_and_scrapes_the_site(services, tmp_path):
    run, site, port = Programme(services, tmp_path, "scraped"), free_port(), free_port()
    services.start(
        "site",
        ["fairgate", "-C", run.workspace.root, "serve", "--port", site],
        run.env | {"FAIRGATE_METRICS_TOKEN": "token"},
    )
    job = {
        "job_name": "fairgate",
        "scrape_interval": "2s",
        "authorization": {"credentials": "token"},
        "static_configs": [{"targets": [f"127.0.0.1:{site}"]}],
    }
    (tmp_path / "prometheus.yaml").write_text(
        yaml.safe_dump({"rule_files": [str(ROOT / "deploy/prometheus-rules.yaml")], "scrape_configs": [job]})
    )
    options = [
        f"--config.file={tmp_path}/prometheus.yaml",
        f"--web.listen-address=127.0.0.1:{port}",
        f"--storage.tsdb.path={tmp_path}/tsdb",
    ]
    services.start("prometheus", ["prometheus", *options])
    api = f"http://127.0.0.1:{port}/api/v1"
    wait_until(lambda: answers(f"{api}/rules"))
    assert len(httpx.get(f"{api}/rules").json()["data"]["groups"][0]["rules"]) == 8
    wait_until(
        lambda: httpx.get(
            f"{api}/query", params={"query": 'fairgate_serving{programme="scraped"} == 0'}
        ).json()["data"]["result"]
    )


def test_compose_is_valid_and_has_no_default_secret(services, tmp_path):
    def check(variables):
        command = [
            "docker-compose",
            "--env-file",
            os.devnull,
            "-f",
            ROOT / "deploy/compose.yaml",
            "config",
            "--quiet",
        ]
        return subprocess.run(
            command,
            env={"PATH": PATH, "WORKSPACE": str(tmp_path)} | variables,
            capture_output=True,
            check=False,
        ).returncode

    assert check(services.secrets) == 0
    for missing in services.secrets:
        assert check(services.secrets | {missing: ""}) != 0
