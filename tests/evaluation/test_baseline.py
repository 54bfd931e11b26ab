"""The flags of today's practice, from rules or from a column."""

import numpy as np
import pandas as pd
import pytest

from fairgate.config import Config, parse_config
from fairgate.core.errors import ConfigError, DataError
from fairgate.evaluation.baseline import baseline_flags
from tests.workspaces import merged

ONE_ERROR = {
    "name": "test",
    "data": {"period": "year", "outcome": "status", "amount": "dollars"},
    "features": {"numeric": ["wage"]},
    "classes": {"correct": {"values": [1]}, "over": {"values": [2], "effect": "adverse", "capacity": 0.1}},
    "groups": {"sex": {"column": "sex"}},
}
TWO_ERRORS = merged(ONE_ERROR, {"classes": {"under": {"values": [3], "effect": "helpful", "capacity": 0.1}}})


def from_column(values, config):
    columns = pd.DataFrame({"picked": pd.Categorical(values)})
    return baseline_flags(columns, parse_config(config | {"screen_column": "picked"}, Config)).tolist()


def test_the_first_rule_that_a_case_meets_decides_and_may_use_a_protected_column():
    rules = [
        {"flag": "over", "when": {"sex": {"is": ["F"]}, "wage": {"above": 10}}},
        {"flag": "under", "when": {"wage": {"above": 5}}},
    ]
    columns = pd.DataFrame({"sex": pd.Categorical(["F", "M", "F", "F"]), "wage": [11, 11, 10, np.nan]})
    flags = baseline_flags(columns, parse_config(TWO_ERRORS | {"screen": rules}, Config))
    assert flags.tolist() == [1, 2, 2, 0]


@pytest.mark.parametrize("values", [["over", "under", None], ["2", "3", "1"], ["over", "3", "correct"]])
def test_a_column_names_classes_or_their_values(values):
    assert from_column(values, TWO_ERRORS) == [1, 2, 0]


@pytest.mark.parametrize("values", [["Yes", "no"], ["True", None], ["1", "0"], ["1", None]])
def test_true_and_false_flag_the_only_error_class_even_where_one_is_the_code_of_no_error(values):
    assert from_column(values, ONE_ERROR) == [1, 0]


@pytest.mark.parametrize("values", [["yes", "no"], ["1", "0"], ["1", None], ["over", "X"]])
def test_flags_that_name_no_class_are_refused(values):
    with pytest.raises(DataError, match="with a rule under `screen`"):
        from_column(values, TWO_ERRORS)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"screen_column": "Status"}, "what the audit found"),
        ({"screen": [{"flag": "over", "when": {"dollars": {"above": 0}}}]}, "what the audit found"),
        (
            {"screen_column": "picked", "screen": [{"flag": "over", "when": {"wage": {"above": 0}}}]},
            "Keep one",
        ),
    ],
)
def test_a_baseline_that_cannot_stand_for_practice_is_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        parse_config(ONE_ERROR | settings, Config)
