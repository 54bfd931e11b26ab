"""Today's config can add to what was signed, and take nothing away."""

from fairgate.config import Config, parse_config
from fairgate.promotion.terms import added_terms, signed_terms, terms_in_service
from tests.workspaces import merged, small_config

RACE = {"column": "race", "reference": "White"}


def config(**changes):
    return parse_config(merged(small_config(), changes), Config)


def test_an_unchanged_config_adds_nothing():
    assert signed_terms(config(), config()) == config()
    assert added_terms(config(), config()) is None


def test_a_group_that_was_dropped_stays_beside_a_new_one():
    assert list(added_terms(config(), config(groups={"sex": None, "race": RACE})).groups) == ["sex", "race"]


def test_a_renamed_group_is_not_a_new_one():
    renamed = config(groups={"sex": None, "gender": small_config()["groups"]["sex"]})
    assert added_terms(config(), renamed) is None


def test_a_redefined_group_is_tested_both_ways():
    groups = added_terms(config(), config(groups={"sex": {"reference": "women"}})).groups
    assert [each.reference for each in groups.values()] == ["men", "women"]


def test_no_signed_outcome_moves_to_another_class():
    moved = {"correct": {"values": ["No error"]}, "overpayment": {"values": ["Overpayment", "Wrong issue"]}}
    assert signed_terms(config(), config(classes=moved)).classes == config().classes


def test_a_new_outcome_code_joins_its_signed_class_whatever_that_is_now_called():
    overpaid = {"values": ["Overpayment", "Fraud"], "effect": "adverse", "capacity": 0.1}
    renamed = config(classes={"overpayment": None, "overpaid": overpaid}, screen=None)
    classes = signed_terms(config(), renamed).classes
    assert classes["overpayment"].values == ("Overpayment", "Fraud")


def test_serves_narrows_and_never_widens():
    in_service = terms_in_service(
        config(serves={"state": ["NE", "NM"]}), config(serves={"state": ["NM", "CA"]})
    )
    assert in_service.serves == {"state": ("NM",)}


def test_narrowing_serves_leaves_the_signed_cases_to_be_tested_too():
    narrowed = config(serves={"state": "NE"})
    assert signed_terms(config(), narrowed).serves == {}
    assert added_terms(config(), narrowed).serves == {"state": ("NE",)}


def test_a_signed_outcome_cannot_be_made_pending():
    hidden = config(classes={"correct": {"values": ["No error"]}}, data={"pending": ["Wrong issue", "open"]})
    assert signed_terms(config(), hidden).data.pending == ("pending", "open")


def test_a_later_years_tolerance_reaches_what_was_signed_and_changes_no_signed_year():
    signed = config(data={"amount": "amount", "tolerance": {2020: 37}, "tolerance_until": 2021})
    today = config(data={"amount": "amount", "tolerance": {2020: 99, 2022: 48}, "tolerance_until": 2022})
    data = signed_terms(signed, today).data
    assert data.tolerance == {2020: 37, 2022: 48}
    assert data.tolerance_until == 2022
