import os

import pytest

from fairgate.errors import UsageError
from fairgate.ops.simulate import simulate_audits
from fairgate.storage.files import atomic_file
from tests.scoring.support import month_of_cases, score
from tests.workspaces import save


@pytest.fixture
def source(promoted):
    return save(promoted, month_of_cases(cases=40))


@pytest.mark.parametrize("option", ["out", "worklist", "control_list"])
def test_no_output_may_be_the_input(promoted, source, option):
    with pytest.raises(UsageError, match="is the file of cases"):
        promoted.score(source, control=0.1, **{option: source})


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_to_the_config_is_the_config(promoted, source, tmp_path, link):
    link(promoted.root / "fairgate.yaml", tmp_path / "link.csv")
    with pytest.raises(UsageError, match="the config"):
        promoted.score(source, out=tmp_path / "link.csv")


@pytest.mark.parametrize(
    ("frame", "role"),
    [(simulate_audits(2019, 5), "file of audits"), (month_of_cases(cases=5), "file of cases")],
)
def test_no_output_may_replace_another_file_of_audits_or_cases(promoted, source, frame, role):
    with pytest.raises(UsageError, match=role):
        promoted.score(source, out=save(promoted, frame, "other.csv"))


@pytest.mark.parametrize(
    "place", ["store/rows/new.parquet", "inbox/cases/new.csv", "inbox/findings/new.csv", "scores.txt"]
)
def test_no_output_may_go_where_it_does_not_belong(promoted, source, place):
    with pytest.raises(UsageError):
        promoted.score(source, out=promoted.root / place)


def test_two_outputs_may_not_share_a_name(promoted, source, tmp_path):
    with pytest.raises(UsageError, match="same file as --out"):
        promoted.score(source, out=tmp_path / "a.csv", worklist=tmp_path / "folder" / ".." / "a.csv")


def test_earlier_outputs_are_replaced(promoted, source):
    outputs = {"worklist": "list.xlsx", "control_list": "control.csv"}
    score(promoted, source, control=0.1, **outputs)
    assert score(promoted, source, control=1, **outputs).control == 40


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="only Linux has files without a name")
def test_a_file_has_no_name_until_it_is_whole(tmp_path):
    with atomic_file(tmp_path / "file") as partial:
        partial.write_text("whole")
        assert list(tmp_path.iterdir()) == []
    assert (tmp_path / "file").read_text() == "whole"


def test_without_nameless_files_one_still_appears_whole_and_private(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    with atomic_file(tmp_path / "file") as partial:
        partial.write_text("whole")
        assert not (tmp_path / "file").exists()
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600
