import pytest

from fairgate.intake.people import named_like_a_person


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
