"""A file is read in parts. That must change no result, and leave nothing behind."""

import pytest

from fairgate.core.errors import DataError
from fairgate.intake import delimited
from fairgate.monitoring.period import read_period
from fairgate.monitoring.report import measure_period
from fairgate.ops.simulate import simulate_audits
from tests.workspaces import configure, save, workspace_of


def in_small_parts(monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_ROWS", 40)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 2**13)


def untidy(cases):
    """Sorted by state, with repeated and blank ids, two slips in the weights and a cell that is no number."""
    frame = simulate_audits(2023, cases, seed=1).astype({"case_id": object, "employers": object})
    frame.loc[200:299, "case_id"] = frame.case_id[:100].to_numpy()
    frame.loc[300:310, "case_id"] = None
    frame = frame.sort_values("state", kind="stable", ignore_index=True)
    frame.loc[[3, 4], "weight"] = 1e9
    frame.loc[[4, 5], "employers"] = "several"
    return frame


def measure(programme, file, reference=None):
    return measure_period(read_period(workspace_of(programme).snapshot(), file, reference))


def assert_same(split, whole):
    assert [each.sentence for each in split.found.shown.measurements] == [
        each.sentence for each in whole.found.shown.measurements
    ]
    assert split.found.shown.untested == whole.found.shown.untested
    assert split.period.file.counts.bins == pytest.approx(whole.period.file.counts.bins)
    assert split.period.file.counts.effective_size() == pytest.approx(
        whole.period.file.counts.effective_size()
    )
    assert split.found.month.expected_recall == pytest.approx(whole.found.month.expected_recall)


def test_small_parts_give_the_same_drift_as_one(tmp_path, monkeypatch):
    programme = configure(tmp_path / "programme", serves={"state": ["CA", "FL", "TX", "WA"]})
    files = save(programme, untidy(600)), save(programme, simulate_audits(2022, 150), "before.csv")
    whole = measure(programme, *files)
    in_small_parts(monkeypatch)
    assert_same(measure(programme, *files), whole)
    assert "3 rows of cases.csv could not be read, and were left out." in whole.found.shown.untested
    assert whole.period.file.counts.cases < 1e9


@pytest.mark.slow
def test_small_parts_give_the_same_flags_and_recall_as_one(promoted, monkeypatch):
    file = save(promoted, untidy(1500))
    whole = measure(promoted, file)
    in_small_parts(monkeypatch)
    assert_same(measure(promoted, file), whole)
    assert whole.realised.assessment.cases > 1000


def test_a_refusal_counts_the_bad_rows_of_every_part(tmp_path, monkeypatch):
    programme = configure(tmp_path / "programme")
    cases = simulate_audits(2023, 400).astype({"employers": object})
    cases.loc[::2, "employers"] = "several"
    file = save(programme, cases)
    in_small_parts(monkeypatch)
    with pytest.raises(
        DataError, match=r"cases.csv cannot be used. 200 of its 400 rows are bad.* 200 rows \(2, 4, 6,"
    ):
        measure(programme, file, file)


@pytest.mark.slow
def test_a_run_leaves_no_case_in_the_workspace(promoted):
    cases = simulate_audits(2023, 300).assign(
        case_id=lambda frame: "zq-claimant-" + frame.case_id.astype(str)
    )
    promoted.monitor(save(promoted, cases))
    files = [path for path in promoted.root.rglob("*") if path.is_file()]
    assert not [path for path in files if b"zq-claimant-" in path.read_bytes()]
