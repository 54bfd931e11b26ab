import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairgate.audits import ingest
from fairgate.audits.ingest import ingest_file
from fairgate.audits.stored import StoredAudits
from fairgate.core.errors import ConfigError, DataError
from fairgate.intake.recipe import Recipe
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion.retest import withdraw
from tests.workspaces import ME, add, configure, save


@pytest.fixture
def audits():
    return simulate_audits(2020, 500).astype(object)


def year(workspace):
    return StoredAudits(workspace, workspace.state()).year(2020)


def cases(workspace):
    return StoredAudits(workspace, workspace.state()).cases(
        [2020], Recipe.of(workspace.config, workspace.root)
    )


def test_bad_rows_are_quarantined_and_the_rest_stored(empty, audits):
    faults = {
        0: ("finding", "=secret()"),
        1: ("weight", 0),
        2: ("key_week", "secret"),
        3: ("employers", "secret"),
    }
    for row, (column, value) in (faults | {4: ("case_id", None), 5: ("case_id", audits.case_id[6])}).items():
        audits.loc[row, column] = value
    result = add(empty, pd.concat([audits, audits[-1:]]))
    assert (result.status, result.rows_read, result.rows, result.quarantined) == ("accepted", 501, 493, 8)
    quarantine = pd.read_csv(result.quarantine_file).set_index("row")
    assert list(quarantine.index) == [2, 3, 4, 5, 6, 7, 8, 502]
    assert (quarantine.finding[2], quarantine.employers[5], quarantine.key_week[4]) == (
        "'=secret()",
        "secret",
        "secret",
    )
    assert "unknown outcome" in quarantine.reason[2]
    assert "secret" not in result.model_dump_json() + Path(result.report).read_text()
    assert year(empty).rows.rows == 493


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda frame: frame.assign(finding=frame.finding.mask(frame.index < 11, "Fraud")),
            "11 of its 500 rows are bad",
        ),
        (lambda frame: frame.drop(columns="state"), "lacks the column 'state'"),
        (lambda frame: frame.assign(employers=None), "'employers' is blank in more than 99%"),
        (lambda frame: frame.assign(sex=frame.sex.mask(frame.index == 3, "X")), "Row 5: 'sex' has a value"),
        (lambda frame: frame[:0], "header but no rows"),
    ],
)
def test_a_refused_batch_stores_nothing(empty, audits, spoil, message):
    result = add(empty, spoil(audits))
    assert (result.status, result.rows) == ("refused", 0)
    assert message in " ".join(result.problems)
    assert (empty.state().entries, empty.files.names("rows"), empty.files.names("quarantine")) == ([], [], [])


def test_validate_leaves_no_trace(empty, audits):
    assert add(empty, audits, store=False).rows == 500
    assert [path.name for path in empty.root.iterdir()] == ["fairgate.yaml"]


def test_the_same_audits_twice_change_nothing(empty, audits):
    add(empty, audits)
    resaved = audits[::-1].assign(finding=audits.finding.str.upper(), sex=audits.sex.str.lower(), note="x")
    assert [add(empty, audits, "copy.csv").status, add(empty, resaved).status] == ["duplicate", "duplicate"]
    assert len(empty.state().entries) == 1


def test_an_overlap_counts_once_and_survives_a_withdrawal(empty, audits):
    add(empty, audits[:300])
    assert (add(empty, audits[200:]).repeated, year(empty).rows.rows) == (100, 500)
    withdraw(empty, 1, reason="Sent in error.", actor=ME)
    assert year(empty).rows.rows == 300


def test_a_correction_needs_replace(empty, audits):
    add(empty, audits.assign(finding="No error"))
    corrected = audits[:3].assign(finding="Overpayment")
    refused = add(empty, corrected)
    assert refused.status == "refused"
    assert refused.problems[1].startswith("3 rows (2, 3, 4): 'finding' differs from the stored audit")
    assert (add(empty, corrected, replace=True).replaced, cases(empty).labels.sum(), len(cases(empty))) == (
        3,
        3,
        500,
    )


def test_a_conflict_that_was_quarantined_can_be_replaced_later(empty, audits):
    audits["finding"] = "No error"
    add(empty, audits[:400])
    audits.loc[0, "finding"] = "Overpayment"
    assert (add(empty, audits).quarantined, cases(empty).labels.sum()) == (1, 0)
    assert (add(empty, audits, replace=True).replaced, cases(empty).labels.sum(), len(cases(empty))) == (
        1,
        1,
        500,
    )


