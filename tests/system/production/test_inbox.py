"""A worker takes files from an inbox in the bucket, with nobody watching."""

import json
import os
import subprocess
import time

import pandas as pd
import psutil
import pytest

from fairgate.core.clock import now
from fairgate.core.errors import ExitCode
from fairgate.ops.simulate import simulate_audits
from tests.markers import MARKER, files_holding
from tests.receivers import webhook
from tests.support import ROOT, fairgate, free_port, wait_until
from tests.system.production.support import CommandLine, failed_parts
from tests.system.services import COMPOSE

SETTLE_SECONDS = 2


def planted(year, **options):
    """Audits with the marker in one case's id and codes, and in four values that cannot be read."""
    frame = simulate_audits(year, 4000, **options).astype(object)
    frame.loc[0, ["case_id", "occupation", "race"]] = MARKER
    for row, column in enumerate(["employers", "finding", "key_week", "weight"], start=1):
        frame.loc[row, column] = MARKER
    return frame


class Unattended:
    """A deployed programme, with its inbox in the bucket and its alerts going to a webhook."""

    def __init__(self, services, run, posts):
        self.services = services
        self.run = run
        self.posts = posts
        self.bucket = services.bucket()
        self.api = services.prefect_api()

    def deploy(self):
        """Register the shipped deployments on a slower clock, both ways that the manual gives."""
        deployments = (ROOT / "prefect.yaml").read_text()
        for shipped, slower in {3600: 7500, 600: 7400, 300: 7300}.items():
            deployments = deployments.replace(f"interval: {shipped}", f"interval: {slower}")
        (self.run.root / "prefect.yaml").write_text(deployments)
        assert fairgate(self.run.root, "deploy", env=self.run.env).code == ExitCode.DONE
        deployed = self.api.post("/deployments/filter").json()
        intervals = {each["schedule"]["interval"] for one in deployed for each in one["schedules"]}
        assert intervals == {7300, 7400, 7500}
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

    def bring_forward(self, *jobs):
        """Make each job's next run due, once Prefect's scheduler has created it. Returns the runs' ids.

        On a quick clock, most runs would start a process only to find nothing to do.
        """
        time.sleep(SETTLE_SECONDS)
        due = {"type": "SCHEDULED", "state_details": {"scheduled_time": now().isoformat()}}
        runs = [
            wait_until(lambda job=job: self._runs(f"fairgate-inbox-{job}", "SCHEDULED"))[0] for job in jobs
        ]
        for run in runs:
            assert run["auto_scheduled"]
            self.api.post(f"/flow_runs/{run['id']}/set_state", json={"state": due, "force": True})
        return [run["id"] for run in runs]

    def ending_of(self, run):
        def ending():
            state = self.api.get(f"/flow_runs/{run}").json()["state_type"]
            return state not in ("SCHEDULED", "PENDING", "RUNNING") and state

        return wait_until(ending, 400)

    def complete(self, *jobs):
        for run in self.bring_forward(*jobs):
            assert self.ending_of(run) == "COMPLETED"

    def wait_for_alert(self, text):
        wait_until(lambda: any(text in post["message"] for post in self.posts), 400)

    def a_year_of_audits_brings_a_new_champion(self):
        self.upload("audits/2023.csv", planted(2023))
        self.upload("audits/bad.csv", planted(2024).assign(finding=MARKER))
        self.bucket.pipe("fairgate/inbox/audits/2024.csv.part", b"case_id,key_")
        self.complete("ingest")
        self.wait_for_alert("data_refused: bad.csv")
        wait_until(lambda: self.bucket.glob("fairgate/files/unattended/reports/v2-*.html"), 400)
        wait_until(lambda: self.run("status").json["champion"] == 2, 30)

    def cases_are_scored_and_monitored(self):
        cases = planted(2024).drop(columns="finding")
        # Enough blanks for an alert, and too few for the file to be plainly broken.
        cases.loc[::6, "job_contacts"] = None
        self.upload("cases/january.csv", cases)
        self.complete("score", "monitor")
        self.wait_for_alert("missing: job_contacts")
        wait_until(lambda: self.bucket.exists("fairgate/inbox/scored/january.csv.scores.csv"), 400)
        wait_until(lambda: self.run("doctor").json["ok"], 60)

    def a_failed_run_and_a_killed_one_tell_someone(self):
        (self.run.root / "expectations").mkdir()
        (self.run.root / "expectations/own.json").write_text("{")
        self.upload("audits/late.csv", simulate_audits(2025, 20))
        self.upload("cases/february.csv", simulate_audits(2024, 4000, seed=1).drop(columns="finding"))
        failing, _ = self.bring_forward("ingest", "monitor")
        killed = self._kill_the_run_that_monitors("february.csv")
        assert (self.ending_of(failing), self.ending_of(killed)) == ("FAILED", "CRASHED")
        self.complete("findings")  # Any run reports those that could not call their own hooks.
        self.wait_for_alert("flow_failed: fairgate-inbox-ingest")
        self.wait_for_alert("flow_failed: fairgate-inbox-monitor")
        self.wait_for_alert(f"{killed} crashed")

    def _runs(self, flow, state, **filters):
        in_state = {"state": {"type": {"any_": [state]}}}
        query = {"flows": {"name": {"any_": [flow]}}, "flow_runs": in_state | filters}
        return self.api.post("/flow_runs/filter", json=query | {"sort": "EXPECTED_START_TIME_ASC"}).json()

    def _kill_the_run_that_monitors(self, file):
        """Returns the scheduled run's id. Its process is a child of this test's own worker."""
        wait_until(lambda: self._runs("fairgate-monitor", "RUNNING", tags={"all_": [file]}), 200)
        (scheduled,) = self._runs("fairgate-inbox-monitor", "RUNNING")
        process = psutil.Process(int(scheduled["infrastructure_pid"].rpartition(":")[2]))
        assert self.services.processes["worker"].pid in [parent.pid for parent in process.parents()]
        process.kill()
        return scheduled["id"]


class TestFilesInTheInbox:
    @pytest.fixture(scope="class")
    @classmethod
    def unattended(cls, services, connections, tmp_path_factory):
        """The programme once a worker has taken it through each of these turns."""
        run = CommandLine(services, tmp_path_factory.mktemp("inbox"), "unattended", closing={"lag_days": 0})
        run.promote()  # Only a first promotion needs a person.
        port = free_port()
        services.store_secret("alert-urls", f"json://127.0.0.1:{port}")
        run.env = connections.observed(os.environ | run.env) | {
            "FAIRGATE_INBOX": "s3://fairgate/inbox",
            "FAIRGATE_SETTLE_SECONDS": str(SETTLE_SECONDS),
            "PREFECT_WORKER_QUERY_SECONDS": "2",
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
                unattended.api.close()
        return unattended

    @pytest.fixture(scope="class")
    @classmethod
    def dumps(cls, services, unattended):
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
