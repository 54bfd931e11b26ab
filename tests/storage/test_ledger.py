"""What spares a long ledger from being parsed again must notice all that a full replay does."""

import hashlib
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from fairgate.errors import RecordError
from fairgate.storage.events import (
    FAIRGATE,
    Entry,
    HoldPlaced,
    HoldReleased,
    ScoringResumed,
    ScoringSuspended,
    YearClosed,
)
from fairgate.storage.files import FileStore
from fairgate.storage.ledger import Head, list_heads, mark_head, replay
from tests.site.support import client_for
from tests.workspaces import WHY, configure, state_of, workspace_of


@pytest.fixture
def programme(tmp_path):
    return configure(tmp_path / "programme")


@pytest.fixture
def parsed(monkeypatch):
    """The text of each entry that is parsed from now on."""
    bodies, parse = [], Entry.model_validate_json
    monkeypatch.setattr(Entry, "model_validate_json", lambda body: bodies.append(body) or parse(body))
    return bodies


def add_entries(programme, count):
    workspace = workspace_of(programme)
    for _ in range(count):
        with workspace.transaction() as ledger:
            ledger.append(YearClosed(year=2020, reason=WHY), FAIRGATE)


def edit(programme, script):
    with closing(sqlite3.connect(programme.root / "store" / "records.db")) as connection:
        connection.create_function("sha", 1, lambda text: hashlib.sha256(text.encode()).hexdigest())
        connection.executescript(script)


def random_event(state, chance):
    events = [
        ScoringSuspended(version=1, reason=WHY),
        HoldPlaced(hold=len(state.entries), reason=WHY, years=(2020,), cases=0, ids=None),
        *(ScoringResumed(version=1, reason=WHY, lifts=(number,)) for number in state.suspensions),
        *(HoldReleased(hold=number, reason=WHY) for number in state.holds),
    ]
    return chance.choice(events)


@pytest.mark.parametrize("seed", range(3))
def test_the_state_is_that_of_a_full_replay_among_copies_that_part_ways(programme, tmp_path, seed):
    chance, programmes, seen = random.Random(seed), [programme], []
    for step in range(25):
        workspace = workspace_of(chance.choice(programmes))
        with workspace.transaction() as ledger:
            for _ in range(chance.randrange(3)):
                ledger.append(random_event(ledger.state, chance), FAIRGATE)
        if chance.random() < 0.15:
            programmes.append(configure(shutil.copytree(workspace.root, tmp_path / str(step))))
        other = workspace_of(chance.choice(programmes))
        seen.append((other.state(), other.ledger.links()))
    # Compared last, so that a later entry that changed an earlier state would show.
    assert all(state == replay(links) for state, links in seen)


def test_a_process_parses_only_the_entries_that_are_new_to_it(programme, parsed):
    add_entries(programme, 10)
    state_of(programme)
    add_entries(programme, 2)
    parsed.clear()
    assert len(state_of(programme).entries) == 12
    assert len(parsed) == 2


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("UPDATE ledger SET body = replace(body, '2020', '2021') WHERE number = 2", "entry 2 was edited"),
        ("UPDATE ledger SET hash = sha(hash) WHERE number = 2", "entry 2 was edited"),
        ("UPDATE ledger SET body = body || ' ', hash = sha(body || ' ') WHERE number = 2", "does not follow"),
        ("UPDATE ledger SET body = body || ' ', hash = sha(body || ' ') WHERE number = 5", "rewritten"),
        ("DELETE FROM ledger WHERE number = 2", "entry 2 was removed"),
        ("DELETE FROM ledger WHERE number = 5", "cut off"),
        ("DELETE FROM ledger", "cut off"),
    ],
)
def test_a_change_is_noticed_by_a_process_that_has_read_the_ledger_before(programme, script, cause):
    add_entries(programme, 5)
    state_of(programme)
    edit(programme, script)
    with pytest.raises(RecordError, match=cause):
        programme.service()


def test_the_running_site_checks_the_whole_ledger_once_for_each_page(promoted, parsed, monkeypatch):
    site = client_for(promoted, "viewer")
    assert site.get("/").status_code == 200
    checks = []
    monkeypatch.setattr(
        "fairgate.storage.ledger.list_heads", lambda files: checks.append(1) or list_heads(files)
    )
    parsed.clear()
    assert site.get("/").status_code == 200
    assert len(checks) == 1
    assert parsed == []
    edit(promoted, "UPDATE ledger SET body = body || ' ' WHERE number = 1")
    assert site.get("/").status_code == 503


@pytest.fixture
def thinned(programme, monkeypatch):
    """Forty entries, with marks thinned by fours in place of hundreds."""
    monkeypatch.setattr("fairgate.storage.ledger._HEADS_KEPT", 4)
    add_entries(programme, 40)
    return programme


def marks(programme):
    return [head.number for head in list_heads(workspace_of(programme).files)]


def test_old_marks_are_thinned_and_the_newest_stay(thinned):
    assert {*range(3, 40, 4), 37, 38, 39, 40} <= set(marks(thinned))
    assert len(marks(thinned)) < 18


def test_a_write_lists_no_marks_while_they_are_few(programme, monkeypatch):
    add_entries(programme, 1)
    listings, names = [], FileStore.names
    monkeypatch.setattr(FileStore, "names", lambda *args: listings.append(1) or names(*args))
    add_entries(programme, 5)
    assert len(listings) == 1  # To check the chain.


def test_marks_that_were_never_thinned_go_at_the_next_write(thinned):
    workspace = workspace_of(thinned)
    state = workspace.state()
    for number in range(1, 41):
        (workspace.store / "heads" / Head(number, state.hash_at(number)).name).touch()
    add_entries(thinned, 1)
    assert len(marks(thinned)) < 18


@pytest.mark.parametrize("left", [0, 1, 18, 39])
def test_a_database_from_any_earlier_backup_is_noticed_after_thinning(thinned, left):
    edit(thinned, f"DELETE FROM ledger WHERE number > {left}")
    with pytest.raises(RecordError, match="cut off"):
        thinned.service()


def test_a_mark_that_is_not_on_the_chain_is_never_thinned_away(thinned):
    workspace = workspace_of(thinned)
    state = workspace.state()
    (workspace.store / "heads" / Head(1, "f" * 64).name).touch()
    for number in range(1, 41):
        (workspace.store / "heads" / Head(number, state.hash_at(number)).name).touch()
    mark_head(workspace.files, state, len(marks(thinned)))
    assert len(marks(thinned)) < 18
    with pytest.raises(RecordError, match="entry 1 is not as the store saw it"):
        thinned.service()
