"""Every page and report meets WCAG 2.2 AA as far as axe-core can tell, on a telephone and on a desk.

Evidently's pages are that library's own, and are left out.
"""

import threading
from pathlib import Path

import pandas as pd
import pytest

from fairgate import Programme
from fairgate.ops.simulate import simulate_audits
from fairgate.record.verify import Verification
from tests.scoring.support import beside, score
from tests.site.journey import whole_job
from tests.site.support import enter, fill_decision, served
from tests.support import command
from tests.system.services import NODE_MODULES
from tests.workspaces import WHY, add, copy_of, save, sign, unfair_year

WIDTHS = (390, 1280)
RUN_AXE = """async () => {
  const values = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"];
  const found = await axe.run({runOnly: {type: "tag", values}, resultTypes: ["violations"]});
  if (!found.passes.length) throw new Error("axe checked nothing");
  return found.violations.map(({id, nodes}) => `${id} (${nodes.length}): ${nodes[0].html.slice(0, 160)}`);
}"""


def faults(page):
    """What is wrong with the open page at each width, with everything unfolded."""
    page.evaluate((NODE_MODULES / "axe-core/axe.min.js").read_text())
    for box in page.get_by_label("Show and print all of it").all():
        box.check()
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    found = []
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 900})
        found += [f"{page.title()} at {width}: {fault}" for fault in page.evaluate(RUN_AXE)]
        if page.evaluate("document.documentElement.scrollWidth") > width:
            found.append(f"{page.title()} at {width}: it scrolls sideways")
    return found


def faults_at(page, *addresses):
    found = []
    for address in addresses:
        assert page.goto(address).ok, address
        found += faults(page)
    return found


@pytest.fixture(scope="module")
def in_review(programme_at):
    programme = programme_at("stored", gate={"limits": None})
    assert programme.retrain().verdict == "review"
    return programme


@pytest.fixture(scope="module")
def in_service(in_review, tmp_path_factory):
    """A champion that has scored, been monitored and had its flags worked."""
    programme = copy_of(in_review, tmp_path_factory.mktemp("in-service") / "programme")
    sign(programme, 1)
    truth = simulate_audits(2023, 2000)
    cases = truth.drop(columns=["finding", "amount", "weight"])
    flags = pd.read_csv(score(programme, cases, worklist="list.csv").worklist)
    programme.notice(flags.case_id[0], out=beside(programme, "notice.html"))
    programme.findings(flags[["case_id"]].merge(truth)[["case_id", "finding", "amount"]])
    programme.monitor(truth.assign(state="new"))
    return programme


def test_signing_in_and_signing(in_review, page):
    with served(in_review) as address:
        found = faults_at(page, f"{address}/login?note=kept")
        enter(page, address)
        paths = ["/", "/account", "/decisions/1/report", "/decisions/1/public", "/decisions/1"]
        found += faults_at(page, *(address + path for path in paths))
        fill_decision(page, "Approve", WHY)
        page.get_by_role("button", name="Continue").click()
        page.get_by_text("You are about to approve").wait_for()
        found += faults(page)
        page.goto(f"{address}/no-such-page")
        found += faults(page)
    assert found == []


def test_the_pages_of_a_model_in_service(in_service, page):
    (window,) = in_service.record.windows()
    paths = ["/", "/alerts", "/trends", "/findings", "/history", "/decisions/1", "/findings/1/report"]
    paths += [
        "/findings/1/investigators",
        f"/windows/{window.key}/report",
        f"/windows/{window.key}/audits_report",
    ]
    with served(in_service) as address:
        enter(page, address)
        assert faults_at(page, *(address + path for path in paths)) == []


def test_a_pass_and_the_forms_that_resume_and_go_back(succeeded, page):
    succeeded.suspend(reason=WHY)
    assert succeeded.decision(2).verdict == "pass"
    with served(succeeded) as address:
        enter(page, address)
        assert faults_at(page, address, f"{address}/decisions/2/report") == []


def test_an_officer_goes_from_a_waiting_review_to_an_erasure_on_accessible_pages(programme_at, page):
    found = []
    whole_job(programme_at("awaiting_a_sample"), page, lambda: found.extend(faults(page)))
    assert found == []


def test_a_task_that_is_under_way(stored, page, monkeypatch):
    done = threading.Event()
    monkeypatch.setattr(Programme, "verify", lambda *_, **__: done.wait(60) and Verification())
    with served(stored) as address:
        enter(page, f"{address}/evidence")
        page.get_by_role("button", name="Check the record").click()
        page.get_by_role("link", name="Stop updating").click()
        page.get_by_role("link", name="See whether it is done").wait_for()
        found = faults(page)
        done.set()
    assert found == []


def test_a_fail(in_review, tmp_path, page):
    programme = copy_of(in_review, tmp_path / "programme")
    add(programme, unfair_year(2023))
    assert programme.retrain().verdict == "fail"
    with served(programme) as address:
        enter(page, address)
        assert faults_at(page, f"{address}/decisions/2", f"{address}/decisions/2/report") == []


def test_the_reports_that_are_only_files(in_service, stored, tmp_path, page):
    refused = add(stored, simulate_audits(2023, 100).assign(finding="Unheard of"))
    audits = simulate_audits(2023, 2000)
    scored = save(stored, audits.assign(risk=audits.employers))
    command(stored.root, "audit", scored, "--score", "risk", "--capacity", 0.1, "--out", tmp_path / "outside")
    (outside,) = (tmp_path / "outside").glob("*.html")
    files = [refused.report, stored.explore().report, beside(in_service, "notice.html"), outside]
    assert faults_at(page, *(Path(file).as_uri() for file in files)) == []
