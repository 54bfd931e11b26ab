"""Offices that send their own files, through the tests and the alerts, without a model or a flow."""

from datetime import timedelta
from functools import cache

import numpy as np
import pandas as pd
import pytest

from benchmarks.alarms import monitor_files, monitor_with
from fairgate.alerts import overdue
from fairgate.alerts.conditions import refresh_conditions
from fairgate.alerts.store import AlertStore
from fairgate.core.clock import today
from fairgate.monitoring.alerting import alert_on, sighting_of
from tests.monitoring.periods import cases
from tests.monitoring.periods import monitor as plain_monitor
from tests.workspaces import configure, workspace_of

OFFICES = list("ABCDEFGHIJKL")
BLANK = ("missing", "hours")


def caseload(people, seed):
    """Wages rise from the first office to the last, and the last is flagged three times as often."""
    frame = cases(people, seed)
    at = np.arange(people) % len(OFFICES)
    return frame.assign(
        office=pd.Categorical(np.take(OFFICES, at)),
        wage=(frame.wage * 1.15**at).round(),
        flag=frame.flag.mask((at == 11) & (frame.over < 0.24), 1),
    )


@cache
def monitor(*, knows_offices=True):
    reference = caseload(24_000, seed=0)
    return monitor_with(reference if knows_offices else reference.drop(columns="office"), {"hours": 40})


def month(number, people=3600):
    frame = caseload(people, seed=number)
    return frame.assign(
        day=pd.Timestamp(2024, number, 15), id=frame.index + number * 10**6, person=frame.index
    )


def files(frame):
    return [own for _, own in frame.groupby("office", observed=True)]


def blank(frame, office=None):
    return frame.assign(hours=frame.hours.mask((frame.office == office) | (office is None)))


@pytest.fixture
def workspace(tmp_path):
    return workspace_of(configure(tmp_path / "programme"))


def open_after(workspace, *frames, watcher=None):
    """Monitor the files in turn, and give the open alerts after each."""
    states = []
    for found in monitor_files(watcher or monitor(), frames):
        findings = [(each.place, each.results, sighting_of(each.counts, 1)) for each in found.all]
        kept = {"standing": found.standing, "larger_periods": found.larger_periods}
        alert_on(workspace, findings, source="a file", **kept)
        states.append({(*alert.topic, alert.place) for alert in AlertStore(workspace.database).open()})
    return states


def test_healthy_offices_with_their_own_mix_raise_nothing(workspace):
    assert not any(open_after(workspace, *files(month(1)), *files(month(2))))


def test_offices_that_the_reference_cannot_tell_apart_are_tested_together(workspace):
    second = month(2).assign(wage=lambda frame: frame.wage * 1.5)
    states = open_after(workspace, *files(month(1)), *files(second), watcher=monitor(knows_offices=False))
    assert not any(states[:22])
    assert states[-1] == {("drift", "wage", "")}


def test_a_new_office_is_tested_for_blanks_and_new_codes(workspace):
    new = blank(files(month(1))[-1]).assign(office="M")
    assert open_after(workspace, new) == [{(*BLANK, "office M"), ("unseen", "office", "office M")}]


def test_a_blank_office_is_a_fault_and_not_a_place(workspace):
    assert open_after(workspace, month(1).assign(office=None)) == [{("missing", "office", "")}]


def test_only_its_own_file_clears_an_offices_alert(workspace):
    first, second = files(blank(month(1), "C")), files(month(2))
    states = open_after(workspace, *first, *second[3:], *second[:3])
    assert all(state == {(*BLANK, "office C")} for state in states[2:-1])
    assert states[-1] == set()


def test_a_mended_file_clears_its_alert_and_counts_once(workspace):
    broken, mended = files(blank(month(1), "A"))[0], files(month(1))[0]
    assert open_after(workspace, broken, mended[5:]) == [{(*BLANK, "office A")}, set()]
    assert list(monitor_files(monitor(), [broken, mended[5:]]))[-1].month.counts.rows == len(mended) - 5


def test_a_few_of_its_cases_do_not_clear_an_offices_alert(workspace):
    states = open_after(workspace, files(blank(month(1, 12_000), "A"))[0], files(month(2))[0][:100])
    assert states[-1] == {(*BLANK, "office A")}


