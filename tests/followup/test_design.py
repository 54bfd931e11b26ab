import numpy as np
import pandas as pd
import pytest

from fairgate.followup.draw import choose_cases, small_groups_first
from fairgate.gate.follow_up import CASES, FLAG, WEIGHT


@pytest.fixture
def cases():
    generator = np.random.default_rng(0)
    return pd.DataFrame(
        {
            FLAG: generator.choice(["correct", "over", "under"], 20_000, p=[0.88, 0.08, 0.04]),
            "group": generator.choice(["a", "b", "unknown"], 20_000, p=[0.9, 0.05, 0.05]),
        }
    )


def choose(cases, audits, seed=1, **options):
    draws = np.random.default_rng(seed).random(len(cases))
    return choose_cases(cases, draws, audits=audits, followed=["over"], others=0.2, **options)


def test_a_sample_is_mostly_flagged_and_keeps_the_order_of_the_file(cases):
    chosen = choose(cases, 500)
    assert (len(chosen), (chosen[FLAG] == "over").sum()) == (500, 400)
    assert chosen.index.is_monotonic_increasing


def test_too_few_flagged_cases_give_a_smaller_sample_in_the_same_proportion(cases):
    chosen = choose(cases, 5000)
    assert (chosen[FLAG] == "over").sum() == (cases[FLAG] == "over").sum()
    assert (chosen[FLAG] != "over").mean() == pytest.approx(0.2, abs=0.001)


def test_the_default_draw_is_the_same_whatever_the_groups(cases):
    assert choose(cases, 500).index.equals(choose(cases.assign(group="a"), 500).index)


def test_weights_give_back_the_caseload_when_small_groups_are_favoured(cases):
    priorities = small_groups_first(cases, ["group"], smallest=0.02)
    samples = [choose(cases, 500, seed, priorities=priorities) for seed in range(100)]
    flagged = pd.concat(samples).loc[lambda rows: rows[FLAG] == "over"]
    shares = flagged.group.value_counts(normalize=True)
    assert shares["b"] > 3 * shares["unknown"]
    estimated = pd.concat(samples).groupby([FLAG, "group"])[WEIGHT].sum() / (100 * 500)
    true = cases.groupby([FLAG, "group"]).size() / len(cases)
    assert estimated["over"].to_numpy() == pytest.approx(true["over"].to_numpy(), rel=0.07)
    assert estimated.sum() == pytest.approx(1, rel=0.03)


def test_a_weighted_caseload_is_drawn_from_as_its_population_would_be(cases):
    sizes = np.where(cases.group == "b", 1, 0.1)
    chosen = pd.concat(choose(cases.assign(**{CASES: sizes}), 1000, seed) for seed in range(30))
    assert CASES not in chosen
    assert chosen[WEIGHT].mean() == pytest.approx(1, abs=0.02)
    for flagged in (True, False):
        among, own = (cases[FLAG] == "over") == flagged, chosen[(chosen[FLAG] == "over") == flagged]
        expected = np.average(cases.group[among] == "b", weights=sizes[among])
        assert np.average(own.group == "b", weights=own[WEIGHT]) == pytest.approx(expected, abs=0.015)


def test_a_small_group_is_favoured_although_it_fills_a_weighted_caseload():
    cases = pd.DataFrame({"group": ["a", "b"] * 100, CASES: [24.0, 1.0] * 100})
    priorities = small_groups_first(cases, ["group"], smallest=0.02)
    assert priorities[:2] == pytest.approx([0.96**-0.5, 0.04**-0.5])
