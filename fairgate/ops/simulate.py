"""Simulated unemployment-insurance audits and claims. No row describes a real person."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

CONFIG = (Path(__file__).parent.parent / "presets" / "demo.yaml").read_text(encoding="utf-8")
OUTCOMES = ["No error", "Overpayment", "Underpayment", "Wrong issue"]
_OVERPAID, _UNDERPAID, _WRONG_ISSUE = 1, 2, 3

_STATES = {"CA": 3.0, "TX": 2.2, "NY": 1.8, "FL": 1.6, "OH": 1.0, "WA": 0.8, "NM": 0.4, "NE": 0.3}
_OCCUPATIONS = ["Construction", "Food service", "Health care", "Office", "Production", "Sales", "Transport"]
_SEPARATIONS = {"Laid off": 0.68, "Discharged": 0.2, "Quit": 0.12}
_RACES = {"White": 0.58, "Hispanic": 0.19, "Black": 0.17, "Asian": 0.05, "American Indian": 0.01}
_CLAIMS_A_MONTH = {1: 0.55, 2: 0.25, 3: 0.12, 4: 0.08}
_BENEFIT_WEEKS = 26
_USUAL_CONTACTS = 2.6
_A_MONDAY = pd.Timestamp(2000, 1, 3)


def simulate_audits(year: int, cases: int, *, seed: int = 0, proxy: bool = False) -> pd.DataFrame:
    """Simulate one year of random audits. Errors depend only on the claim, never on who made it.

    Args:
        year: The calendar year of the audits.
        cases: The number of audits.
        seed: The random seed. The same arguments always give the same rows.
        proxy: Make `filing_method` a proxy for ethnicity. Most Hispanic claimants then file by phone, and
            phone claims have more errors.

    Returns:
        One row for each audit, with the columns that the `demo` preset reads.
    """
    return simulate_with_probabilities(year, cases, seed=seed, proxy=proxy)[0]


def simulate_with_probabilities(
    year: int, cases: int, *, seed: int = 0, proxy: bool = False
) -> tuple[pd.DataFrame, NDArray[np.float64]]:
    """Return the same audits as `simulate_audits`, and each one's true probability of each outcome."""
    generator = np.random.default_rng([seed, year])
    claimants = _draw_claimants(generator, cases, dict.fromkeys(_STATES, 1), proxy=proxy)
    probabilities = _outcome_probabilities(claimants, proxy=proxy)
    outcome = _draw_outcomes(generator, probabilities)
    key_week = pd.Timestamp(year, 1, 1) + pd.to_timedelta(generator.integers(0, 365, cases), "D")
    claimants.loc[generator.random(cases) < 0.03, "job_contacts"] = np.nan
    claimants = _with_traits(generator, claimants)

    audits = _as_exported(claimants, key_week)
    audits.insert(0, "case_id", [f"{year}-{seed}-{number:07d}" for number in range(cases)])
    audits["weight"] = (audits["state"].map(_STATES) * 100).round()
    return _with_findings(generator, audits, outcome), probabilities


