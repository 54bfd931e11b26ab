"""The search for a fairer candidate."""

import numpy as np
import pytest

from fairgate.api.standalone import init_demo
from fairgate.ops.simulate import simulate_audits
from tests.workspaces import add_years, configure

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


def test_mitigation_drops_the_proxy(with_proxy):
    fairer = with_proxy.retrain(mitigate=True)
    assert fairer.standing == "pending"
    assert [remedy.dropped for remedy in fairer.mitigation.remedies if remedy.chosen] == [("filing_method",)]
    assert "filing_method" not in fairer.quality.importances


def test_a_candidate_is_unchanged_when_no_remedy_is_good_enough(empty):
    programme = configure(empty, gate={"limits": None}, classes={"overpayment": {"min_recall": 0.6}})
    years = [simulate_audits(year, 8000, proxy=True) for year in (2020, 2021)]
    programme.ingest([rows.assign(sex=np.where(rows.race == "Hispanic", "F", "M")) for rows in years])
    result = programme.retrain(mitigate=True)
    assert result.verdict == "fail"
    assert not any(remedy.good_enough for remedy in result.mitigation.remedies)
    assert [remedy.name for remedy in result.mitigation.remedies if remedy.chosen] == ["unchanged"]
