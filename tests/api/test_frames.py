"""DataFrames wherever the API takes a file."""

import tempfile

import pandas as pd
import pytest

from fairgate.core.errors import DataError, UsageError
from fairgate.ops.simulate import simulate_audits
from tests.audits.support import training_cases
from tests.workspaces import add, configure, rows_by_year, save, sign, unaudited

pytestmark = pytest.mark.slow


@pytest.fixture
def temporary_folder(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


class TestAFrameOfAudits:
    @pytest.fixture(scope="class")
    @classmethod
    def audits(cls):
        return simulate_audits(2020, 300)

    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, programme_at, audits):
        """Given as an analyst might hold it: with dates, categories and the id for an index."""
        programme = programme_at("empty")
        typed = audits.astype({"key_week": "datetime64[ns]", "state": "category", "job_contacts": "Int64"})
        programme.ingest(typed.set_index("case_id"))
        return programme

    def test_is_stored(self, programme):
        assert rows_by_year(programme) == {2020: 300}

    def test_gives_the_rows_of_the_same_csv(self, programme, audits, empty):
        add(empty, audits)
        from_frame, from_file = training_cases(programme), training_cases(empty)
        pd.testing.assert_frame_equal(from_frame.features, from_file.features)
        pd.testing.assert_frame_equal(from_frame.groups, from_file.groups)
        assert list(from_frame.labels) == list(from_file.labels)
        assert list(from_frame.weights) == list(from_file.weights)

    def test_makes_the_same_csv_a_duplicate(self, programme, audits):
        (result,) = programme.validate(save(programme, audits))
        assert result.status == "duplicate"


def test_validating_a_frame_stores_nothing(empty, temporary_folder):
    (result,) = empty.validate(simulate_audits(2020, 100))
    assert result.rows == 100
    assert empty.record.entries() == []
    assert files_in(temporary_folder) == []


def test_the_names_in_a_mapping_choose_the_sources(empty, temporary_folder):
    configure(empty, sources={"own": {"files": "week_*", "constants": {"state": "NE"}}})
    frames = {"week_1": simulate_audits(2020, 100).drop(columns="state"), "other": simulate_audits(2021, 100)}
    batches = empty.ingest(frames)
    assert [each.source for each in batches] == ["own", None]
    assert list(batches.to_frame().status) == ["accepted", "accepted"]
    assert files_in(temporary_folder) == []


def test_a_call_that_fails_leaves_no_temporary_file(empty, temporary_folder):
    with pytest.raises(DataError):
        empty.retrain(caseload=unaudited(2023, 100))
    assert files_in(temporary_folder) == []


def test_two_columns_with_one_name_are_refused(empty):
    with pytest.raises(DataError, match="Rename or drop"):
        empty.validate(simulate_audits(2020, 10).rename(columns={"race": "sex"}))


@pytest.mark.parametrize("given", [7, {"name": [1, 2]}])
def test_what_is_no_table_is_refused(empty, given):
    with pytest.raises(UsageError, match="DataFrame"):
        empty.validate(given)


class TestAFrameOfCases:
    @pytest.fixture(scope="class")
    @classmethod
    def done(cls, programme_at, tmp_path_factory):
        programme, cases = programme_at("stored"), unaudited(2023, 2000)
        done = {"folder": tmp_path_factory.mktemp("temporary")}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tempfile, "tempdir", str(done["folder"]))
            done["decision"] = programme.retrain(year=2021, caseload=cases)
            sign(programme, 1)
            done["scores"] = programme.score(cases[::2], reasons=False)
            done["monitoring"] = programme.monitor(cases.assign(employers=None))
        return done

    def test_sets_the_cut_offs(self, done):
        assert done["decision"].workload.cases == 2000
        assert done["decision"].workload.flags["overpayment"] == 200

    def test_is_scored_under_its_own_index(self, done):
        assert list(done["scores"].index) == list(range(0, 2000, 2))

    def test_is_monitored(self, done):
        assert done["monitoring"].cases == 2000
        assert "employers" in [
            alert.subject for alert in done["monitoring"].alerts if alert.kind == "missing"
        ]

    def test_is_left_in_no_temporary_file(self, done):
        assert files_in(done["folder"]) == []


def test_an_id_in_the_index_is_not_also_a_column_of_the_scores(promoted):
    cases = simulate_audits(2023, 50).drop(columns="finding").set_index("case_id")
    scores = promoted.score(cases)
    assert scores.reset_index().case_id.tolist() == cases.index.tolist()
