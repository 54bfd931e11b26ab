"""PostgreSQL, S3, MLflow, Prefect, a worker and Dask, with authentication on."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pandas as pd
import psutil
import pytest
import sqlalchemy as sa
import yaml

from fairgate.core.errors import ExitCode, UsageError
from fairgate.ops.simulate import simulate_audits
from fairgate.storage.events import RolledBack, Signed
from tests.markers import MARKER, files_holding
from tests.receivers import webhook
from tests.site.support import approval, client_for, sign_in
from tests.support import ROOT, answers, fairgate, free_port, wait_until
from tests.system.services import COMPOSE, PATH, Services, listening
from tests.workspaces import WHY, add_years, configure, save, sign

PASSWORD = "correct horse battery"
SIGNED = ("--reason", WHY, "--as", "officer")


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    services = Services()
    try:
        services.start_all()
        root = configure(tmp_path_factory.mktemp("setup")).root
        assert "fairgate migrate" in fairgate(root, "status", env=services.env).err
        with ThreadPoolExecutor() as pool:
            migrations = [pool.submit(fairgate, root, "migrate", env=services.env) for _ in range(2)]
        for migration in migrations:
            assert migration.result().code == ExitCode.DONE
        yield services
    finally:
        services.close()


class CommandLine:
    """The `fairgate` command for one programme on the services."""

    def __init__(self, services, root, name, **changes):
        self.programme = configure(root / name, name=name, **changes)
        self.root = self.programme.root
        self.env = dict(services.env)

    def __call__(self, *arguments, **env):
        return fairgate(self.root, *arguments, "--json", env=self.env | env, stdin=PASSWORD)

    def add_reviewer(self):
        assert self("account", "add", "officer", "--role", "reviewer").code == ExitCode.DONE

    def audits(self, *years):
        return [save(self.programme, simulate_audits(year, 4000), f"{year}.csv") for year in years]

    def promote(self, **env):
        """Make version 1 the champion, and keep what `run` said as `decision`."""
        self.add_reviewer()
        made = self("run", *self.audits(2020, 2021, 2022), **env)
        assert made.code == ExitCode.NEEDS_REVIEW, made.err
        self.decision = made.json
        assert self("approve", 1, *SIGNED).json["champion"] == 1
        return self


@pytest.fixture(scope="module")
def serving(services, tmp_path_factory):
    """A programme with a champion. Tests may score with it, and change nothing else."""
    return CommandLine(services, tmp_path_factory.mktemp("serving"), "serving").promote()


def failed_parts(doctor):
    return [check["part"] for check in doctor.json["checks"] if not check["ok"]]


def planted(year, **options):
    """Audits with the marker in one case's id and codes, and in four values that cannot be read."""
    frame = simulate_audits(year, 4000, **options).astype(object)
    frame.loc[0, ["case_id", "occupation", "race"]] = MARKER
    for row, column in enumerate(["employers", "finding", "key_week", "weight"], start=1):
        frame.loc[row, column] = MARKER
    return frame


def test_every_service_wants_credentials(services):
    assert httpx.get(f"{services.url('s3')}/fairgate").status_code == 403
    assert httpx.post(f"{services.url('prefect')}/api/flows/filter").status_code == 401
    assert httpx.get(f"{services.url('mlflow')}/api/2.0/mlflow/registered-models/search").status_code == 401


