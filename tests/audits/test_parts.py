"""A file gives the same batch whatever the size of the parts in which it is read, kept and stored."""

import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest

from fairgate.audits.batch import Batch
from fairgate.audits.ingest import check_batch
from fairgate.evaluation.predictions import StoredModel
from fairgate.intake import delimited, lazy_frame
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion.version import ModelVersion
from fairgate.storage import files, rows
from tests.audits.support import store
from tests.workspaces import configure, save, workspace_of

OWN = [
    {"type": "expect_column_values_to_be_between", "kwargs": {"column": "employers", "max_value": 20}},
    {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 250}, "severity": "warning"},
]


def flawed_audits():
    """Two years in no order, with faults that show only in the whole file."""
    audits = pd.concat([simulate_audits(year, 150) for year in (2020, 2021)]).astype(object)
    audits = audits.sample(frac=1, random_state=0, ignore_index=True)
    audits.loc[10, "key_week"] = "soon"
    audits.loc[90, "weight"] = 9e9
    audits.loc[150, "employers"] = 99
    audits.loc[200, "base_period_wage"] = "much"
    audits.loc[290, ["case_id", "key_week"]] = audits.loc[3, ["case_id", "key_week"]]
    return pd.concat([audits, audits[5:6]], ignore_index=True)


def use_small_parts(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 12_000)
    monkeypatch.setattr(delimited, "CHUNK_ROWS", 50)
    monkeypatch.setattr(lazy_frame, "CELLS_AT_ONCE", 1500)
    monkeypatch.setattr(files, "_SCRATCH_IN_MEMORY", 1)
    monkeypatch.setattr(rows, "_KEPT_BYTES", 0)


def ingested(root, exports):
    """Each export's result, and the content hash, quarantine file and rows of each batch."""
    programme = configure(root, data={"max_quarantine": 0.2})
    (root / "expectations").mkdir()
    (root / "expectations" / "own.json").write_text(json.dumps({"expectations": OWN}))
    results = [store(programme, audits, f"{number}.csv") for number, audits in enumerate(exports)]
    snapshot = workspace_of(programme).snapshot()
    batches = snapshot.state.batches.values()
    return (
        [result.model_dump(exclude={"report", "quarantine_file"}) for result in results],
        [(batch.content_hash, snapshot.files.get(batch.quarantine)) for batch in batches],
        [snapshot.rows(batch.stored).astype(object).to_csv() for batch in batches],
    )


def test_many_parts_give_the_same_batch_as_one(tmp_path, monkeypatch):
    whole = ingested(tmp_path / "whole", [flawed_audits()])
    use_small_parts(monkeypatch)
    assert ingested(tmp_path / "parts", [flawed_audits()]) == whole
    assert whole[0][0]["quarantined"] == 7
    (stored,) = (tmp_path / "parts" / "store" / "rows").iterdir()
    assert pyarrow.parquet.read_metadata(stored).num_row_groups > 3


@pytest.mark.slow
def test_and_the_same_overlap_with_stored_rows(tmp_path, monkeypatch):
    audits = flawed_audits()
    changed = audits[::-1].assign(occupation=audits.occupation.mask(audits.index % 40 == 1, "Other"))
    renumbered = audits.assign(case_id="new " + audits.case_id, weekly_benefit=1)
    whole = ingested(tmp_path / "whole", [audits, changed, renumbered])
    use_small_parts(monkeypatch)
    assert ingested(tmp_path / "parts", [audits, changed, renumbered]) == whole
    _, conflicting, repeating = whole[0]
    assert conflicting["quarantined"] == 7 + 8
    assert "in all but 'weekly_benefit' under other ids" in repeating["problems"][0]


@pytest.mark.slow
def test_a_retest_in_parts_gives_each_audit_the_flag_that_it_gets_among_all(promoted, monkeypatch):
    audits = simulate_audits(2023, 600)
    store(promoted, audits[:400], "first.csv")
    store(promoted, audits[300:].assign(job_contacts=0), "second.csv", replace=True)
    version = ModelVersion.champion(workspace_of(promoted).snapshot())
    stored, recipe = version.model.audits(), version.bundle.manifest.recipe
    model = StoredModel(version.bundle, stored.config)
    whole = model.flag(stored.cases([2023], recipe))
    use_small_parts(monkeypatch)
    in_parts = model.flag_in_parts(stored, stored.cases([2023], recipe, in_parts=True))
    assert in_parts.cases.ids.tolist() == whole.cases.ids.tolist()
    assert in_parts.flags.tolist() == whole.flags.tolist()
    assert set(whole.flags) == {0, 1, 2}


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="It looks at open files in /proc")
def test_the_rows_wait_in_a_file_without_a_name_that_goes_with_the_batch(tmp_path, monkeypatch):
    def open_scratch_files():
        links = [str(each.readlink()) for each in Path("/proc/self/fd").iterdir() if each.exists()]
        return [link for link in links if link.startswith(str(workspace.store)) and "(deleted)" in link]

    use_small_parts(monkeypatch)
    programme = configure(tmp_path / "programme")
    workspace = workspace_of(programme)
    workspace.store.mkdir(exist_ok=True)
    batch = Batch(workspace.snapshot(), save(programme, simulate_audits(2020, 100)), replace=False, kept={})
    named = set(workspace.store.iterdir())
    batch.read()
    assert len(open_scratch_files()) == 1
    assert set(workspace.store.iterdir()) == named
    assert check_batch(batch).status == "accepted"
    assert open_scratch_files() == []
