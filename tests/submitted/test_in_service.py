"""A submitted model with very few inputs: mended files, a second office, and the end of its promotion."""

from datetime import datetime, time, timedelta

import numpy as np
import pandas as pd
import pytest
import time_machine

from fairgate.errors import DataError, UsageError
from tests.scoring.support import send
from tests.submitted.support import RULES, THRESHOLD, claims, without_features
from tests.workspaces import configure, copy_of, sign, without_outcomes

CASES = without_outcomes(claims(2023, 600, seed=1)).assign(key_week="2023-01-15")
OTHER_OFFICE = without_outcomes(claims(2023, 600, seed=2)).assign(
    key_week="2023-01-15", case_id=CASES.case_id
)
RESCORED = CASES.assign(vendor_score=CASES.vendor_score + 1)
GROUPS = ["sex", "race", "age"]
MODELS = {
    "score": {"score": "vendor_score", "threshold": THRESHOLD},
    "one input": {"rules": RULES[:1]},
    "two inputs": {"rules": RULES[1:2]},
}


@pytest.fixture(scope="module")
def templates(flow_engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("agency")
    audited, found = without_features(folder / "audited"), {}
    for at, (name, options) in enumerate(MODELS.items()):
        found[name] = copy_of(audited, folder / str(at))
        sign(found[name], found[name].submit(**options).version)
    return found


@pytest.fixture
def serving(templates, tmp_path):
    return lambda name: copy_of(templates[name], tmp_path / "programme")


def test_one_corrected_value_of_the_only_input_is_accepted(serving):
    programme, cases = serving("one input"), CASES.drop(columns=GROUPS)
    _, listed = send(programme, cases)
    mended = cases.assign(job_contacts=cases.job_contacts.mask(cases.case_id == listed.case_id[0], 4))
    assert send(programme, mended)[0].withdrawn == 1


def test_a_corrected_column_of_two_is_accepted(serving):
    programme = serving("two inputs")
    send(programme, CASES.assign(job_contacts=CASES.job_contacts.clip(upper=1).where(CASES.index < 150, 5)))
    result, _ = send(programme, CASES.assign(job_contacts=CASES.job_contacts.replace(1, 2)))
    assert result.withdrawn > 0


def test_new_scores_are_accepted_for_claimants_of_the_same_groups(serving):
    programme = serving("score")
    first, _ = send(programme, CASES)
    assert send(programme, RESCORED)[0].already_sent == first.sent


def test_new_scores_are_accepted_for_the_same_named_people(serving):
    programme = configure(serving("score"), data={"person": "household"})
    first, _ = send(programme, CASES.drop(columns=GROUPS).assign(household=np.arange(600)))
    assert (
        send(programme, RESCORED.drop(columns=GROUPS).assign(household=np.arange(600)))[0].already_sent
        == first.sent
    )


@pytest.mark.parametrize("name", MODELS)
def test_another_office_with_the_same_ids_is_still_refused(serving, name):
    programme = serving(name)
    send(programme, CASES)
    with pytest.raises(DataError, match="other claimants"):
        send(programme, OTHER_OFFICE)


def test_it_scores_until_its_promotion_ends_and_is_renewed_by_submitting_it_again(serving):
    programme = serving("score")
    last_day = datetime.combine(programme.service().ends, time(12))
    with time_machine.travel(last_day):
        assert send(programme, CASES)[0].sent
    with time_machine.travel(last_day + timedelta(days=1)):
        with pytest.raises(UsageError, match=rf"ended on {last_day.date()}\. Run `fairgate submit"):
            send(programme, CASES)
        renewed = programme.submit(**MODELS["score"])
        assert (renewed.version, renewed.standing) == (2, "pending")
        assert sign(programme, 2).serving
        assert send(programme, CASES)[0].version == 2


def test_money_owed_is_counted_though_the_model_looks_only_for_overpayments(serving):
    programme = serving("score")
    _, listed = send(programme, CASES)
    found = listed[["case_id"]].assign(finding="Overpayment", amount=100)
    found.loc[:19, ["finding", "amount"]] = ["Underpayment", 7]
    assert programme.findings(found).casework[0].money == {"overpaid": 100 * (len(found) - 20), "owed": 140}


def test_the_hit_rate_of_marked_flags_weighs_each_by_its_chance_of_being_marked(serving):
    programme = serving("score")
    _, short = send(programme, CASES[:200], "short.csv")
    later = without_outcomes(claims(2023, 6000, seed=3)).assign(key_week="2023-06-15")
    _, long = send(programme, later, "long.csv")
    assert short.must_work.all() and len(long) > 300
    right, wrong = (
        short[["case_id"]].assign(finding="Overpayment"),
        long[["case_id"]].assign(finding="No error"),
    )
    (totals,) = programme.findings(pd.concat([right, wrong])).casework[0].totals
    assert totals.must_work_hit_rate == pytest.approx(len(short) / (len(short) + long.must_work.sum() / 0.1))