class Unattended:
    """A deployed programme, with its inbox in the bucket and its alerts going to a webhook."""

    def __init__(self, services, run, posts):
        self.services = services
        self.run = run
        self.posts = posts
        self.bucket = services.bucket()

    def deploy(self):
        """Register the shipped deployments on a quicker clock, both ways that the manual gives."""
        deployments = (ROOT / "prefect.yaml").read_text()
        for shipped, quicker in {3600: 45, 600: 40, 300: 30}.items():
            deployments = deployments.replace(f"interval: {shipped}", f"interval: {quicker}")
        (self.run.root / "prefect.yaml").write_text(deployments)
        assert fairgate(self.run.root, "deploy", env=self.run.env).code == ExitCode.DONE
        with self.services.prefect_api() as api:
            deployed = api.post("/deployments/filter").json()
        assert {each["schedule"]["interval"] for one in deployed for each in one["schedules"]} == {30, 40, 45}
        assert failed_parts(self.run("doctor")) == ["prefect"], "there is no worker yet"
        names = {"FAIRGATE_WORKSPACE": str(self.run.root), "FAIRGATE_PROGRAMME": "unattended"}
        subprocess.run(
            ["prefect", "--no-prompt", "deploy", "--all"],
            cwd=self.run.root,
            env=os.environ | self.run.env | names,
            check=True,
            capture_output=True,
        )

    def upload(self, name, frame):
        self.bucket.pipe(f"fairgate/inbox/{name}", frame.to_csv(index=False).encode())

    def wait_for_alert(self, text):
        wait_until(lambda: any(text in post["message"] for post in self.posts), 400)

    def a_year_of_audits_brings_a_new_champion(self):
        self.upload("audits/2023.csv", planted(2023))
        self.upload("audits/bad.csv", planted(2024).assign(finding=MARKER))
        self.bucket.pipe("fairgate/inbox/audits/2024.csv.part", b"case_id,key_")
        self.wait_for_alert("data_refused: bad.csv")
        wait_until(lambda: self.bucket.glob("fairgate/files/unattended/reports/v2-*.html"), 400)
        wait_until(lambda: self.run("status").json["champion"] == 2, 30)

    def cases_are_scored_and_monitored(self):
        cases = planted(2024).drop(columns="finding")
        # Enough blanks for an alert, and too few for the file to be plainly broken.
        cases.loc[::6, "job_contacts"] = None
        self.upload("cases/january.csv", cases)
        self.wait_for_alert("missing: job_contacts")
        wait_until(lambda: self.bucket.exists("fairgate/inbox/scored/january.csv.scores.csv"), 400)
        wait_until(lambda: self.run("doctor").json["ok"], 60)

    def a_failed_run_and_a_killed_one_tell_someone(self):
        (self.run.root / "expectations").mkdir()
        (self.run.root / "expectations/own.json").write_text("{")
        self.upload("audits/late.csv", simulate_audits(2025, 20))
        self.upload("cases/february.csv", simulate_audits(2024, 4000, seed=1).drop(columns="finding"))
        killed = self._kill_the_run_that_monitors("february.csv")
        self.wait_for_alert("flow_failed: fairgate-inbox-ingest")
        self.wait_for_alert("flow_failed: fairgate-inbox-monitor")
        self.wait_for_alert(f"{killed} crashed")

    def _kill_the_run_that_monitors(self, file):
        """Returns the scheduled run's id. Its process is a child of this test's own worker."""

        def running(flow, **filters):
            state = {"state": {"type": {"any_": ["RUNNING"]}}}
            query = {"flows": {"name": {"any_": [flow]}}, "flow_runs": state | filters}
            return api.post("/flow_runs/filter", json=query).json()

        with self.services.prefect_api() as api:
            wait_until(lambda: running("fairgate-monitor", tags={"all_": [file]}), 200)
            (scheduled,) = running("fairgate-inbox-monitor")
        process = psutil.Process(int(scheduled["infrastructure_pid"].rpartition(":")[2]))
        assert self.services.processes["worker"].pid in [parent.pid for parent in process.parents()]
        process.kill()
        return scheduled["id"]


class TestFilesInTheInbox:
    @pytest.fixture(scope="class")
    def unattended(self, services, connections, tmp_path_factory):
        """The programme once a worker has taken it through each of these turns."""
        run = CommandLine(services, tmp_path_factory.mktemp("inbox"), "unattended", closing={"lag_days": 0})
        run.promote()  # Only a first promotion needs a person.
        port = free_port()
        services.store_secret("alert-urls", f"json://127.0.0.1:{port}")
        run.env = connections.observed(os.environ | run.env) | {
            "FAIRGATE_INBOX": "s3://fairgate/inbox",
            "FAIRGATE_SETTLE_SECONDS": "2",
            "FAIRGATE_ALERT_URLS": "prefect-block:alert-urls",
        }
        with webhook(port) as posts:
            unattended = Unattended(services, run, posts)
            unattended.deploy()
            services.start("worker", COMPOSE["worker"]["command"][:-1], run.env)
            try:
                unattended.a_year_of_audits_brings_a_new_champion()
                unattended.cases_are_scored_and_monitored()
                unattended.a_failed_run_and_a_killed_one_tell_someone()
            finally:
                services.stop("worker")
        return unattended

    @pytest.fixture(scope="class")
    def dumps(self, services, unattended):
        databases = ("fairgate", "prefect", "mlflow")
        return b"".join(services.postgres_tool("pg_dump", name).stdout for name in databases)

    def test_the_new_champion_scored_every_case(self, unattended):
        with unattended.bucket.open("fairgate/inbox/scored/january.csv.scores.csv") as scores:
            assert pd.read_csv(scores).version.tolist() == [2] * 4000

    def test_only_whole_and_valid_files_were_stored(self, unattended):
        stored = [batch["file"] for batch in unattended.run("status").json["batches"]]
        assert stored == [f"{year}.csv" for year in range(2020, 2024)]

    def test_the_verdict_replays(self, unattended):
        assert unattended.run("verify", "--replay", 2).json["ok"]

    def test_nothing_called_out(self, unattended, connections):
        assert connections.beyond_loopback() == set()

    def test_an_alert_is_an_event_in_prefect_too(self, dumps):
        assert b"fairgate.alert.missing" in dumps

    def test_a_completed_run_is_noted_in_the_records(self, dumps):
        assert b"unattended\trun\tfairgate-inbox-ingest" in dumps

    def test_a_claimants_value_is_only_in_the_files_of_rows(self, services, unattended, tmp_path):
        unattended.bucket.get("fairgate/files/unattended/", str(tmp_path), recursive=True)
        folders = {path.parent.name for path in files_holding(tmp_path)}
        # `flags` has the marked case too, if the model happens to flag it.
        assert folders - {"flags"} == {"rows", "quarantine", "scores"}
        assert files_holding(services.folder / "artifacts") == []
        assert files_holding(unattended.run.root) == []

    def test_no_database_log_or_alert_holds_a_claimants_value_or_a_secret(self, services, unattended, dumps):
        logs = b"".join(path.read_bytes() for path in services.folder.glob("*.log"))
        written = dumps + logs + json.dumps(unattended.posts).encode()
        private = services.secrets | {"marker": MARKER}
        del private["S3_ACCESS_KEY"]  # The S3 server logs its own key's name, which is no secret.
        assert [name for name, value in private.items() if value.encode() in written] == []


