import numpy as np
import pytest

from fairgate.core.errors import DataError, RecordError, UsageError
from fairgate.ops.simulate import CONFIG, simulate_audits
from fairgate.promotion.decide import retrain
from fairgate.storage.workspace import Workspace
from tests.workspaces import add, add_years, configure, decision, sign, unfair_year


def test_a_first_pass_waits_for_a_signature(pending):
    first = decision(pending, 1)
    assert (first.verdict, first.promoted, first.test_year, pending.state().pending) == (
        "pass",
        False,
        2022,
        [1],
    )
    assert [trial.years for trial in first.trials] == [(2021,), (2020, 2021)]
    assert "The 3-year window is short" in first.notes[0]
    assert {name: each.flagged for name, each in first.classes.items()} == pytest.approx(
        {"overpayment": 0.1, "underpayment": 0.08}, abs=0.001
    )
    assert retrain(pending) == 1


def test_the_test_years_outcomes_choose_nothing(pending, empty):
    shuffled = simulate_audits(2022, 4000)
    shuffled["finding"] = np.random.default_rng(0).permutation(shuffled.finding)
    add(add_years(empty, 2020, 2021), shuffled)
    retrain(empty)
    ours, theirs = (each.state().decision(1) for each in (empty, pending))
    assert empty.files.get(ours.model) == pending.files.get(theirs.model)
    assert (ours.train_years, ours.verdict) == (theirs.train_years, "fail")


def test_the_same_audits_in_other_files_give_the_same_decision(pending, empty):
    for year in (2022, 2020, 2021):
        audits = simulate_audits(year, 4000).sample(frac=1, random_state=year)
        add(empty, audits[:1500], "a.csv"), add(empty, audits[1500:], "b.csv")
    ours, theirs = decision(empty, retrain(empty)), decision(pending, 1)
    assert (ours.checks, ours.provenance.model_hash, ours.provenance.data_hash) == (
        theirs.checks,
        theirs.provenance.model_hash,
        theirs.provenance.data_hash,
    )


def test_a_later_pass_is_promoted_at_once(promoted):
    second = decision(promoted, retrain(add_years(promoted, 2023)))
    assert (second.verdict, second.promoted, promoted.state().champion) == ("pass", True, 2)
    assert [each.label for each in second.earlier] == ["2022 (version 1)", "Pooled with 2023"]
    assert second.earlier[-1].cases == 8000
    champion = second.champion.figures
    assert (champion.label, champion.cases, len(champion.checks)) == ("Version 1", 4000, 2)


def test_a_failure_cannot_be_quietly_configured_away(promoted):
    strict = configure(add_years(promoted, 2023), classes={"overpayment": {"min_recall": 0.9}})
    assert (decision(strict, retrain(strict)).verdict, strict.state().champion) == ("fail", 1)
    with pytest.raises(UsageError, match="no signature can promote it"):
        sign(strict, 2)
    lax = configure(strict, classes={"overpayment": {"min_recall": None}})
    third = decision(lax, retrain(lax))
    assert (third.verdict, third.promoted, third.tries) == ("pass", False, 2)
    assert third.signature_reasons == ("An earlier candidate failed on this test year.",)
    dodging = configure(lax, training={"seed": 1})
    assert "failed on a later year" in decision(dodging, retrain(dodging, year=2022)).signature_reasons[0]


def test_a_loosened_policy_needs_a_signature_however_many_runs_later(promoted):
    workspace = configure(add_years(promoted, 2023), gate={"limits": [0.4, 2.5]})
    retrain(workspace)
    workspace = configure(workspace, training={"seed": 1})
    third = decision(workspace, retrain(workspace))
    assert (third.promoted, third.policy_changes) == (False, ())
    assert "gate.limits" in third.signature_reasons[0]


