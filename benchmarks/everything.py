"""CPU time of every API method and every page of the site, on a small and a large simulated workspace.

python -m benchmarks.everything [SEED]

Households return each month, and each office sends its own file. The libraries are imported first, and
the time of Prefect's server is left out. Rows that start with `fairgate` are whole commands in a new
process. Where a call is made several times, the slowest counts. The run fails if it misses a public method
or a GET route, apart from the three in `NEED_SERVICES`.
"""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from fastapi.testclient import TestClient

import fairgate
from benchmarks.tables import print_table
from fairgate.errors import HeldError
from fairgate.ops.simulate import CONFIG
from fairgate.site import create_site
from tests.api_reference import public_methods

NEED_SERVICES = {"operations.up", "operations.deploy", "operations.copy_to_services"}
SLOW_IMPORTS = [
    *(f"fairgate.flows.{name}" for name in ("ingest", "retrain", "score", "monitor", "findings", "backtest")),
    *("catboost", "evidently", "great_expectations", "matplotlib.figure", "mlflow"),
]
WHY = {"reason": "For the benchmark."}
PASSWORD = "only for the benchmark"
RESULTS = ["case_id", "finding", "amount"]


@dataclass(frozen=True)
class Size:
    audits: int
    """In each of three years."""
    households: int
    offices: int
    months: int


SIZES = {"small": Size(3100, 2300, 2, 2), "large": Size(19_000, 43_000, 5, 4)}