class TestDask:
    WORKERS = ("dask-1", "dask-2")

    @pytest.fixture(scope="class")
    def on_dask(self, services, tmp_path_factory):
        """A programme like `serving`, whose champion was fitted on two workers."""
        port = services.ports["dask"]
        address = f"tcp://127.0.0.1:{port}"
        quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        services.start("scheduler", ["dask", "scheduler", "--port", port, *quiet], services.env)
        wait_until(lambda: listening(port))
        for name in self.WORKERS:
            command = ["dask", "worker", address, "--nthreads", "1", "--no-nanny", *quiet]
            services.start(name, command, services.env)
        run = CommandLine(services, tmp_path_factory.mktemp("dask"), "on-dask")
        run.env["FAIRGATE_DASK_ADDRESS"] = address
        wait_until(lambda: "2 workers" in run("doctor").out)
        yield run.promote()
        for name in (*self.WORKERS, "scheduler"):
            services.stop(name)

    def test_each_worker_fits_a_window(self, services, on_dask):
        for name in self.WORKERS:
            assert "-year window" in services.log(name)

    def test_it_gives_the_same_model_and_checks(self, serving, on_dask):
        assert on_dask.decision["provenance"]["model_hash"] == serving.decision["provenance"]["model_hash"]
        assert on_dask.decision["checks"] == serving.decision["checks"]

    def test_it_gives_the_same_scores(self, services, serving, on_dask, tmp_path):
        cases = tmp_path / "cases.parquet"
        simulate_audits(2023, 250_000).to_parquet(cases)

        def scores(run):
            out = tmp_path / f"{run.root.name}.parquet"
            done = run("score", cases, "--out", out)
            assert done.code == ExitCode.DONE, done.err
            return pd.read_parquet(out)

        pd.testing.assert_frame_equal(scores(on_dask), scores(serving))
        assert "score a part" in "".join(map(services.log, self.WORKERS))


