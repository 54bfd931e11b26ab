from datetime import date
from pathlib import Path

import pytest

from fairgate.api.results import Erasure
from fairgate.core.errors import UsageError
from fairgate.ops.simulate import simulate_audits
from fairgate.storage.files import ROW_FOLDERS
from tests.markers import MARKER, files_holding
from tests.workspaces import WHY, add_years, copy_of, rows_by_year, save, sign, state_of


def planted(year, cases):
    frame = simulate_audits(year, cases).astype(object)
    frame.loc[0, ["case_id", "occupation"]] = MARKER
    return frame


@pytest.fixture(scope="module")
def marked(programme_at):
    """One claimant is in the audits, the quarantine, a caseload and the scores, and is under hold 1."""
    programme = programme_at("empty")
    spoilt = planted(2021, 4000)
    spoilt.loc[0, "employers"] = MARKER
    path = Path(save(programme, spoilt, "spoilt.csv"))
    path.write_text(path.read_text() + f"{MARKER},2021-01")
    programme.ingest([save(programme, planted(2020, 4000), "audits.csv"), path])
    cases = save(programme, planted(2022, 3000), "unaudited.csv")
    sign(programme, programme.retrain(caseload=cases).version)
    programme.score(cases)
    programme.monitor(cases)
    programme.hold(ids=[MARKER], reason=WHY)
    return programme


@pytest.fixture
def held(marked, tmp_path):
    return copy_of(marked, tmp_path / "held")


def test_a_claimant_is_kept_only_in_the_folders_of_rows(marked):
    folders = {each.parent.name for each in files_holding(marked.root)}
    assert folders == {"rows", "quarantine", "caseloads", "scores", "holds"}


def test_a_hold_keeps_a_claimant_from_a_purge(held):
    erasure = held.purge(ids=[MARKER], reason=WHY)
    assert erasure.erased == 0
    assert erasure.kept_under_hold == 5


@pytest.mark.parametrize(("case", "rows"), [(MARKER, 5), ("mistyped", 0)])
def test_a_hold_says_how_many_rows_it_covers(held, case, rows):
    assert held.hold(ids=[case], reason=WHY).rows == rows


class TestAPurgeOfOneClaimant:
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, marked, tmp_path_factory):
        programme = copy_of(marked, tmp_path_factory.mktemp("purged") / "programme")
        programme.release_hold(1, reason=WHY)
        return programme

    @pytest.fixture(scope="class")
    @classmethod
    def dry_run(cls, programme):
        return programme.purge(ids=[MARKER], dry_run=True, reason=WHY)

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def erasure(cls, programme, dry_run):
        return programme.purge(ids=[MARKER], reason=WHY)

    def test_erases_what_its_dry_run_counted(self, dry_run, erasure):
        assert dry_run.erased_from == {"rows": 1, "quarantine": 2, "caseloads": 1, "scores": 1}
        assert dry_run.erased == 5
        assert erasure.erased == 5

    def test_leaves_them_in_no_file(self, programme):
        assert files_holding(programme.root) == []

    def test_leaves_no_score_to_explain(self, programme):
        assert programme.explain(MARKER) == []

    def test_keeps_everyone_else(self, programme):
        assert rows_by_year(programme) == {2020: 3999, 2021: 3999}

    def test_leaves_the_champion_in_service(self, programme):
        assert programme.service().serving
        assert programme.service().untested == ()
        assert "corrected_audits" not in {source for _, source in state_of(programme).latest}

    def test_leaves_a_record_that_replays_from_its_count_tables(self, programme):
        result = programme.verify(replay=1)
        assert result.problems == []
        assert "count tables" in result.notes[-1]

    def test_is_not_undone_by_sending_the_file_again(self, programme, marked):
        (result,) = programme.ingest(marked.root.with_name("programme-files") / "spoilt.csv")
        assert result.status == "duplicate"


class TestAPurgeByAge:
    @pytest.fixture(scope="class")
    @classmethod
    def half_purged(cls, programme_at):
        programme = programme_at("promoted")
        programme.hold(years=[2020], reason=WHY)
        programme.purge(before=date(2022, 7, 1), reason=WHY)
        return programme

    @pytest.fixture
    def purged(self, half_purged, tmp_path):
        """Nothing is left of the champion's test year."""
        programme = copy_of(half_purged, tmp_path / "purged")
        programme.purge(before=date(2023, 1, 1), reason=WHY)
        return programme

    def test_spares_later_cases_and_a_year_under_hold(self, half_purged):
        later = (simulate_audits(2022, 4000).key_week >= "2022-07").sum()
        assert rows_by_year(half_purged) == {2020: 4000, 2022: later}

    def test_leaves_a_record_that_holds(self, purged):
        assert purged.verify().problems == []

    def test_leaves_monitoring_its_reference(self, purged):
        alerts = purged.monitor(simulate_audits(2023, 200).assign(weekly_benefit=30_000)).alerts
        assert ("drift", "weekly_benefit") in [(each.kind, each.subject) for each in alerts]

    @pytest.mark.slow
    def test_does_not_stop_retraining(self, purged):
        assert add_years(purged, 2023).retrain().version == 2


def test_a_purge_needs_a_selection(stored):
    with pytest.raises(UsageError, match="--before, --id or --person"):
        stored.purge(reason=WHY)


def test_a_purge_keeps_the_id_out_of_the_record(stored):
    before = state_of(stored).head
    with pytest.raises(UsageError, match="may not hold the id"):
        stored.purge(ids=[MARKER], reason=f"Asked by {MARKER}")
    assert state_of(stored).head == before


@pytest.mark.parametrize("folder", sorted(set(ROW_FOLDERS) - {"holds"}))
def test_a_purge_can_name_each_kind_of_row_that_it_erased(folder):
    erasure = Erasure(erased=7, erased_from={folder: 7}, kept_under_hold=0, dry_run=False)
    assert "  7 of " in str(erasure)
