"""Trials: a version's flags on a file, as counts alone."""

import os
import time

import pandas as pd
import pytest
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from fairgate.errors import DataError
from fairgate.flows import scheduled
from tests.site.support import client_for
from tests.submitted.support import RULES, flags_of_rules
from tests.support import command
from tests.workspaces import configure, copy_of, faulty_form, save, state_of, unaudited, without_outcomes

CASES = without_outcomes(faulty_form(2023, 4000))
CASES["key_week"] = "2023-06-05"


@pytest.fixture(scope="module")
def waiting(programme_at):
    """Version 1 is the champion, and version 2 is a list of rules that awaits a signature."""
    programme = programme_at("promoted", gate={"champion_margin": 0.3, "champion_interval_margin": 0.4})
    assert programme.submit(rules=RULES).standing == "pending"
    return programme


def women(trial, version):
    wanted = (version, "overpayment", "women")
    return next(row for row in trial.groups if (row.version, row.class_, row.group) == wanted)


def test_the_counts_and_intervals_match_an_independent_computation(waiting, tmp_path):
    trial = waiting.trial(CASES, version=2)
    own = flags_of_rules(CASES) == "overpayment"
    champion = copy_of(waiting, tmp_path / "copy").score(CASES, reasons=False).flag == "overpayment"
    assert (trial.flagged["overpayment"], trial.champion_flagged["overpayment"]) == (
        own.sum(),
        champion.sum(),
    )
    assert trial.overlap["overpayment"].model_dump() == {
        "both": (own & champion).sum(),
        "only_version": (own & ~champion).sum(),
        "only_champion": (champion & ~own).sum(),
    }
    row, (of_women, of_men) = women(trial, 2), (own[CASES.sex == sex] for sex in "FM")
    counts = (of_women.sum(), len(of_women), of_men.sum(), len(of_men))
    assert (row.rate.low, row.rate.high) == pytest.approx(proportion_confint(*counts[:2], method="jeffreys"))
    assert row.ratio.value == pytest.approx(of_women.mean() / of_men.mean())
    independent = confint_proportions_2indep(*counts, compare="ratio", method="score")
    assert (row.ratio.low, row.ratio.high) == pytest.approx(independent, rel=0.01)
    assert row.ratio.low > 1.5 > row.audited_ratio


def test_a_person_with_several_cases_counts_once(waiting, tmp_path):
    programme = configure(copy_of(waiting, tmp_path / "copy"), data={"person": "household"})
    once = CASES.assign(household=CASES.case_id)
    four_times = pd.concat([once.assign(case_id=once.case_id + str(week)) for week in range(4)])
    single, repeated = (women(programme.trial(each, version=2), 2).rate for each in (once, four_times))
    assert repeated.high - repeated.low == pytest.approx(single.high - single.low, rel=0.02)


def test_the_command_changes_nothing_and_names_no_case(waiting):
    head, file = state_of(waiting).head, save(waiting, CASES)
    done = command(waiting.root, "score", file, "--trial", "--version", 2, "--json")
    assert done.code == 0
    assert {"flagged", "groups", "overlap"} <= done.json.keys()
    assert "2023-0-" not in done.out
    assert (state_of(waiting).head, waiting.review(2).trials) == (head, ())
    alone = command(waiting.root, "score", file, "--trial")
    assert "Trial of version 1 on 4,000 cases of cases.csv." in alone.out


@pytest.mark.parametrize(
    "options",
    [["--trial", "--out", "x.csv"], ["--trial", "--worklist", "x.csv"], ["--version", 2, "--out", "x.csv"]],
)
def test_no_option_gives_a_waiting_versions_flags(waiting, options):
    done = command(waiting.root, "score", save(waiting, CASES), *options)
    assert (done.code, "trial" in done.err) == (2, True)


def test_a_few_cases_cannot_show_one_persons_flag(waiting):
    with pytest.raises(DataError, match="A trial needs 30"):
        waiting.trial(CASES[:1], version=2)
    one_woman = pd.concat([CASES[CASES.sex == "M"], CASES[CASES.sex == "F"][:1]])
    assert {row.group for row in waiting.trial(one_woman, version=2).groups} == {"men"}


def test_a_file_without_the_champions_columns_or_the_groups_is_still_counted(waiting):
    trial = waiting.trial(CASES.drop(columns=["occupation", "sex"]), version=2)
    assert (trial.champion, trial.groups, trial.overlap) == (None, (), {})
    assert trial.flagged == flags_of_rules(CASES).value_counts().drop("").to_dict()
    assert "lacks occupation" in str(trial)


def drop(programme, name, cases):
    path = programme.root / "inbox" / "cases" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    cases.to_csv(path, index=False)
    os.utime(path, (time.time() - 600,) * 2)


@pytest.mark.slow
def test_the_scheduled_flow_tries_a_waiting_version_for_its_signer(waiting, tmp_path):
    programme = copy_of(waiting, tmp_path / "copy")
    drop(programme, "june.csv", CASES)
    scheduled.score(str(programme.root))
    (trial,) = programme.review(2).trials
    (worklist,) = programme.root.glob("inbox/worklists/*")
    assert len(pd.read_csv(worklist)) == sum(trial.champion_flagged.values())
    page = client_for(programme, "reviewer").get("/decisions/2").text
    assert "Trials on new cases" in page
    assert f"{women(trial, 2).ratio.value:.2f}" in page


@pytest.mark.slow
def test_a_first_model_is_tried_once_on_each_file_that_waits_for_it(pending):
    drop(pending, "june.csv", unaudited(2023, 1000))
    drop(pending, "broken.csv", unaudited(2023, 1000).drop(columns="employers"))
    scheduled.score(str(pending.root))
    trials = pending.review(1).trials
    assert {each.file: each.problem is None for each in trials} == {"june.csv": True, "broken.csv": False}
    scheduled.score(str(pending.root))
    assert pending.review(1).trials == trials
    assert not list(pending.root.glob("inbox/worklists/*"))
