"""On simulated audits with known amounts: how often the money intervals hold, and what each ranking finds."""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.datasets import new_programme
from benchmarks.tables import print_table
from fairgate.audits.stored import StoredAudits
from fairgate.evaluation.predictions import predict
from fairgate.gate.money import ClassAmounts
from fairgate.intake.recipe import Recipe
from fairgate.model.cutoffs import Cutoffs
from fairgate.ops.engine import prepare_command_line
from fairgate.ops.simulate import CONFIG, OUTCOMES, simulate_with_probabilities
from fairgate.storage.workspace import Workspace
from fairgate.training.candidates import fit_booster
from fairgate.training.fit import split_holdout

TRIALS = 2000
NATIONAL, ONE_STATE = 45_000, 1_000
POPULATION = 200_000
SEEDS = 3
OVERPAID, UNDERPAID = 1, 2
CAPACITY = 0.08


@dataclass(frozen=True)
class Claims:
    """The demo's claims, with errors that run for half of the weeks claimed, times log-normal noise."""

    audits: pd.DataFrame
    probabilities: np.ndarray
    sizes: np.ndarray
    """Each claim's mean amount, if it is over- or underpaid."""

    @classmethod
    def simulate(cls, year: int, cases: int, *, seed: int = 0, sigma: float = 1) -> "Claims":
        audits, probabilities = simulate_with_probabilities(year, cases, seed=seed)
        weeks = (pd.to_datetime(audits.key_week) - pd.to_datetime(audits.claim_date)).dt.days / 7
        sizes = (audits.weekly_benefit * weeks / 2).to_numpy()
        amounts = sizes * _noise(np.random.default_rng([seed, year, 1]), sigma, cases)
        return cls(
            audits.assign(amount=np.where(audits.amount > 0, amounts, 0).round(2)), probabilities, sizes
        )

    @property
    def expected(self) -> np.ndarray:
        """The true expected amount, by claim and outcome."""
        return self.probabilities * self.sizes[:, None]


def _noise(generator: np.random.Generator, sigma: float, cases: int) -> np.ndarray:
    """Log-normal, with a mean of one."""
    return generator.lognormal(-(sigma**2) / 2, sigma, cases)


def coverage(cases: int, sigma: float, trials: int) -> dict[str, float]:
    """By figure, the share of its intervals that hold the true value. Audits have the demo's weights."""
    claims = Claims.simulate(2024, POPULATION)
    weights, chance = claims.audits.weight.to_numpy(), claims.probabilities[:, OVERPAID]
    flags = chance > np.quantile(chance, 1 - CAPACITY)
    rule = (claims.audits.job_contacts == 0).to_numpy()
    money = weights * claims.expected[:, OVERPAID]
    truth = {
        "Money in error": money.sum() / weights.sum() * POPULATION,
        "Share found": money[flags].sum() / money.sum(),
        "Money found": money[flags].sum() / weights.sum() * POPULATION,
        "For each review": money[flags].sum() / weights[flags].sum(),
        "Gain on a rule": (money[flags].sum() - money[rule].sum()) / money.sum(),
    }
    generator = np.random.default_rng(cases)
    held = defaultdict(list)
    for _ in range(trials):
        drawn = generator.integers(POPULATION, size=cases)
        amounts = ClassAmounts(
            errors=generator.random(cases) < chance[drawn],
            amounts=claims.sizes[drawn] * _noise(generator, sigma, cases),
            weights=weights[drawn],
            caseload=POPULATION,
        )
        found = amounts.measure(flags[drawn])
        model = found.model
        gain = amounts.gain(flags[drawn], rule[drawn])
        estimates = [found.in_error, model.share, model.amount, model.per_review, gain]
        for (name, value), estimate in zip(truth.items(), estimates, strict=True):
            if estimate:
                held[name].append(estimate.low <= value <= estimate.high)
    return {name: float(np.mean(held[name])) for name in truth}


def coverage_table() -> None:
    designs = [(cases, sigma) for cases in (NATIONAL, ONE_STATE) for sigma in (0.5, 1, 1.5)]
    found = [coverage(cases, sigma, TRIALS) for cases, sigma in designs]
    print_table(
        ["Audits", "Sigma", *found[0]],
        (
            [f"{cases:,}", sigma, *(f"{share:.1%}" for share in shares.values())]
            for (cases, sigma), shares in zip(designs, found, strict=True)
        ),
    )


def demo_config(rank_by: str) -> dict:
    config = yaml.safe_load(CONFIG)
    for name in ("overpayment", "underpayment"):
        config["classes"][name]["rank_by"] = rank_by
    return config


def reached(folder: Path, cases: int, seed: int) -> dict[str, list[float]]:
    """Train on one year of so many audits, and flag a later one of national size.

    Gives each ranking's shares of the money and of the errors, for overpayment and then underpayment. They
    are expected shares, from the true probabilities and sizes, so the test year's luck plays no part.
    """
    test = Claims.simulate(2024, NATIONAL, seed=seed)
    programme = new_programme(folder, demo_config("money"))
    prepare_command_line(programme.root)
    programme.ingest({"train": Claims.simulate(2023, cases, seed=seed).audits, "test": test.audits})
    workspace = Workspace(programme.root)
    config = workspace.config
    audits, recipe = StoredAudits(workspace.snapshot()), Recipe.of(config, workspace.root)
    fitted = fit_booster(*split_holdout(audits.cases([2023], recipe), config.training), config)
    predictions = predict(fitted, audits.cases([2024], recipe), config)

    ids, weights = predictions.cases.ids, predictions.cases.weights
    order = pd.Index(test.audits.case_id).get_indexer(ids)
    assert sorted(order) == list(range(NATIONAL))
    probabilities, expected = test.probabilities[order], test.expected[order]
    best = np.where(np.isin(range(len(OUTCOMES)), (OVERPAID, UNDERPAID)), expected, probabilities)
    rankings = {
        "Probability": predictions.scores.probabilities,
        "Money": predictions.scores.ranking,
        "True expected amounts": best,
    }
    capacities = {name: each.capacity for name, each in config.classes.items() if each.capacity}
    shares = {}
    for name, ranking in rankings.items():
        cutoffs = Cutoffs.fill(
            ranking, weights, ids, classes=list(config.classes), capacities=capacities, seed=0
        )
        flags = cutoffs.flags(ranking, ids)
        shares[name] = [
            float(np.average(flags == label, weights=weights * truth[:, label]))
            for label in (OVERPAID, UNDERPAID)
            for truth in (expected, probabilities)
        ]
    return shares


def _ranking_rows(folder: Path) -> Iterator[list[str]]:
    for cases in (NATIONAL, 5_000):
        runs = [reached(folder / f"{cases}-{seed}", cases, seed) for seed in range(SEEDS)]
        best = np.array([run["True expected amounts"] for run in runs])
        for name in runs[0]:
            shares = np.array([run[name] for run in runs])
            cells = [f"{share:.1%}" for share in shares.mean(axis=0)]
            for money in (0, 2):
                of_best = shares[:, money] / best[:, money]
                cells[money] += f" ({of_best.min():.2f} to {of_best.max():.2f} of the best)"
            yield [f"{cases:,}", name, *cells]


def ranking_table() -> None:
    header = ["Trained on", "Ranked by", "Overpaid: money", "Errors", "Underpaid: money", "Errors"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, _ranking_rows(Path(folder)))


if __name__ == "__main__":
    tables = {"coverage": coverage_table, "ranking": ranking_table}
    for chosen in sys.argv[1:] or tables:
        tables[chosen]()
