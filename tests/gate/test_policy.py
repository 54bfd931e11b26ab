import pytest

from fairgate.gate.policy import Policy
from tests.config.changes import WAIVER, config


@pytest.mark.parametrize(
    "changes",
    [
        {"gate": {"limits": [0.4, 2]}},
        {"gate": {"tests": {"overpayment": {"false_positive_rate": {"role": "refer"}}}}},
        {"gate": {"tests": {"overpayment": {"burden": {"limits": [0.1, 2]}}}}},
        {"gate": {"waivers": [WAIVER]}},
        {"gate": {"small_group": 0.3}},
        {"gate": {"on_champion_failure": "alert"}},
        {"classes": {"overpayment": {"effect": "neutral"}}},
        {"groups": {"sex": {"values": {"men": ["M", "F"], "women": ["X"]}}}},
        {"data": {"codes": {"sex": {"F": "M"}}}},
        {"data": {"weight": None}},
        {"leakage": {"vouched": {"state": "Known."}}},
        {"serves": {"state": "CA"}},
        {"scoring": {"months": 60}},
    ],
    ids=str,
)
def test_loosening_is_noticed(changes):
    assert any(change.loosens for change in Policy.of(config(**changes)).changes_since(Policy.of(config())))


@pytest.mark.parametrize(
    "changes",
    [
        {"gate": {"limits": [0.8, 1.25]}},
        {"classes": {"overpayment": {"min_recall": 0.2}}},
        {"groups": {"race": {"column": "race"}}},
        {"data": {"selection": {"column": "how", "random": ["Random"]}}},
        {"signatures": {"second_person": True}},
    ],
    ids=str,
)
class TestTightening:
    def test_it_is_not_loosening(self, changes):
        found = Policy.of(config(**changes)).changes_since(Policy.of(config()))
        assert {change.loosens for change in found} == {False}

    def test_its_undoing_is_loosening(self, changes):
        found = Policy.of(config()).changes_since(Policy.of(config(**changes)))
        assert {change.loosens for change in found} == {True}
