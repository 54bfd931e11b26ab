"""What a purge has erased stays erased, whichever file brings it back."""

from datetime import date, timedelta

import pandas as pd
import pytest

from fairgate.audits.batch import Batch
from fairgate.audits.erasures import ErasedIds, Erasures
from fairgate.audits.ingest import store_batch
from fairgate.core.clock import today
from fairgate.core.errors import DataError, UsageError
from fairgate.intake.read import ID, YEAR
from fairgate.ops.simulate import simulate_audits
from fairgate.storage.data_events import Purged
from fairgate.storage.events import FAIRGATE, Actor
from tests.audits.support import store
from tests.markers import MARKER, files_holding
from tests.workspaces import WHY, add, configure, copy_of, rows_by_year, save, unaudited, workspace_of

NO_IDS = pd.Series([], dtype="str")
BY_ID = {"ids": [MARKER]}
BY_AGE = {"before": date(2020, 2, 1)}


def planted(frame, day="2020-01-05"):
    """Only the first case is of January, and only it has the marker."""
    frame = frame[frame.key_week.astype("str").str[5:7] != "01"].reset_index(drop=True).astype(object)
    frame.loc[0, ["case_id", "occupation", "key_week"]] = [MARKER, MARKER, day]
    return frame


@pytest.fixture
def audits():
    return planted(simulate_audits(2020, 300))


def left_out(programme, *keys):
    return Erasures(workspace_of(programme).snapshot()).covers(pd.DataFrame(keys, columns=[ID, YEAR])).sum()


def test_stored_hashes_keep_their_meaning():
    """A library that hashed otherwise would let every erased person back in."""
    erased = ErasedIds(key="0123456789abcdef").adding(any_spelling=pd.Series(["007"]), one_spelling=NO_IDS)
    assert erased.any_spelling == (6812867242375209492,)


@pytest.mark.slow
@pytest.mark.parametrize("selection", [BY_ID, BY_AGE], ids=["by id", "by age"])
class TestAPurgedAudit:
    @pytest.fixture
    def programme(self, empty, audits, selection):
        store(empty, audits[:200])
        assert files_holding(empty.root)
        empty.purge(**selection, reason=WHY)
        return empty

    def test_does_not_come_back_in_a_cumulative_export(self, programme, audits):
        result = store(programme, audits)
        assert result.erased == 1
        assert result.rows + result.erased == result.rows_read
        assert any(note.startswith("1 row of audits.csv was left out") for note in result.notes)
        assert files_holding(programme.root) == []

    def test_does_not_come_back_when_its_batch_is_withdrawn_and_sent_again(self, programme, audits):
        programme.withdraw(1, reason=WHY)
        assert store(programme, audits[:200]).rows == 199
        assert files_holding(programme.root) == []

    def test_does_not_come_back_when_its_file_is_read_for_a_new_feature(self, programme, audits):
        configure(programme, features={"numeric": [*workspace_of(programme).config.features.numeric, "age"]})
        assert store(programme, audits[:200]).rows == 199
        assert files_holding(programme.root) == []

    def test_does_not_come_back_as_a_bad_row(self, programme, audits):
        audits.loc[[0, 250], "employers"] = "many"
        assert store(programme, audits).quarantined == 1
        assert files_holding(programme.root) == []

    def test_is_nothing_new_on_its_own(self, programme, audits):
        result = store(programme, audits[:1])
        assert result.status == "duplicate"
        assert result.erased == 1

    def test_comes_back_once_it_is_readmitted(self, programme, audits, selection):
        programme.readmit(**(BY_ID if selection is BY_ID else {"since": date(2019, 1, 1)}), reason=WHY)
        store(programme, audits[:200])
        assert rows_by_year(programme) == {2020: 200}
        assert programme.verify().problems == []


def test_a_purge_while_a_file_is_validated_applies_to_it(empty, audits):
    batch = Batch(workspace_of(empty).snapshot(), save(empty, audits), replace=False, kept={})
    batch.read()
    batch.validate()
    empty.purge(**BY_ID, reason=WHY)
    assert store_batch(batch, Actor.system_user()).erased == 1
    assert files_holding(empty.root) == []


