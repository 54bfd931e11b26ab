"""The profile likelihood, against a general optimiser that knows nothing of its closed forms."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit
from scipy.stats import chi2_contingency

from fairgate.fairness.likelihood import PADDING, estimate, lower_limit, signed_root, single_proportion

GROUP = np.array([[2400, 17_600], [22, 5], [166, 7]], dtype=float)
REFERENCE = np.array([[3900, 54_100], [20, 19], [508, 33]], dtype=float)


def by_optimiser(top, bottom, ratio):
    cells = np.concatenate([top, bottom]) + PADDING
    best = logit(cells[:, 0] / cells.sum(axis=1))
    errors = np.sqrt((1 / cells).sum(axis=1))

    def log_likelihood(logits):
        return cells[:, 0] @ log_expit(logits) + cells[:, 1] @ log_expit(-logits)

    def gap(steps):
        s, a, b = expit(best + steps * errors).reshape(2, 3).T
        rates = s * a / (s * a + (1 - s) * b)
        return np.log(rates[0] / rates[1] / ratio)

    def search(start):
        return minimize(
            lambda steps: 2 * (log_likelihood(best) - log_likelihood(best + steps * errors)),
            start,
            constraints={"type": "eq", "fun": gap},
            bounds=[(-60, 60)] * 6,
            method="SLSQP",
            options={"ftol": 1e-10, "maxiter": 500},
        )

    # With nearly empty cells, the likelihood can have a second peak.
    side = np.sign(gap(np.zeros(6)))
    searches = map(search, [np.zeros(6), *(side * 2 * np.eye(6)[[2, 4]]), *(-side * 2 * np.eye(6)[[1, 5]])])
    return side * np.sqrt(min(each.fun for each in searches if abs(gap(each.x)) < 1e-6))


def random_counts(generator, size):
    """From a handful of cases to a large caseload, with many empty cells."""
    cases = np.round(10 ** generator.uniform([1, 0, 0.5], [5, 3, 4], (size, 3))).astype(int)
    hits = generator.binomial(cases, generator.uniform([0.01, 0.05, 0.02], [0.3, 0.95, 1], (size, 3)))
    return np.stack([hits, cases - hits], axis=-1).astype(float)


def test_a_worked_example():
    assert estimate(GROUP) / estimate(REFERENCE) == pytest.approx(2.74, abs=0.005)
    assert signed_root(GROUP[None], REFERENCE[None], 1.25) == pytest.approx([4.27], abs=0.01)


@pytest.mark.parametrize("ratio", [0.8, 1.25])
def test_the_statistic_agrees_with_a_general_optimiser(ratio):
    generator = np.random.default_rng(0)
    tops, bottoms = random_counts(generator, 40), random_counts(generator, 40)
    found = signed_root(tops, bottoms, ratio)
    usual = np.abs(found) < 8
    expected = [by_optimiser(*pair, ratio) for pair in zip(tops[usual], bottoms[usual], strict=True)]
    assert usual.sum() > 30
    assert found[usual] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("z", [1.7, 2.63, 5])
def test_the_statistic_at_a_limit_is_the_one_asked_for(z):
    generator = np.random.default_rng(1)
    tops, bottoms = random_counts(generator, 100), random_counts(generator, 100)
    limits = lower_limit(tops, bottoms, np.full(100, z))
    found = [signed_root(tops[[at]], bottoms[[at]], limit)[0] for at, limit in enumerate(limits)]
    assert found == pytest.approx([z] * 100, abs=1e-3)


def test_plain_shares_give_the_g_test():
    table = np.array([[30.0, 170], [45, 655]])
    g = chi2_contingency(table + PADDING, correction=False, lambda_="log-likelihood").statistic
    assert signed_root(single_proportion(table[:1]), single_proportion(table[1:]), 1) ** 2 == pytest.approx(
        [g]
    )
