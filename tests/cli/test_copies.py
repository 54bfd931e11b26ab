"""`report` and `export` write over nothing that matters."""

from pathlib import Path

import pytest

from fairgate.ops.simulate import simulate_audits
from tests.support import command


@pytest.fixture(scope="module")
def programme(programme_at):
    return programme_at("pending")


def is_kept_from(programme, path, *arguments):
    before = path.read_bytes()
    return command(programme.root, *arguments, "--out", path).code == 2 and path.read_bytes() == before


def test_a_pack_cannot_replace_the_config(pending):
    assert is_kept_from(pending, pending.root / "fairgate.yaml", "export", 1)


def test_a_public_copy_cannot_replace_the_stored_report(pending):
    assert is_kept_from(pending, Path(pending.decision(1).report), "report", 1, "--public")


def test_the_checks_cannot_replace_a_workbook_of_audits(programme, tmp_path):
    simulate_audits(2023, 20).to_excel(tmp_path / "2023.xlsx", index=False)
    assert is_kept_from(programme, tmp_path / "2023.xlsx", "report", 1)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "file"), [("export", "a.zip"), ("report", "a.html"), ("report", "a.xlsx")])
def test_a_copy_can_replace_an_earlier_copy(programme, tmp_path, name, file):
    for _ in range(2):
        assert command(programme.root, name, 1, "--out", tmp_path / file).code == 0
