"""How a file's rows repeat, correct or add to those that are stored."""

import pandas as pd
import pytest

from tests.audits.support import some_audits, training_cases
from tests.workspaces import WHY, add, add_each, configure, copy_of, rows_by_year, save

SOURCES = {
    "own": {"files": "week_*", "constants": {"state": "NE"}},
    "national": {"files": "national_*", "repeats": {"source": "own", "where": {"state": "NE"}}},
}


def without_errors():
    return some_audits().assign(finding="No error")


@pytest.fixture(scope="module")
def first_batch(programme_at):
    programme = programme_at("empty")
    add(programme, without_errors()[:400])
    return programme


@pytest.fixture
def programme(first_batch, tmp_path):
    """The first 400 of the 500 audits are stored, none with an error."""
    return copy_of(first_batch, tmp_path / "programme")


def test_the_same_audits_again_change_nothing(programme):
    audits = without_errors()[:400]
    resaved = audits[::-1].assign(finding="NO ERROR", sex=audits.sex.str.lower(), note="x")
    copy, rewritten = add_each(programme, audits, resaved)
    assert copy.status == "duplicate"
    assert rewritten.status == "duplicate"
    assert len(programme.record.entries()) == 1


def test_an_overlap_counts_once_and_survives_a_withdrawal(programme):
    assert add(programme, without_errors()[300:]).repeated == 100
    assert rows_by_year(programme) == {2020: 500}
    programme.withdraw(1, reason=WHY)
    assert rows_by_year(programme) == {2020: 200}


def test_a_correction_is_refused_without_replace(programme):
    result = add(programme, some_audits()[:3].assign(finding="Overpayment"))
    assert result.status == "refused"
    assert result.problems[1].startswith("3 rows (2, 3, 4): 'finding' differs")


def test_a_correction_takes_the_place_of_the_stored_audit(programme):
    assert add(programme, some_audits()[:3].assign(finding="Overpayment"), replace=True).replaced == 3
    cases = training_cases(programme)
    assert cases.labels.sum() == 3
    assert len(cases) == 400


def test_a_conflict_that_was_quarantined_can_be_replaced_later(programme):
    audits = without_errors()
    audits.loc[0, "finding"] = "Overpayment"
    assert add(programme, audits).quarantined == 1
    assert training_cases(programme).labels.sum() == 0
    add(programme, audits)
    # Nobody reads the output of a scheduled run.
    (alert,) = programme.alerts.open()
    assert (alert.kind, alert.severity) == ("data_refused", "warning")
    assert "ingest --replace" in alert.message

    assert add(programme, audits, replace=True).replaced == 1
    assert programme.alerts.open() == ()
    assert training_cases(programme).labels.sum() == 1
    assert len(training_cases(programme)) == 500


class TestPendingAudits:
    @pytest.fixture(scope="class")
    @classmethod
    def steps(cls, programme_at):
        """Each file's result and the year after it: 50 are pending, finish, and are then sent as pending."""
        programme, audits = programme_at("empty"), some_audits()
        early = audits.assign(finding=audits.finding.mask(audits.index < 50, "Pending"))
        files = {"early": early[:400], "finished": audits[:50], "stale": early}
        return {name: (add(programme, frame), programme.status().years[0]) for name, frame in files.items()}

    def test_are_held_out(self, steps):
        result, year = steps["early"]
        assert result.pending == 50
        assert year.rows == 350

    def test_are_replaced_when_they_finish(self, steps):
        result, year = steps["finished"]
        assert result.replaced == 50
        assert year.rows == 400

    def test_do_not_undo_a_finished_audit(self, steps):
        _, year = steps["stale"]
        assert year.rows == 500
        assert year.pending == 0


class TestWithoutIds:
    @pytest.fixture(scope="class")
    @classmethod
    def results(cls, programme_at):
        programme, audits = programme_at("empty", data={"id": None}), some_audits()
        return add_each(programme, pd.concat([audits[:300], audits[:5]]), audits[200:], audits[300:])

    def test_equal_rows_are_different_people(self, results):
        assert results[0].rows == 305

    def test_a_re_export_is_refused(self, results):
        assert results[1].status == "refused"
        assert "`data.id`" in results[1].problems[0]

    def test_other_rows_are_accepted(self, results):
        assert results[2].status == "accepted"


def test_a_file_of_no_source_is_refused_where_it_could_count_twice(empty, audits):
    configure(empty, sources=SOURCES)
    own = audits[audits.state == "NE"]
    national, stray = empty.ingest([save(empty, audits, "national_2020.csv"), save(empty, own, "ne.csv")])
    assert national.source == "national"
    assert stray.status == "refused"
    assert "own: week_*; national: national_*" in stray.problems[0]
    assert rows_by_year(empty) == {2020: 500}
