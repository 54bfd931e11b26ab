from pathlib import Path
from types import SimpleNamespace

import pytest
from evidently.ui.workspace import Workspace as EvidentlyWorkspace

from fairgate.ops.simulate import simulate_audits
from tests.workspaces import HOSTILE, configure, copy_of, save, sign

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def hostile(templates, tmp_path_factory):
    """A file with markup in a code and in a group's name, monitored twice."""
    programme = copy_of(templates["stored"], tmp_path_factory.mktemp("pages") / "programme")
    groups = {"sex": {"values": {"men": ["M"], "women": None, HOSTILE: ["F"]}}}
    programme = configure(programme, groups=groups)
    sign(programme, programme.retrain().version)
    cases = simulate_audits(2023, 2000)
    cases.loc[:600, "separation"] = HOSTILE
    cases.loc[601, "separation"] = "one person's value"
    programme.monitor(save(programme, cases))
    result = programme.monitor(save(programme, cases))
    return SimpleNamespace(programme=programme, result=result, evidently=Path(result.reports[1]))


def test_evidently_shows_no_rare_value(hostile):
    assert "one person" not in hostile.evidently.read_text()


@pytest.mark.parametrize(("cases", "is_charted"), [(1, False), (9, False), (200, True)])
def test_evidently_does_not_chart_the_values_of_a_handful_of_cases(promoted, cases, is_charted):
    result = promoted.monitor(simulate_audits(2023, 200).drop(columns="finding")[:cases])
    assert ('"This file"' in Path(result.reports[1]).read_text()) == is_charted


def test_evidently_keeps_text_as_text(hostile, page):
    page.goto(hostile.evidently.as_uri())
    page.locator(".xtick text", has_text=HOSTILE).first.wait_for()
    assert page.locator("tr", has_text=f"sex: {HOSTILE} (overpayment)").count() == 1
    assert page.locator("b").count() == 0


def test_evidently_agrees_with_the_alerts(hostile, page):
    page.goto(hostile.evidently.as_uri())
    page.get_by_role("cell", name="ALARM", exact=True).first.wait_for()
    assert page.get_by_role("cell", name="ALARM", exact=True).count() == len(hostile.result.ongoing)


def test_a_file_that_is_monitored_twice_is_on_the_dashboard_once(hostile):
    dashboard = EvidentlyWorkspace.create(str(hostile.programme.root / "store" / "evidently"))
    (project,) = dashboard.list_projects()
    assert len(dashboard.list_runs(project.id)) == 1
    assert len(project.dashboard.model().panels) == 5


def test_no_page_passes_a_ratio_that_is_outside_the_limits(promoted, page):
    cases = simulate_audits(2023, 150, seed=4).drop(columns="finding")
    cases.loc[(cases.sex == "F") & (cases.index % 5 == 0), "job_contacts"] = 0
    result = promoted.monitor(cases)
    subject = "sex: women (overpayment)"
    assert result.alerts == ()
    assert result.ratios[subject] > 2
    assert subject in result.outside_limits
    page.goto(Path(result.reports[0]).as_uri())
    assert "outside the limits" in page.locator(".verdict").inner_text()
    row = page.locator("tr", has_text="are flagged for overpayment; in")
    assert "outside limits" in row.locator(".mark").inner_text()
    page.goto(Path(result.reports[1]).as_uri())
    assert "outside limits" in page.locator("tr", has_text=subject).inner_text()
