"""What a command shows on standard error while it works."""

import os
import pty
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from fairgate.ops.simulate import simulate_audits
from tests.support import command
from tests.workspaces import save


def read_to_the_end(descriptor):
    received = b""
    with suppress(OSError):  # A terminal ends with an error, where a pipe just ends.
        while chunk := os.read(descriptor, 4096):
            received += chunk
    os.close(descriptor)
    return received.decode()


def shown_by_an_ingest(programme, open_channel):
    reading, writing = open_channel()
    with ThreadPoolExecutor(1) as thread:
        received = thread.submit(read_to_the_end, reading)
        with os.fdopen(writing, "w", encoding="utf-8") as stream:
            file = save(programme, simulate_audits(2020, 50))
            finished = command(programme.root, "ingest", file, "--json", stderr=stream)
    assert finished.json["batches"][0]["rows"] == 50
    return received.result()


@pytest.fixture(autouse=True)
def ordinary_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")


def test_a_terminal_shows_a_bar_beside_the_lines(empty):
    shown = shown_by_an_ingest(empty, pty.openpty)
    assert "0 of 1 files" in shown
    assert "━" in shown
    assert "Validating cases.csv" in shown


def test_a_pipe_gets_the_lines_alone(empty):
    assert shown_by_an_ingest(empty, os.pipe) == "Validating cases.csv\n"
