"""Mending a file: every bad row is listed, goes back in once corrected, and falls under a purge."""

import io
import json
from datetime import date
from pathlib import Path

import pandas as pd
import pytest

from fairgate.intake.quarantine import quarantine_keys, read_quarantine
from fairgate.intake.read import ID
from fairgate.ops.simulate import simulate_audits
from tests.audits.support import some_audits, store
from tests.markers import MARKER, files_holding
from tests.workspaces import WHY, add, configure, rows_by_year, save, state_of, workspace_of

pytestmark = pytest.mark.slow


def quarantine_of(result):
    return read_quarantine(Path(result.quarantine_file).read_bytes())


def stored_rows(programme, batch):
    return workspace_of(programme).snapshot().rows(state_of(programme).batches[batch].stored)


def with_lines(programme, frame, *lines):
    path = Path(save(programme, frame, "broken.csv"))
    path.write_text(path.read_text() + "".join(f"{line}\n" for line in lines))
    return path


def line_of(row):
    return row.to_csv(index=False, header=False).strip()


class TestTheWholeListOfFaults:
    ROWS = ", ".join(map(str, range(2, 427, 5)))

    @pytest.fixture
    def spoilt(self, audits):
        audits.loc[0:420:5, "employers"] = "secret"
        return audits

    def test_is_in_a_refused_files_report(self, empty, spoilt):
        report = Path(add(empty, spoilt).report).read_text(encoding="utf-8")
        assert self.ROWS in report
        assert "secret" not in report

    def test_is_printed_by_validate(self, empty, spoilt):
        results = empty.validate(save(empty, spoilt))
        assert self.ROWS in str(results)
        assert results[0].faults[0].count == 85

    def test_has_the_rows_of_an_unknown_group(self, empty, audits):
        audits.loc[100:299, "sex"] = "X"
        assert store(empty, audits).faults[0].rows == "102-301"


class TestAQuarantineFile:
    def test_gives_reasons_as_sentences_and_guards_only_the_cells(self, empty, audits):
        audits.loc[0, ["employers", "occupation"]] = ["=1+1", "'2"]
        rows = quarantine_of(store(empty, with_lines(empty, audits, "cut,off")))
        assert rows.reason[0].startswith("The row's 'employers' is not a number")
        assert rows.reason[1].startswith("The row has ")
        assert rows.employers[0] == "'=1+1"
        assert rows.occupation[0] == "''2"

    def test_holds_the_rows_as_sent_and_goes_back_in(self, empty, audits):
        audits.loc[0, ["case_id", "occupation", "sex"]] = ["-A7", "=1+1", " f"]
        sent = audits.copy()
        sent.loc[[0, 1], "employers"] = "many"
        rows = quarantine_of(store(empty, sent))
        assert rows.key_week.tolist() == audits.key_week[:2].astype("str").tolist()
        assert rows.sex[0] == " f"
        assert store(empty, rows).status == "refused"

        result = store(empty, rows.assign(employers=audits.employers[:2]))
        assert (result.rows, result.notes) == (2, ())
        assert store(empty, audits).status == "duplicate"

    def test_is_read_as_its_source_was_under_any_name(self, empty, audits, tmp_path):
        own = {
            "files": "week_*",
            "encoding": "utf-16",
            "constants": {"state": "NE"},
            "aliases": {"finding": "reason"},
            "codes": {"sex": {"M": "F", "F": "M"}},
        }
        national = {"files": "national_*", "repeats": {"source": "own", "where": {"state": "NE"}}}
        configure(empty, sources={"own": own, "national": national})
        sent = audits.drop(columns="state").rename(columns={"finding": "reason"})
        sent = sent.assign(key_week=pd.to_datetime(sent.key_week).dt.strftime("%d/%m/%Y"), weight="2,5")
        sent.loc[0, ["key_week", "weight", "sex", "occupation", "reason"]] = [
            "01/02/2020",
            "1,234",
            "M",
            "é",
            "?",
        ]
        sent.infer_objects().to_csv(
            tmp_path / "week_1.csv", sep=";", decimal=",", index=False, encoding="utf-16"
        )
        rows = quarantine_of(store(empty, tmp_path / "week_1.csv"))

        assert store(empty, rows.assign(finding="No error"), "mended.csv").source == "own"
        (row,) = stored_rows(empty, 2).to_dict("records")
        assert row["@period"] == pd.Timestamp("2020-02-01")
        assert [row[name] for name in ("weight", "sex", "occupation", "state")] == [1.234, "F", "é", "NE"]

    @pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
    def test_keeps_the_numbers_of_a_typed_file(self, empty, suffix, tmp_path):
        configure(empty, data={"decimal": "comma"})
        audits = simulate_audits(2020, 100).assign(weight=1.234)
        audits["key_week"] = pd.to_datetime(audits.key_week)
        sent, path = (
            audits.assign(finding=audits.finding.mask(audits.index == 0, "?")),
            tmp_path / f"a.{suffix}",
        )
        (sent.to_excel if suffix == "xlsx" else sent.to_parquet)(path, index=False)
        store(empty, quarantine_of(store(empty, path)).assign(finding="No error"))
        (row,) = stored_rows(empty, 2).to_dict("records")
        assert (row["weight"], row["@period"]) == (1.234, audits.key_week[0])

    def test_takes_a_broken_row_back_only_once_it_was_checked(self, empty, audits):
        rows = quarantine_of(store(empty, with_lines(empty, audits[1:], line_of(audits[:1]) + ",stray")))
        assert "'quarantine_line' is not empty" in store(empty, rows).problems[1]
        assert store(empty, rows.assign(quarantine_line="")).rows == 1
        assert store(empty, audits).status == "duplicate"

    def test_does_not_let_a_mistyped_weight_in(self, empty, audits):
        audits.loc[0, "weight"] = 3e9
        assert "over 30 times" in store(empty, quarantine_of(store(empty, audits))).problems[1]

    def test_is_not_refused_for_what_a_whole_file_must_meet(self, empty, audits):
        own = {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 100}}
        (empty.root / "expectations").mkdir()
        (empty.root / "expectations/own.json").write_text(json.dumps({"expectations": [own]}))
        audits.loc[0, "finding"] = "?"
        assert store(empty, quarantine_of(store(empty, audits)).assign(finding="No error")).rows == 1


