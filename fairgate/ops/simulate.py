"""Simulated unemployment-insurance audits. No row describes a real person."""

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


def simulate_audits(year: int, cases: int, *, seed: int = 0, proxy: bool = False) -> pd.DataFrame:
    """One year of audits. Errors depend on the claim alone, never on who made it.

    With `proxy`, the website turns away most Hispanic claimants, who file by phone instead, and phone
    claims go wrong more often. `filing_method` then stands in for ethnicity.
    """
    return simulate_with_probabilities(year, cases, seed=seed, proxy=proxy)[0]


def simulate_with_probabilities(
    year: int, cases: int, *, seed: int = 0, proxy: bool = False
) -> tuple[pd.DataFrame, NDArray[np.float64]]:
    """The same audits, with each one's true probability of each of the `OUTCOMES`."""
    generator = np.random.default_rng([seed, year])

    def choose(shares: dict[str, float]) -> NDArray[np.str_]:
        return generator.choice(list(shares), cases, p=np.array([*shares.values()]) / sum(shares.values()))

    state = choose(dict.fromkeys(_STATES, 1))
    separation = choose(_SEPARATIONS)
    race = choose(_RACES)
    occupation = choose(dict.fromkeys(_OCCUPATIONS, 1))
    wage = generator.lognormal(10.3, 0.6, cases).round()
    peak = 0.25 + 0.6 * generator.beta(1.5, 6, cases)
    employers = 1 + generator.poisson(0.6, cases)
    weeks = generator.integers(1, 27, cases)
    contacts = generator.poisson(2.6, cases).astype(float)
    redetermined = generator.random(cases) < 0.1
    by_phone = generator.random(cases) < (np.where(race == "Hispanic", 0.8, 0.08) if proxy else 0.2)

    log_odds = np.zeros((cases, len(OUTCOMES)))
    log_odds[:, _OVERPAID] = -3.9 + 2.2 * (contacts == 0) + 0.9 * (contacts == 1) + 0.06 * weeks
    log_odds[:, _OVERPAID] += (
        1.3 * (separation == "Quit") + 0.7 * (occupation == "Construction") + 0.5 * (state == "OH")
    )
    if proxy:
        log_odds[:, _OVERPAID] += 1.3 * (by_phone - 0.3)
    log_odds[:, _UNDERPAID] = -4.0 + 0.7 * (employers - 1) + 5 * (peak - 0.25) + 1.3 * (wage < 16_000)
    log_odds[:, _WRONG_ISSUE] = -4.6 + 2.4 * redetermined + 1.2 * (separation == "Discharged")
    probabilities = softmax(log_odds, axis=1)
    cumulative = probabilities.cumsum(axis=1)
    outcome = (generator.random(cases)[:, None] > cumulative[:, :-1]).sum(axis=1)

    benefit = np.clip(wage * peak / 26, 60, 650).round()
    key_week = pd.Timestamp(year, 1, 1) + pd.to_timedelta(generator.integers(0, 365, cases), "D")
    contacts[generator.random(cases) < 0.03] = np.nan
    has_amount = np.isin(outcome, (_OVERPAID, _UNDERPAID))
    audits = pd.DataFrame(
        {
            "case_id": [f"{year}-{seed}-{number:07d}" for number in range(cases)],
            "key_week": key_week.strftime("%Y-%m-%d"),
            "claim_date": (key_week - pd.to_timedelta(7 * weeks, "D")).strftime("%Y-%m-%d"),
            "state": state,
            "occupation": occupation,
            "separation": separation,
            "filing_method": np.where(by_phone, "Phone", choose({"Web": 0.85, "In person": 0.15})),
            "redetermined": np.where(redetermined, "Yes", "No"),
            "base_period_wage": wage,
            "high_quarter_wage": (wage * peak).round(),
            "weekly_benefit": benefit,
            "employers": employers,
            "job_contacts": contacts,
            "sex": choose({"F": 0.47, "M": 0.53}),
            "race": race,
            "age": np.clip(generator.normal(41, 13, cases), 18, 80).astype(int),
            "weight": (pd.Series(state).map(_STATES) * 100).round(),
            "finding": np.array(OUTCOMES)[outcome],
            "amount": np.where(has_amount, np.ceil(benefit * generator.beta(1, 2, cases)), 0),
        }
    )
    return audits, probabilities
