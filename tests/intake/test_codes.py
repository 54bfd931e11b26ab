"""A code that a spreadsheet has stripped of its leading zeros is still the same code."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from fairgate.config.codes import CodeLookup, unpadded_key
from fairgate.config.data import Reading
from fairgate.config.features import Features
from fairgate.config.groups import Attribute
from fairgate.fairness.groups import assign_groups
from fairgate.intake.codes import as_codes, is_among
from fairgate.intake.columns import Request
from fairgate.intake.ids import without_zeros
from fairgate.intake.read import YEAR, read_frame
from fairgate.intake.recipe import Recipe
from fairgate.model.encoding import OTHER, Encoding


def codes(*values):
    return as_codes(pd.Series(values, dtype="str"))


@pytest.mark.parametrize(
    ("listed", "given", "found"),
    [("001", "1", True), ("1", "001", True), ("00", "0", True), ("10", "1", False), ("0A", "A", False)],
)
def test_a_listed_code_is_found_with_or_without_its_zeros(listed, given, found):
    assert is_among(codes(given), [listed]).tolist() == [found]


def test_codes_that_are_listed_apart_stay_apart():
    lookup = CodeLookup({"01": "one", "001": "another"})
    assert [lookup.get(code) for code in ("01", "001", "1")] == ["one", "another", None]


def test_a_recoding_applies_without_the_zeros():
    reading = Reading(codes={"sex": {"01": "M"}})
    table = read_frame(pd.DataFrame({"sex": [1]}), Request({"sex": "code"}), reading)
    assert table.frame.sex.tolist() == ["M"]


def test_a_listed_group_takes_its_code_without_the_zeros():
    attribute = Attribute(column="sex", values={"men": ["01"], "women": ["02"]})
    assert assign_groups(codes("1", "02"), attribute).tolist() == ["men", "women"]


def test_lost_zeros_do_not_split_a_group():
    groups = assign_groups(codes("001", "1", "002", "002", "2"), Attribute(column="area", reference="001"))
    assert groups.tolist() == ["001", "001", "002", "002", "002"]


def test_lost_zeros_do_not_split_a_category():
    encoding = Encoding.learn(pd.DataFrame({"county": codes(*["001"] * 6, *["1"] * 5)}))
    assert encoding.levels == {"county": ("001",)}
    padded, bare, other = encoding.apply(pd.DataFrame({"county": codes("001", "1", "10")})).county
    assert padded == bare
    assert other == OTHER != padded


def test_a_case_finds_its_policy_rules_without_the_zeros():
    features = Features(rules={"file": "rules.csv", "match": ["state", "area"], "numeric": ["limit"]})
    rules = {"@key": ["01|002"], YEAR: [2020.0], "limit": [7.0]}
    cases = pd.DataFrame({"state": codes("1", "1"), "area": codes("2", "20"), YEAR: 2024.0})
    built = Recipe(features=features, year_starts=1, rules=rules).build(cases)
    np.testing.assert_array_equal(built.limit, [7, np.nan])


def test_a_code_and_a_column_of_ids_lose_the_same_zeros():
    texts = ["".join(letters) for letters in product("07a|", repeat=6)]
    assert list(map(unpadded_key, texts)) == without_zeros(pd.Series(texts)).tolist()
    assert unpadded_key("007|000|0a") == "7|0|0a"
