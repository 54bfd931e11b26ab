import hashlib
import shutil
import sqlite3
from contextlib import closing

import pytest

from fairgate.core.errors import UsageError
from fairgate.ops.simulate import simulate_audits
from tests.workspaces import WHY, add, state_of

REHASHED = "UPDATE ledger SET body = body || ' ', hash = sha(body || ' ')"


def entry_numbers(programme):
    state = state_of(programme)
    signed = state.signature_of(1).number
    return {"signed": signed, "next": signed + 1, "last": len(state.entries)}


def edit_ledger(programme, script):
    script = script.format(**entry_numbers(programme))
    with closing(sqlite3.connect(programme.root / "store" / "records.db")) as connection:
        connection.create_function("sha", 1, lambda text: hashlib.sha256(text.encode()).hexdigest())
        connection.executescript(script)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (
            "UPDATE ledger SET body = replace(body, 'Read and', 'Not') WHERE number = {signed}",
            "entry {signed} was edited",
        ),
        (REHASHED + " WHERE number = {signed}", "entry {next} does not follow"),
        (REHASHED + " WHERE number = {last}", "rewritten"),
        ("DELETE FROM ledger WHERE number = 2", "entry 2 was removed"),
        (
            "UPDATE ledger SET number = -number WHERE number < 3; "
            "UPDATE ledger SET number = 3 + number WHERE number < 0",
            "was moved",
        ),
        ("DELETE FROM ledger WHERE number > {signed}", "cut off"),
    ],
    ids=["edited", "rehashed", "last rehashed", "removed", "moved", "cut off"],
)
def test_a_changed_ledger_is_found(succeeded, script, cause):
    cause = cause.format(**entry_numbers(succeeded))
    edit_ledger(succeeded, script)
    assert cause in succeeded.verify().problems[0]


def cut_off_with_its_marks(programme):
    edit_ledger(programme, "DELETE FROM ledger WHERE number > {signed}")
    shutil.rmtree(programme.root / "store" / "heads")


def test_a_tail_cut_off_with_its_marks_is_found_by_a_written_head_and_by_mlflow(succeeded):
    head = succeeded.record.head()
    cut_off_with_its_marks(succeeded)
    by_copy, by_mlflow = succeeded.verify(head=head).problems
    assert "your copy" in by_copy
    assert "MLflow" in by_mlflow


def test_a_repair_does_not_hide_a_cut_off_tail(succeeded):
    cut_off_with_its_marks(succeeded)
    assert not succeeded.verify(repair=True).ok


@pytest.mark.parametrize("folder", ["reports", "models", "rows", "evidence", "policies"])
def test_an_altered_file_is_found(succeeded, folder):
    path = sorted((succeeded.root / "store" / folder).iterdir())[-1]
    path.write_bytes(path.read_bytes() + b" ")
    (problem,) = succeeded.verify().problems
    assert problem.startswith(f"{path} was altered")


def test_replay_uses_the_rows_of_the_time(succeeded):
    add(succeeded, simulate_audits(2023, 4000)[:900].assign(finding="No error"), replace=True)
    succeeded.withdraw(4, reason=WHY)
    result = succeeded.verify(replay=2)
    assert result.problems == []
    assert (
        result.notes[-1] == "The stored rows and model of version 2 give the same checks and verdict: pass."
    )


def test_a_head_may_be_copied_with_spaces_and_in_capitals(stored):
    result = stored.verify(head=f" {stored.verify().head.upper()}")
    assert result.ok
    assert "entry 3" in result.notes[0]


def test_a_head_that_was_copied_short_is_not_taken_for_tampering(stored):
    with pytest.raises(UsageError, match="all 64 characters"):
        stored.verify(head=stored.record.head()[:12])
