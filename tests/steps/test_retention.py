from datetime import date
from pathlib import Path

import pytest

from fairgate.audits.ingest import ingest_file
from fairgate.audits.retention import place_hold, purge, release_hold, rows_held
from fairgate.core.errors import UsageError
from fairgate.monitoring.watch import monitor_file
from fairgate.ops.due import follow_up
from fairgate.ops.simulate import simulate_audits
from fairgate.ops.status import status
from fairgate.promotion.decide import retrain
from fairgate.record.verify import verify
from fairgate.scoring.run import explain, score_file
from tests.markers import MARKER, files_holding
from tests.workspaces import ME, add, add_years, save, sign

WHY = {"reason": "Request 12.", "actor": ME}


def rows_by_year(workspace):
    return {each["year"]: each["rows"] for each in status(workspace)["years"]}


def test_a_purged_marker_is_nowhere_and_the_record_holds(empty):
    def planted(year, cases):
        frame = simulate_audits(year, cases).astype(object)
        frame.loc[0, ["case_id", "occupation"]] = MARKER
        return frame

    add(empty, planted(2020, 4000))
    spoilt = planted(2021, 4000)
    spoilt.loc[0, "employers"] = MARKER
    path = Path(save(empty, spoilt))
    path.write_text(path.read_text() + f"{MARKER},2021-01")
    ingest_file(empty, str(path))
    cases = save(empty, planted(2022, 3000), "unaudited.csv")
    sign(empty, retrain(empty, caseload=cases))
    score_file(empty, cases, str(path.with_name("out.csv")))
    monitor_file(empty, cases)
    hold = place_hold(empty, ids=[MARKER], years=[], **WHY)
    assert {each.parent.name for each in files_holding(empty.root)} == {
        "rows",
        "quarantine",
        "caseloads",
        "scores",
        "holds",
    }

    held = purge(empty, ids=[MARKER], **WHY)
    assert (held.erased, held.kept_under_hold, rows_held(empty, hold)) == (0, 5, 5)
    assert rows_held(empty, place_hold(empty, ids=["mistyped"], years=[], **WHY)) == 0
    release_hold(empty, hold, **WHY)
    expected = purge(empty, ids=[MARKER], dry_run=True, **WHY)
    assert expected.erased_from == {"rows": 1, "quarantine": 2, "caseloads": 1, "scores": 1}
    assert expected.erased == purge(empty, ids=[MARKER], **WHY).erased == 5
    follow_up(empty)
    assert (files_holding(empty.root), explain(empty, MARKER), empty.state().regates) == ([], [], {})
    assert rows_by_year(empty) == {2020: 3999, 2021: 3999}
    result = verify(empty, replay_version=1)
    assert (result.problems, "count tables give the same verdict" in result.notes[-1]) == ([], True)
    assert ingest_file(empty, str(path)).status == "duplicate"


def test_purging_by_age_spares_a_year_under_hold(promoted):
    place_hold(promoted, ids=[], years=[2020], **WHY)
    purge(promoted, before=date(2022, 7, 1), **WHY)
    assert rows_by_year(promoted) == {
        2020: 4000,
        2022: (simulate_audits(2022, 4000).key_week >= "2022-07").sum(),
    }
    purge(promoted, before=date(2023, 1, 1), **WHY)
    assert not verify(promoted).problems
    assert (
        "rows were purged" in monitor_file(promoted, save(promoted, simulate_audits(2023, 200))).untested[0]
    )
    assert retrain(add_years(promoted, 2023)) == 2


def test_a_purge_needs_a_selection_and_keeps_the_id_out_of_the_record(stored):
    with pytest.raises(UsageError, match="--before or --id"):
        purge(stored, **WHY)
    with pytest.raises(UsageError, match="may not hold the id"):
        purge(stored, ids=[MARKER], reason=f"Asked by {MARKER}", actor=ME)
