"""What the columns' names and types settle is tested once for each schema, and never stands for another."""

import great_expectations.expectations as gxe
import pandas as pd

from fairgate.expectations.validate import validate
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.read import ROW


def validated(columns, numeric="wage"):
    suite = [
        gxe.ExpectTableColumnsToMatchSet(
            column_set=["wage", "age"], exact_match=False, meta={"reason": "lacks a column"}
        ),
        gxe.ExpectColumnValuesToBeOfType(column=numeric, type_="float64", meta={"reason": "is not numeric"}),
        gxe.ExpectColumnProportionOfNonNullValuesToBeBetween(
            column="wage", min_value=1, meta={"reason": "is blank"}
        ),
    ]
    validation = validate(LazyFrame.of(pd.DataFrame({ROW: [2, 3], **columns})), suite, [])
    return validation.met, validation.refusals


def test_each_batch_is_judged_by_its_own_columns_rows_and_suite():
    good = {"wage": [1.0, 2.0], "age": pd.Categorical(["30", "40"])}
    assert validated(good) == (3, [])
    assert validated(good | {"wage": [1.0, None]}) == (2, ["'wage' is blank."])
    assert validated(good | {"wage": good["age"]}) == (2, ["'wage' is not numeric."])
    assert validated(good | {"wage": pd.Series(["a", "b"], dtype=object)}) == (2, ["'wage' is not numeric."])
    assert validated({"wage": good["wage"]}) == (2, ["The file lacks a column."])
    assert validated(good, numeric="age") == (2, ["'age' is not numeric."])
    assert validated(good) == (3, [])
