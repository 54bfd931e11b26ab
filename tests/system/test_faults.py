"""Kills, a full disk and races, on a local workspace."""

import itertools
import multiprocessing
import os
import shutil
import signal
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fairgate.ops.inbox import arrivals, mark_taken
from fairgate.ops.simulate import simulate_audits
from fairgate.ops.status import status
from fairgate.record.verify import verify
from fairgate.registry.sync import read_registry, sync_registry
from tests.support import fairgate
from tests.system import crashes
from tests.workspaces import add_years, configure, copy_of, save


def after_each_kill(template, tmp_path, work, source=None):
    """Yields the workspace once the work has been killed and then run again."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([crashes.__name__, "fairgate.reports.charts"])
    for nth in itertools.count(1):
        workspace = copy_of(template, tmp_path / f"killed-{nth}")
        child = context.Process(target=crashes.killed_at, args=(nth, work, workspace.root, source))
        child.start()
        child.join()
        if child.exitcode == 0:
            assert nth > 3
            return
        assert child.exitcode == -signal.SIGKILL
        assert verify(workspace).problems == []
        work(workspace, source)
        assert (verify(workspace).problems, verify(workspace).notes) == ([], [])
        yield workspace


def test_a_kill_at_each_write_of_ingest(empty, tmp_path):
    audits = simulate_audits(2020, 300)
    audits.loc[0, "weight"] = 0
    for workspace in after_each_kill(empty, tmp_path, crashes.ingest, save(empty, audits)):
        facts = status(workspace)
        assert [(each["rows"], each["quarantined"]) for each in facts["batches"]] == [(299, 1)]
        assert facts["years"][0]["rows"] == 299


def test_a_kill_at_each_write_of_a_signed_promotion(pending, tmp_path):
    sync_registry(pending)
    for workspace in after_each_kill(pending, tmp_path, crashes.promote_by_signature):
        assert (list(workspace.state().promotions), read_registry(workspace).aliased) == ([1], "1")


def test_a_kill_at_each_write_of_a_promotion_at_once(promoted, tmp_path):
    sync_registry(add_years(promoted, 2023))
    for workspace in after_each_kill(promoted, tmp_path, crashes.promote_at_once):
        state = workspace.state()
        assert (list(state.decisions), state.champion, read_registry(workspace).aliased) == ([1, 2], 2, "2")


def test_a_full_disk(stored, tmp_path, prefect_server):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=False).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("a small disk cannot be mounted")
    try:
        workspace, source = copy_of(stored, disk / "w"), save(stored, simulate_audits(2023, 4000))
        for room, command in ((20_000, ["ingest", source]), (150_000, ["retrain"])):
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - room))
            failed = fairgate(workspace.root, *command)
            assert (failed.code, "No space left" in failed.err or "disk is full" in failed.err) == (
                1,
                True,
            ), failed.err
            (disk / "filler").unlink()
            assert fairgate(workspace.root, *command).code in (0, 4)
        assert [each["rows"] for each in status(workspace)["years"]] == [4000] * 4
        assert (workspace.state().pending, fairgate(workspace.root, "verify").code) == ([1], 0)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_two_ingests_and_two_retrains_at_once_on_a_new_workspace(empty):
    files = [save(empty, simulate_audits(year, 4000), f"{year}.csv") for year in (2021, 2022)]

    def twice(*commands):
        with ThreadPoolExecutor() as pool:
            return list(
                pool.map(
                    lambda command: fairgate(empty.root, *command, "--json", env={"PREFECT_API_URL": ""}),
                    commands,
                )
            )

    ingests = twice(["ingest", *files], ["ingest", *reversed(files)])
    assert (
        sorted(each["status"] for done in ingests for each in done.json["batches"])
        == ["accepted"] * 2 + ["duplicate"] * 2
    )
    assert [(done.code, done.json["version"]) for done in twice(["retrain"], ["retrain"])] == [(4, 1)] * 2
    assert ([each["rows"] for each in status(empty)["years"]], verify(empty).problems) == ([4000] * 2, [])
    assert {stat.S_IMODE(path.stat().st_mode) for path in (empty.store / "rows").iterdir()} == {0o600}
    assert stat.S_IMODE(empty.store.stat().st_mode) == 0o700


def test_a_file_that_is_still_being_written_is_left_alone(empty):
    path = empty.root / "inbox/audits/week.csv"
    path.parent.mkdir(parents=True)
    path.write_text("case_id,")
    assert arrivals(empty, "ingest") == []
    os.utime(path, (time.time() - 61,) * 2)
    (arrival,) = arrivals(empty, "ingest")
    mark_taken(empty, arrival, refused=True)
    assert arrivals(empty, "ingest") == []
    assert arrivals(configure(empty, data={"encoding": "cp1252"}), "ingest") == [arrival]
