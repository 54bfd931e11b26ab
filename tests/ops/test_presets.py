import pandas as pd
import pytest

from fairgate.config import Config, parse_config
from fairgate.core.errors import ConfigError
from fairgate.intake.prepare import outcomes_of, tolerance_year_faults
from fairgate.intake.read import ROW, YEAR
from fairgate.ops.presets import preset_config
from tests.workspaces import merged

SNAP = preset_config("snap-qc")
USDA = dict.fromkeys(range(2000, 2012), 25) | dict(
    enumerate([50, 50, 37, 38, 38, 38, 37, 37, 37, 39, 48, 54, 56], start=2012)
)


def overpayments(years, amounts):
    frame = pd.DataFrame({YEAR: years, "AMTERR": amounts}, dtype=float)
    return frame.assign(**{"STATUS": pd.Categorical(["2"] * len(frame)), ROW: frame.index + 2})


@pytest.mark.parametrize(("above", "label"), [(0, 0), (1, 1)])
def test_snap_errors_count_only_above_usdas_tolerance(above, label):
    audits = overpayments(list(USDA), [amount + above for amount in USDA.values()])
    assert set(outcomes_of(audits, SNAP)) == {label}


def test_a_row_after_the_last_known_year_is_a_fault():
    (fault,) = tolerance_year_faults(overpayments([2026, 2027], [100, 100]), SNAP)
    assert fault.rows.tolist() == [3]
    assert "data.tolerance_until" in fault.reason


def test_stored_audits_after_the_last_known_year_take_no_old_figure():
    with pytest.raises(ConfigError, match="known until 2026"):
        outcomes_of(overpayments([2027], [100]), SNAP)


def test_a_new_years_tolerance_needs_the_last_year_raised():
    with pytest.raises(ConfigError, match="raise `tolerance_until`"):
        parse_config(merged(SNAP.model_dump(), {"data": {"tolerance": {2027: 60}}}), Config)
