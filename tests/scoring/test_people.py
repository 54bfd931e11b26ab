"""Households that return under new claim ids: rests, look-ups, holds and erasure."""

import pandas as pd
import pytest

import fairgate
from fairgate.errors import DataError, UsageError
from tests.markers import files_holding
from tests.scoring.support import beside, notice_of, score, send, take
from tests.support import command
from tests.workspaces import WHY, add, configure, save

HOUSEHOLDS = 150


def claims(month):
    return fairgate.simulate_claims(2023, month, HOUSEHOLDS).drop(columns=["finding", "amount"])


def households_sent(listed, cases):
    return listed.query("flag == 'overpayment'").merge(cases, on="case_id").household_id


@pytest.fixture
def programme(promoted):
    return configure(promoted, data={"person": "household_id"})


@pytest.fixture
def household(programme):
    """One that was sent in January, and has claimed again in February."""
    _, listed = send(programme, claims(1))
    send(programme, claims(2))
    take(programme, listed[["case_id"]].assign(finding="No error"))
    return households_sent(listed, claims(1))[0]


def cases_of(household, *months):
    cases = pd.concat(map(claims, months))
    return cases.case_id[cases.household_id == household].tolist()


def test_a_household_is_sent_once_in_three_months(programme):
    months = [claims(month) for month in (1, 2, 3)]
    results = [send(programme, cases) for cases in months]
    sent = pd.concat(
        households_sent(listed, cases) for (_, listed), cases in zip(results, months, strict=True)
    )
    assert sent.is_unique
    assert sum(result.held_back for result, _ in results) > len(sent) > 10


def test_a_household_that_loses_its_zeros_still_rests(programme):
    # An id of only zeros is a placeholder.
    january, february = (claims(month).query("not household_id.str.endswith('0000000')") for month in (1, 2))
    padded = january.assign(household_id=january.household_id.str[3:])
    bare = february.assign(household_id=february.household_id.str[3:].astype(int))
    sent = [households_sent(send(programme, cases)[1], cases).astype(int) for cases in (padded, bare)]
    assert pd.concat(sent).is_unique


def test_the_worklist_may_rest_another_unit_than_the_person(programme):
    configure(programme, worklist={"person": "member"})
    cases = claims(1).assign(member=lambda frame: frame.case_id)
    assert send(programme, cases)[0].held_back == 0
    assert len(programme.explain(person=cases.household_id[0])) == len(cases_of(cases.household_id[0], 1))


def test_a_person_that_the_config_does_not_name_is_asked_for_until_it_does(promoted):
    result, _ = send(promoted, claims(1))
    (alert,) = [each for each in promoted.alerts.open() if each.kind == "no_person"]
    assert "`data.person: household_id`" in alert.message
    assert alert.message in result.warnings
    assert send(configure(promoted, data={"person": "household_id"}), claims(2))[0].warnings == ()
    assert "no_person" not in [each.kind for each in promoted.alerts.open()]


def test_ingest_asks_for_the_person_too(empty):
    audits = fairgate.simulate_claims(2023, 1, HOUSEHOLDS).assign(weight=1)
    (result,) = empty.validate(audits.drop_duplicates("household_id"))
    assert "`data.person: household_id`" in " ".join(result.notes)


def test_a_file_to_score_needs_the_person(programme):
    with pytest.raises(DataError, match="lacks the column 'household_id'"):
        send(programme, claims(1).drop(columns="household_id"))


def test_the_person_is_in_no_output(programme):
    result = score(programme, claims(1), worklist="list.csv")
    assert not files_holding(beside(programme, ""), claims(1).household_id[0])
    assert not [name for name in pd.read_csv(result.out) if "person" in name]


def test_explain_gives_all_of_a_persons_cases(programme, household):
    found = command(programme.root, "explain", "--person", household, "--json").json["scores"]
    assert [each["case_id"] for each in found] == cases_of(household, 1, 2)
    (worked,) = [each for each in found if each["flag_state"] == "worked" and each["flag"] == "overpayment"]
    assert "held_back" in {each["flag_state"] for each in found}
    assert worked["case_id"] in notice_of(programme, None, person=household)
    assert programme.explain(person="nobody") == []


@pytest.mark.parametrize("call", ["explain", "purge", "hold"])
def test_a_person_cannot_be_found_unless_the_config_names_one(promoted, call):
    options = [] if call == "explain" else ["--reason", WHY]
    done = command(promoted.root, call, "--person", "H1", *options)
    assert (done.code, "`data.person`" in done.err) == (2, True)


