from contextlib import suppress
from datetime import date
from pathlib import Path

import pytest

from fairgate.alerts.store import AlertStore
from fairgate.audits.retention import purge
from fairgate.errors import HeldError, UsageError
from fairgate.intake.sources import sha256_of
from fairgate.scoring.check import Checker
from fairgate.scoring.holding import release
from fairgate.site.wording import describe_entry
from fairgate.storage.database import Documents
from fairgate.storage.events import Actor
from fairgate.storage.old_formats import Summary
from tests.scoring.support import beside, month_of_cases, risky, runs, score, stored_scores
from tests.support import fairgate
from tests.workspaces import WHY, configure, save, state_of, workspace_of

CASES = month_of_cases(cases=100)
BROKEN = CASES.assign(job_contacts=0)
AFTER_THE_AUDITS = date(2023, 1, 1)


def open_alerts(programme):
    alerts = AlertStore(workspace_of(programme).database).open()
    return [alert for alert in alerts if alert.kind in ("held", "data_refused")]


def held(programme, cases=BROKEN, name="cases.csv"):
    """Score a file that must be held, and give its path."""
    source = save(programme, cases, name)
    with pytest.raises(HeldError):
        score(programme, source)
    return source


def test_a_held_file_gives_a_typed_error_and_no_output(promoted):
    head = promoted.record.head()
    outputs = {name: beside(promoted, f"{name}.csv") for name in ("out", "worklist", "control_list")}
    with pytest.raises(HeldError) as raised:
        promoted.score(BROKEN, control=0.1, **outputs)
    assert [cause.kind for cause in raised.value.causes] == ["constant", "flag_rate"]
    assert raised.value.exit_code == 3
    assert not beside(promoted, "").exists()
    assert stored_scores(promoted) == []
    assert promoted.record.head() == head
    assert open_alerts(promoted)[0].announced


def test_a_file_that_is_held_twice_has_one_critical_alert_with_its_cause(promoted):
    held(promoted)
    (alert,) = open_alerts(promoted)
    held(promoted)
    assert open_alerts(promoted) == [alert]
    assert alert.severity == "critical"
    assert "job_contacts" in alert.message


@pytest.mark.parametrize(
    ("broken", "mended", "name"),
    [
        (BROKEN, CASES[5:], "cases.csv"),
        (BROKEN, CASES[::-1], "new.csv"),
        (CASES.assign(key_week=None), CASES, "new.csv"),
    ],
    ids=["the same name", "the same cases", "the same ids, now with periods"],
)
def test_a_mended_file_clears_the_alert(promoted, broken, mended, name):
    held(promoted, broken)
    score(promoted, mended, name)
    assert open_alerts(promoted) == []


@pytest.mark.parametrize("column", ["state", "case_id"])
def test_another_offices_file_of_the_same_name_does_not_clear_the_alert(promoted, column):
    """The offices have other ids, or else the same ids in another place."""
    north = CASES.assign(state="CA")
    held(promoted, north.assign(job_contacts=0))
    score(promoted, north.assign(**{column: "TX" if column == "state" else "south " + north.case_id}))
    assert len(open_alerts(promoted)) == 1
    score(promoted, north)
    assert open_alerts(promoted) == []


def test_two_held_files_of_one_name_have_an_alert_each(promoted):
    held(promoted)
    held(promoted, month_of_cases(cases=100, seed=2).assign(job_contacts=0))
    assert len(open_alerts(promoted)) == 2
    score(promoted, CASES)
    assert len(open_alerts(promoted)) == 1


def test_a_held_file_is_held_in_pieces_too(promoted):
    cases = month_of_cases(cases=300)
    cases = risky(cases, cases.index % 5 < 2)
    held(promoted, cases)
    for start in range(0, 60, 20):
        held(promoted, cases[start : start + 20], f"piece-{start}.csv")


def test_pieces_of_a_broken_file_are_stopped_though_it_was_never_seen_whole(promoted):
    cases, sent = month_of_cases(cases=400), 0
    cases = risky(cases, cases.index % 4 == 0)
    for start in range(0, 400, 20):
        with suppress(HeldError):
            sent += score(promoted, cases[start : start + 20], f"{start}.csv").flagged["overpayment"]
    assert 0 < sent <= 2 * 0.1 * len(cases)


def test_a_small_file_that_has_passed_is_not_held_by_a_later_one(promoted):
    first = risky(CASES[:20], slice(0, 5))
    score(promoted, first)
    held(promoted, month_of_cases(cases=300, seed=2).assign(job_contacts=0), "other.csv")
    assert score(promoted, first).released == ()


def test_a_small_file_that_arrives_during_the_check_is_not_lost_from_the_pool(promoted, monkeypatch):
    check, pooled = Checker.check, []

    def interrupted(self, counts, others):
        pooled.append(len(others))
        if len(pooled) == 1:
            score(promoted, CASES[50:], "other.csv")
        return check(self, counts, others)

    monkeypatch.setattr(Checker, "check", interrupted)
    score(promoted, CASES[:50])
    assert pooled == [0, 0, 1]


def test_the_next_month_does_not_clear_the_alert(promoted):
    held(promoted)
    score(promoted, month_of_cases("2023-02-15", cases=100), "february.csv")
    assert len(open_alerts(promoted)) == 1


