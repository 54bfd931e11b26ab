"""Judgements are replayed by the method and the share that they were stored with."""

import json
import shutil

import pytest
import time_machine

import fairgate
from fairgate.core.errors import RecordError, UsageError
from fairgate.gate import alpha_spending, verdict
from fairgate.gate.policy import Policy
from fairgate.gate.verdict import GateInputs
from fairgate.promotion.version import ModelVersion
from fairgate.record.export import verify_pack
from fairgate.record.replay import judgements_of, recompute_judgement
from tests.support import ROOT
from tests.workspaces import add, unfair_year, workspace_of


@pytest.fixture
def in_service(tmp_path):
    """Written in ledger format 2. Under `expected/` are the checks that its release computed."""
    shutil.unpack_archive(ROOT / "tests" / "formats" / "0002-in-service.zip", tmp_path / "old")
    programme = fairgate.open(tmp_path / "old")
    with time_machine.travel(programme.record.entries()[-1].at):
        yield programme


def expected(programme, name):
    return json.loads((programme.root / "expected" / f"{name}.json").read_text())


def as_json(assessment):
    return [check.model_dump(mode="json") for check in assessment.checks]


def change_the_method(monkeypatch):
    """A later release has a method with fewer tests, and other shares."""
    third = ("false_positive_rate", "selection_rate"), verdict.METHODS["2"][1]
    monkeypatch.setitem(verdict.METHODS, "3", third)
    monkeypatch.setattr(verdict, "METHOD", "3")
    for stream, (budget, share) in alpha_spending.SHARES.items():
        monkeypatch.setitem(alpha_spending.SHARES, stream, (budget, share / 100))


def test_every_stored_check_is_what_it_was(in_service):
    snapshot = workspace_of(in_service).snapshot()
    for number, stored in enumerate(expected(in_service, "versions"), start=1):
        version = ModelVersion(snapshot, number)
        assert as_json(version.gate_inputs.judge(version.policy)[0]) == stored["checks"]
    champion = ModelVersion(snapshot, 1)
    again = {
        entry: as_json(snapshot.files.get_record(each.evidence, GateInputs).judge(champion.policy)[0])
        for entry, _, each in judgements_of(snapshot.state, 1)
    }
    looks = expected(in_service, "looks") + expected(in_service, "regatings")
    assert again == {each["entry"]: each["checks"] for each in looks}


def test_a_champion_of_method_1_is_retested_by_method_2(in_service):
    tests = ModelVersion(workspace_of(in_service).snapshot(), 1).model.test_on_later_audits().tests
    assert {test.assessment.method for test in tests} == {"2"}
    # Overall recall is measured as it was, so it shows that the same audits were counted.
    earlier = [each["checks"][0] for each in expected(in_service, "retests")[-1]["tests"]]
    together, _, *each_year = (as_json(test.assessment)[0] for test in tests)
    assert each_year == earlier[:2]
    # Two years of audits are taken to repeat some people, which widens only the interval.
    assert together | {end: earlier[2][end] for end in ("low", "high")} == earlier[2]


def test_a_stored_workspace_stands_as_it_did_and_has_nothing_to_catch_up_on(in_service):
    service, stored = in_service.service(), expected(in_service, "service")
    looks = [(each.source, each.results, each.verdict) for each in service.versions[0].looks]
    assert (service.serving, service.untested) == (True, ())
    assert [each.standing for each in service.versions] == [each["standing"] for each in stored["versions"]]
    assert sorted(looks) == sorted(
        (e["source"], e["results"], e["verdict"]) for e in stored["versions"][0]["looks"]
    )


def test_old_judgements_replay_after_the_method_has_changed(in_service, monkeypatch, tmp_path):
    change_the_method(monkeypatch)
    for version in (1, 2):
        assert in_service.verify(replay=version).problems == []
    assert "recompute to their verdicts: 4." in str(in_service.verify(replay=1))
    pack = tmp_path / "pack.zip"
    pack.write_bytes(in_service.record.evidence_pack(1))
    assert verify_pack(pack).ok


def test_a_method_from_a_newer_release_is_not_taken_for_tampering(in_service, monkeypatch):
    monkeypatch.delitem(verdict.METHODS, "1")
    with pytest.raises(UsageError, match="Upgrade Fairgate"):
        in_service.verify(replay=1)


def test_a_suspension_by_a_retest_replays_by_its_own_method_and_share(promoted, monkeypatch):
    add(promoted, unfair_year(2023, 2000))
    snapshot = workspace_of(promoted).snapshot()
    entry, event, judgement = next(judgements_of(snapshot.state, 1))
    assert (judgement.method, judgement.share) == ("2", 0.47)
    assert judgement.failed_checks == ("false_positive_rate/overpayment/sex/women",)

    change_the_method(monkeypatch)
    verified = promoted.verify(replay=1)
    assert verified.problems == []
    assert "recompute to their verdicts: 2." in str(verified)
    inputs = snapshot.files.get_record(judgement.evidence, GateInputs)
    policy, decision = snapshot.files.get_record(judgement.policy, Policy), promoted.decision(1)
    for forged in ({"failed_checks": (), "failures": ()}, {"share": 1}, {"method": "3"}):
        with pytest.raises(RecordError, match="does not recompute"):
            recompute_judgement(entry, event, judgement.model_copy(update=forged), inputs, policy, decision)
    (promoted.root / "store" / judgement.evidence.key).unlink()
    assert "missing" in promoted.verify().problems[0]
