"""An audit counts once, whatever a spreadsheet or a new export has done to it."""

import shutil

import numpy as np
import pandas as pd
import pytest

from fairgate.intake.ids import with_known_padding
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.overlap import find_near_repeat
from fairgate.intake.read import YEAR
from fairgate.ops.simulate import simulate_audits
from tests.audits.support import store, training_cases
from tests.support import ROOT, real_data
from tests.workspaces import WHY, configure, rows_by_year

AUDITS = simulate_audits(2020, 300)
BARE = AUDITS.assign(case_id=range(1, 301), occupation=AUDITS.index % 5)
PADDED = BARE.assign(case_id=BARE.case_id.map("{:04}".format), occupation=BARE.occupation.map("{:03}".format))
REWEIGHTED = AUDITS.assign(weight=AUDITS.weight * 1.01)


@pytest.mark.parametrize(
    ("ids", "known", "spelt"),
    [
        (["1", "2", "3"], ["001", "2"], ["001", "2", "3"]),
        (["7|1"], ["007|01"], ["007|01"]),
        (["1", "01"], ["1"], ["1", "01"]),
        (["1"], ["01", "1"], ["1"]),
        (["1"], ["01", "001"], [""]),
        (["1", "01"], ["001"], ["", ""]),
        (["A1"], ["A01"], ["A1"]),
    ],
)
def test_an_id_takes_the_zeros_of_the_one_case_that_it_can_be(ids, known, spelt):
    assert with_known_padding(pd.Series(ids), pd.Series(known)).fillna("").tolist() == spelt


@pytest.mark.parametrize("columns", [3, 5, 8, 12])
def test_rows_that_are_alike_by_chance_are_no_repeat(columns):
    generator = np.random.default_rng(columns)
    names = [f"c{number}" for number in range(columns)]
    for size in (5, 30, 400):
        new, stored = (
            pd.DataFrame(generator.integers(3, size=(rows, columns)), columns=names).assign(**{YEAR: 2020})
            for rows in (size, 600)
        )
        assert find_near_repeat(LazyFrame.of(new), LazyFrame.of(stored), names, least_share=0.02) is None


@pytest.mark.slow
class TestLeadingZeros:
    @pytest.mark.parametrize("files", [(PADDED, BARE), (BARE, PADDED)], ids=["lost", "gained"])
    def test_a_year_that_is_sent_again_counts_once(self, empty, files, tmp_path):
        store(empty, files[0])
        files[1].to_excel(tmp_path / "again.xlsx", index=False)
        assert store(empty, tmp_path / "again.xlsx").status == "duplicate"
        assert rows_by_year(empty) == {2020: 300}

    def test_an_overlap_counts_once_through_a_withdrawal_and_a_second_reading(self, empty):
        store(empty, PADDED[:200])
        assert store(empty, BARE[100:250]).repeated == 100
        store(empty, PADDED[150:])
        empty.withdraw(1, reason=WHY)
        configure(empty, data={"missing": ["none"]})
        store(empty, BARE[100:250])
        assert rows_by_year(empty) == {2020: 200}

    def test_a_correction_finds_its_audit(self, empty):
        store(empty, PADDED.assign(finding="No error"))
        corrections = BARE[:3].assign(finding="Overpayment")
        assert store(empty, corrections).status == "refused"
        assert store(empty, corrections, replace=True).replaced == 3
        cases = training_cases(empty)
        assert (len(cases), cases.labels.sum()) == (300, 3)

    def test_a_year_that_was_pasted_in_twice_is_refused(self, empty):
        result = store(empty, pd.concat([PADDED, BARE]))
        assert result.status == "refused"
        assert "300 rows (302, 303, 304, 305, 306, ...): the row is a copy" in result.problems[1]

    def test_different_cases_in_one_file_stay_apart(self, empty):
        assert store(empty, AUDITS[:2].assign(case_id=["01", "1"])).rows == 2
        assert rows_by_year(empty) == {2020: 2}


@pytest.mark.slow
class TestWithoutIds:
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, programme_at):
        programme = programme_at("empty", data={"id": None})
        store(programme, AUDITS)
        return programme

    @pytest.mark.parametrize("replace", [False, True])
    def test_a_year_whose_weights_moved_is_refused(self, programme, replace):
        result = store(programme, REWEIGHTED, replace=replace)
        assert "repeat stored rows in all but 'weight'" in result.problems[0]
        assert rows_by_year(programme) == {2020: 300}

    def test_so_is_a_part_of_it_among_new_audits_with_two_columns_changed(self, programme):
        changed = REWEIGHTED[:60].assign(employers=9)
        result = store(programme, pd.concat([changed, simulate_audits(2020, 200, seed=5)]))
        assert "'weight'" in result.problems[0]
        assert "'employers'" in result.problems[0]

    def test_other_audits_of_that_year_are_taken(self, programme):
        (result,) = programme.validate(simulate_audits(2020, 300, seed=5))
        assert result.status == "accepted"

    def test_audits_that_were_pending_may_be_finished(self, empty):
        configure(empty, data={"id": None})
        store(empty, AUDITS.assign(finding=AUDITS.finding.mask(AUDITS.index < 50, "pending")))
        assert store(empty, AUDITS[:50]).status == "accepted"
        assert rows_by_year(empty) == {2020: 300}


@pytest.mark.slow
def test_a_year_under_new_ids_is_refused(empty):
    store(empty, AUDITS)
    result = store(empty, REWEIGHTED.assign(case_id="new " + AUDITS.case_id))
    assert "in all but 'weight' under other ids" in result.problems[0]


@pytest.mark.slow
class TestOtherPeopleWhoseRowsAreAlike:
    """A census's children cannot be told from a partial repeat, so the refusal must give a way in."""

    @pytest.fixture(scope="class")
    @classmethod
    def files(cls):
        people = pd.read_csv(real_data("census/census_test.csv.gz"))
        people = people[people.year == 95].rename_axis("person").reset_index()
        earlier, later = people[:40_000], people[40_000:]
        return earlier, later[later.age < 15][:1000]

    @pytest.fixture
    def census(self, empty):
        shutil.copy(ROOT / "examples" / "census.yaml", empty.root / "fairgate.yaml")
        return configure(empty)

    def test_without_ids_they_go_in_as_the_refusal_says(self, census, files):
        earlier, children = files
        store(census, earlier)
        (problem,) = store(census, children).problems
        assert "alike by chance, withdraw the batches of 1995, and send their rows and these" in problem
        census.withdraw(1, reason=WHY)
        assert store(census, pd.concat(files)).status == "accepted"
        assert rows_by_year(census) == {1995: 41_000}

    def test_with_ids_they_go_in_as_the_refusal_says(self, census, files):
        earlier, children = files
        store(configure(census, data={"id": "person"}), earlier)
        (problem,) = store(census, children).problems
        assert "alike by chance, send them in one file with the stored audits of 1995" in problem
        assert store(census, pd.concat(files)).repeated == 40_000
        assert rows_by_year(census) == {1995: 41_000}