def test_a_release_is_on_the_record_with_its_causes(promoted):
    source = save(promoted, BROKEN)
    result = promoted.score(source, out=beside(promoted, "out.csv"), release=True, reason=WHY)
    entry = state_of(promoted).entries[runs(promoted)[0].release - 1]
    assert entry.event.file_hash == sha256_of(source)
    assert entry.event.causes == result.released
    assert entry.actor == Actor.system_user()
    assert result.released[0].message in describe_entry(entry)
    assert Path(result.out).exists()
    assert open_alerts(promoted) == []


def test_a_release_is_for_those_bytes_alone(promoted):
    source = held(promoted)
    release(workspace_of(promoted), sha256_of(source), reason=WHY, actor=Actor.system_user())
    held(promoted, BROKEN[1:])


def test_a_release_is_for_those_causes_alone(promoted):
    source = held(promoted)
    release(workspace_of(promoted), sha256_of(source), reason=WHY, actor=Actor.system_user())
    held(configure(promoted, data={"codes": {"separation": {"Laid off": "L"}}}))


@pytest.mark.parametrize("options", [{"release": True}, {"release": True, "reason": " "}, {"reason": WHY}])
def test_a_release_and_its_reason_go_together(promoted, options):
    with pytest.raises(UsageError):
        promoted.score(BROKEN, **options)


def test_a_viewer_may_not_release(promoted):
    promoted.accounts.set("viewer", "viewer", "a long password")
    with pytest.raises(UsageError, match="may only view"):
        promoted.sign_in("viewer", "a long password").score(BROKEN, release=True, reason=WHY)


def test_a_file_that_is_not_held_cannot_be_released(promoted):
    with pytest.raises(UsageError, match="not held"):
        promoted.release_file(CASES, reason=WHY)


@pytest.mark.slow
def test_the_check_outlives_a_purge_of_the_reference(promoted):
    promoted.purge(before=AFTER_THE_AUDITS, reason=WHY)
    held(promoted, CASES.assign(base_period_wage=CASES.base_period_wage * 100))


def test_a_summary_of_format_2_still_checks_files_once_the_rows_are_gone(promoted):
    purge(workspace_of(promoted), before=AFTER_THE_AUDITS, reason=WHY, actor=Actor.system_user())
    shares = {"blank": 0, "high": 0.01, "low": 0.01}
    wage = {
        "shares": {name: {"share": each, "cases": 4000} for name, each in shares.items()},
        "typical_size": 3e4,
    }
    codes = {"shares": {name: {"share": 0, "cases": 4000} for name in ("blank", "unknown", "lost_zeros")}}
    rates = {name: {"share": 0.1, "cases": 500} for name in ("overpayment", "underpayment")}
    summary = Summary(
        cases=4000,
        features={"base_period_wage": wage, "separation": codes},
        places={"state": {"ca": {"flag_rates": rates, "notable": {"separation": {"blank": 1}}}}},
        fixed_by={},
    )
    key = f"1-{state_of(promoted).decision(1).model.sha256[:16]}"
    with Documents(workspace_of(promoted).database, "reference", Summary).write() as summaries:
        summaries.put(key, summary)
    assert "constants or swapped" in score(promoted, CASES.assign(state="CA", separation=None)).unchecked[0]
    held(promoted, CASES.assign(separation=None))
    held(promoted, CASES.assign(base_period_wage=CASES.base_period_wage * 100))


def test_without_any_reference_too_many_flags_are_still_held(promoted):
    purge(workspace_of(promoted), before=AFTER_THE_AUDITS, reason=WHY, actor=Actor.system_user())
    held(promoted)


def test_it_says_so_if_the_reference_went_before_it_was_summarised(promoted):
    purge(workspace_of(promoted), before=AFTER_THE_AUDITS, reason=WHY, actor=Actor.system_user())
    (note,) = score(promoted, CASES).unchecked
    assert note in describe_entry(state_of(promoted).entries[-1])


@pytest.mark.slow
def test_the_inbox_sets_a_held_file_aside_until_it_is_released(promoted, monkeypatch):
    from fairgate.flows import scheduled

    monkeypatch.setenv("FAIRGATE_SETTLE_SECONDS", "0")
    inbox = promoted.root / "inbox"
    (inbox / "cases").mkdir(parents=True)
    BROKEN.to_csv(inbox / "cases" / "a.csv", index=False)
    month_of_cases(cases=100, seed=2).to_csv(inbox / "cases" / "b.csv", index=False)
    scheduled.score(str(promoted.root))
    assert [run.file for run in runs(promoted)] == ["b.csv"]
    assert [alert.kind for alert in open_alerts(promoted)] == ["held"]

    promoted.release_file(inbox / "cases" / "a.csv", reason=WHY)
    scheduled.score(str(promoted.root))
    assert (inbox / "scored" / "a.csv.scores.csv").exists()
    assert (inbox / "worklists" / "a.csv.worklist.csv").exists()
    assert open_alerts(promoted) == []


@pytest.mark.slow
def test_the_command_line_holds_releases_and_explains(promoted, tmp_path):
    command = ["score", save(promoted, BROKEN), "--worklist", tmp_path / "list.xlsx", "--json"]
    assert fairgate(promoted.root, *command).code == 3
    assert fairgate(promoted.root, *command, "--release", "--reason", WHY).json["worklist"] == str(command[3])
    case = next(case for case in BROKEN.case_id if promoted.explain(case)[0].flag)
    explained = fairgate(promoted.root, "explain", case, "--out", tmp_path / "notice.html", "--json")
    assert "let it through" in Path(explained.json["notice"]).read_text()
