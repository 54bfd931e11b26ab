"""The check before release, on plain tables. A rule stands in for the trees."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fairgate.config import Config
from fairgate.intake.columns import case_request
from fairgate.intake.read import ROW, read_frame
from fairgate.intake.recipe import Recipe
from fairgate.ops.simulate import simulate_audits
from fairgate.scoring.check import Checker
from fairgate.scoring.histograms import Counts
from fairgate.scoring.reference import CaseValues, profile
from tests.workspaces import merged, small_config

NUMERIC = [
    "base_period_wage",
    "high_quarter_wage",
    "weekly_benefit",
    "job_contacts",
    "tax",
    "month",
    "tips",
    "employers",
]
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
    manifest = SimpleNamespace(
        capacities={"overpayment": CAPACITY},
        data=CONFIG.data,
        recipe=RECIPE,
        importances=dict.fromkeys(features, 5.0) | {"unused": 0.01},
    )
    described = CaseValues(features, pd.DataFrame(), flags_of(frame).astype("category"), pd.DataFrame())
    return profile(rows, described, np.ones(len(rows)), places=["state", "county"], are_audits=True), manifest


def flags_of(frame, flags=None):
    flagged = frame.flagged if flags is None else np.arange(len(frame)) < flags
    return pd.Series(np.where(flagged, "overpayment", None), dtype="str")


def checker(**changes):
    reference, manifest = reference_and_manifest()
    settings = {"reference": reference, "adverse": ["overpayment"], "places": ["state", "county"]} | changes
    return Checker(manifest, **settings)


def counts_of(frame, flags=None):
    return checker().count(typed(frame), flags_of(frame, flags))


def check(frame, *, flags=None, others=(), **changes):
    return checker(**changes).check(counts_of(frame, flags), others)


def causes(checked):
    return {cause.subject: cause.kind for cause in checked.causes}


@pytest.fixture(scope="module")
def cases():
    return caseload(3000, seed=1)


def test_a_fault_in_the_last_part_of_a_long_file_is_held_although_less_of_it_is_sampled():
    frame = caseload(12_000, seed=2)
    first, last = typed(frame), typed(frame.assign(weekly_benefit=None))
    last[ROW] += 50 * len(frame)
    parts = [checker().count(rows, flags_of(frame)) for rows in (first, last)]
    assert parts[1].rows < parts[0].rows
    assert parts[1].cases == pytest.approx(len(frame), rel=0.03)
    assert causes(checker().check(Counts.total(parts))) == {"weekly_benefit": "blank"}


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


@pytest.mark.parametrize(
    ("rows", "factor", "is_held"), [(1000, 2.5, True), (300, 3.3, True), (3000, 1.9, False), (20, 2.5, False)]
)
def test_a_small_file_with_far_too_many_flags_is_held(cases, rows, factor, is_held):
    checked = check(cases[:rows], flags=factor * CAPACITY * rows)
    assert causes(checked) == ({"overpayment": "flag_rate"} if is_held else {})


def test_a_fault_in_one_state_of_a_national_file_is_held_and_names_the_state(cases):
    checked = check(cases.assign(job_contacts=cases.job_contacts.mask(cases.state == "WA", 0)))
    assert causes(checked) == {"job_contacts": "constant"}
    assert checked.causes[0].message.startswith("In state WA, 'job_contacts'")


def test_a_fault_in_every_state_names_none(cases):
    assert check(cases.assign(job_contacts=0)).causes[0].message.startswith("'job_contacts'")


def test_too_many_flags_in_one_state_are_held(cases):
    checked = check(cases.assign(flagged=cases.flagged | ((cases.state == "WA") & (cases.index % 2 == 0))))
    assert causes(checked) == {"overpayment": "flag_rate"}
    assert "state WA" in checked.causes[0].message


def test_a_small_state_of_a_large_file_is_still_checked():
    large = caseload(40_000, seed=2)
    large = large[(large.state != "WA") | (large.index < 1000)]
    checked = check(large.assign(job_contacts=large.job_contacts.mask(large.state == "WA", 0)))
    assert causes(checked) == {"job_contacts": "constant"}
    assert counts_of(large).cases == pytest.approx(len(large), rel=0.03)


@pytest.mark.parametrize("pair", [("base_period_wage", "high_quarter_wage"), ("employers", "job_contacts")])
def test_two_swapped_numbers_are_held(cases, pair):
    swapped = cases[:1000].rename(columns=dict(zip(pair, pair[::-1], strict=True)))
    assert causes(check(swapped)) == dict.fromkeys(pair, "swapped")


def test_numbers_that_all_rise_are_not_taken_for_a_swap(cases):
    assert not check(cases.assign(**{name: cases[name] * 1.8 for name in NUMERIC[:3]})).causes


def test_pieces_that_are_too_small_alone_are_checked_together(cases):
    pieces = [cases.query("state == 'CA'")[start : start + 20] for start in range(0, 300, 20)]
    assert not check(pieces[0], flags=7).causes
    broken = [counts_of(each, 7) for each in pieces[1:]]
    assert causes(check(pieces[0], flags=7, others=broken)) == {"overpayment": "flag_rate"}
    assert not check(pieces[0], flags=2, others=broken).causes


def test_another_offices_broken_file_does_not_hold_a_small_one(cases):
    broken = counts_of(cases.query("state == 'TX'"), 300)
    assert not check(cases.query("state == 'CA'")[:20], flags=6, others=[broken]).causes


def test_a_state_with_many_flags_has_a_limit_too(cases):
    ohio = cases.query("state == 'OH'")
    assert causes(check(ohio, flags=0.9 * len(ohio))) == {"overpayment": "flag_rate"}


def test_far_more_flags_than_were_signed_for_are_held_though_chance_could_explain_them(cases):
    """The reference has only a few cases from this county, so no test can tell."""
    reference = reference_and_manifest()[0]
    thin = {name: each.model_copy(update={"people": 5}) for name, each in reference.places.items()}
    unsure = reference.model_copy(update={"places": thin})
    assert not check(cases[:200], flags=45, reference=unsure).causes
    assert causes(check(cases[:200], flags=60, reference=unsure)) == {"overpayment": "flag_rate"}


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


def test_it_says_when_a_file_is_too_small_to_judge(cases):
    assert check(cases[:29]).unchecked
    assert not check(cases[:30]).unchecked


def test_the_profile_has_no_rare_place_and_no_exact_figure():
    reference, _ = reference_and_manifest()
    counties = caseload(4000, seed=0).county.value_counts()
    named = {name.split()[-1] for name in reference.places if "county" in name}
    assert named == set(counties.index[counties >= 10])
    wage = reference.layout.bins["base_period_wage"]
    assert all(
        round(figure) % 250 == 0
        for figure in [*wage.edges, *reference.usual["base_period_wage"].ceilings.values()]
    )


@pytest.mark.parametrize("name", ["base_period_wage", "job_contacts", "high_quarter_share"])
def test_what_is_usual_is_never_overstated(name):
    values = RECIPE.build(typed(caseload(4000, seed=0)))[name].dropna()
    usual = reference_and_manifest()[0].usual[name]
    assert all((values <= ceiling).mean() >= tenths / 10 for tenths, ceiling in usual.ceilings.items())
    assert all((values >= floor).mean() >= tenths / 10 for tenths, floor in usual.floors.items())


@pytest.mark.parametrize(
    ("split_by", "expected"), [(None, ["STATE", "localOffice", "COUNTYCD"]), (["Kommun"], ["kommun"])]
)
def test_places_are_known_by_name_unless_the_config_lists_them(split_by, expected):
    names = ["STATE", "localOffice", "COUNTYCD", "kommun", "real_estate", "officer", "ethnicity"]
    changes = {"features": {"categorical": names}, "scoring": {"split_by": split_by}}
    config = Config.model_validate(merged(small_config(), changes))
    assert config.places(config.features) == expected