@pytest.mark.slow
class TestAPurgedCase:
    @pytest.fixture(scope="class")
    @classmethod
    def cases(cls):
        return planted(unaudited(2023, 2000), "2023-03-05")

    @pytest.fixture(scope="class")
    @classmethod
    def purged(cls, programme_at, cases):
        programme = programme_at("promoted")
        programme.score(cases)
        assert files_holding(programme.root)
        programme.purge(**BY_ID, reason=WHY)
        return programme

    @pytest.fixture
    def programme(self, purged, tmp_path):
        return copy_of(purged, tmp_path / "programme")

    def test_is_not_scored_again(self, programme, cases):
        out = programme.root / "scores.csv"
        result = programme.score(save(programme, cases[:1500]), out=out)
        assert result.erased == 1
        assert result.unreadable == 0
        assert files_holding(programme.root) == []

    def test_keeps_its_place_among_the_scores(self, programme, cases):
        scores = programme.score(cases)
        assert "erased" in scores.problem[0]
        assert scores.case_id[1:].tolist() == cases.case_id[1:].tolist()

    def test_is_not_scored_on_its_own(self, programme, cases):
        with pytest.raises(DataError, match="A purge covers every case"):
            programme.score(cases[:1])

    def test_is_not_monitored(self, programme, cases):
        assert programme.monitor(cases).cases == len(cases) - 1

    def test_is_not_kept_in_a_caseload(self, programme, cases):
        add(programme, simulate_audits(2023, 3000))
        programme.retrain(caseload=cases)
        assert workspace_of(programme).files.names("caseloads")
        assert files_holding(programme.root) == []


def test_an_erased_id_is_known_with_or_without_its_zeros(empty):
    empty.purge(ids=["0042"], reason=WHY)
    assert left_out(empty, ("42", 2020), ("042", 2021), ("420", 2020), (None, 2020)) == 2


def test_each_purge_adds_to_those_before(empty):
    empty.purge(ids=["a"], before=date(2020, 1, 1), reason=WHY)
    empty.purge(ids=["b"], before=date(2010, 1, 1), reason=WHY)
    assert left_out(empty, ("a", 2022), ("b", 2022), ("c", 2019), ("d", 2020)) == 3


def test_a_dry_run_is_not_remembered(empty):
    empty.purge(ids=["a"], before=date(2020, 1, 1), reason=WHY, dry_run=True)
    assert left_out(empty, ("a", 2019)) == 0


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_purge_by_a_day_yet_to_come_is_refused(empty, dry_run):
    with pytest.raises(UsageError, match="is in the future, so nothing was erased"):
        empty.purge(before=today() + timedelta(1), reason=WHY, dry_run=dry_run)
    assert empty.record.entries() == []
    assert left_out(empty, ("a", 2020)) == 0


def test_such_a_purge_that_is_already_on_the_record_shuts_out_only_the_past(empty):
    old = Purged(reason=WHY, before=date(2999, 1, 1), ids_asked=0, erased=0, kept_under_hold=0, replaced={})
    with workspace_of(empty).transaction() as ledger:
        ledger.append(old, FAIRGATE)
    assert left_out(empty, ("a", 2020), ("b", 2998)) == 1


def test_what_a_hold_kept_from_a_purge_may_be_sent_again_until_it_is_lifted(empty):
    empty.hold(years=[2019], reason=WHY)
    empty.purge(before=date(2021, 1, 1), reason=WHY)
    assert left_out(empty, ("a", 2019)) == 0
    empty.release_hold(1, reason=WHY)
    assert left_out(empty, ("a", 2019)) == 1


def test_a_later_hold_brings_nobody_back(empty):
    empty.purge(ids=["a"], reason=WHY)
    empty.hold(years=[2019], reason=WHY)
    assert left_out(empty, ("a", 2019)) == 1


@pytest.mark.parametrize("selection", [{"ids": ["mistyped"]}, {"since": date(2021, 1, 1)}])
def test_only_what_is_left_out_can_be_readmitted(empty, selection):
    empty.purge(ids=["a"], before=date(2020, 1, 1), reason=WHY)
    with pytest.raises(UsageError, match="Check"):
        empty.readmit(**selection, reason=WHY)
