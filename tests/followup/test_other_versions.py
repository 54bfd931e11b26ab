"""A failure follows the model: under a new version number, with other cut-offs, or with another seed."""

import html
import re
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from fairgate.errors import FairgateError, UsageError
from fairgate.followup import investigators, settle
from fairgate.model.scores import score_frame
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion.version import ModelVersion
from fairgate.reports import pages
from fairgate.storage.workspace import Workspace
from tests.followup.test_samples import audited, draw, wrong_flags
from tests.scoring.support import score
from tests.workspaces import WHY, add, configure, copy_of, faulty_form, sign, without_outcomes, workspace_of

pytestmark = pytest.mark.slow

FAULTY = faulty_form(2023, 20_000, seed=3)
MENDED = simulate_audits(2024, 20_000, seed=4)
FAILURE = re.compile(
    r"Of 1,000 people in “women” with no overpayment, \d{3} would be investigated; in “men”, \d\d\."
)
COSMETIC = {"about": {"purpose": "Two other words."}}
RESEEDED = {"training": {"seed": 7}}


def investigate(programme, truth):
    listed = pd.read_csv(
        score(programme, without_outcomes(truth), worklist="list.csv", reasons=False).worklist
    )
    return programme.findings(audited(listed, truth))


def follow_up(programme, version, truth, name="sheet.csv"):
    sample, sheet = draw(programme, without_outcomes(truth), version, name=name)
    return programme.findings(audited(sheet, truth), sample=sample.sample)


def page_of(decision):
    return html.unescape(Path(decision.report).read_text(encoding="utf-8"))


def true_ratio(programme, version, truth):
    bundle = ModelVersion(workspace_of(programme).snapshot(), version).bundle
    cases = truth.assign(flagged=score_frame(bundle, truth).flag == "overpayment")
    rates = cases[cases.finding != "Overpayment"].groupby("sex").flagged.mean()
    return rates["F"] / rates["M"]


@pytest.fixture(scope="module")
def failed(review_template, tmp_path_factory):
    """Champions that have failed on the cases of a faulty form, by the source of the evidence."""
    programmes = {}
    for source in ("findings", "sample"):
        programme = copy_of(review_template, tmp_path_factory.mktemp(source) / "programme")
        sign(programme, 1)
        result = investigate(programme, FAULTY) if source == "findings" else follow_up(programme, 1, FAULTY)
        assert result.verdict == "fail"
        programmes[source] = programme
    return programmes


@pytest.mark.parametrize(
    ("source", "edit", "recut"),
    [
        ("findings", COSMETIC, False),
        ("findings", {}, True),
        ("sample", {}, True),
        ("findings", RESEEDED, False),
        (
            "findings",
            {"classes": {"overpayment": {"capacity": 0.09}}, "gate": {"min_completion": 0.5}},
            False,
        ),
    ],
    ids=["a cosmetic edit", "a caseload", "a caseload after a sample", "a new seed", "a looser policy"],
)
def test_a_failed_champion_does_not_return(failed, tmp_path, source, edit, recut):
    programme = configure(copy_of(failed[source], tmp_path / "programme"), **edit)
    decision = programme.retrain(caseload=without_outcomes(MENDED) if recut else None)
    assert decision.version == 2
    with pytest.raises(UsageError, match=FAILURE):
        sign(programme, 2)
    assert FAILURE.search(page_of(decision))
    assert not FAILURE.search(html.unescape(programme.record.report(2, public=True).decode()))
    assert not programme.service().serving
    assert programme.verify(replay=2).ok


def test_a_waiver_lets_the_same_trees_be_signed_and_the_signer_accepts_the_failure(failed, tmp_path):
    subject = {"test": "false_positive_rate", "class": "overpayment", "attribute": "sex", "group": "women"}
    waiver = subject | {"limits": [0.8, 4], "reason": "Until the form is mended.", "expires": "2099-01-01"}
    programme = configure(copy_of(failed["findings"], tmp_path / "programme"), gate={"waivers": [waiver]})
    signing = sign(programme, programme.retrain().version)
    assert signing.serving
    assert FAILURE.search(" ".join(signing.accepted))


def test_a_rollback_does_not_restore_the_trees_that_failed(in_review):
    sign(in_review, 1)
    sign(in_review, configure(in_review, **COSMETIC).retrain().version)
    assert investigate(in_review, FAULTY).verdict == "fail"
    with pytest.raises(UsageError, match=FAILURE):
        in_review.rollback(reason=WHY)
    assert FAILURE.search(in_review.service().rollback_obstacle)
    assert "gate_failed" in {alert.kind for alert in in_review.alerts.open()}


def test_a_new_seed_is_tested_on_the_sample_and_a_mended_form_is_the_way_back(in_review):
    assert follow_up(in_review, 1, FAULTY).verdict == "fail"
    reseeded = configure(in_review, **RESEEDED).retrain()
    assert reseeded.provenance.model_hash != in_review.decision(1).provenance.model_hash
    with pytest.raises(UsageError, match=FAILURE) as refusal:
        sign(in_review, reseeded.version)
    assert "It fails on follow-up sample 1" in str(refusal.value)
    own, other = map(int, re.findall(r"(\d+) would be investigated; in “men”, (\d+)", str(refusal.value))[-1])
    assert own / other == pytest.approx(true_ratio(in_review, reseeded.version, FAULTY), rel=0.15)

    cleared = follow_up(in_review, reseeded.version, MENDED, "second.csv")
    assert wrong_flags(cleared).status == "pass"
    signing = sign(in_review, cleared.version)
    assert signing.serving
    assert FAILURE.search(" ".join(signing.accepted))
    assert in_review.verify(replay=cleared.version).ok


