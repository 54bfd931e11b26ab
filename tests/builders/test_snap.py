from functools import cache

import numpy as np
import pandas as pd
import pytest

from benchmarks import snap_marks
from fairgate.builders import snap
from fairgate.builders.snap.formula import Households
from fairgate.builders.snap.restore import restore
from fairgate.intake.columns import audit_request
from fairgate.intake.read import read_frame
from fairgate.intake.recipe import Recipe
from fairgate.ops.presets import preset_config
from tests.support import real_data

# By hand: 1,000 less 200 and 157 is 643. Shelter is 825 less 321.5. 30% of the 139.5 left is 42.
HOUSEHOLD = {
    "FSUSIZE": 3,
    "BENMAX": 511,
    "SHELCAP": 517,
    "FSSTDDED": 157,
    "FSEARN": 1000,
    "FSUNEARN": 0,
    "RENT": 500,
    "UTIL": 325,
    "RAWBEN": 469,
}
YEARS = np.array([2017.0])


def case(**changes):
    return pd.DataFrame([HOUSEHOLD | changes]).reindex(columns=snap.COLUMNS).astype(float)


def features(**changes):
    return snap.build(case(**changes), YEARS)


def restored(**changes):
    return restore(Households.of(case(**changes), YEARS), case(**changes))


@cache
def audits():
    return snap_marks.read_audits(real_data("snap_qc"))


@pytest.mark.parametrize(
    ("changes", "benefit"),
    [
        ({}, 469),
        ({"RENT": 900}, 473),
        ({"RENT": 900, "FSNELDER": 1}, 511),
        ({"FSEARN": 9000}, 0),
        ({"FSEARN": 9000, "FSUSIZE": 2, "BENMAX": 357}, 16),
    ],
    ids=["plain", "capped shelter", "uncapped shelter", "nothing", "minimum"],
)
def test_the_formula_matches_sums_done_by_hand(changes, benefit):
    assert Households.of(case(**changes), YEARS).benefit == [benefit]


@pytest.mark.parametrize(
    "correction",
    [
        {"FSEARN": 1412, "ELEMENT1": 311},
        {"FSUNEARN": 735, "ELEMENT1": 333},
        {"RENT": 0, "ELEMENT1": 363},
        {"FSDEPDED": 120, "ELEMENT1": 323},
        {"FSUSIZE": 4, "BENMAX": 649, "ELEMENT1": 150, "NATURE1": 6},
        {"FSUSIZE": 2, "BENMAX": 357, "ELEMENT1": 151, "NATURE1": 7},
        {"FSEARN": 1412, "ELEMENT1": 520, "ELEMENT2": 311},
    ],
)
def test_a_corrected_case_gets_the_features_that_it_had_before(correction):
    pd.testing.assert_frame_equal(features(**correction), features())


def test_a_case_without_a_finding_is_left_alone_whatever_it_was_paid():
    pd.testing.assert_frame_equal(features(RAWBEN=100), features(RAWBEN=None))


def test_a_gap_that_restoring_cannot_close_reaches_no_feature():
    pd.testing.assert_frame_equal(features(RAWBEN=300, ELEMENT1=520), features())


def test_an_amount_that_cannot_narrow_the_gap_stays():
    assert restored(RENT=900, RAWBEN=511, ELEMENT1=363).rent == [900]


def test_a_finding_without_the_benefit_paid_moves_nothing():
    assert restored(RAWBEN=None, ELEMENT1=311).earned == [1000]


def test_at_the_maximum_benefit_a_restored_case_looks_like_one_without_income():
    pd.testing.assert_frame_equal(features(RAWBEN=511, ELEMENT1=311), features(FSEARN=0))


@pytest.mark.parametrize("special", [{"MN_FIP": 1}, {"SSI_CAP": 2}, {"ALLADJ": 2}])
def test_under_another_formula_amounts_are_blank_whatever_the_outcome(special):
    assert features(**special).notna().sum().sum() == 1
    pd.testing.assert_frame_equal(features(**special, RAWBEN=200, ELEMENT1=311), features(**special))


def test_a_blank_income_is_not_taken_for_none():
    assert np.isnan(features(FSEARN=None).benefit_share[0])


def test_audits_without_findings_are_said_to_be_unrestored():
    assert "optimistic" in snap.notes(case(), YEARS)[0]


def test_the_formula_gives_the_benefit_of_real_audits():
    assert (abs(snap_marks.households_of(audits()).benefit - audits().FSBEN) <= 1).mean() >= 0.99


def test_restoring_brings_real_errors_close_to_the_benefit_paid():
    errors = audits().query("error and year == 2017")
    benefit = restore(snap_marks.households_of(errors), errors).benefit
    assert len(errors) == 172
    assert (abs(benefit - errors.RAWBEN) <= 5).mean() >= 0.85


def test_a_rows_features_do_not_depend_on_the_other_rows():
    whole = snap_marks.restored_features(audits())[::7].reset_index(drop=True)
    pd.testing.assert_frame_equal(snap_marks.restored_features(audits()[::7]), whole)


@pytest.mark.slow
def test_planted_corrections_leave_no_mark_where_plain_restoring_does():
    assert snap_marks.mark_auc(audits(), snap_marks.restored_features) < 0.51
    assert snap_marks.mark_auc(audits(), snap_marks.unguarded_features) > 0.55


def test_the_preset_takes_the_layout_of_fiscal_2003(tmp_path):
    """Real audits of 2007, without the two columns that 2003 lacks."""
    whole = pd.read_csv(real_data("snap_qc") / "nm07.csv", dtype="str")
    config = preset_config("snap-qc")
    built = []
    for frame in (whole, whole.drop(columns=["FSNDIS", "FSCSDED"])):
        rows = read_frame(frame, audit_request(config), config.reading(None)).frame
        built.append(Recipe.of(config, tmp_path).build(rows).benefit_share.fillna(-1))
    assert (built[0] == built[1]).mean() > 0.98


def test_older_columns_stand_in_only_for_absent_ones():
    def benefit(**changes):
        return Households.of(case(RENT=900).assign(**changes), YEARS).benefit[0]

    assert benefit(FSDIS=1) == benefit(FSNDIS=1) != benefit(FSNDIS=0, FSDIS=1)
    assert benefit(FSCSEXP=50) == benefit(FSCSDED=50) != benefit(FSCSDED=0, FSCSEXP=50)
