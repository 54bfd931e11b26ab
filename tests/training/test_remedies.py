"""The search for a fairer candidate."""

import io
from pathlib import Path

import docx
import numpy as np
import pytest

from fairgate.api.standalone import init_demo
from fairgate.audits.stored import StoredAudits
from fairgate.gate.decision import Decision
from fairgate.ops.simulate import simulate_audits
from fairgate.reports.pages import promotion_report
from fairgate.reports.public import public_decision
from fairgate.training.candidates import fit_window
from fairgate.training.plan import plan_retraining
from fairgate.training.remedies import mitigate
from tests.workspaces import add_years, configure, unfair_year, workspace_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def with_proxy(prefect_server, tmp_path_factory):
    """The demo's later years, in which `filing_method` stands in for ethnicity, and a first candidate."""
    programme = add_years(
        init_demo(tmp_path_factory.mktemp("proxy") / "demo"), 2024, 2025, cases=20_000, proxy=True
    )
    programme.retrain()
    return programme


def test_the_gap_is_traced_to_the_proxy(with_proxy):
    blocked = with_proxy.decision(1)
    assert blocked.verdict == "fail"
    assert blocked.gaps[0].group == "Hispanic"
    assert next(iter(blocked.gaps[0].drivers)) == "filing_method"


def test_the_proxy_is_named_before_training(with_proxy):
    assert {proxy.feature: proxy.group for proxy in with_proxy.decision(1).screening.proxies} == {
        "filing_method": "Hispanic"
    }


@pytest.fixture(scope="module")
def fairer(with_proxy):
    return with_proxy.retrain(mitigate=True)


def test_a_failed_decision_points_to_the_search(with_proxy, fairer):
    blocked = with_proxy.decision(1)
    assert "retrain --mitigate" in str(blocked)
    assert "retrain --mitigate" in Path(blocked.report).read_text()
    assert "retrain --mitigate" not in Path(fairer.report).read_text()


def test_costs_close_the_gap_that_dropping_the_proxy_overshoots(fairer):
    assert fairer.standing == "pending"
    (check,) = (
        each for each in fairer.checks if each.name == "false_positive_rate/overpayment/race/Hispanic"
    )
    assert 0.8 <= check.value <= 1.25
    (chosen,) = (each for each in fairer.mitigation.remedies if each.chosen)
    assert "Hispanic" in [each.group for each in chosen.costs]
    assert ("filing_method",) in [each.dropped for each in fairer.mitigation.remedies]
    assert fairer.mitigation.fits <= 10
    assert not {"race", "sex", "age"} & set(fairer.quality.importances)


def test_the_report_charts_all_that_was_tried_beside_practice(fairer):
    page = Path(fairer.report).read_text()
    chart = page[page.index('id="search"') :].partition("</figure>")[0]
    for label in ("Unchanged", "Fewer features", "With costs", "Today's practice", "Money found", "Chosen"):
        assert f">{label}</text>" in chart
    assert "What fairness cost" in page[: page.index("The evidence in full")]


@pytest.mark.parametrize("framework", ["eu", "us"])
def test_the_regulators_draft_has_the_chart_and_the_sentence(with_proxy, fairer, framework):
    document = docx.Document(io.BytesIO(with_proxy.record.assessment(fairer.version, framework=framework)))
    assert len(document.inline_shapes) == len(fairer.mitigation.classes) > 0
    assert any(fairer.mitigation.trade_off in each.text for each in document.paragraphs)
    unsearched = docx.Document(io.BytesIO(with_proxy.record.assessment(1, framework=framework)))
    assert any(each.text.startswith("No search for") for each in unsearched.paragraphs)


def test_a_public_copy_names_no_group_and_hides_figures_on_few_audits(fairer):
    public = public_decision(fairer).mitigation
    assert public.trade_off == fairer.mitigation.trade_off
    assert "Hispanic" not in public.model_dump_json()
    few = fairer.model_copy(
        update={"mitigation": fairer.mitigation.model_copy(update={"small_counts": True})}
    )
    assert not public_decision(few).mitigation.tried
    assert "What fairness cost" not in promotion_report(few, public=True)


def test_a_search_that_the_released_version_stored_still_opens(fairer):
    gap = {"class_name": "overpayment", "attribute": "race", "group": "Hispanic", "reference": "White"}
    tried = {"dropped": [], "reweighted": False, "recall": {"overpayment": 0.3}, "disparity": 2.7}
    stored = {
        "gap": gap | {"drivers": {"filing_method": 0.9}},
        "remedies": [
            tried | {"name": "unchanged", "good_enough": False, "chosen": False},
            tried | {"name": "reweighted by race", "reweighted": True, "good_enough": True, "chosen": True},
        ],
        "summary": "This candidate was trained reweighted by race.",
    }
    old = Decision.model_validate(fairer.model_dump(mode="json") | {"mitigation": stored})
    assert old.mitigation.model_dump(mode="json", exclude_unset=True) == stored
    page = promotion_report(old)
    assert stored["summary"] in page
    assert ">Reweighted</text>" in page
    assert "Alternatives that were tried: 1." in promotion_report(old, public=True)


def test_the_search_never_reads_the_test_year(empty, monkeypatch):
    programme = configure(empty, gate={"limits": None})
    programme.ingest([unfair_year(2020), unfair_year(2021)])
    plan = plan_retraining(workspace_of(programme).snapshot())
    candidate, read, cases = fit_window(plan, 1), set(), StoredAudits.cases
    monkeypatch.setattr(
        StoredAudits, "cases", lambda self, years, recipe: read.update(years) or cases(self, years, recipe)
    )
    assert mitigate(plan, candidate).mitigation.fits
    assert read == {2020}


def test_a_candidate_is_unchanged_when_no_remedy_is_good_enough(empty):
    programme = configure(
        empty,
        gate={"limits": None},
        classes={"overpayment": {"min_recall": 0.6}},
        training={"remedies": ["drop_features"]},
    )
    years = [simulate_audits(year, 8000, proxy=True) for year in (2020, 2021)]
    programme.ingest([rows.assign(sex=np.where(rows.race == "Hispanic", "F", "M")) for rows in years])
    result = programme.retrain(mitigate=True)
    assert result.verdict == "fail"
    assert not any(remedy.good_enough or remedy.costs for remedy in result.mitigation.remedies)
    assert [remedy.name for remedy in result.mitigation.remedies if remedy.chosen] == ["unchanged"]