def test_a_sample_from_before_the_fault_is_no_way_back(failed, tmp_path):
    programme = configure(copy_of(failed["findings"], tmp_path / "programme"), **RESEEDED)
    result = follow_up(programme, programme.retrain().version, simulate_audits(2022, 20_000, seed=5))
    assert wrong_flags(result).status == "pass"
    with pytest.raises(UsageError, match="would repeat"):
        sign(programme, result.version)


def test_a_model_without_the_faulty_feature_can_be_signed(failed, tmp_path):
    programme = copy_of(failed["findings"], tmp_path / "programme")
    numeric = [name for name in workspace_of(programme).config.features.numeric if name != "job_contacts"]
    lenient = {"random_multiple": 1, "champion_margin": 0.5, "champion_interval_margin": 0.9}
    decision = configure(programme, features={"numeric": numeric}, screen=None, gate=lenient).retrain()
    accepted = " ".join(sign(programme, decision.version).accepted)
    assert FAILURE.search(accepted)
    assert int(re.search(r"would repeat (\d+)%", accepted)[1]) < 50


def test_a_sample_for_a_candidate_tests_the_champion_too(in_review):
    sign(in_review, 1)
    follow_up(in_review, configure(in_review, **RESEEDED).retrain().version, FAULTY)
    assert FAILURE.search(in_review.service().suspension.reason)


def test_a_predecessors_failure_puts_the_champion_in_doubt_until_its_own_sample_clears_it(in_review):
    def doubts():
        return [alert for alert in in_review.alerts.open() if "puts the champion in doubt" in alert.message]

    sign(in_review, 1)
    listed = pd.read_csv(
        score(in_review, without_outcomes(FAULTY), worklist="list.csv", reasons=False).worklist
    )
    sign(in_review, configure(in_review, **RESEEDED).retrain().version)
    assert in_review.findings(audited(listed, FAULTY)).verdict == "fail"
    assert in_review.service().serving
    assert FAILURE.search(doubts()[0].message)
    follow_up(in_review, 2, MENDED)
    assert doubts() == []


def test_random_audits_of_a_later_year_are_a_way_back_too(failed, tmp_path):
    programme = copy_of(failed["findings"], tmp_path / "programme")
    add(programme, simulate_audits(2024, 20_000, seed=8))
    decision = programme.retrain()
    assert wrong_flags(decision).status == "pass"
    assert decision.obstacle is None
    assert "Its own later evidence clears that check" in page_of(decision)


def test_a_champions_sample_is_not_pooled_with_the_caseload_of_its_promotion(in_review):
    version = in_review.retrain(caseload=without_outcomes(simulate_audits(2022, 60_000, seed=5))).version
    sign(in_review, version)
    check = wrong_flags(follow_up(in_review, version, FAULTY))
    assert check.low < true_ratio(in_review, version, FAULTY) < check.high
    assert check.status == "fail"
    assert in_review.verify(replay=version).ok


def test_a_new_version_number_does_not_start_the_count_of_findings_again(in_review):
    sign(in_review, 1)
    investigate(in_review, simulate_audits(2023, 3000, seed=5))
    sign(in_review, configure(in_review, **COSMETIC).retrain().version)
    (casework,) = investigate(in_review, simulate_audits(2024, 3000, seed=6)).casework
    first, second = (each.looks[0].results for each in in_review.service().versions)
    assert second == first + sum(each.worked for each in casework.totals)
    assert in_review.verify(replay=2).ok


def test_a_purge_of_the_evidence_is_no_way_back(failed, tmp_path):
    programme = configure(copy_of(failed["sample"], tmp_path / "programme"), **RESEEDED)
    programme.purge(ids=list(FAULTY.case_id), reason=WHY)
    with pytest.raises(UsageError, match="cannot show whether"):
        sign(programme, programme.retrain().version)


@pytest.mark.parametrize("source", ["findings", "sample"])
def test_no_page_is_rendered_while_the_ledger_is_locked(in_review, monkeypatch, source):
    locked, rendered = [], []
    transaction, render = Workspace.transaction, pages.render

    @contextmanager
    def watched(workspace):
        with transaction(workspace) as ledger:
            locked.append(True)
            yield ledger
            locked.pop()

    if source == "findings":
        sign(in_review, 1)
    monkeypatch.setattr(Workspace, "transaction", watched)
    monkeypatch.setattr(
        pages, "render", lambda *args, **facts: rendered.append(any(locked)) or render(*args, **facts)
    )
    investigate(in_review, FAULTY) if source == "findings" else follow_up(in_review, 1, FAULTY)
    assert set(rendered) == {False}


@pytest.mark.parametrize("source", ["findings", "sample"])
def test_results_that_a_crash_left_unjudged_are_judged_before_anything_is_scored(
    in_review, monkeypatch, source
):
    sign(in_review, 1)
    with monkeypatch.context() as crashed:
        crashed.setattr(investigators, "judge_findings", lambda *_: 1 / 0)
        crashed.setattr(settle, "judge_sample", lambda *_: 1 / 0)
        with pytest.raises(FairgateError, match="ZeroDivisionError"):
            investigate(in_review, FAULTY) if source == "findings" else follow_up(in_review, 1, FAULTY)
    assert in_review.service().untested
    with pytest.raises(UsageError, match="suspended"):
        in_review.score(without_outcomes(MENDED))
    assert in_review.service().untested == ()
