import numpy as np
import pandas as pd
import pytest

from fairgate.core.errors import ConfigError
from fairgate.intake.columns import case_request
from fairgate.intake.read import read_frame
from fairgate.intake.recipe import Recipe
from tests.workspaces import configure, workspace_of

FEATURES = {
    "numeric": ["a"],
    "categorical": [],
    "dates": ["claim_date"],
    "derived": {
        "high_quarter_share": None,
        "ratio": {"ratio": ["a", "b"]},
        "gap": {"difference": ["a", "b"]},
    },
    "rules": {"file": "rules.csv", "match": "state", "numeric": "cap", "categorical": "waiting_week"},
}


@pytest.fixture
def built(tmp_path):
    (tmp_path / "rules.csv").write_text(
        "state,year,cap,waiting_week\nNE,2020,400,yes\nNE,2023,450,no\nNM,2020,500,\n"
    )
    config = workspace_of(configure(tmp_path, features=FEATURES, screen=None)).config
    cases = pd.DataFrame(
        {
            "case_id": range(4),
            "key_week": ["2024-03-01", "2022-03-01", "2024", "2019-01-01"],
            "claim_date": ["2024-02-01", None, "2023-12-30", "2019-01-03"],
            "state": ["ne", "NE", "NM", "NE"],
            "a": [6, 1, None, 4],
            "b": [3, 0, 1, 8],
        }
    )
    recipe = Recipe.model_validate_json(Recipe.of(config, tmp_path).model_dump_json())
    return recipe.build(read_frame(cases, case_request(config.data, (), config.features), config.data).frame)


def test_a_date_becomes_days_before_the_period(built):
    np.testing.assert_array_equal(built.claim_date, [29, np.nan, 2, -2])


def test_a_ratio_is_blank_where_it_has_no_value(built):
    np.testing.assert_array_equal(built.ratio, [2, np.nan, np.nan, 0.5])


def test_a_difference_is_the_first_column_minus_the_second(built):
    np.testing.assert_array_equal(built.gap, [3, 1, np.nan, -4])


def test_each_case_takes_the_latest_rule_that_is_not_after_its_year(built):
    np.testing.assert_array_equal(built.cap, [450, 400, 500, np.nan])
    assert built.waiting_week.astype(object).fillna("").tolist() == ["no", "yes", "", ""]


def test_a_repeated_rule_is_refused(tmp_path):
    (tmp_path / "rules.csv").write_text("state,year,cap,waiting_week\nNE,2020,400,yes\nNE,2020,450,no\n")
    with pytest.raises(ConfigError, match=r"2 rows \(2, 3\).*repeated"):
        Recipe.of(workspace_of(configure(tmp_path, features=FEATURES, screen=None)).config, tmp_path)