class TestReviewers:
    @pytest.fixture
    def run(self, services, tmp_path):
        return CommandLine(services, tmp_path, f"reviewed-{tmp_path.name}")

    @pytest.fixture
    def officer(self, services, run, monkeypatch):
        """A reviewer who uses the API in this process. Version 1 awaits a signature."""
        for name, value in services.env.items():
            monkeypatch.setenv(name, value)
        run.programme.accounts.set("officer", "reviewer", PASSWORD)
        add_years(run.programme, 2020, 2021, 2022).retrain()
        return run.programme.sign_in("officer", PASSWORD)

    def test_of_two_approvals_at_once_one_wins(self, services, run, officer):
        (refusal,) = errors_of_two_at_once(services, lambda: sign(officer, 1))
        assert isinstance(refusal, UsageError)
        assert len(events_of(officer, Signed)) == 1
        assert services.champion_in_mlflow(run.root.name) == "1"

    def test_of_two_reviewers_who_sign_at_once_on_the_site_one_wins_and_the_other_is_told(
        self, services, run, officer
    ):
        reviewers, answered = [], {}
        for name in ("first", "second"):
            run.programme.accounts.set(name, "reviewer", PASSWORD)
            client = client_for(run.programme)
            sign_in(client, name, PASSWORD)
            reviewers.append((name, client, approval(client, officer)))

        def sign_on_the_site():
            name, client, form = reviewers.pop()
            answered[name] = client.post("/decisions/1/approve", data=form)

        assert errors_of_two_at_once(services, sign_on_the_site) == []
        assert len(events_of(officer, Signed)) == 1
        winner = officer.review(1).signature.actor.name
        assert answered.pop(winner).status_code == 303
        (refusal,) = answered.values()
        assert "Your decision was not recorded" in refusal.text
        assert f"Approved by {winner}" in refusal.text
        assert services.champion_in_mlflow(run.root.name) == "1"

    def test_of_two_rollbacks_at_once_one_wins(self, services, run, officer):
        sign(officer, 1)
        for year in (2023, 2024):
            add_years(officer, year).retrain()
        assert officer.service().champion == 3
        (refusal,) = errors_of_two_at_once(services, lambda: officer.rollback(reason=WHY))
        assert isinstance(refusal, UsageError)
        assert len(events_of(officer, RolledBack)) == 1
        assert officer.service().champion == 2
        assert services.champion_in_mlflow(run.root.name) == "2"

    def test_a_reviewer_stops_one_programme_despite_a_typo_in_its_config(
        self, services, run, officer, serving, tmp_path
    ):
        sign(officer, 1)
        assert services.champion_in_mlflow(run.root.name) == "1"
        config = run.root / "fairgate.yaml"
        correct = config.read_text()
        config.write_text(correct.replace("\nclasses:", "\nclasses"))
        assert run("status").code == ExitCode.USAGE

        assert "reviewer's account" in run("suspend", "--reason", WHY).err
        assert run("suspend", *SIGNED).json["suspended"]
        assert services.champion_in_mlflow(run.root.name) is None

        config.write_text(correct)
        with pytest.raises(UsageError, match="suspended"):
            officer.score(simulate_audits(2023, 500), out=tmp_path / "scores.csv")
        assert not (tmp_path / "scores.csv").exists()

        other = serving.programme.status()
        assert other.serving
        assert len(other.batches) == 3
        assert services.champion_in_mlflow("serving") == "1"


def events_of(programme, kind):
    return [entry.event for entry in programme.record.entries() if isinstance(entry.event, kind)]


def errors_of_two_at_once(services, action):
    """Do it twice. The ledger takes no entry until both have read it and are waiting to write."""
    engine = sa.create_engine(services.env["FAIRGATE_DATABASE_URL"], poolclass=sa.NullPool)
    waiting = sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted")
    with ThreadPoolExecutor() as pool, engine.begin() as connection:
        connection.execute(sa.text("LOCK TABLE ledger IN EXCLUSIVE MODE"))
        attempts = [pool.submit(action) for _ in range(2)]
        wait_until(lambda: connection.scalar(waiting) == 2)
    return [attempt.exception() for attempt in attempts if attempt.exception()]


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


def test_prometheus_loads_the_rules_and_scrapes_the_site(services, tmp_path):
    run = CommandLine(services, tmp_path, "scraped")
    site_port = free_port()
    command = ["fairgate", "-C", run.root, "serve", "--port", site_port]
    services.start("site", command, run.env | {"FAIRGATE_METRICS_TOKEN": "token"})
    job = {
        "job_name": "fairgate",
        "scrape_interval": "2s",
        "authorization": {"credentials": "token"},
        "static_configs": [{"targets": [f"127.0.0.1:{site_port}"]}],
    }
    (tmp_path / "prometheus.yaml").write_text(
        yaml.safe_dump({"rule_files": [str(ROOT / "deploy/prometheus-rules.yaml")], "scrape_configs": [job]})
    )
    address = f"127.0.0.1:{free_port()}"
    options = [
        f"--config.file={tmp_path}/prometheus.yaml",
        f"--web.listen-address={address}",
        f"--storage.tsdb.path={tmp_path}/tsdb",
    ]
    services.start("prometheus", ["prometheus", *options])
    api = f"http://{address}/api/v1"
    wait_until(lambda: answers(f"{api}/rules"))
    assert len(httpx.get(f"{api}/rules").json()["data"]["groups"][0]["rules"]) == 8
    not_serving = {"query": 'fairgate_serving{programme="scraped"} == 0'}
    wait_until(lambda: httpx.get(f"{api}/query", params=not_serving).json()["data"]["result"])


def test_compose_is_valid_and_has_no_default_secret(services, tmp_path):
    def is_valid(variables):
        command = ["docker-compose", "--env-file", os.devnull, "-f", ROOT / "deploy/compose.yaml"]
        env = {"PATH": PATH, "WORKSPACE": str(tmp_path)} | variables
        done = subprocess.run([*command, "config", "--quiet"], env=env, capture_output=True, check=False)
        return done.returncode == 0

    assert is_valid(services.secrets)
    for missing in services.secrets:
        assert not is_valid(services.secrets | {missing: ""})
