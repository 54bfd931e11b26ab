"""What `doctor` says when one fault fails several checks."""

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("typo", ["trainng: {}\n", "gate: [unclosed\n"], ids=["unknown key", "broken YAML"])
def test_a_wrong_config_is_described_once(empty, typo):
    config = empty.root / "fairgate.yaml"
    config.write_text(config.read_text() + typo)
    diagnosis = empty.operations.doctor()
    first, *later = [check for check in diagnosis.checks if not check.ok]
    assert first.part == "config"
    assert str(diagnosis).count(first.detail) == 1
    assert {check.detail for check in later} == {"Stopped by the fault under `config`."}


def test_so_is_a_wrong_database_address(empty, monkeypatch):
    monkeypatch.setenv("FAIRGATE_DATABASE_URL", "not an address")
    said = str(empty.operations.doctor())
    assert said.count("is not a database address") == 1
    assert "FAILED ledger: Stopped by the fault under `database`." in said
    assert "FAILED files: The database is shared but the files are not." in said
