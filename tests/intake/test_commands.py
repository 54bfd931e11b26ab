"""Ordinary files that are awkward to read, as each command meets them."""

import os
from pathlib import Path

import pandas as pd
import pytest

import fairgate
from fairgate.ops.inbox import arrivals
from tests.audits.support import some_audits
from tests.intake.writers import write
from tests.scoring.support import month_of_cases
from tests.support import command
from tests.workspaces import save, state_of, workspace_of

AUDIT = {
    "name": "vendor",
    "audit": {"outcome": "finding", "prediction": "pred"},
    "classes": {"correct": {"values": ["ok"]}, "overpayment": {"values": ["over"], "effect": "adverse"}},
    "groups": {"sex": {"column": "sex", "reference": "M"}},
}
HEADER = ["finding", "pred", "sex"]
ROWS = [["ok", "ok", "M"], ["over", "over", "M"], ["ok", "over", "Á"], ["over", "ok", "Á"]]


@pytest.fixture(scope="module")
def plain():
    return fairgate.audit(pd.DataFrame(ROWS, columns=HEADER), AUDIT)


def with_total(frame):
    return pd.concat([frame.astype(object), pd.DataFrame({"case_id": ["Total"], "employers": [999]})])


def test_audit_reads_rows_that_end_in_a_delimiter(tmp_path, plain):
    assert fairgate.audit(write(tmp_path / "a.csv", [HEADER, *([*row, ""] for row in ROWS)]), AUDIT) == plain


def test_audit_reads_utf_8_in_an_old_stata_file(tmp_path, plain):
    assert fairgate.audit(write(tmp_path / "a.dta", [HEADER, *ROWS], version=13), AUDIT) == plain


def test_audit_leaves_a_total_out(tmp_path, plain):
    result = fairgate.audit(write(tmp_path / "a.xlsx", [HEADER, *ROWS, ["Total", 4]]), AUDIT)
    assert result.checks == plain.checks
    assert "Row 6 is a total, not a case, and was left out." in result.notes


def test_audit_says_why_no_row_is_left(tmp_path):
    with pytest.raises(fairgate.errors.DataError, match="more cells than the header"):
        fairgate.audit(write(tmp_path / "a.csv", [HEADER, *([*row, "x"] for row in ROWS)]), AUDIT)


def test_a_code_that_a_file_declares_as_missing_can_be_listed(tmp_path, plain):
    rows = [HEADER, *ROWS, ["9", "ok", "M"]]
    path = write(tmp_path / "a.sav", rows, missing_ranges={"finding": ["9"]})
    result = fairgate.audit(path, AUDIT | {"audit": AUDIT["audit"] | {"ignore": [9]}})
    assert result.checks == plain.checks


def test_init_says_that_a_file_has_no_feature(tmp_path):
    rows = [["id", "month", "finding"], [1, 202305, "ok"], [2, 202305, "over"]]
    done = command(tmp_path, "init", write(tmp_path / "a.csv", rows))
    assert done.code == 3
    assert "No column could be a feature" in done.err


@pytest.mark.slow
def test_ingest_takes_a_file_with_a_total_and_a_name_that_is_not_utf_8(empty, monkeypatch):
    monkeypatch.setenv("FAIRGATE_SETTLE_SECONDS", "0")
    inbox = empty.root / "inbox" / "audits"
    inbox.mkdir(parents=True)
    path = Path(save(empty, with_total(some_audits()))).rename(inbox / os.fsdecode(b"\xe5r.csv"))
    (arrival,) = arrivals(workspace_of(empty), "ingest")
    assert arrival.model_dump_json()
    done = command(empty.root, "ingest", path)
    assert done.code == 0
    assert "Row 502 is a total" in done.out
    batch = state_of(empty).batches[1]
    assert batch.file == "%E5r.csv"
    assert batch.rows == 500
    assert batch.quarantined == 0


@pytest.mark.slow
def test_score_takes_such_a_file_too(promoted):
    cases = month_of_cases()
    path = Path(save(promoted, with_total(cases), os.fsdecode(b"m\xe5nad.csv")))
    result = promoted.score(path, out=path.with_name("out.csv"))
    with pytest.raises(fairgate.errors.UsageError, match="is the file of cases"):
        promoted.score(path, out=path)
    assert pd.read_csv(result.out).case_id.tolist() == cases.case_id.tolist()
    assert f"Row {len(cases) + 2} is a total, not a case, and was left out." in result.warnings
