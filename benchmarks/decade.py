"""`status`, the front page and `explain` after ten simulated years of daily use, beside a new workspace.

The new workspace is made by the real flows. The old one is a copy, to which each day adds that workspace's
own entries, files, window and alerts under new ids and dates, through the real ledger and store.
"""

import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from pathlib import Path

import httpx
import pandas as pd
import yaml

import fairgate
from benchmarks.datasets import new_programme
from benchmarks.tables import print_table
from fairgate.alerts.store import Alert, AlertStore
from fairgate.audits.score_index import update_index
from fairgate.core.clock import now
from fairgate.core.records import digest
from fairgate.gate.decision import Decision
from fairgate.intake.prepare import HASH
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.ops.engine import prepare_command_line
from fairgate.ops.simulate import CONFIG, simulate_audits
from fairgate.storage.data_events import Purged, Scored, YearClosed
from fairgate.storage.events import FAIRGATE, Event
from fairgate.storage.follow_up_events import FindingsStored
from fairgate.storage.reassessments import Judgement, Reassessed
from fairgate.storage.rows import get_rows, put_rows
from fairgate.storage.snapshot import Transaction
from fairgate.storage.windows import Window, Windows
from fairgate.storage.workspace import Workspace

ENTRIES = 20_000
SCORED_FILES = 3_000
CASES_A_FILE = 1_000
CASE = "2015-1-0000007"
"""Scored once in the new workspace, and in most years of the old one."""

_FIRST_DAY = date(2016, 1, 1)
_DAYS = 3_653
_PASSWORD = "only for this benchmark"


def new_workspace(root: Path) -> Path:
    """Three years of audits, a champion, and one file that it has scored and that was monitored."""
    config = yaml.safe_load(CONFIG)
    config["training"] = {"iterations": 60, "depth": 4, "earlier_years": 0}
    config["gate"] = {"limits": [0.5, 2]}
    programme = new_programme(root, config)
    prepare_command_line(root)
    programme.ingest([simulate_audits(year, 4_000) for year in (2013, 2014, 2015)])
    programme.approve(programme.retrain().version, reason="A benchmark.")
    cases = simulate_audits(2015, CASES_A_FILE, seed=1).drop(columns=["finding", "amount", "weight"])
    programme.score(cases)
    programme.monitor(cases)
    programme.accounts.set("officer", "reviewer", _PASSWORD)
    return root


class _Days:
    """Adds days of work to a workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        state = workspace.state()
        self.batch, self.decision, self.signature = state.batches[1], state.decision(1), state.signatures[1]
        self.run = next(entry.event for entry in state.entries if isinstance(entry.event, Scored))
        audits = get_rows(workspace.files, self.batch.stored).head(12)
        # Text is quicker to store than categories.
        self.audits = audits.astype(dict.fromkeys(audits.select_dtypes("category"), "str"))
        self.scores = get_rows(workspace.files, self.run.parts[0])
        self.window = Windows(workspace.database).all()[0]

    def add(self, numbers: range) -> None:
        """Some days' entries, and then a window and an alert for each file that was scored."""
        with self.workspace.transaction() as ledger:
            champions = {number: self._add_day(ledger, number) for number in numbers}
        working_days = list(filter(_is_working_day, numbers))
        with Windows(self.workspace.database).write() as windows:
            for number in working_days:
                windows.put(digest(number), self._window(number, champions[number]))
        with AlertStore(self.workspace.database).write() as alerts:
            first = alerts.count() + 1
            for number in range(first, first + len(working_days)):
                alerts.put(f"{number:09d}", self._alert(number))

    def _add_day(self, ledger: Transaction, number: int) -> int:
        """Findings take up what the rest leaves of the day's share of the entries. Returns the champion."""
        day = _FIRST_DAY + timedelta(number)
        events: list[Event] = []
        if _is_working_day(number):
            events += [self._scored(ledger, day), *self._audits(ledger, day)]
        if day.day == 28:
            events.append(self._purge(day))
        if (day.month, day.day) == (1, 1):
            events.append(YearClosed(year=day.year - 1, reason="Complete."))
        for event in events:
            ledger.append(event, FAIRGATE)
        if day.day == 1 and day.month % 3 == 1:
            self._promote(ledger, day)
        while len(ledger.state.entries) < ENTRIES * (number + 1) // _DAYS:
            ledger.append(self._findings_or_look(ledger, day), FAIRGATE)
        return ledger.state.lineage[-1]

    def _scored(self, ledger: Transaction, day: date) -> Scored:
        ids = f"{day}-" + self.scores["row"].astype("str")
        if (day.month, day.day) == (4, 10):
            ids.iloc[0] = CASE
        rows = self.scores.assign(**{ID: ids, "case_id": ids, YEAR: day.year, PERIOD: pd.Timestamp(day)})
        changes = {
            "version": ledger.state.champion,
            "file": f"cases-{day}.csv",
            "run_hash": digest(str(day)),
            "parts": (put_rows(ledger.files, "scores", rows),),
        }
        return self.run.model_copy(update=changes)

    def _audits(self, ledger: Transaction, day: date) -> list[Event]:
        number = len(ledger.state.batches) + 1
        ids = f"{day}-" + self.audits[ID]
        keys = {ID: ids, YEAR: day.year, PERIOD: pd.Timestamp(day), HASH: self.audits[HASH] + number}
        changes = {
            "batch": number,
            "file": f"audits-{day}.csv",
            "rows": len(ids),
            "years": {day.year: len(ids)},
            "stored": put_rows(ledger.files, "rows", self.audits.assign(**keys)),
        }
        retest = Reassessed(
            source="later_audits",
            version=ledger.state.lineage[-1],
            years=(day.year,),
            entries_seen=len(ledger.state.entries) + 2,
            terms_hash=digest("terms"),
            failed=False,
        )
        return [self.batch.model_copy(update=changes), retest]

    def _purge(self, day: date) -> Purged:
        reason = f"Erasure request of {day}"
        return Purged(reason=reason, before=None, ids_asked=1, erased=0, kept_under_hold=0, replaced={})

    def _promote(self, ledger: Transaction, day: date) -> None:
        state = ledger.state
        version = len(state.decisions) + 1
        facts = ledger.files.get_record(self.decision.facts, Decision).model_copy(update={"version": version})
        changes = {
            "version": version,
            "champion": state.champion,
            "test_year": day.year,
            "batches": tuple(state.active[-900:]),
            "facts": ledger.files.put_record("decisions", facts),
        }
        ledger.append(self.decision.model_copy(update=changes), FAIRGATE)
        ledger.append(self.signature.model_copy(update={"version": version}), FAIRGATE)

    def _findings_or_look(self, ledger: Transaction, day: date) -> Event:
        state = ledger.state
        if isinstance(state.entries[-1].event, FindingsStored):
            judgement = Judgement(
                results=10 * len(state.findings),
                verdict="pass",
                evidence=self.decision.evidence,
                report=self.decision.report,
            )
            return Reassessed(
                version=state.lineage[-1],
                source="investigators",
                entries_seen=len(state.entries),
                judgements=(judgement,),
                findings=tuple(state.unjudged),
                outcome_terms=self.decision.config,
            )
        assert self.run.referrals
        return FindingsStored(
            findings=len(state.findings) + 1,
            sample=None,
            file=f"findings-{day}.csv",
            file_hash=digest(len(state.entries)),
            new=10,
            corrected=0,
            unmatched=0,
            stored=self.run.referrals,
            runs=(state.runs[-1].number,),
        )

    def _window(self, number: int, version: int) -> Window:
        day = _FIRST_DAY + timedelta(number)
        period = {"label": str(day), "first_day": day, "last_day": day}
        return self.window.model_copy(update={"key": digest(number), "version": version} | period)

    def _alert(self, number: int) -> Alert:
        """Each is cleared by the next."""
        return Alert(
            kind="drift",
            subject=f"feature {number // 2 % 20}",
            severity="warning",
            message="Its values have moved away from those of the reference. Read the monitoring page.",
            number=number,
            change="cleared" if number % 2 else "raised",
            at=now(),
            report=self.window.report,
            announced=True,
        )