def test_a_purge_erases_all_of_a_persons_rows_and_nobody_elses(programme, household):
    audits = fairgate.simulate_claims(2023, 3, HOUSEHOLDS).assign(weight=1).astype({"employers": object})
    audits.loc[audits.index[audits.household_id == household][0], "employers"] = "many"
    assert add(programme, audits).quarantined == 1
    unnamed = fairgate.simulate_claims(2023, 1, HOUSEHOLDS).drop(columns="household_id").assign(weight=1)
    assert add(programme, unnamed, "without households.csv").status == "accepted"

    erased = command(programme.root, "purge", "--person", household, "--reason", WHY, "--json").json
    own = cases_of(household, 1, 2, 3)
    assert erased["erased_from"]["scores"] == len(cases_of(household, 1, 2))
    assert erased["erased_from"]["rows"] + erased["erased_from"]["quarantine"] == len(
        cases_of(household, 1, 3)
    )
    assert [text for text in (household, *own) if files_holding(programme.root, text)] == []
    assert programme.verify().ok


def test_a_persons_broken_row_is_erased(empty):
    programme = configure(empty, data={"person": "household_id"})
    audits = fairgate.simulate_claims(2023, 1, HOUSEHOLDS).assign(weight=1)
    path = save(programme, audits)
    with open(path, "a", encoding="utf-8") as stream:  # noqa: PTH123
        stream.write("C-broken,H-broken-row,2023-01-05\n")
    assert add(programme, audits, "whole.csv").status == "accepted"
    programme.withdraw(1, reason=WHY)
    assert programme.ingest(path)[0].quarantined == 1
    programme.purge(people=["H-broken-row"], reason=WHY)
    assert files_holding(programme.root, "H-broken-row") == []


def test_an_erased_person_stays_out_under_any_new_claim_id_until_readmitted(programme, household):
    programme.purge(people=[household], reason=WHY)
    assert send(programme, claims(9))[0].erased == len(cases_of(household, 9))
    audits = fairgate.simulate_claims(2023, 4, HOUSEHOLDS).assign(weight=1)
    assert add(programme, audits).erased == len(cases_of(household, 4))
    assert programme.monitor(claims(5)).cases == len(claims(5)) - len(cases_of(household, 5))
    assert files_holding(programme.root, household) == []
    programme.readmit(people=[household], reason=WHY)
    assert send(programme, claims(9))[0].erased == 0


def test_an_erased_persons_case_id_is_free_for_someone_else(programme, household):
    programme.purge(people=[household], reason=WHY)
    cases = claims(9)[claims(9).household_id != household].reset_index(drop=True)
    cases.loc[0, "case_id"] = cases_of(household, 1)[0]
    assert send(programme, cases)[0].erased == 0


def test_people_who_differ_only_in_zeros_are_erased_apart(programme):
    cases = claims(1).replace({"household_id": {"H0-0000001": "007", "H0-0000002": "7"}})
    send(programme, cases)
    programme.purge(people=["7"], reason=WHY)
    assert programme.explain(person="7") == []
    assert len(programme.explain(person="007")) == (cases.household_id == "007").sum()


def test_a_hold_on_a_person_keeps_all_their_cases(programme, household):
    held = command(programme.root, "hold", "--person", household, "--reason", WHY, "--json").json
    erasure = programme.purge(before=pd.Timestamp("2024-01-01").date(), reason=WHY)
    assert erasure.kept_under_hold == held["rows"] > 0
    assert [each.case for each in programme.explain(person=household)] == cases_of(household, 1, 2)
    assert "people: 1" in str(programme.status())
    assert programme.verify().ok


@pytest.mark.parametrize("call", ["purge", "hold"])
def test_the_reason_may_not_name_the_person(programme, call):
    with pytest.raises(UsageError, match="may not hold the id"):
        getattr(programme, call)(people=["H0-0000001"], reason="Asked by H0-0000001")


@pytest.mark.slow
def test_a_purge_finds_a_person_in_a_caseload_and_a_sample(programme):
    audits = fairgate.simulate_audits(2023, 3000).assign(household_id=lambda frame: "A" + frame.case_id)
    assert add(programme, audits[:2000]).status == "accepted"
    assert add(programme, audits[2000:].drop(columns="household_id"), "more.csv").status == "accepted"
    caseload = fairgate.simulate_claims(2023, 6, 1000).drop(columns=["finding", "amount"])
    version = programme.retrain(caseload=caseload).version
    sheet = pd.read_csv(
        programme.sample(version, caseload, audits=50, out=beside(programme, "sheet.csv")).out
    )
    person = caseload.set_index("case_id").household_id[sheet.case_id[0]]
    assert {"caseloads", "samples"} <= set(programme.purge(people=[person], reason=WHY).erased_from)
    assert files_holding(programme.root, person) == files_holding(programme.root, sheet.case_id[0]) == []


@pytest.mark.parametrize("section", ["data", "worklist"])
def test_strangers_with_one_placeholder_do_not_start_each_others_rests(promoted, section):
    configure(promoted, **{section: {"person": "household_id"}})
    assert send(promoted, claims(1).assign(household_id="TBC"))[0].held_back == 0
    assert promoted.purge(people=["TBC"], reason=WHY, dry_run=True).erased == 0
