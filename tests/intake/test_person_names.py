import pandas as pd
import pytest

from fairgate.intake.people import named_like_a_person, with_people
from fairgate.intake.read import PERSON


@pytest.mark.parametrize(
    "name",
    [
        *("household_id", "Household ID", "HouseholdID", "HHID", "claimant_no", "Client Ref.", "SSN"),
        *("id_household", "household_id_hash", "hashed_person_id", "person_uuid", "claimant_ssn"),
    ],
)
def test_names_that_identify_a_person(name):
    assert named_like_a_person([name]) == [name]


def test_names_that_do_not():
    names = ["household_size", "claim_id", "case_id", "person_count", "num_household", "HHLDNO", "has_ssn"]
    other_people = ["staff_member_id", "contact_person_id", "spouse_ssn"]
    assert named_like_a_person([*names, *other_people]) == []


def test_a_placeholder_names_nobody():
    nobody = [
        "0",
        "0000000",
        "000-00-0000",
        "999999999",
        "TBC",
        "Unknown",
        "not known",
        "N/A",
        "XXXX",
        "?",
        "-",
    ]
    people = ["10", "007", "9", "9999", "H0000000", "X1", "Nash"]
    found = with_people(pd.DataFrame({"household": nobody + people}, dtype="str"), ["household"])[PERSON]
    assert found.dropna().tolist() == people


def test_one_part_of_a_person_may_be_zero_but_not_unknown():
    frame = pd.DataFrame({"household": ["12", "TBC", "0"], "member": ["0", "1", "0"]}, dtype="str")
    assert with_people(frame, ["household", "member"])[PERSON].dropna().tolist() == ["12|0"]
