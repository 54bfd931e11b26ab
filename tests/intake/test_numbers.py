import numpy as np
import pyarrow as pa
import pytest

from fairgate.intake.numbers import to_numbers


@pytest.mark.parametrize("mark", ["point", "comma"])
@pytest.mark.parametrize(
    "dash",
    [" $-   ", "$ -", "£-", " -   € ", "-\u00a0\u00a0€", "€ \u2013", "\u2014 kr", "- kr.", "CHF -", "US$-"],
)
def test_a_dash_beside_a_currency_sign_is_zero(dash, mark):
    numbers, unreadable = to_numbers(pa.array([dash, "$12", "$-3"]), mark=mark)
    assert numbers.tolist() == [0, 12, -3]
    assert not unreadable.any()


@pytest.mark.parametrize("text", ["-", " -   ", "$", "$--", "-%", "x-"])
def test_any_other_dash_or_sign_is_not_a_number(text):
    assert to_numbers(pa.array([text]))[1].tolist() == [True]


def test_a_bare_dash_can_mean_blank_while_an_accounting_dash_is_zero():
    numbers, unreadable = to_numbers(pa.array(["-", " $-   "]), missing=["-"])
    np.testing.assert_array_equal(numbers, [np.nan, 0])
    assert not unreadable.any()


@pytest.mark.parametrize("values", [["0", "7", "0.0"], [0, 7, 0], [0.0, 7.0, 0.0]])
def test_a_padded_code_that_means_blank_leaves_real_zeros(values):
    assert to_numbers(pa.array(values), missing=["0000000", "007"])[0].tolist() == [0, 7, 0]


def test_a_padded_code_is_blank_where_it_is_written_so():
    np.testing.assert_array_equal(to_numbers(pa.array(["00", "0", "1"]), missing=["00"])[0], [np.nan, 0, 1])
