import numpy as np
import pandas as pd
import pytest

import fairgate
from fairgate.errors import DataError
from fairgate.intake.read import ROW
from fairgate.intake.weights import weight_faults
from tests.support import real_data


def rows_refused(weights):
    frame = pd.DataFrame({ROW: np.arange(len(weights)), "weight": np.asarray(weights, dtype=float)})
    return [row for fault in weight_faults(frame, "weight") for row in fault.rows.tolist()]


@pytest.mark.parametrize(
    ("weights", "refused"),
    [
        ([3_000_000, *[300] * 20], [0]),
        ([3_000_000, 3_000_000, 30_000, *[300] * 500], [0, 1, 2]),
        ([np.nan, 0, 3_000_000, *[300] * 20], [2]),
        ([3_000, *[300] * 500], []),
        ([*[30_000] * 50, *[300] * 500], []),
        ([3_000_000, 300], []),
    ],
    ids=["one slip", "several", "beside blanks", "merely heavy", "a heavy stratum", "too few to tell"],
)
def test_only_a_few_weights_far_beyond_the_rest_are_faults(weights, refused):
    assert rows_refused(weights) == refused


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "names"),
    [("snap_qc", ["FYWGT", "HWGT"]), ("snap_national", ["FYWGT", "HWGT"]), ("census", ["instance_weight"])],
)
def test_real_weights_pass(folder, names):
    tables = [
        pd.read_csv(path, usecols=lambda name: name in names) for path in real_data(folder).glob("*.csv*")
    ]
    columns = [pd.to_numeric(table[name], errors="coerce") for table in tables for name in table]
    assert len(columns) >= 2
    assert not any(rows_refused(column) for column in columns)


def test_an_outside_model_is_not_audited_on_a_mistyped_weight():
    cases = pd.DataFrame({"found": ["ok", "over"] * 20, "sex": ["M"] * 20 + ["F"] * 20, "weight": 300})
    cases.loc[0, "weight"] = 3_000_000
    config = {
        "name": "vendor",
        "audit": {"outcome": "found", "prediction": "found", "weight": "weight"},
        "classes": {"correct": {"values": ["ok"]}, "overpaid": {"values": ["over"], "effect": "adverse"}},
        "groups": {"sex": {"column": "sex"}},
    }
    with pytest.raises(DataError, match="Row 1: 'weight'"):
        fairgate.audit(cases, config)
