"""The check before release, on plain tables. A rule stands in for the trees."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from fairgate.config import Config
from fairgate.intake.read import PERIOD, YEAR, read_frame
from fairgate.intake.recipe import Recipe
from fairgate.intake.requests import case_request
from fairgate.model.bundle import Manifest
from fairgate.model.encoding import Encoding
from fairgate.ops.simulate import simulate_audits
from fairgate.scoring.check import Checker
from fairgate.scoring.places import place_columns
from fairgate.scoring.reference import summarise
from fairgate.scoring.sample import RowSample
from tests.workspaces import merged, small_config

NUMERIC = ["base_period_wage", "high_quarter_wage", "weekly_benefit", "job_contacts", "tax", "month", "tips"]
CATEGORICAL = ["state", "county", "separation", "occupation", "redetermined"]
FEATURES = {"numeric": [*NUMERIC, "unused"], "categorical": CATEGORICAL, "optional": ["tips"]}
CONFIG = Config.model_validate(merged(small_config(), {"features": FEATURES, "screen": None}))
RECIPE = Recipe(features=CONFIG.features)
CAPACITY = 0.1


def caseload(cases, seed):
    """Ohio is flagged four times as often as the rest. New Mexico has small counties, and no occupations."""
    frame = simulate_audits(2023, cases, seed=seed)
    generator = np.random.default_rng(seed)
    state_numbers = frame.state.map({"CA": 6, "TX": 48, "NY": 36, "FL": 12, "OH": 39, "WA": 53, "NM": 35})
    counties = generator.integers(1, np.where(frame.state == "NM", 900, 6))
    return frame.assign(
        county=(1000 * state_numbers.fillna(31) + counties).map("{:05.0f}".format),
        occupation=frame.occupation.mask(frame.state == "NM"),
        tax=state_numbers.fillna(31),
        month=pd.to_datetime(frame.key_week).dt.month,
        tips=generator.lognormal(3, 1, cases),
        unused=generator.lognormal(3, 1, cases),
        flagged=generator.random(cases) < np.where(frame.state == "OH", 0.29, 0.073),
    )


def typed(frame):
    return read_frame(frame, case_request(CONFIG.data, {}, CONFIG.features), CONFIG.data).frame


@cache
def reference_and_manifest():
    frame = caseload(4000, seed=0)
    rows = typed(frame)
    features = RECIPE.build(rows)
    manifest = Manifest.model_construct(
        capacities={"overpayment": CAPACITY},
        data=CONFIG.data,
        recipe=RECIPE,
        encoding=Encoding.learn(features),
        importances=dict.fromkeys(features, 5.0) | {"unused": 0.01},
    )
    reference = summarise(
        rows,
        features,
        flags={"overpayment": frame.flagged.to_numpy()},
        weights=np.ones(len(rows)),
        encoding=manifest.encoding,
        places=["state", "county"],
    )
    return reference, manifest


def check(frame, *, flags=None, **changes):
    reference, manifest = reference_and_manifest()
    settings = {"reference": reference, "adverse": ["overpayment"], "places": ["state", "county"]} | changes
    flagged = {"overpayment": frame.flagged.sum() if flags is None else flags}
    return Checker(manifest, **settings).check(typed(frame), cases=len(frame), flagged=flagged)


def causes(checked):
    return {cause.subject: cause.kind for cause in checked.causes}


@pytest.fixture(scope="module")
def cases():
    return caseload(3000, seed=1)


def nearly_all_blank(column):
    return column.where(column.index % 50 == 0)


BROKEN = {
    "all zero": ("job_contacts", lambda column: 0, "constant"),
    "zero where not blank": ("job_contacts", lambda column: column * 0, "constant"),
    "one code": ("separation", lambda column: "Laid off", "constant"),
    "a rare code gone": ("redetermined", lambda column: "No", "constant"),
    "cents": ("weekly_benefit", lambda column: column * 100, "unit"),
    "cents in half": (
        "weekly_benefit",
        lambda column: column.mask(column.index % 2 == 0, column * 100),
        "unit",
    ),
    "thousands": ("base_period_wage", lambda column: column / 1000, "unit"),
    "a blank number": ("base_period_wage", nearly_all_blank, "blank"),
    "a blank code": ("separation", nearly_all_blank, "blank"),
    "a blank date": ("claim_date", nearly_all_blank, "blank"),
    "a blank period": ("key_week", nearly_all_blank, "blank"),
    "lost zeros": ("county", lambda column: column.astype(int), "lost_zeros"),
    "new codes": ("separation", lambda column: column.str[0], "unknown"),
    "renamed places": ("county", lambda column: "County " + column, "unknown"),
    "an unknown state": ("state", lambda column: "Atlantis", "unknown"),
    "a state's figure, in every state": ("tax", lambda column: 36, "constant"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_column_is_the_one_cause(cases, fault):
    column, spoil, kind = BROKEN[fault]
    assert causes(check(cases.assign(**{column: spoil(cases[column])}))) == {column: kind}


@pytest.mark.parametrize("fault", ["all zero", "cents", "a blank period", "lost zeros"])
@pytest.mark.parametrize("where", ["index < 30", "state == 'CA'"])
def test_a_small_or_local_file_is_held_too(cases, fault, where):
    column, spoil, kind = BROKEN[fault]
    assert causes(check(cases.assign(**{column: spoil(cases[column])}).query(where))) == {column: kind}


@pytest.mark.parametrize(
    "where",
    [
        "index >= 0",
        "index < 1",
        "index < 30",
        "state == 'OH'",
        "state == 'NM'",
        "state in ['OH', 'NM']",
        "county == '39001'",
        "month == 1",
    ],
)
def test_a_part_of_the_caseload_is_no_fault(cases, where):
    assert causes(check(cases.query(where))) == {}


def test_an_office_too_small_for_the_model_to_know_is_no_fault(cases):
    assert causes(check(cases.query("state == 'NM'").assign(county="35777"))) == {}


def test_drift_is_no_fault(cases):
    drifted = cases.assign(
        base_period_wage=cases.base_period_wage * 1.5,
        job_contacts=cases.job_contacts.mask(cases.index % 7 == 0),
        separation=cases.separation.mask(cases.index % 7 == 1, "Furlough"),
    )
    assert causes(check(drifted, flags=1.5 * CAPACITY * len(cases))) == {}


def test_flags_far_above_capacity_are_held(cases):
    assert causes(check(cases, flags=0.3 * len(cases))) == {"overpayment": "flag_rate"}


def test_twice_the_capacity_is_a_warning_where_it_is_too_little_for_a_hold(cases):
    checked = check(cases, flags=0.21 * len(cases))
    assert checked.causes == ()
    assert "21% of cases" in " ".join(checked.warnings)
    assert check(cases, flags=0.19 * len(cases)).warnings == ()
    assert check(cases[:20], flags=5).warnings == ()


def test_a_state_with_many_flags_has_a_limit_too(cases):
    ohio = cases.query("state == 'OH'")
    assert causes(check(ohio, flags=0.9 * len(ohio))) == {"overpayment": "flag_rate"}


def test_a_small_file_is_held_only_beyond_chance(cases):
    tests = 5 * len(CONFIG.features.names) + 1
    most = int(binom.isf(0.001 / tests, 40, 2 * CAPACITY))
    assert not check(cases[:40], flags=most, places=[]).causes
    assert check(cases[:40], flags=most + 1, places=[]).causes


def test_a_cause_quotes_no_value(cases):
    checked = check(cases.assign(job_contacts=7731, separation="ZXQ"))
    assert len(checked.causes) == 2
    assert not any("7731" in cause.message or "zxq" in cause.message.lower() for cause in checked.causes)


@pytest.mark.parametrize("column", ["unused", "tips"])
def test_a_blank_feature_that_is_unused_or_optional_is_only_a_warning(cases, column):
    checked = check(cases.assign(**{column: None}))
    assert not checked.causes
    assert len(checked.warnings) == 1


def test_a_constant_from_the_config_is_no_fault(cases):
    assert not check(cases.assign(separation="Laid off"), constants=["separation"]).causes


def test_without_a_reference_it_checks_what_it_can_and_says_so(cases):
    checked = check(cases.assign(county=cases.county.astype(int)), flags=len(cases), reference=None)
    assert causes(checked) == {"county": "lost_zeros", "overpayment": "flag_rate"}
    assert len(checked.unchecked) == 1


def test_it_says_when_a_file_is_too_small_to_judge(cases):
    assert check(cases[:29]).unchecked
    assert not check(cases[:30]).unchecked


def test_the_summary_has_no_rare_place_and_no_exact_figure():
    reference, manifest = reference_and_manifest()
    wage = reference.features["base_period_wage"]
    assert set(reference.places["county"]) == set(manifest.encoding.levels["county"])
    assert all(figure % 1000 == 0 for figure in [wage.typical_size, *wage.usual.ceilings.values()])


@pytest.mark.parametrize("name", ["base_period_wage", "job_contacts", "high_quarter_share"])
def test_what_is_usual_is_never_overstated(name):
    values = RECIPE.build(typed(caseload(4000, seed=0)))[name].dropna()
    usual = reference_and_manifest()[0].features[name].usual
    assert all((values <= ceiling).mean() >= tenths / 10 for tenths, ceiling in usual.ceilings.items())
    assert all((values >= floor).mean() >= tenths / 10 for tenths, floor in usual.floors.items())


@pytest.mark.parametrize(
    ("split_by", "expected"), [(None, ["STATE", "localOffice", "COUNTYCD"]), (["Kommun"], ["kommun"])]
)
def test_places_are_known_by_name_unless_the_config_lists_them(split_by, expected):
    names = ["STATE", "localOffice", "COUNTYCD", "kommun", "real_estate", "officer", "ethnicity"]
    changes = {"features": {"categorical": names}, "scoring": {"split_by": split_by}}
    config = Config.model_validate(merged(small_config(), changes))
    assert place_columns(config, config.features) == expected


def test_the_sample_is_bounded_and_even_over_the_parts():
    sample = RowSample([YEAR, PERIOD], size=1000)
    for part in range(20):
        sample.add(pd.DataFrame({YEAR: np.full(3000, part)}), np.full(3000, part != 0))
    parts = sample.rows()[YEAR]
    assert len(parts) == 1000
    assert set(parts) == set(range(1, 20))
    assert parts.mean() == pytest.approx(10, abs=0.6)
