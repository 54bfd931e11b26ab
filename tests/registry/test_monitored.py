"""Monitoring figures over time."""

from datetime import date

from fairgate.core.clock import now
from fairgate.registry.sync import sync_registry
from fairgate.storage.files import StoredFile
from fairgate.storage.windows import Window, Windows
from tests.registry.support import client_of, noon, run_of

JANUARY = date(2023, 1, 31)
FEBRUARY = date(2023, 2, 28)


def monitor(workspace, last_day, *, key=None, version=1, **figures):
    report = StoredFile(key="reports/none.html", sha256="0" * 64)
    window = Window(
        key=key or str(last_day),
        label=str(last_day),
        version=version,
        at=now(),
        first_day=None,
        last_day=last_day,
        cases=500,
        drifted=0,
        report=report,
        evidently=report,
        **figures,
    )
    with Windows(workspace.database).write() as windows:
        windows.put(window.key, window)
    sync_registry(workspace)


def history(workspace, name, version=1):
    points = client_of(workspace).get_metric_history(
        run_of(workspace, version).info.run_id, f"monitoring/{name}"
    )
    return sorted(points, key=lambda point: point.step)


def test_a_point_lies_at_the_end_of_its_period(registered):
    monitor(registered, JANUARY, flag_rates={"overpayment": 0.1})
    [point] = history(registered, "flag_rate.overpayment")
    assert point.value == 0.1
    assert point.step == (JANUARY - date(2022, 1, 1)).days
    assert point.timestamp == noon(JANUARY).timestamp() * 1000


def test_a_period_that_comes_late_takes_its_place_and_repeats_no_other(registered):
    monitor(registered, FEBRUARY, flag_rates={"overpayment": 0.2})
    monitor(registered, JANUARY, flag_rates={"overpayment": 0.1})
    assert [point.value for point in history(registered, "flag_rate.overpayment")] == [0.1, 0.2]


def test_two_files_of_one_period_are_both_logged(registered):
    monitor(registered, JANUARY, key="north")
    monitor(registered, JANUARY, key="south")
    assert len(history(registered, "cases")) == 2


def test_realised_recall_that_arrives_later_is_added_alone(registered):
    monitor(registered, JANUARY)
    monitor(registered, JANUARY, realised_recall={"overpayment": 0.3}, audits=200)
    [cases] = history(registered, "cases")
    [recall] = history(registered, "realised_recall.overpayment")
    assert recall.step == cases.step


def test_a_revised_figure_becomes_the_latest(registered):
    monitor(registered, JANUARY, realised_recall={"overpayment": 0.3})
    monitor(registered, JANUARY, realised_recall={"overpayment": 0.2})
    assert run_of(registered, 1).data.metrics["monitoring/realised_recall.overpayment"] == 0.2


def test_a_groups_ratio_has_a_readable_name(registered):
    monitor(registered, JANUARY, ratios={"age: <25 (overpayment)": 1.1})
    assert history(registered, "selection_ratio.age.under 25.overpayment")[0].value == 1.1


def test_figures_go_to_the_version_that_was_monitored(replaced):
    monitor(replaced, JANUARY, version=2)
    assert len(history(replaced, "cases", version=2)) == 1
    assert history(replaced, "cases", version=1) == []


def test_a_deleted_experiment_does_not_block_them(registered):
    client_of(registered).delete_experiment(run_of(registered, 1).info.experiment_id)
    monitor(registered, JANUARY)
    assert len(history(registered, "cases")) == 1