def test_pending_audits_are_held_out_until_they_finish(empty, audits):
    early = audits.assign(finding=audits.finding.mask(audits.index < 50, "Pending"))
    assert (add(empty, early[:400]).pending, year(empty).rows.rows) == (50, 350)
    assert (add(empty, audits[:50]).replaced, year(empty).rows.rows) == (50, 400)
    add(empty, early)
    assert (year(empty).rows.rows, year(empty).rows.pending) == (500, 0)


def test_without_ids_equal_rows_are_people_but_a_re_export_is_refused(empty, audits):
    workspace = configure(empty, data={"id": None})
    assert add(workspace, pd.concat([audits[:300], audits[:5]])).rows == 305
    assert "would count twice" in add(workspace, audits[200:]).problems[0]
    assert add(workspace, audits[300:]).status == "accepted"


def test_picked_cases_and_small_errors_do_not_count(empty, audits):
    data = {"selection": {"column": "how", "random": "Random"}, "tolerance": {2015: 0, 2020: 100, 2021: 9999}}
    workspace = configure(empty, data=data)
    assert (
        add(workspace, audits.assign(how=np.where(audits.index < 100, "Model", "random"))).not_random == 100
    )
    assert (len(cases(workspace)), (cases(workspace).labels > 0).sum()) == (
        400,
        (audits.amount[100:] > 100).sum(),
    )


def test_group_codes_can_change_by_year(empty, audits):
    workspace = configure(empty, groups={"sex": {"values_from": {2020: {"men": ["F"], "women": ["M"]}}}})
    add(workspace, audits)
    assert (cases(workspace).groups.sex == "women").sum() == (audits.sex == "M").sum()


def test_a_new_feature_asks_for_the_files_again(empty, audits):
    add(empty, audits.assign(office="North"))
    workspace = configure(empty, features={"categorical": ["state", "office", "desk"], "optional": ["desk"]})
    with pytest.raises(DataError, match=r"before the config named office\. Ingest that file again"):
        cases(workspace)
    result = add(workspace, audits.assign(office="North"))
    assert "stored as blank: desk" in " ".join(result.notes)
    assert (workspace.state().active, set(cases(workspace).features.office)) == ([2], {"North"})


def test_users_can_extend_the_saved_suite(empty, audits):
    add(empty, audits[:10])
    suite = json.loads(empty.files.get(empty.state().batches[1].suite))
    suite["expectations"].append(
        {"type": "expect_column_values_to_be_between", "kwargs": {"column": "age", "max_value": 120}}
    )
    path = empty.root / "expectations" / "own.json"
    path.parent.mkdir()
    path.write_text(json.dumps(suite))
    audits.loc[20, "age"] = 999
    assert add(empty, audits[10:]).problems == (
        "Row 12: 'age' does not meet expect_column_values_to_be_between.",
    )
    path.write_text(
        json.dumps(
            {
                "expectations": [
                    {
                        "type": "expect_column_mean_to_be_between",
                        "kwargs": {"column": "weight", "max_value": 1},
                    }
                ]
            }
        )
    )
    assert add(empty, simulate_audits(2021, 50)).status == "refused"
    path.write_text('{"expectations": [{"type": "expect_miracles", "kwargs": {}}]}')
    with pytest.raises(ConfigError, match=r"own\.json"):
        add(empty, audits)


def test_a_cut_off_last_row_is_quarantined(empty, audits):
    path = Path(save(empty, audits))
    path.write_text(path.read_text()[:-30])
    result = ingest_file(empty, str(path))
    assert (result.rows, result.problems) == (
        499,
        ("Row 501: the row has fewer cells than the header, so it may be cut off.",),
    )


def test_a_file_that_changes_while_it_is_read_is_refused(empty, monkeypatch):
    read_table = ingest.read_table

    def still_uploading(source, *settings):
        table = read_table(source, *settings)
        Path(source).write_text(Path(source).read_text().replace("Quit", "Left"))
        return table

    monkeypatch.setattr(ingest, "read_table", still_uploading)
    assert "changed while it was being read" in add(empty, simulate_audits(2020, 300)).problems[0]
