"""The lists, rests and notices that older formats stored. `expected/` has what commit ad3b2e8 answered."""

import html
import json
import re
import shutil

import pandas as pd
import pytest
import time_machine

import fairgate
from fairgate.errors import UsageError
from fairgate.followup.casework import describe_casework
from fairgate.followup.sent_flags import VersionFlags
from fairgate.promotion.version import ModelVersion
from tests.markers import files_holding
from tests.scoring.support import notice_of, send
from tests.support import ROOT
from tests.workspaces import WHY, configure, workspace_of

FORMATS = ROOT / "tests" / "formats"
TAKEN_OFF = r" The case was on a list for staff, and was taken off it on [^.]+\."
TO_CORRECT = " If a fact is wrong, ask the office that gave you this notice to correct it."


def opened(name, root):
    shutil.unpack_archive(FORMATS / name, root)
    programme = fairgate.open(root)
    with time_machine.travel(programme.record.entries()[-1].at):
        yield programme


@pytest.fixture
def in_service(tmp_path):
    yield from opened("0002-in-service.zip", tmp_path / "programme")


@pytest.fixture(params=["0001.zip", "0002.zip"])
def small(request, tmp_path):
    yield from opened(request.param, tmp_path / "programme")


def expected(programme, name):
    path = programme.root / "expected" / name
    return json.loads(path.read_text()) if name.endswith(".json") else pd.read_csv(path, dtype="str")


def words(page):
    text = re.sub(r"<[^>]+>", " ", re.sub(r"(?s)<head>.*</head>", "", page))
    return " ".join(html.unescape(text).split())


def test_its_notices_and_scores_read_as_they_did(in_service):
    for case in expected(in_service, "cases.json"):
        scores = [each.columns for each in in_service.explain(case["case_id"])]
        assert scores == [pytest.approx(each["columns"]) for each in case["explain"]]
        if case["notice"] is None:
            with pytest.raises(UsageError, match=re.escape(case["notice_error"]["message"])):
                notice_of(in_service, case["case_id"])
            continue
        notice, times = re.subn(TAKEN_OFF, "", words(notice_of(in_service, case["case_id"])))
        assert notice.replace(TO_CORRECT, "", 1) == case["notice"]
        assert times == case["label"].endswith("mended file, without a result")


def test_its_rests_hold_apart_from_those_of_flags_that_were_taken_back(in_service):
    cases = pd.read_csv(in_service.root / "next_month.csv", dtype="str")
    before = set(expected(in_service, "next_month/worklist.csv").case_id)
    march, mended = (
        expected(in_service, f"worklists/{name}.csv") for name in ("3-2023-03", "4-2023-03-mended")
    )
    taken_back = march.merge(mended[["case_id", "flag"]], how="left_anti").household_id
    result, listed = send(in_service, cases)
    now_due = cases[cases.case_id.isin(set(listed.case_id) - before)]
    assert before <= set(listed.case_id)
    assert set() < set(now_due.household_id) <= set(taken_back)
    assert (result.list, result.held_back) == (8, 48 - len(now_due))


def test_its_findings_give_the_same_figures(in_service):
    (before,) = expected(in_service, "casework.json")
    now = describe_casework(VersionFlags(ModelVersion(workspace_of(in_service).snapshot(), 1)))
    assert now.basis.model_dump() == before["basis"]
    assert now.model_dump(mode="json")["blind"] == [pytest.approx(each) for each in before["blind"]]
    none_closed = dict.fromkeys(
        ["not_worked", "no_response", "must_work_no_response", "appealed", "overturned"], 0
    )
    newly_hidden = set()
    for name in ("totals", "months", "groups"):
        for figures, stored in zip(now.model_dump(mode="json")[name], before[name], strict=True):
            hidden = {each: None for each in now.money if figures[each] is None and stored[each] is not None}
            assert figures == pytest.approx(stored | none_closed | hidden)
            newly_hidden |= {(name, figures["flag"], each) for each in hidden}
    # The total owed would give away the few underpayments among the other flags. The rest are sums for
    # so few people that the rule cannot show them to be safe.
    assert newly_hidden == {
        *((name, "underpayment", "owed") for name in ("totals", "months", "groups")),
        *(("groups", flag, "overpaid") for flag in ("overpayment", "underpayment")),
        ("months", "underpayment", "overpaid"),
    }
    assert now.money["overpaid"] == sum(each["overpaid"] for each in before["totals"])


def test_a_run_that_never_had_a_worklist_can_be_withdrawn(in_service):
    april = next(each for each in in_service.status().lists if each.file == "cases.csv")
    assert in_service.withdraw(list=april.list, reason=WHY).withdrawn == april.sent == 57


def test_its_people_can_be_looked_up_and_erased(in_service):
    flags = expected(in_service, "flags.csv")
    person = flags.household_id[flags.household_id.str.startswith("5")].mode()[0]
    own = set(flags.case_id[flags.household_id == person])
    assert {each.case for each in in_service.explain(person=person)} == own
    in_service.purge(people=[person], reason=WHY)
    assert [case for case in own if in_service.explain(case)] == []
    assert files_holding(in_service.root / "store" / "flags", person) == []


def test_the_flags_of_an_older_format_still_rest(small):
    cases = pd.read_csv(small.root / "cases.csv")
    sent = pd.read_csv(small.root / "scores.csv").query("flag == 'overpayment'").case_id
    days = {name: pd.to_datetime(cases[name]) + pd.Timedelta(days=7) for name in ("key_week", "claim_date")}
    result, listed = send(small, cases.assign(**days))
    assert result.held_back == len(sent) > 0
    assert "overpayment" not in set(listed.flag)
    assert "list for staff" not in notice_of(small, sent.iloc[0])


def test_an_id_that_stood_in_for_its_person_is_not_taken_for_one(small):
    case = pd.read_csv(small.root / "scores.csv").dropna(subset="flag").case_id.iloc[0]
    configure(small, data={"person": "household"})
    assert small.purge(people=[case], reason=WHY).erased == 0
