import random
from datetime import UTC, date, datetime

import pytest

from fairgate.core.records import Record
from fairgate.storage.database import Documents
from fairgate.storage.files import StoredFile
from fairgate.storage.windows import Window, Windows, WindowSummary
from tests.workspaces import configure, workspace_of

PAGE = StoredFile(key="reports/page.html", sha256="0" * 64)


@pytest.fixture
def programme(tmp_path):
    return configure(tmp_path / "programme")


@pytest.fixture
def windows(programme):
    return Windows(workspace_of(programme).database)


def put(windows, key, *, version=1, day=1, run=1):
    window = Window(
        key=key,
        label=key,
        version=version,
        at=datetime(2024, 2, run, tzinfo=UTC),
        first_day=None,
        last_day=date(2024, 1, day),
        cases=1,
        drifted=0,
        report=PAGE,
        evidently=PAGE,
    )
    with windows.write() as transaction:
        transaction.put(key, window)


def put_summary(windows, record):
    with Documents(windows.database, "window_summary", type(record)).write() as transaction:
        transaction.put("all", record)


@pytest.mark.parametrize("seed", range(3))
def test_the_summary_agrees_with_the_windows_however_they_come(windows, seed):
    chance = random.Random(seed)
    for _ in range(30):
        version, day, run = chance.choice([None, 1, 2]), chance.randint(1, 3), chance.randint(1, 2)
        put(windows, chance.choice("abcdef"), version=version, day=day, run=run)
        if chance.random() < 0.5:
            every = windows.in_order()
            own = [each for each in every if each.version == version]
            assert windows.latest(version) == (own[-1] if own else None)
            assert windows.summary().last_run == max(each.at for each in every)


def test_the_latest_window_is_the_only_one_that_is_parsed(windows, monkeypatch):
    for day, key in enumerate("abcdea"):
        put(windows, key, day=day % 5 + 1)
    parsed, parse = [], Window.model_validate_json
    monkeypatch.setattr(Window, "model_validate_json", lambda body: parsed.append(body) or parse(body))
    assert windows.latest(1).key == "e"
    assert len(parsed) == 1


def test_a_window_that_an_older_fairgate_added_is_found(windows):
    put(windows, "a")
    put(Documents(windows.database, "window", Window), "b", day=2)
    assert windows.latest(1).key == "b"


def test_a_summary_in_another_format_is_made_afresh(windows):
    class Later(Record):
        format: int = 2
        windows: int = 1

    put(windows, "a")
    put_summary(windows, Later())
    assert windows.latest(1).key == "a"


def test_verify_finds_and_mends_an_edited_summary(programme, windows):
    put(windows, "a")
    assert programme.verify().ok
    put_summary(windows, WindowSummary(windows=1))
    assert "summary of the monitored periods" in programme.verify().problems[0]
    assert programme.verify(repair=True).ok
    assert windows.latest(1).key == "a"
