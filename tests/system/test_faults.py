"""Kills, a full disk and races, on a local workspace."""

import itertools
import multiprocessing
import os
import re
import shutil
import signal
import stat
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from fairgate.core.errors import ExitCode
from fairgate.ops.inbox import arrivals, mark_processed
from fairgate.ops.simulate import simulate_audits
from fairgate.registry.sync import read_registry
from tests.support import fairgate
from tests.system import crashes
from tests.workspaces import add_years, configure, copy_of, save, state_of, workspace_of


def after_each_kill(template, tmp_path, work):
    """Yields a copy of the programme for each write, once the work has been killed there and run again."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([crashes.__name__, *crashes.SLOW_IMPORTS])
    for nth in itertools.count(1):
        programme = copy_of(template, tmp_path / f"killed-{nth}")
        child = context.Process(target=crashes.killed_at, args=(nth, work, programme.root))
        child.start()
        child.join()
        if child.exitcode == 0:
            assert nth > 3
            return
        assert child.exitcode == -signal.SIGKILL
        assert programme.verify().problems == []
        work(programme)
        verification = programme.verify()
        assert verification.problems == []
        assert verification.notes == []
        yield programme


def test_a_kill_at_each_write_of_ingest(empty, tmp_path):
    audits = simulate_audits(2020, 300)
    audits.loc[0, "weight"] = 0
    for programme in after_each_kill(empty, tmp_path, partial(crashes.ingest, source=save(empty, audits))):
        status = programme.status()
        (batch,) = status.batches
        assert batch.rows == 299
        assert batch.quarantined == 1
        assert status.years[0].rows == 299


def test_a_kill_at_each_write_of_a_signed_promotion(pending, tmp_path):
    for programme in after_each_kill(pending, tmp_path, crashes.promote_by_signature):
        assert list(state_of(programme).promotions) == [1]
        assert read_registry(workspace_of(programme)).aliased == "1"


def test_a_kill_at_each_write_of_a_promotion_at_once(promoted, tmp_path):
    for programme in after_each_kill(add_years(promoted, 2023), tmp_path, crashes.promote_at_once):
        state = state_of(programme)
        assert list(state.decisions) == [1, 2]
        assert state.champion == 2
        assert read_registry(workspace_of(programme)).aliased == "2"


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=False).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("a small disk cannot be mounted")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_named_and_loses_nothing(stored, small_disk):
    programme = copy_of(stored, small_disk / "programme")
    filler = small_disk / "filler"

    def fails_with_room_for(size, *command):
        filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - size))
        failed = fairgate(programme.root, *command)
        filler.unlink()
        assert failed.code == ExitCode.UNEXPECTED, failed.err
        assert re.search("No space left|disk is full", failed.err), failed.err

    source = save(stored, simulate_audits(2023, 4000))
    fails_with_room_for(20_000, "ingest", source)
    assert not programme.ingest(source).refused
    fails_with_room_for(150_000, "retrain")
    assert programme.retrain().version == 1

    status = programme.status()
    assert [year.rows for year in status.years] == [4000] * 4
    assert list(status.pending) == [1]
    assert programme.verify().ok


def test_two_ingests_and_two_retrains_at_once_on_a_new_workspace(empty):
    files = [save(empty, simulate_audits(year, 4000), f"{year}.csv") for year in (2021, 2022)]

    def on_its_own_server(command):
        return fairgate(empty.root, *command, "--json", env={"PREFECT_API_URL": ""})

    with ThreadPoolExecutor() as pool:
        ingests = list(pool.map(on_its_own_server, [["ingest", *files], ["ingest", *reversed(files)]]))
        retrains = list(pool.map(on_its_own_server, [["retrain"], ["retrain"]]))

    statuses = Counter(batch["status"] for done in ingests for batch in done.json["batches"])
    assert statuses == {"accepted": 2, "duplicate": 2}
    for done in retrains:
        assert done.code == ExitCode.NEEDS_REVIEW, done.err
        assert done.json["version"] == 1
    assert [year.rows for year in empty.status().years] == [4000] * 2
    assert empty.verify().problems == []
    store = empty.root / "store"
    assert {stat.S_IMODE(path.stat().st_mode) for path in (store / "rows").iterdir()} == {0o600}
    assert stat.S_IMODE(store.stat().st_mode) == 0o700


class TestAFileInTheInbox:
    @pytest.fixture
    def upload(self, empty):
        path = empty.root / "inbox/audits/week.csv"
        path.parent.mkdir(parents=True)
        path.write_text("case_id,")
        return path

    def test_it_is_left_alone_while_it_is_written(self, empty, upload):
        assert arrivals(workspace_of(empty), "ingest") == []

    def test_once_refused_it_waits_for_another_config(self, empty, upload):
        a_minute_ago = time.time() - 61
        os.utime(upload, (a_minute_ago, a_minute_ago))
        (arrival,) = arrivals(workspace_of(empty), "ingest")
        mark_processed(workspace_of(empty), arrival, refused=True)
        assert arrivals(workspace_of(empty), "ingest") == []
        configure(empty, data={"encoding": "cp1252"})
        assert arrivals(workspace_of(empty), "ingest") == [arrival]