@pytest.mark.parametrize("id_at", [0, 3])
def test_a_purge_of_a_short_id_spares_the_broken_rows_of_others(empty, id_at):
    audits = simulate_audits(2020, 1500).drop(columns="case_id").assign(employers=1)
    audits.insert(id_at, "case_id", range(1, 1501))
    broken = [line_of(audits[at : at + 1]) + ",1" for at in range(21)]
    store(empty, with_lines(empty, audits[21:], *broken))
    assert empty.purge(ids=["1"], reason=WHY).erased_from == {"quarantine": 1}
    assert empty.purge(ids=["2"], reason=WHY).erased_from == {"quarantine": 1}


def test_a_long_id_is_found_anywhere_in_a_broken_row(empty, audits):
    store(empty, with_lines(empty, audits, f"A1,2020-05-01,{MARKER},x"))
    empty.purge(ids=[MARKER], reason=WHY)
    assert files_holding(empty.root) == []


def test_any_cell_may_be_the_id_in_an_older_quarantine_file():
    older = pd.read_csv(io.StringIO('row,reason,@year,@id,@text\n2,cut,,,"x,7"'), dtype="str").fillna("")
    assert "7" in set(quarantine_keys(older, id_parts=1)[ID])


def spoil_a_cell(programme, row, others):
    return pd.concat([others, row.assign(employers="many")])


def spoil_the_date(programme, row, others):
    return pd.concat([others, row.assign(key_week="soon")])


def break_the_row(programme, row, others):
    return with_lines(programme, others, line_of(row) + ",stray")


@pytest.mark.parametrize("spoil", [spoil_a_cell, spoil_the_date, break_the_row])
@pytest.mark.parametrize(
    "selection", [{"ids": [MARKER]}, {"before": date(2020, 3, 1)}], ids=["by id", "by age"]
)
def test_a_purged_row_leaves_the_quarantine_and_does_not_come_back(empty, spoil, selection):
    audits = some_audits()
    row = audits[:1].assign(case_id=MARKER, occupation=MARKER, key_week="2020-01-05")
    kept_by_the_user = quarantine_of(store(empty, spoil(empty, row, audits[1:400])))
    assert files_holding(empty.root)
    empty.purge(**selection, reason=WHY)
    assert files_holding(empty.root) == []

    assert store(empty, spoil(empty, row, audits[1:])).status == "accepted"
    assert files_holding(empty.root) == []

    before = rows_by_year(empty)
    mended = kept_by_the_user.assign(employers=1, key_week="2020-01-05", quarantine_line="")
    assert store(empty, mended).erased == 1
    assert rows_by_year(empty) == before
    assert files_holding(empty.root) == []
    assert empty.verify().problems == []


def test_a_purge_by_age_spares_a_newer_quarantined_row(empty, audits):
    audits.loc[[0, 1], ["employers", "key_week"]] = [["many", "2020-01-05"], ["many", "2020-09-05"]]
    store(
        empty, with_lines(empty, audits[:-1], line_of(audits[-1:].assign(key_week="2020-09-05")) + ",stray")
    )
    assert empty.purge(before=date(2020, 3, 1), reason=WHY).erased_from["quarantine"] == 1