@pytest.mark.parametrize("response", ["suspend", "alert"])
def test_a_champion_that_fails_a_block_check_is_suspended(stored, response):
    workspace = configure(stored, gate={"on_champion_failure": response})
    sign(workspace, retrain(workspace))
    add(workspace, unfair_year(2023))
    # An unsigned change does not shield it.
    workspace = configure(workspace, gate={"limits": [0.01, 100]}, signatures={"always": True})
    second = decision(workspace, retrain(workspace))
    assert second.champion.failed_checks
    assert workspace.state().suspended == (response == "suspend")
    assert {each.role for each in second.checks if each.test == "champion_recall"} == {"refer"}


def test_a_champion_that_cannot_be_loaded_is_an_error(promoted):
    (promoted.store / promoted.state().decision(1).model.key).unlink()
    with pytest.raises(RecordError, match="missing"):
        retrain(add_years(promoted, 2023))
    assert len(promoted.state().decisions) == 1


def test_a_champion_trained_on_the_test_year_is_not_compared(promoted):
    result = decision(promoted, retrain(promoted, year=2021))
    assert {each.status for each in result.checks if each.test == "champion_recall"} == {"undefined"}
    assert not result.promoted


def test_the_champion_stays_comparable_after_a_feature_is_dropped(promoted):
    workspace = add_years(configure(promoted, features={"categorical": ["state"]}), 2023)
    assert decision(workspace, retrain(workspace)).classes["overpayment"].champion_recall > 0.2


def test_an_unfinished_year_is_not_the_test_year(stored):
    add(stored, simulate_audits(2023, 1000).query("key_week < '2023-11'"))
    waiting = simulate_audits(2024, 1000)
    add(stored, waiting.assign(finding=waiting.finding.mask(waiting.index < 60, "pending")))
    assert decision(stored, retrain(stored)).test_year == 2022


@pytest.mark.parametrize(
    ("without", "message"), [(2020, "training window"), (2021, "test year"), (None, "at least two")]
)
def test_too_little_to_learn_from_changes_nothing(empty, without, message):
    for year in (2020, 2021) if without else (2020,):
        audits = simulate_audits(year, 600)
        add(empty, audits[(audits.finding != "Underpayment") | (year != without)])
    before = empty.state().head
    with pytest.raises(DataError, match=message):
        retrain(empty)
    assert empty.state().head == before


def test_a_leak_stops_the_run_unless_vouched_for(empty):
    workspace = configure(empty, features={"numeric": ["job_contacts", "employers", "owed"]})
    for year in (2020, 2021):
        audits = simulate_audits(year, 800)
        add(workspace, audits.assign(owed=audits.amount))
    with pytest.raises(DataError, match="'owed' tells correct from the rest"):
        retrain(workspace)
    workspace = configure(workspace, leakage={"vouched": {"owed": "Set at application."}})
    retrain(workspace)
    assert b"Set at application." in workspace.files.get(workspace.state().decision(1).report)


def test_mitigation_finds_the_demos_proxy(tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/fairgate.yaml").write_text(CONFIG)
    workspace = add_years(Workspace(tmp_path / "demo"), 2024, 2025, cases=20_000, proxy=True)
    blocked = decision(workspace, retrain(workspace))
    assert (blocked.verdict, blocked.gaps[0].group, next(iter(blocked.gaps[0].drivers))) == (
        "fail",
        "Hispanic",
        "filing_method",
    )
    assert [(proxy.feature, proxy.group) for proxy in blocked.screening.proxies] == [
        ("filing_method", "Hispanic")
    ]
    fairer = decision(workspace, retrain(workspace, mitigated=True))
    assert fairer.verdict == "review"
    assert "filing_method" not in fairer.quality.importances
    assert "of 1,000 cases of overpayment, against" in fairer.mitigation.summary


def test_mitigation_says_when_nothing_is_good_enough(empty):
    workspace = configure(empty, gate={"limits": None}, classes={"overpayment": {"min_recall": 0.6}})
    for year in (2020, 2021):
        audits = simulate_audits(year, 8000, proxy=True)
        add(workspace, audits.assign(sex=np.where(audits.race == "Hispanic", "F", "M")))
    result = decision(workspace, retrain(workspace, mitigated=True))
    assert (result.verdict, "No alternative both closed" in result.mitigation.summary) == ("fail", True)