@dataclass
class Run:
    """One workspace, and the CPU seconds of each call on it."""

    folder: Path
    size: Size
    seed: int
    seconds: dict[str, float] = field(default_factory=dict)

    def time(self, name: str, work: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        started = time.process_time()
        result = work(*args, **options)
        self.seconds[name] = max(time.process_time() - started, self.seconds.get(name, 0))
        return result

    def call(self, method: str, /, *args: Any, **options: Any) -> Any:
        """Call a method such as `record.head`. Text after a space only labels the row."""
        bound = attrgetter(method.split()[0])(fairgate.open(self.folder / "programme"))
        return self.time(method, bound, *args, **options)

    def command(self, *arguments: str) -> None:
        before = os.times()
        line = [sys.executable, "-m", "fairgate", "-C", str(self.folder / "programme"), *arguments]
        subprocess.run(line, check=True, capture_output=True)
        self.seconds[f"fairgate {arguments[0]}"] = sum(os.times()[2:4]) - sum(before[2:4])

    def save(self, frame: pd.DataFrame, name: str) -> Path:
        frame.to_csv(self.folder / name, index=False)
        return self.folder / name

    def with_offices(self, cases: pd.DataFrame) -> pd.DataFrame:
        number = pd.util.hash_pandas_object(cases.household_id, index=False) % self.size.offices
        return cases.assign(office="office-" + number.astype(str))

    def audits(self, year: int) -> pd.DataFrame:
        audits = fairgate.simulate_audits(year, self.size.audits, seed=self.seed)
        return self.with_offices(audits.assign(household_id=audits.case_id))

    def claims(self, month: int) -> pd.DataFrame:
        return self.with_offices(fairgate.simulate_claims(2025, month, self.size.households, seed=self.seed))


def unaudited(cases: pd.DataFrame) -> pd.DataFrame:
    return cases.drop(columns=["finding", "amount"])


def train(run: Run) -> int:
    """Store audits, and put one model into service and then another. Return the champion."""
    config = yaml.safe_load(CONFIG)
    config["data"]["person"] = "household_id"
    config["scoring"] = {"split_by": ["office"]}
    config["training"] = {"earlier_years": 0, "iterations": 60, "learning_rate": 0.2, "depth": 4}
    config["gate"] = {"champion_margin": 0.1, "champion_interval_margin": 0.2}
    (run.folder / "programme").mkdir()
    (run.folder / "programme" / "fairgate.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    files = [run.save(run.audits(year), f"audits_{year}.csv") for year in (2022, 2023, 2024)]
    run.time("open", fairgate.open, run.folder / "programme").ingest(files[:1])  # This starts Prefect.
    run.call("validate", files[1])
    for file in files[1:]:
        assert not run.call("ingest", file).refused
    run.call("close_year", 2024)
    run.call("approve", run.call("retrain", year=2023).version, **WHY)
    version = run.call("retrain", promote=False).version
    claims = run.claims(1)
    caseload, sheet = run.save(unaudited(claims), "caseload.csv"), run.folder / "sheet.csv"
    run.call("trial", caseload, version=version)
    run.call("sample to compare sizes", version, caseload)
    run.call("sample", version, caseload, audits=run.size.audits // 10, out=sheet)
    audited = claims.loc[claims.case_id.isin(pd.read_csv(sheet).case_id), RESULTS]
    version = run.call("findings of a sample", run.save(audited, "results.csv"), sample=1).version
    run.call("approve", version, **WHY)
    return version


def serve(run: Run) -> pd.Series:
    """Score each office's months, monitor the last, and take in findings. Return one flag that was sent."""
    worklist, found = run.folder / "worklist.csv", []
    for month in range(2, 2 + run.size.months):
        claims = run.claims(month)
        for office, own in claims.groupby("office"):
            file = run.save(unaudited(own), f"{office}_{month}.csv")
            run.call("score", file, worklist=worklist)
            sent = pd.read_csv(worklist)
            found.append(own.loc[own.case_id.isin(sent.case_id), RESULTS])
    run.call("monitor", file)
    run.call("findings", run.save(pd.concat(found[:-1]), "findings.csv"))
    broken = run.save(unaudited(own).assign(job_contacts=0), "broken.csv")
    try:
        run.call("score", broken, out=run.folder / "scores.csv")
    except HeldError:
        run.call("release_file", broken, **WHY)
    try:
        run.call("score", run.save(unaudited(own).assign(employers=9), "other.csv"), worklist=worklist)
    except HeldError:
        held = next(each for each in run.call("held_files") if not each.released_by)
        run.call("release_held", held.file_hash, **WHY)
    return own[own.case_id.isin(sent.case_id)].iloc[0]


def read(run: Run, version: int, flag: pd.Series) -> None:
    """Call everything that reads or reports."""
    without_arguments = """
        status service retest verify caseloads explore alerts.open alerts.all alerts.undelivered alerts.send
        alerts.has_destination alerts.test record.config record.config_problem record.entries record.head
        record.windows record.casework operations.settings operations.doctor operations.migrate
        operations.last_scheduled_run operations.last_scheduled_runs operations.unmonitored_since
        operations.suite accounts.all"""
    about_a_version = """
        decision review follow_up record.report record.workbook record.evidence_pack record.assessment
        record.latest_window"""
    for method in without_arguments.split():
        run.call(method)
    for method in about_a_version.split():
        run.call(method, version)
    run.call("verify with a replay", replay=1)
    run.call("record.report as a public copy", version, public=True)
    run.call("record.window_page", run.call("record.windows")[0].key, "evidently")
    run.call("record.findings_page", version, "report")
    run.call("alerts.report", 1)
    run.call("sample_sheet", 1)
    run.call("explain", person=flag.household_id)
    run.call("look_up", flag.case_id, **WHY)
    run.call("look_up_notice", flag.case_id, **WHY)
    run.call("notice", flag.case_id, out=run.folder / "notice.html")
    run.call("backtest", models=["logistic"], years=[2024])
    audits = run.audits(2024)
    outside = {key: yaml.safe_load(CONFIG)[key] for key in ("name", "groups")} | {
        "audit": {"outcome": "finding", "score": "employers", "threshold": 3},
        "classes": {
            "correct": {"values": ["No error", "Overpayment", "Wrong issue"]},
            "underpayment": {"values": ["Underpayment"], "effect": "helpful"},
        },
    }
    run.time("audit", fairgate.audit, audits, outside)
    for command in ("--help", "schema", "status", "alerts"):
        run.command(command)


def browse(run: Run, version: int) -> set[str]:
    """Get each page of the site as a reviewer. Return the GET routes that the site has."""
    run.call("accounts.set", "officer", "reviewer", PASSWORD)
    site = create_site(run.folder / "programme")
    routes = {path for path, methods in site.openapi()["paths"].items() if "get" in methods}
    bearer = {"Authorization": f"Bearer {os.environ['FAIRGATE_METRICS_TOKEN']}"}
    with TestClient(site, headers=bearer, follow_redirects=False) as client:

        def form(path: str) -> dict[str, str]:
            return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', client.get(path).text))

        client.post("/login", data=form("/login") | {"name": "officer", "password": PASSWORD})
        task = client.post("/evidence/document", data=form("/evidence") | {"version": "1", "kind": "pack"})
        while "Refresh" in client.get(task.headers["location"]).headers:
            time.sleep(0.2)
        values = {"version": version, "copy": "report", "part": "report", "sample": 1, "suffix": "xlsx"}
        values["number"] = next(each.number for each in run.call("alerts.all") if each.has_report)
        for route in sorted(routes):
            key = task.headers["location"].split("/")[-1]
            if route.startswith("/windows"):
                key = run.call("record.windows")[0].key
            page = run.time(f"GET {route}", client.get, route.format(**values, key=key))
            assert page.status_code == 200, f"{route} gave {page.status_code}"
    return routes


def act(run: Run, flag: pd.Series) -> None:
    """Call everything that signs, takes back or erases."""
    run.call("sign_in", "officer", PASSWORD)
    run.call("accounts.change_password", "officer", PASSWORD, PASSWORD.upper())
    run.call("accounts.remove", "officer")
    alert = next(each for each in run.call("alerts.open") if each.can_be_closed)
    run.call("alerts.acknowledge", alert.number)
    run.call("alerts.close", alert.number, **WHY)
    run.call("withdraw a list", list=run.call("status").lists[-1].list, **WHY)
    person = {"people": [flag.household_id], **WHY}
    run.call("release_hold", run.call("hold", **person).hold, **WHY)
    run.call("purge", **person)
    run.call("readmit", **person)
    run.call("suspend", **WHY)
    run.call("resume", **WHY)
    run.call("rollback", **WHY)
    run.call("submit", rules=yaml.safe_load(CONFIG)["screen"])
    run.call(
        "reject",
        run.call(
            "retrain", year=2024, mitigate=False, caseload=run.folder / "caseload.csv", promote=False
        ).version,
        **WHY,
    )
    run.call("withdraw", 1, **WHY)


class _Receiver(BaseHTTPRequestHandler):
    """Accepts every alert."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def measure(size: Size, seed: int, folder: Path) -> dict[str, float]:
    folder.mkdir()
    run = Run(folder, size, seed)
    version = train(run)
    flag = serve(run)
    read(run, version, flag)
    routes = browse(run, version)
    act(run, flag)
    missed = set(public_methods()) - NEED_SERVICES - {name.split()[0] for name in run.seconds}
    missed |= {route for route in routes if f"GET {route}" not in run.seconds}
    if missed:
        sys.exit(f"Not timed: {', '.join(sorted(missed))}. Add them to this benchmark.")
    return run.seconds


def main(seed: int = 73) -> None:
    receiver = HTTPServer(("127.0.0.1", 0), _Receiver)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    os.environ["FAIRGATE_ALERT_URLS"] = f"json://127.0.0.1:{receiver.server_port}"
    os.environ["FAIRGATE_METRICS_TOKEN"] = "only-for-the-benchmark"
    os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
    for module in SLOW_IMPORTS:
        import_module(module)
    with tempfile.TemporaryDirectory() as folder:
        small, large = (measure(size, seed, Path(folder, name)) for name, size in SIZES.items())
    for name, size in SIZES.items():
        print(
            f"{name}: 3 years of {size.audits:,} audits, and {size.months} months of claims by "
            f"{size.households:,} households in {size.offices} offices"
        )
    slowest_first = sorted(large, key=lambda name: -large[name])
    print_table(
        ["Call", "Small, CPU seconds", "Large, CPU seconds"],
        ([f"`{name}`", f"{small[name]:.2f}", f"{large[name]:.2f}"] for name in slowest_first),
    )
    print(f"\nThe whole run took {time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
