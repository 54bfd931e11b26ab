"""How often a retrain with a champion and a caseload reads what it needs."""

import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest
import sqlalchemy as sa
from prefect.context import FlowRunContext

from tests.workspaces import add_years, save, unaudited


@dataclass
class Reads:
    files: Counter = field(default_factory=Counter)
    ledger_in_flow: int = 0
    ledger_outside: int = 0


@contextmanager
def counting_reads():
    """Count the files that Python opens, and the queries for the whole ledger."""
    reads = Reads()
    counting = True

    def on_event(event, arguments):
        if counting and event == "open":
            reads.files[str(arguments[0])] += 1

    def on_query(_connection, _cursor, statement, *_):
        if "FROM ledger" in statement and "ledger.number >=" not in statement:
            if FlowRunContext.get():
                reads.ledger_in_flow += 1
            else:
                reads.ledger_outside += 1

    sys.addaudithook(on_event)  # It cannot be removed, only silenced.
    sa.event.listen(sa.Engine, "before_cursor_execute", on_query)
    try:
        yield reads
    finally:
        counting = False
        sa.event.remove(sa.Engine, "before_cursor_execute", on_query)


@pytest.fixture(scope="module")
def programme(programme_at):
    return add_years(programme_at("promoted"), 2023)


@pytest.fixture(scope="module")
def caseload(programme):
    return save(programme, unaudited(2024, 3000))


@pytest.fixture(scope="module")
def reads(programme, caseload):
    with counting_reads() as reads:
        decision = programme.retrain(caseload=caseload)
    assert decision.champion.version == 1
    assert decision.workload.cases == 3000
    return reads


def test_each_file_of_rows_is_read_at_most_twice(programme, reads):
    counts = [reads.files[str(path)] for path in (programme.root / "store" / "rows").iterdir()]
    assert len(counts) == 4
    assert set(counts) <= {1, 2}


def test_the_caseload_is_read_once(caseload, reads):
    assert reads.files[caseload] == 1


def test_the_flow_replays_the_ledger_once(reads):
    assert reads.ledger_in_flow == 1


def test_the_call_around_the_flow_replays_the_ledger_once(reads):
    """It shares no state with the flow, which takes only paths, and has to say what the flow changed."""
    assert reads.ledger_outside == 1
