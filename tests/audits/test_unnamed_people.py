"""A file of audits in which people recur is refused until the config says who they are."""

import numpy as np
import pytest

from tests.audits.support import store
from tests.workspaces import configure, save

ROWS = np.arange(500)
TWICE = [f"H{number}" for number in ROWS // 2]


@pytest.mark.parametrize("setting", ["person", "not_person"])
def test_the_error_names_both_settings_and_either_lets_the_file_in(empty, audits, setting):
    file = save(empty, audits.assign(**{"Household ID": TWICE}))
    refused = store(empty, file)
    assert refused.status == "refused"
    assert "500 of the 500 rows" in refused.problems[0]
    assert f"`data.{setting}: Household ID`" in refused.problems[0]
    assert "H1" not in refused.problems[0]
    accepted = store(configure(empty, data={setting: "household_id"}), file)
    assert (accepted.status, accepted.rows) == ("accepted", 500)
    assert "seems to identify" not in " ".join(accepted.notes)


@pytest.mark.parametrize(
    "people",
    [ROWS, ROWS % 490, ROWS % 6, np.where(ROWS < 200, 999_999, ROWS), np.where(ROWS < 200, None, ROWS), None],
    ids=["all different", "a few twice", "place in household", "placeholder", "some blank", "all blank"],
)
def test_people_who_do_not_really_recur_get_only_a_note(empty, audits, people):
    result = store(empty, audits.assign(member_no=people))
    assert result.status == "accepted"
    assert "`data.person: member_no`" in " ".join(result.notes)


def test_every_such_column_is_read_and_leading_zeros_hide_nobody(empty, audits):
    households = [f"{number // 2:0{1 + number % 2 * 7}d}" for number in ROWS]
    assert "'hh_id'" in store(empty, audits.assign(person_id=ROWS, hh_id=households)).problems[0]


def test_a_person_who_is_part_of_the_id_is_asked_for(empty, audits):
    programme = configure(empty, data={"id": ["household_id", "case_id"]})
    assert "`data.person: household_id`" in store(programme, audits.assign(household_id=TWICE)).problems[0]
