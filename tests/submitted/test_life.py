"""Each kind of submitted model, from `submit` to suspension and replay."""

import io

import docx
import numpy as np
import pandas as pd
import pytest
import skops.io
import yaml

from fairgate.errors import HeldError, UsageError
from fairgate.record.export import verify_pack
from tests.registry.support import load
from tests.site.support import client_for
from tests.submitted.support import (
    RULES,
    THRESHOLD,
    claims,
    flags_of_rules,
    flags_of_score,
    pipeline,
    without_features,
)
from tests.support import command
from tests.workspaces import WHY, add, configure, copy_of, save, sign, without_outcomes, workspace_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return without_features(tmp_path_factory.mktemp("agency") / "programme")


@pytest.fixture
def programme(template, tmp_path):
    return copy_of(template, tmp_path / "programme")


def as_score(folder):
    return ["--score", "Vendor Score", "--threshold", THRESHOLD], flags_of_score


def as_rules(folder):
    (folder / "rules.yaml").write_text(yaml.safe_dump(RULES, sort_keys=False))
    return ["--rules", folder / "rules.yaml"], flags_of_rules


def as_estimator(folder):
    fitted = pipeline()
    skops.io.dump(fitted, folder / "model.skops")

    def own_flags(cases):
        return pd.Series(np.where(fitted.predict_proba(cases)[:, 1] >= 0.2, "overpayment", ""), cases.index)

    return ["--model", folder / "model.skops", "--threshold", 0.2], own_flags


@pytest.mark.parametrize(
    ("kind", "shown", "reason", "on_notice"),
    [
        (as_score, "outside_score", "cannot see inside", "Cases are picked from <b>640</b> upwards"),
        (as_rules, "rule_number", "meets rule 1: job contacts is at most 0", "This case met rule 1"),
        (as_estimator, "outside_score", "contact band is 0", "<li>contact band: 0"),
    ],
    ids=["score", "rules", "estimator"],
)
def test_a_submitted_model_has_the_whole_life_of_any_other(
    programme, tmp_path, kind, shown, reason, on_notice
):
    options, own_flags = kind(tmp_path)
    submitted = command(programme.root, "submit", *options, "--json")
    assert submitted.json["standing"] == "pending", submitted.out
    assert submitted.json["train_years"] == []
    assert command(programme.root, "submit", *options, "--json").json["version"] == 1
    assert any("not fitted or tuned on the audits of 2022" in point for point in sign(programme, 1).accepted)

    month = claims(2023, 3000, seed=1)
    cases, expected = without_outcomes(month), own_flags(month)
    out, listed = tmp_path / "scores.csv", tmp_path / "list.csv"
    assert programme.score(save(programme, cases), out=out, worklist=listed).sent == (expected != "").sum()
    scores, worklist = pd.read_csv(out), pd.read_csv(listed)
    assert scores.flag.fillna("").tolist() == expected.tolist()
    assert not [name for name in [*scores, *worklist] if name.startswith(("p_", "probability"))]
    assert worklist[shown].notna().all()
    first = worklist.iloc[0]
    assert reason in first.reason_1
    assert load(workspace_of(programme)).predict(cases).flag.fillna("").tolist() == expected.tolist()

    assert programme.score(cases[expected == ""][:5]).flag.isna().all()

    programme.notice(first.case_id, out=tmp_path / "notice.html")
    notice = (tmp_path / "notice.html").read_text()
    assert on_notice in notice
    assert "It put the chance" not in notice

    monitored = programme.monitor(cases)
    assert (monitored.alerts, monitored.expected_recall) == ((), {})
    findings = programme.findings(worklist[["case_id"]].merge(month[["case_id", "finding", "amount"]]))
    assert findings.matched == len(worklist)
    site = client_for(programme, "viewer")
    for path in ("/", "/decisions/1", "/decisions/1/public", "/history", "/findings"):
        assert site.get(path).status_code == 200
    draft = docx.Document(io.BytesIO(programme.record.assessment(1)))
    text = " ".join(paragraph.text for paragraph in draft.paragraphs)
    assert "made outside Fairgate" in text
    assert "CatBoost" not in text

    # A form records no job contacts for a third of the women, and the vendor's score follows it.
    unfair = claims(2024, 8000)
    hit = (unfair.sex == "F") & (unfair.index % 3 == 0)
    unfair.loc[hit, ["job_contacts", "contact_band", "vendor_score"]] = [0, 0, 680]
    add(programme, unfair, "2024.csv")
    assert programme.decision(1).standing == "suspended"
    with pytest.raises(UsageError, match="suspended"):
        programme.score(cases)

    verified = programme.verify(replay=1)
    assert verified.ok, verified
    assert "The stored rows and model of version 1 give the same checks and verdict" in str(verified)
    (tmp_path / "pack.zip").write_bytes(programme.record.evidence_pack(1))
    assert verify_pack(tmp_path / "pack.zip").ok


