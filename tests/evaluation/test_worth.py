"""A candidate against today's practice, on made-up scores whose results can be counted directly."""

import numpy as np
import pandas as pd
import pytest

from fairgate.audits.cases import Cases
from fairgate.config import Config, parse_config
from fairgate.evaluation.predictions import Predictions
from fairgate.evaluation.worth import measure_worth
from fairgate.gate.practice import describe_comparison, headline, reasons_for_signature
from fairgate.model.cutoffs import Scores

SIZE = 8000
random = np.random.default_rng(0)
RISK, NOISE = random.uniform(size=(2, SIZE))
IN_B = random.uniform(size=SIZE) < 0.4
WEIGHTS = random.uniform(1, 4, SIZE)
ERROR = random.uniform(size=SIZE) < 0.6 * RISK**4
STAKES = random.lognormal(5, 1, SIZE)
MONEY = ERROR * STAKES
BLURRED = RISK + 0.6 * NOISE


def top(scores, share=0.1):
    return scores > np.quantile(scores, 1 - share)


def worth(scores, practice, *, rank_by="probability", served=None):
    config = {
        "name": "test",
        "data": {"period": "year", "outcome": "status", "amount": "dollars"},
        "features": {"numeric": ["wage"]},
        "classes": {
            "correct": {"values": [0]},
            "over": {"values": [1], "effect": "adverse", "capacity": 0.03, "rank_by": rank_by},
        },
        "groups": {"sex": {"column": "sex", "reference": "a"}},
    }
    cases = Cases(
        features=pd.DataFrame(index=range(SIZE)),
        groups=pd.DataFrame({"sex": pd.Categorical(np.where(IN_B, "b", "a"))}),
        labels=ERROR.astype(np.intp),
        weights=WEIGHTS,
        years=np.full(SIZE, 2024),
        periods=np.full(SIZE, np.datetime64("NaT", "s")),
        served=np.ones(SIZE, dtype=bool) if served is None else served,
        ids=None,
        amounts=MONEY,
        people=np.arange(SIZE).astype(object),
    )
    ranking = np.column_stack([-scores, scores]).astype(float)
    predictions = Predictions(parse_config(config, Config), cases, Scores(ranking, ranking))
    capacities = {"over": 0.03}
    return measure_worth(
        predictions,
        predictions.at_capacity(capacities),
        capacities=capacities,
        champion=None,
        baseline=practice.astype(np.intp),
        references={},
    )


def compared(*arguments, **options):
    (comparison,) = worth(*arguments, **options).practice
    return comparison


def at_the_workload_of(practice, scores):
    order = np.argsort(-scores)
    flags = np.zeros(SIZE, dtype=bool)
    flags[order[WEIGHTS[order].cumsum() <= WEIGHTS[practice].sum()]] = True
    return flags


def share(flags, of):
    return np.average(flags, weights=WEIGHTS * of)


@pytest.fixture(scope="module")
def better():
    return compared(RISK, top(BLURRED))


def test_the_figures_match_a_direct_count_at_the_workload_of_practice(better):
    practice = top(BLURRED)
    model = at_the_workload_of(practice, RISK)
    assert better.practice.flagged == pytest.approx(share(practice, 1), abs=1e-5)
    assert better.model.flagged == pytest.approx(better.practice.flagged, abs=3e-4)
    assert better.practice.recall == pytest.approx(share(practice, ERROR), abs=1e-5)
    assert better.model.precision == pytest.approx(share(ERROR, model), abs=0.002)
    assert better.overlap == pytest.approx(share(model, practice), abs=0.002)
    for side, flags in [(better.model, model), (better.practice, practice)]:
        wrong = share(flags, ~ERROR & IN_B) / share(flags, ~ERROR & ~IN_B)
        assert side.worst.value == pytest.approx(wrong, rel=0.01)


@pytest.mark.parametrize(("figure", "of"), [("recall_gain", ERROR), ("money_gain", MONEY)])
def test_the_intervals_match_a_paired_bootstrap(better, figure, of):
    practice = top(BLURRED)
    change = at_the_workload_of(practice, RISK).astype(int) - practice
    counts = np.random.default_rng(1).poisson(size=(4000, ERROR.sum())) * (WEIGHTS * of)[ERROR]
    low, high = np.quantile(counts @ change[ERROR] / counts.sum(axis=1), [0.025, 0.975])
    gain = getattr(better, figure)
    assert gain.value == pytest.approx(share(change, of), abs=0.002)
    assert (gain.low, gain.high) == pytest.approx((low, high), abs=0.15 * (high - low))


def test_a_better_model_needs_no_signature(better):
    assert headline(better) == "For over, the model does better than today's practice."
    assert reasons_for_signature([better]) == []


def test_a_model_that_is_worse_and_no_fairer_needs_a_signature():
    comparison = compared(BLURRED, top(RISK))
    assert (comparison.worse, comparison.fairer) == (True, False)
    assert "points less" in describe_comparison(comparison)
    assert len(reasons_for_signature([comparison])) == 1


def test_a_model_that_is_worse_but_fairer_needs_none_and_both_gaps_are_told():
    comparison = compared(RISK + 1.5 * NOISE, top(RISK + 0.08 * IN_B))
    assert headline(comparison) == "For over, the model does worse than today's practice, but is fairer."
    assert reasons_for_signature([comparison]) == []
    for side in (comparison.model, comparison.practice):
        assert f"{side.worst.value:.2f} times" in describe_comparison(comparison)
    of_model, of_practice = describe_comparison(comparison).split("; that of today's practice")
    assert "chance could explain" in of_model
    assert "chance could explain" not in of_practice


def test_a_model_as_unfair_as_practice_is_not_fairer():
    assert compared(RISK + 1.5 * NOISE + 0.4 * IN_B, top(RISK + 0.08 * IN_B)).needs_signature


def test_a_loss_that_chance_could_explain_needs_no_signature():
    comparison = compared(RISK + 0.02 * NOISE, top(RISK))
    assert comparison.recall_gain.low < 0 < comparison.recall_gain.high
    assert not comparison.worse


@pytest.mark.parametrize(("rank_by", "worse"), [("money", False), ("probability", True)])
def test_more_money_makes_up_for_fewer_errors_only_where_money_is_the_aim(rank_by, worse):
    comparison = compared(RISK**4 * STAKES, top(RISK), rank_by=rank_by)
    assert comparison.recall_gain.high < 0 < comparison.money_gain.low
    assert comparison.worse == worse


def test_tied_scores_still_fill_the_workload():
    comparison = compared(RISK.round(), top(BLURRED))
    assert comparison.model.flagged == pytest.approx(comparison.practice.flagged, abs=3e-4)


def test_only_served_cases_are_compared():
    served, practice = NOISE < 0.5, top(BLURRED, 0.3)
    comparison = compared(RISK, practice, served=served)
    assert comparison.practice.recall == pytest.approx(share(practice, ERROR & served), abs=1e-5)
    assert comparison.model.flagged == pytest.approx(share(practice, served), abs=6e-4)


def test_practice_that_flags_everyone_is_matched():
    comparison = compared(RISK, np.ones(SIZE, dtype=bool))
    assert comparison.model.recall == pytest.approx(1, abs=0.002)
    assert not comparison.worse


def test_practice_that_flags_nobody_is_said_to():
    result = worth(RISK, np.zeros(SIZE, dtype=bool))
    assert result.practice == ()
    assert "flags no audit" in result.notes[0]