def _is_working_day(number: int) -> bool:
    return (number + 1) * SCORED_FILES // _DAYS > number * SCORED_FILES // _DAYS


def old_workspace(new: Path, root: Path) -> Path:
    days = _Days(Workspace(shutil.copytree(new, root)))
    for first in range(0, _DAYS, 7):
        days.add(range(first, min(first + 7, _DAYS)))
    update_index(days.workspace)  # As each `score` does.
    return root


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _command(root: Path, *arguments: str) -> Callable[[], object]:
    command = [sys.executable, "-m", "fairgate", "-C", str(root), *arguments]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return lambda: subprocess.run(command, check=True, capture_output=True, env=environment)


@contextmanager
def _front_page(root: Path) -> Iterator[Callable[[], object]]:
    """Run the site in a process of its own, and sign in."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "fairgate", "-C", str(root), "serve", "--port", str(port)]
    with (
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as site,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client,
    ):
        try:
            while site.poll() is None:
                with suppress(httpx.ConnectError):
                    client.get("/healthz")
                    break
                time.sleep(0.2)
            form = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', client.get("/login").text))
            client.post("/login", data=form | {"name": "officer", "password": _PASSWORD})

            def request() -> None:
                assert "Are its flags within capacity?" in client.get("/").raise_for_status().text

            yield request
        finally:
            site.terminate()


def _row(work: str, old: Callable[[], object], new: Callable[[], object], repeats: int) -> list[str]:
    """Medians, taken in turns so that both meet the same load. A first call of each does not count."""
    pairs = [(_seconds(old), _seconds(new)) for _ in range(repeats + 1)][1:]
    aged, fresh = map(statistics.median, zip(*pairs, strict=True))
    return [
        f"After ten years: {work}",
        f"{aged:.2f} s",
        f"a new workspace: {fresh:.2f} s",
        f"{aged / fresh:.3g}",
    ]


def compare(old: Path, new: Path) -> Iterator[list[str]]:
    yield _row("`status`", _command(old, "status"), _command(new, "status"), 5)
    with _front_page(old) as old_page, _front_page(new) as new_page:
        yield _row("the front page", old_page, new_page, 15)
    yield _row("`explain`", _command(old, "explain", CASE), _command(new, "explain", CASE), 5)


def rows(folder: Path) -> Iterator[list[str]]:
    new = new_workspace(folder / "new")
    old = old_workspace(new, folder / "decade")
    assert len(fairgate.open(old).record.entries()) >= ENTRIES
    yield from compare(old, new)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Work", "Fairgate", "Beside", "Ratio"], rows(Path(folder)))


if __name__ == "__main__":
    main()