def simulate_claims(
    year: int, month: int, households: int, *, seed: int = 0, proxy: bool = False
) -> pd.DataFrame:
    """Simulate one month of claims by households that claim every month.

    The same `households` and `seed` give the same households in any month. Each makes one to four weekly
    claims, and each claim has a new `case_id`. Only the dates and sometimes the job contacts change, so a
    household that is flagged once tends to be flagged again.

    Args:
        year: The calendar year.
        month: The month, from 1 to 12.
        households: The number of households.
        seed: The random seed.
        proxy: As in `simulate_audits`.

    Returns:
        One row for each claim. The columns are those of `simulate_audits`, with `household_id` and without
            `weight`. `finding` and `amount` are what an audit would find: drop them to get a file to score.
    """
    generator = np.random.default_rng([seed, households, 0, 0])
    population = _with_traits(generator, _draw_claimants(generator, households, _STATES, proxy=proxy))
    weekdays = generator.integers(0, 7, households)

    generator = np.random.default_rng([seed, households, year, month])
    household, key_week = _draw_claim_days(generator, pd.Period(year=year, month=month, freq="M"), weekdays)
    cases = len(household)
    claimants = population.iloc[household].reset_index(drop=True)
    # When its weeks of benefit run out, a household starts again.
    weeks_passed = ((key_week - _A_MONDAY).days // 7).to_numpy()
    claimants["weeks"] = 1 + (claimants["weeks"] + weeks_passed) % _BENEFIT_WEEKS
    claimants["job_contacts"] = claimants["job_contacts"].where(
        generator.random(cases) < 0.8, generator.poisson(_USUAL_CONTACTS, cases)
    )
    outcome = _draw_outcomes(generator, _outcome_probabilities(claimants, proxy=proxy))
    claimants.loc[generator.random(cases) < 0.03, "job_contacts"] = np.nan

    claims = _as_exported(claimants, key_week)
    claims.insert(0, "case_id", [f"C{year}{month:02d}-{seed}-{number:07d}" for number in range(cases)])
    claims.insert(1, "household_id", [f"H{seed}-{number:07d}" for number in household])
    return _with_findings(generator, claims, outcome)


def _choose(generator: np.random.Generator, shares: Mapping[str, float], size: int) -> NDArray[np.str_]:
    return generator.choice(list(shares), size, p=np.array([*shares.values()]) / sum(shares.values()))


def _draw_claimants(
    generator: np.random.Generator, size: int, states: Mapping[str, float], *, proxy: bool
) -> pd.DataFrame:
    """Draw the circumstances on which errors depend. A change in the order of the draws changes every row."""
    claimants = pd.DataFrame(
        {
            "state": _choose(generator, states, size),
            "separation": _choose(generator, _SEPARATIONS, size),
            "race": _choose(generator, _RACES, size),
            "occupation": _choose(generator, dict.fromkeys(_OCCUPATIONS, 1), size),
            "wage": generator.lognormal(10.3, 0.6, size).round(),
            "peak": 0.25 + 0.6 * generator.beta(1.5, 6, size),
            "employers": 1 + generator.poisson(0.6, size),
            "weeks": generator.integers(1, _BENEFIT_WEEKS + 1, size),
            "job_contacts": generator.poisson(_USUAL_CONTACTS, size).astype(float),
            "redetermined": generator.random(size) < 0.1,
        }
    )
    phone_share = np.where(claimants["race"] == "Hispanic", 0.8, 0.08) if proxy else 0.2
    return claimants.assign(by_phone=generator.random(size) < phone_share)


def _with_traits(generator: np.random.Generator, claimants: pd.DataFrame) -> pd.DataFrame:
    """Add the columns that do not affect errors: sex, age, and the filing method other than phone."""
    size = len(claimants)
    other_method = _choose(generator, {"Web": 0.85, "In person": 0.15}, size)
    return claimants.assign(
        filing_method=np.where(claimants["by_phone"], "Phone", other_method),
        sex=_choose(generator, {"F": 0.47, "M": 0.53}, size),
        age=np.clip(generator.normal(41, 13, size), 18, 80).astype(int),
    )


def _draw_claim_days(
    generator: np.random.Generator, month: pd.Period, weekdays: NDArray[np.int64]
) -> tuple[NDArray[np.intp], pd.DatetimeIndex]:
    """Return each claim's household and day, in order of days. A household claims on its own weekday."""
    days = pd.date_range(month.start_time, periods=month.days_in_month)
    counts = generator.choice(list(_CLAIMS_A_MONTH), len(weekdays), p=list(_CLAIMS_A_MONTH.values()))
    possible = days.dayofweek.to_numpy()[:, None] == weekdays
    # Shuffle each household's possible days, and take the first few.
    places = np.where(possible, generator.random(possible.shape), np.inf).argsort(axis=0).argsort(axis=0)
    day, household = np.nonzero(places < counts)
    return household, days[day]


def _outcome_probabilities(claimants: pd.DataFrame, *, proxy: bool) -> NDArray[np.float64]:
    contacts, separation = claimants["job_contacts"], claimants["separation"]
    overpaid = -3.9 + 2.2 * (contacts == 0) + 0.9 * (contacts == 1) + 0.06 * claimants["weeks"]
    overpaid += (
        1.3 * (separation == "Quit")
        + 0.7 * (claimants["occupation"] == "Construction")
        + 0.5 * (claimants["state"] == "OH")
    )
    if proxy:
        overpaid += 1.3 * (claimants["by_phone"] - 0.3)
    log_odds = np.zeros((len(claimants), len(OUTCOMES)))
    log_odds[:, _OVERPAID] = overpaid
    log_odds[:, _UNDERPAID] = (
        -4.0
        + 0.7 * (claimants["employers"] - 1)
        + 5 * (claimants["peak"] - 0.25)
        + 1.3 * (claimants["wage"] < 16_000)
    )
    log_odds[:, _WRONG_ISSUE] = -4.6 + 2.4 * claimants["redetermined"] + 1.2 * (separation == "Discharged")
    return np.asarray(softmax(log_odds, axis=1))


def _draw_outcomes(generator: np.random.Generator, probabilities: NDArray[np.float64]) -> NDArray[np.intp]:
    cumulative = probabilities.cumsum(axis=1)
    return np.asarray((generator.random(len(probabilities))[:, None] > cumulative[:, :-1]).sum(axis=1))


def _as_exported(claimants: pd.DataFrame, key_week: pd.DatetimeIndex) -> pd.DataFrame:
    """Return the columns that an agency's export would have."""
    high_quarter_wage = claimants["wage"] * claimants["peak"]
    claim_date = key_week - pd.to_timedelta(7 * claimants["weeks"].to_numpy(), "D")
    return pd.DataFrame(
        {
            "key_week": key_week.strftime("%Y-%m-%d"),
            "claim_date": claim_date.strftime("%Y-%m-%d"),
            **{name: claimants[name] for name in ("state", "occupation", "separation", "filing_method")},
            "redetermined": np.where(claimants["redetermined"], "Yes", "No"),
            "base_period_wage": claimants["wage"],
            "high_quarter_wage": high_quarter_wage.round(),
            "weekly_benefit": (high_quarter_wage / 26).clip(60, 650).round(),
            **{name: claimants[name] for name in ("employers", "job_contacts", "sex", "race", "age")},
        }
    )


def _with_findings(
    generator: np.random.Generator, cases: pd.DataFrame, outcome: NDArray[np.intp]
) -> pd.DataFrame:
    amount = np.ceil(cases["weekly_benefit"] * generator.beta(1, 2, len(cases)))
    has_amount = np.isin(outcome, (_OVERPAID, _UNDERPAID))
    return cases.assign(finding=np.array(OUTCOMES)[outcome], amount=np.where(has_amount, amount, 0))