def test_a_change_in_a_vendors_scores_is_held_or_alerted(programme):
    programme.submit(score="vendor_score")
    sign(programme, 1)
    cases = without_outcomes(claims(2023, 3000, seed=1))
    for changed, kind in [(cases.vendor_score / 1000, "unit"), (cases.vendor_score + 50, "flag_rate")]:
        with pytest.raises(HeldError) as held:
            programme.score(cases.assign(vendor_score=changed))
        assert kind in [cause.kind for cause in held.value.causes]
    alerts = programme.monitor(cases.assign(vendor_score=cases.vendor_score - 25)).alerts
    assert ("drift", "vendor_score") in [(alert.kind, alert.subject) for alert in alerts]


def test_a_failure_follows_an_estimator_that_is_saved_again(programme):
    configure(programme, gate={"limits": [0.8, 1.25]})
    fitted = pipeline()
    programme.submit(model=fitted)
    caseload = claims(2022, 30_000, seed=2)
    caseload.loc[(caseload.sex == "F") & (caseload.index % 6 == 0), "contact_band"] = 0
    sheet = programme.root.parent / "sheet.csv"
    programme.sample(1, without_outcomes(caseload), audits=1500, out=sheet)
    results = pd.read_csv(sheet)[["case_id"]].merge(caseload[["case_id", "finding", "amount"]])
    programme.findings(results, sample=1)
    assert programme.decision(2).verdict == "fail"
    assert programme.verify(replay=2).ok

    configure(programme, about={"owner": "Another office"})
    again = programme.submit(model=fitted)
    assert again.version == 3
    assert again.provenance.model_hash != programme.decision(1).provenance.model_hash
    assert workspace_of(programme).state().same_trees(3) == [1, 2, 3]
    with pytest.raises(UsageError):
        sign(programme, 3)


def test_submitted_and_trained_models_replace_each_other_only_by_signature(promoted):
    configure(promoted, data={"keep": ["vendor_score"]})
    add(promoted, claims(2023, 6000), "2023.csv")
    trained = promoted.retrain(promote=False)
    assert (trained.verdict, trained.standing) == ("pass", "pending")
    assert "Whoever trained it asked for a signature, even if it passed." in trained.signature_reasons
    assert promoted.retrain().standing == "pending"

    vendor = promoted.submit(score="vendor_score")
    assert list(vendor.classes) == ["overpayment"]
    assert vendor.classes["overpayment"].champion_recall > 0.2
    assert [each.class_ for each in vendor.practice] == ["overpayment"]
    assert "The champion flags cases for underpayment, and that would stop." in vendor.signature_reasons
    assert promoted.decision(trained.version).standing == "pending"
    sign(promoted, vendor.version)

    add(promoted, claims(2024, 6000), "2024.csv")
    candidate = promoted.retrain(caseload=claims(2024, 6000, seed=3).drop(columns=["finding", "amount"]))
    assert (candidate.verdict, candidate.standing) == ("pass", "pending")
    assert candidate.signature_reasons == (
        "It would replace version 3, which was submitted as the outside score 'vendor_score'.",
    )
    assert candidate.classes["overpayment"].champion_recall > 0.2
    assert candidate.classes["underpayment"].champion_recall == 0
    sign(promoted, candidate.version)
    assert promoted.rollback(reason=WHY).champion == vendor.version
    for version in (vendor.version, candidate.version):
        assert promoted.verify(replay=version).ok


def test_a_candidate_with_other_features_needs_a_signature(promoted):
    numeric = ["job_contacts", "employers", "base_period_wage", "high_quarter_wage"]
    configure(promoted, features={"numeric": numeric})
    add(promoted, claims(2023, 4000), "2023.csv")
    decision = promoted.retrain()
    assert (decision.verdict, decision.standing) == ("pass", "pending")
    assert decision.signature_reasons == (
        "Its config lists other features than the champion's: it drops weekly_benefit.",
    )
