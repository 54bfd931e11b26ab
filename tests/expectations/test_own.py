"""Users' own expectations mean what they say, whichever type Fairgate reads a column as."""

import json

import pytest

from fairgate.core.errors import ConfigError
from tests.intake.writers import write
from tests.workspaces import configure

CONFIG = """
name: own
data: {id: id, period: month, outcome: finding, max_quarantine: 1}
features: {numeric: [wage], categorical: [county], dates: [claimed]}
classes:
  correct: {values: [ok]}
  overpayment: {values: [over], effect: adverse, capacity: 0.1}
groups:
  sex: {column: sex, reference: M}
"""
ROWS = [
    ["id", "month", "claimed", "wage", "county", "sex", "finding", "office no", "paid", "hours"],
    [1, "2023-05-01", "2023-01-02", 10, "01", "M", "ok", 7, "13/05/2023", 5],
    [2, "2023-05-01", "2023-02-02", 20, "02", "M", "over", 7, "14/05/2023", 12],
    [3, "2023-06-01", "2023-03-02", 30, "03", "F", "ok", 8, None, 40],
    [4, "2023-06-01", "2023-07-02", 40, "X", "F", "over", 9, "16/05/2023", None],
]
pytestmark = pytest.mark.filterwarnings("ignore:.*(condition_parser|row_condition):DeprecationWarning")


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    root = tmp_path_factory.mktemp("own")
    (root / "fairgate.yaml").write_text(CONFIG)
    (root / "expectations").mkdir()
    programme, file = configure(root), write(root / "a.csv", ROWS)

    def validate(name, **kwargs):
        """The ids of the rows that fail, or why the file is refused."""
        suite = {"expectations": [{"type": f"expect_{name}", "kwargs": kwargs}]}
        (root / "expectations" / "own.json").write_text(json.dumps(suite))
        (result,) = programme.validate(file)
        if result.status == "refused":
            return result.problems[0]
        named = "".join(problem.partition(":")[0].rpartition("rows")[2] for problem in result.problems)
        return [int(row) - 1 for row in named if row.isdigit()]

    return validate


@pytest.mark.parametrize(
    ("name", "column", "values", "failing"),
    [
        ("be_in_set", "county", [1, 2, 3], [4]),
        ("be_in_set", "county", ["1", "02", "x"], [3]),
        ("not_be_in_set", "county", [3], [3]),
        ("not_be_in_set", "office no", [7.0], [1, 2]),
        ("not_be_in_set", "wage", ["10", 20], [1, 2]),
        ("not_be_in_set", "claimed", ["2023-02-02"], [2]),
        ("be_in_set", "paid", ["2023-05-13", "2023-05-16"], [2]),
    ],
)
def test_a_set_holds_codes(outcome, name, column, values, failing):
    assert outcome(f"column_values_to_{name}", column=column, value_set=values) == failing


@pytest.mark.parametrize(
    ("column", "low", "high", "failing"),
    [
        ("month", "2015-01-01", "2030-01-01", []),
        ("claimed", "2015-01-01", "9999-12-31", []),
        ("month", None, "2023-05-01", [3, 4]),
        ("claimed", "2023-02-02T00:00:00", None, [1]),
        ("paid", "2023-05-14", "2023-05-15", [1, 4]),
        ("county", 2, None, [1, 4]),
        ("hours", None, 12, [3]),
    ],
)
def test_a_range_is_of_numbers_or_dates(outcome, column, low, high, failing):
    assert outcome("column_values_to_be_between", column=column, min_value=low, max_value=high) == failing


def comparison(column, operator, parameter):
    return {"type": "comparison", "column": {"name": column}, "operator": operator, "parameter": parameter}


@pytest.mark.parametrize(
    ("condition", "parser", "failing"),
    [
        ("county == 3", "pandas", [3]),
        ("county == '3' | sex == 'm'", "pandas", [1, 2, 3]),
        ("county.isin([1, 2]) & `office no` == 7", "pandas", [1, 2]),
        ("county >= 2", "pandas", [2, 3]),
        ("hours > 9 and not wage == 30", "pandas", [2]),
        ("claimed == '2023-02-02' or paid >= '2023-05-16'", "pandas", [2, 4]),
        ("claimed > month", "pandas", [4]),
        ("claimed.dt.month == 3", "pandas", [3]),
        ("county == 99", "pandas", []),
        ('col("county") == 2', "great_expectations", [2]),
        (comparison("office no", "IN", [8, 9]), None, [3, 4]),
        (comparison("month", "<=", "2023-05-01T00:00:00"), None, [1, 2]),
        ({"type": "nullity", "column": {"name": "paid"}, "is_null": True}, None, [3]),
    ],
    ids=str,
)
def test_a_row_condition_picks_its_rows(outcome, condition, parser, failing):
    kwargs = {"column": "wage", "max_value": 0, "row_condition": condition, "condition_parser": parser}
    assert outcome("column_values_to_be_between", **kwargs) == failing


def test_two_dates_can_be_compared(outcome):
    assert outcome("column_pair_values_a_to_be_greater_than_b", column_A="month", column_B="claimed") == [4]


def test_pairs_hold_codes(outcome):
    pairs = [[1, 7], [2, 7], [3, 7], ["X", 9]]
    kwargs = {"column_A": "county", "column_B": "office no", "value_pairs_set": pairs}
    assert outcome("column_pair_values_to_be_in_set", **kwargs) == [3]


def test_a_whole_column_is_tested_in_the_same_terms(outcome):
    assert outcome("column_distinct_values_to_equal_set", column="office no", value_set=[7, 8, 9]) == []
    assert outcome("column_max_to_be_between", column="claimed", max_value="2023-07-02") == []
    assert "does not meet" in outcome("column_max_to_be_between", column="claimed", max_value="2023-07-01")


def test_a_condition_on_a_column_that_the_file_lacks_refuses_it(outcome):
    condition = comparison("nowhere", "==", 1)
    assert "could not be tested" in outcome(
        "column_values_to_be_null", column="wage", row_condition=condition
    )


def test_a_condition_that_cannot_be_read_names_its_file(outcome):
    with pytest.raises(ConfigError, match=r"own\.json"):
        outcome(
            "column_values_to_be_null", column="wage", row_condition="county ==", condition_parser="pandas"
        )
