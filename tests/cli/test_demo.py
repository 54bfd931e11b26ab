"""The demo's story, from its own files."""

import pandas as pd
import pytest

from tests.support import fairgate

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module")
def demo(root):
    finished = fairgate(root, "demo", "--json")
    assert finished.code == 0, finished.err
    return finished


def investigated(flags, cases):
    """The household of each flag that is not for money owed."""
    flags = pd.read_csv(flags, encoding="utf-8-sig").dropna(subset="flag").query("flag != 'underpayment'")
    return flags.case_id.map(pd.read_csv(cases, index_col="case_id").household_id)


def test_households_sent_in_january_are_held_back_in_february(demo, root):
    january = investigated(demo.json["worklist"], root / "simulated_cases.csv")
    february = investigated(demo.json["february_worklist"], root / "simulated_cases_february.csv")
    flagged = investigated(root / "scores_february.csv", root / "simulated_cases_february.csv")
    assert pd.concat([january, february]).is_unique
    assert set(february) == set(flagged) - set(january) != set()
    assert demo.json["held_back"] == flagged.isin(january).sum() > 0
    assert f"{demo.json['held_back']} flags were held back because the household was sent in Jan" in demo.err


def test_only_the_faulty_export_raises_alerts_about_the_cases(demo, root):
    alerts = fairgate(root, "alerts", "--all", "--json").json["alerts"]
    about_cases = [each for each in alerts if each["kind"] not in ("review_needed", "gate_failed")]
    assert [(each["change"], each["kind"], each["subject"]) for each in about_cases] == [
        ("raised", "held", "simulated_cases.csv"),
        ("raised", "drift", "weekly_benefit"),
        ("cleared", "held", "simulated_cases.csv"),
        ("cleared", "drift", "weekly_benefit"),
    ]
