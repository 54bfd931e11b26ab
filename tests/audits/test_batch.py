"""What becomes of a file's bad rows, and of a bad file."""

import json
from pathlib import Path

import pandas as pd
import pytest

from fairgate.audits import batch
from fairgate.core.errors import ConfigError
from tests.audits.support import some_audits
from tests.workspaces import add, add_each, configure, rows_by_year, save, state_of, workspace_of


class TestAFileWithAFewBadRows:
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, programme_at):
        return programme_at("empty")

    @pytest.fixture(scope="class")
    @classmethod
    def result(cls, programme):
        audits = some_audits()
        audits.loc[0, "finding"] = "=secret()"
        audits.loc[1, "weight"] = 0
        audits.loc[2, "key_week"] = "secret"
        audits.loc[3, "employers"] = "secret"
        audits.loc[4, "case_id"] = None
        audits.loc[5, "case_id"] = audits.case_id[6]
        return add(programme, pd.concat([audits, audits[-1:]]))

    @pytest.fixture
    def quarantine(self, result):
        return pd.read_csv(result.quarantine_file).set_index("row")

    def test_is_accepted_and_each_row_is_accounted_for(self, result):
        assert result.status == "accepted"
        assert result.rows_read == 501
        assert result.rows == 493
        assert result.quarantined == 8

    def test_has_its_good_rows_stored(self, programme, result):
        assert rows_by_year(programme) == {2020: 493}

    def test_has_its_bad_rows_quarantined_by_line_with_a_reason(self, quarantine):
        assert list(quarantine.index) == [2, 3, 4, 5, 6, 7, 8, 502]
        assert "unknown outcome" in quarantine.reason[2]

    def test_keeps_unreadable_values_in_the_quarantine(self, quarantine):
        assert quarantine.key_week[4] == "secret"
        assert quarantine.employers[5] == "secret"

    def test_puts_no_formula_in_the_quarantine(self, quarantine):
        assert quarantine.finding[2] == "'=secret()"

    def test_has_no_value_quoted_in_its_result_or_report(self, result):
        assert "secret" not in result.model_dump_json()
        assert "secret" not in Path(result.report).read_text()


SPOILT = {
    "11 of its 500 rows are bad": lambda frame: frame.assign(
        finding=frame.finding.mask(frame.index < 11, "Fraud")
    ),
    "lacks the column 'state'": lambda frame: frame.drop(columns="state"),
    "'employers' is blank in more than 99%": lambda frame: frame.assign(employers=None),
    "Row 5: 'sex' has a value": lambda frame: frame.assign(sex=frame.sex.mask(frame.index == 3, "X")),
    "header but no rows": lambda frame: frame[:0],
}


class TestABadFile:
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, programme_at):
        return programme_at("empty")

    @pytest.fixture(scope="class")
    @classmethod
    def results(cls, programme):
        frames = [spoil(some_audits()) for spoil in SPOILT.values()]
        return dict(zip(SPOILT, add_each(programme, *frames), strict=True))

    @pytest.mark.parametrize("cause", SPOILT)
    def test_is_refused_with_its_cause(self, results, cause):
        assert results[cause].status == "refused"
        assert results[cause].rows == 0
        assert cause in " ".join(results[cause].problems)

    def test_leaves_nothing_stored(self, programme, results):
        assert programme.record.entries() == []
        assert workspace_of(programme).files.names("rows") == []
        assert workspace_of(programme).files.names("quarantine") == []


def test_validate_leaves_no_trace(empty, audits):
    (result,) = empty.validate(save(empty, audits))
    assert result.rows == 500
    assert [path.name for path in empty.root.iterdir()] == ["fairgate.yaml"]


def test_a_cut_off_last_row_is_quarantined(empty, audits):
    path = Path(save(empty, audits))
    path.write_text(path.read_text()[:-30])
    (result,) = empty.validate(path)
    assert result.rows == 499
    assert result.quarantined == 1
    (problem,) = result.problems
    assert problem.startswith("Row 501:")
    assert "cut off" in problem


def test_a_date_before_the_first_tolerance_is_one_bad_row(empty, audits):
    configure(empty, data={"amount": "amount", "tolerance": {2015: 25}})
    audits.loc[3, "key_week"] = "2002-01-05"
    (result,) = empty.validate(save(empty, audits))
    assert result.rows == 499
    (problem,) = result.problems
    assert problem.startswith("Row 5: 'key_week' is before 2015")


def test_a_file_that_changes_while_it_is_read_is_refused(empty, audits, monkeypatch):
    read_chunks = batch.read_chunks

    def still_uploading(source, *settings):
        yield from read_chunks(source, *settings)
        Path(source).write_text(Path(source).read_text().replace("Quit", "Left"))

    monkeypatch.setattr(batch, "read_chunks", still_uploading)
    result = add(empty, audits)
    assert result.status == "refused"
    assert "changed while it was being read" in result.problems[0]


def write_suite(programme, suite):
    path = programme.root / "expectations" / "own.json"
    path.parent.mkdir()
    path.write_text(json.dumps(suite))


def test_users_can_extend_the_saved_suite(empty, audits):
    add(empty, audits[:10])
    suite = json.loads(workspace_of(empty).files.get(state_of(empty).batches[1].suite))
    own = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "age", "max_value": 120}}
    suite["expectations"].append(own)
    write_suite(empty, suite)
    audits.loc[20, "age"] = 999
    (result,) = empty.validate(save(empty, audits[10:]))
    assert result.quarantined == 1
    assert result.problems == ("Row 12: 'age' does not meet expect_column_values_to_be_between.",)


def test_an_own_expectation_of_a_whole_column_refuses_the_file(empty, audits):
    own = {"type": "expect_column_mean_to_be_between", "kwargs": {"column": "weight", "max_value": 1}}
    write_suite(empty, {"expectations": [own]})
    (result,) = empty.validate(save(empty, audits))
    assert result.status == "refused"


def test_an_unknown_expectation_names_its_file(empty, audits):
    write_suite(empty, {"expectations": [{"type": "expect_miracles", "kwargs": {}}]})
    with pytest.raises(ConfigError, match=r"own\.json"):
        add(empty, audits)


def test_a_row_with_two_faults_is_listed_under_both_and_the_report_names_the_quarantine_file(empty, page):
    audits = some_audits()
    audits.loc[0, ["employers", "finding"]] = ["many", "Unheard of"]
    audits.loc[1, ["key_week", "weight"]] = ["soon", 0]
    audits.loc[2, "weight"] = "heavy"
    result = add(empty, audits)
    listed = sorted((each.rows, each.fault.split("'")[1]) for each in result.faults)
    assert listed == [
        ("2", "employers"),
        ("2", "finding"),
        ("3", "key_week"),
        ("3", "weight"),
        ("4", "weight"),
    ]
    assert result.quarantined == 3
    assert "unknown outcome" in pd.read_csv(result.quarantine_file).reason[0]
    page.goto(Path(result.report).as_uri())
    named = page.locator(".verdict code").first.inner_text()
    assert (empty.root / "store" / named).samefile(result.quarantine_file)