def test_without_an_office_column_other_cases_of_the_month_do_not_clear_an_alert(workspace):
    whole = cases(4000).assign(day=pd.Timestamp(2024, 1, 15), id=range(4000))
    north, south = whole[:2000], whole[2000:]
    states = open_after(workspace, north.assign(hours=np.nan), south, north, watcher=plain_monitor())
    assert states == [{(*BLANK, "")}, {(*BLANK, "")}, set()]


def unplaced(number, files, day=15):
    whole = cases(1500 * files, number).assign(day=pd.Timestamp(2024, number, day))
    whole["id"] = whole.index + number * 10**6 + day * 10**4
    return [whole[at::files] for at in range(files)]


@pytest.mark.parametrize(
    ("february", "is_open"),
    [
        pytest.param(lambda: unplaced(2, 3), [True, True, False], id="each office"),
        pytest.param(lambda: [pd.concat(unplaced(2, 3))], [False], id="one merged file"),
        pytest.param(lambda: unplaced(2, 2) + unplaced(3, 2), [True] * 4, id="one office stays silent"),
    ],
)
def test_without_an_office_column_a_later_month_clears_only_once_it_is_whole(workspace, february, is_open):
    north, *others = unplaced(1, 3)
    states = open_after(workspace, north.assign(hours=np.nan), *others, *february(), watcher=plain_monitor())
    assert [(*BLANK, "") in state for state in states[3:]] == is_open


def test_one_offices_weekly_files_are_not_taken_for_several_offices(workspace):
    first, second, later = (unplaced(number, 1, day)[0] for number, day in [(1, 8), (1, 15), (2, 5)])
    states = open_after(workspace, first, second.assign(hours=np.nan), later, watcher=plain_monitor())
    assert states == [set(), {(*BLANK, "")}, set()]


def test_a_fault_in_one_office_of_a_whole_file_names_the_office(workspace):
    assert open_after(workspace, blank(month(1), "C"), month(2)) == [{(*BLANK, "office C")}, set()]


def test_a_fault_in_every_office_is_one_alert(workspace):
    assert open_after(workspace, blank(month(1))) == [{(*BLANK, "")}]


def test_a_disparity_that_no_office_shows_alone_is_found_in_their_sum(workspace):
    frame = month(1)
    frame["flag"] = frame.flag.mask((frame.sex == "1") & (frame.over < 0.19), 1)
    assert ("disparity", "sex: 1 (over)", "") in open_after(workspace, *files(frame))[-1]


def test_one_offices_disparity_is_not_cleared_by_adding_the_others(workspace):
    frame = month(1)
    frame["flag"] = frame.flag.mask((frame.sex == "1") & (frame.office == "A") & (frame.over < 0.7), 1)
    states = open_after(workspace, *files(frame))
    assert all(("disparity", "sex: 1 (over)", "office A") in state for state in states)


def test_the_order_of_the_files_does_not_change_their_sum():
    sums = [
        list(monitor_files(monitor(), order))[-1].together
        for order in (files(month(1)), files(month(1))[::-1])
    ]
    first, second = ({each.topic: each.value for each in one.results.measurements} for one in sums)
    assert first == pytest.approx(second)


def missing(workspace):
    refresh_conditions(workspace)
    return {alert.subject for alert in AlertStore(workspace.database).open() if alert.kind == "stale"}


def test_an_office_that_usually_sends_a_file_is_missed(workspace, monkeypatch):
    both = {"office North": 200, "office South": 90}
    for number in (1, 2):
        overdue.note_arrival(workspace, f"2024-0{number}", both | {"office Pop-up": 50 * (number - 1)})
    overdue.note_arrival(workspace, "2024-03", {"office North": 210})
    assert missing(workspace) == set()
    with monkeypatch.context() as later:
        later.setattr(overdue, "today", lambda: today() + timedelta(15))
        assert missing(workspace) == {"cases from office South"}
    overdue.note_arrival(workspace, "2024-04", {"office North": 190})
    assert missing(workspace) == {"cases from office South"}
    overdue.note_arrival(workspace, "2024-03", {"office South": 80})
    assert missing(workspace) == set()
