import numpy as np
import pandas as pd
import pytest

from fairgate.core.errors import DataError
from fairgate.followup.matching import match_cases
from fairgate.intake.read import ID, PERIOD, ROW, YEAR


def table(*rows):
    days = pd.to_datetime([day for _, day in rows]).astype("datetime64[s]")
    ids = pd.array([case for case, _ in rows], "str")
    return pd.DataFrame({ROW: np.arange(len(rows)) + 2, ID: ids, YEAR: days.year.astype(float), PERIOD: days})


def test_an_id_without_its_zeros_or_its_period_finds_its_case():
    cases = table(("007", "2024-01-15"), ("008", "2024-01-15"))
    matched = match_cases(table(("7", None), ("008", "2024-01-01"), ("9", None)), cases)
    assert matched[ID].tolist() == ["007", "008"]
    assert (matched[PERIOD] == "2024-01-15").all()


def test_a_row_that_fits_two_cases_is_refused_and_its_period_settles_it():
    cases = table(("7", "2024-01-15"), ("7", "2024-02-15"))
    with pytest.raises(DataError, match="more than one case"):
        match_cases(table(("7", None)), cases)
    assert match_cases(table(("7", "2024-02-15")), cases)[PERIOD].tolist() == [pd.Timestamp("2024-02-15")]
    assert match_cases(table(("7", "2024-03-15")), cases).empty


def test_only_a_whole_number_can_have_lost_its_zeros():
    cases = table(("01A", "2024-01-15"), ("01|02", "2024-01-15"))
    assert match_cases(table(("1A", None), ("1|2", None)), cases)[ID].tolist() == ["01|02"]
