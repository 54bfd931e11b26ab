"""The search for costs, below the flow, on planted gaps. Fairlearn measures the results on new cases."""

import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate
from scipy.special import expit

from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.core.progress import progress_listener
from fairgate.evaluation.predictions import predict
from fairgate.gate.results import Check
from fairgate.training.candidates import fit_booster
from fairgate.training.costs import CostTuner, LogRatio, cost_weights, find_gaps, worsened_checks
from fairgate.training.fit import split_holdout
from fairgate.training.remedies import MAX_FITS, RemedySearch

CAPACITIES = {"error": 0.15}


def config_of(effect="adverse", min_recall=None, **training):
    error = {"values": ["yes"], "effect": effect, "capacity": 0.15, "min_recall": min_recall}
    return Config.model_validate(
        {
            "name": "planted",
            "data": {"period": "year", "outcome": "outcome"},
            "features": {"numeric": ["risk", "phone", "rent"]},
            "classes": {"correct": {"values": ["no"]}, "error": error},
            "groups": {name: {"column": name, "reference": "a"} for name in ("origin", "sex")},
            "training": {"iterations": 60, "learning_rate": 0.2, "depth": 3} | training,
        }
    )


def population(rows, seed, *, phone=0.0, rent=0.0, hidden=False):
    """`phone` reveals origin and `rent` sex, and each moves the odds of an error by as much as is asked.

    With `hidden`, sex shifts `risk` a little, so that it has a gap that only a useless model would close.
    """
    generator = np.random.default_rng(seed)
    origin, sex = generator.random(rows) < 0.3, generator.random(rows) < 0.5
    features = pd.DataFrame(
        {
            "risk": generator.normal(size=rows) + 0.3 * hidden * sex,
            "phone": (generator.random(rows) < np.where(origin, 0.85, 0.1)).astype(float),
            "rent": (generator.random(rows) < (0.5 if hidden else np.where(sex, 0.85, 0.15))).astype(float),
        }
    )
    chance = expit(-2.5 + 1.3 * features.risk + phone * features.phone + rent * features.rent)
    groups = pd.DataFrame({"origin": origin, "sex": sex}).map({False: "a", True: "b"}.get).astype("category")
    labels = (generator.random(rows) < chance).to_numpy(np.intp)
    periods = np.full(rows, "NaT", "datetime64[s]")
    return Cases(
        features, groups, labels, np.ones(rows), np.zeros(rows, int), periods, np.ones(rows, bool), None
    )


def searched(config, **planted):
    cases = population(30_000, 1, **planted)
    search = RemedySearch(
        cases, fit_booster(*split_holdout(cases, config.training), config), config, CAPACITIES, {}
    )
    search.run()
    assert search.fits <= MAX_FITS
    return search


def true_ratios(attempt, config, metric=false_positive_rate, **planted):
    cases = population(60_000, 2, **planted)
    flags = predict(attempt.fitted, cases, config).at_capacity(CAPACITIES).flags
    rates = {
        name: MetricFrame(
            metrics=metric, y_true=cases.labels, y_pred=flags, sensitive_features=group
        ).by_group
        for name, group in cases.groups.astype(str).items()
    }
    return {name: each["b"] / each["a"] for name, each in rates.items()}


def test_two_gaps_are_closed_together_and_probabilities_stay_true():
    config, planted, lines = config_of(), {"phone": 1, "rent": 0.8}, []
    with progress_listener(lines.append):
        search = searched(config, **planted)
    best = search.best()
    assert min(true_ratios(search.unchanged, config, **planted).values()) > 1.6
    assert all(0.8 <= each <= 1.25 for each in true_ratios(best, config, **planted).values())
    assert [line.partition(":")[0] for line in lines[1:]] == [f"Fit {n + 1}" for n in range(search.fits)]
    costed = [each for each in search.attempts if each.costs][-1]
    assert {name.split("/")[2] for name in costed.costs} == {"origin", "sex"}
    new = population(60_000, 3, **planted)
    assert costed.fitted.probabilities(new.features)[:, 1].mean() == pytest.approx(
        new.labels.mean(), abs=0.01
    )


def test_a_group_whose_helpful_errors_are_missed_gets_them_found():
    config = config_of("helpful", remedies=["group_costs"])
    search = searched(config, phone=-1.5)
    assert true_ratios(search.unchanged, config, true_positive_rate, phone=-1.5)["origin"] < 0.7
    assert 0.8 <= true_ratios(search.best(), config, true_positive_rate, phone=-1.5)["origin"] <= 1.25
    assert not any(each.dropped for each in search.attempts)


def test_what_no_cost_can_close_is_given_up_and_the_rest_is_mended():
    config, planted = config_of(remedies=["group_costs"]), {"phone": 1, "hidden": True}
    search = searched(config, **planted)
    ratios, summary = true_ratios(search.best(), config, **planted), search.record().summary
    assert 0.8 <= ratios["origin"] <= 1.25 < ratios["sex"]
    assert list(search.best().costs) == ["false_positive_rate/error/origin/b"]
    assert (summary.count("Mended:"), summary.count("Not mended:")) == (1, 1)
    assert "the features say little about this group" in summary


def test_without_costs_no_fit_is_weighted_by_group():
    search = searched(config_of(remedies=["drop_features"]), phone=0.8)
    assert not any(each.costs for each in search.attempts)
    assert search.best().dropped == ("phone",)


def test_a_fair_model_is_left_alone():
    search = searched(config_of())
    assert search.fits == 0
    assert search.best() is search.unchanged
    assert "unchanged" in search.record().summary


def test_a_remedy_that_takes_recall_under_its_floor_is_not_chosen():
    search = searched(config_of(), phone=2).record()
    free = search.remedies
    before, after = free[0].recall["error"], next(each for each in free if each.chosen).recall["error"]
    assert after < before - 0.03
    low, high = map(int, re.search(r"a change of (\S+) to (\S+)\)", search.trade_off).groups())
    assert low < 1000 * (after - before) < high < 0
    bound = searched(config_of(min_recall=round(before - 0.01, 3)), phone=2).record()
    assert bound.remedies[0].chosen
    assert "finds too few errors" in {each.objection for each in bound.remedies}


def test_a_floor_that_was_missed_already_does_not_rule_out_a_cheap_remedy():
    assert searched(config_of(min_recall=0.9, remedies=["drop_features"]), phone=0.8).best().dropped


def ratio(value, error=0.05, group="b", parts=None, test="false_positive_rate"):
    spans = {"low": -1.96, "high": 1.96, "wide_low": -2.8, "wide_high": 2.8}
    check = Check(
        test=test,
        class_="error",
        group=group,
        value=value,
        role="block",
        status="inconclusive",
        limit_low=0.8,
        limit_high=1.25,
        must_pass=parts is None,
        **{end: value * math.exp(z * error) for end, z in spans.items()},
    )
    return LogRatio(check, parts or (("origin", group),))


@pytest.mark.parametrize(
    ("before", "after", "error", "expected"),
    [
        (1.0, 1.4, 0.05, True),
        (1.0, 1.4, 0.4, False),
        (3.0, 0.74, 0.15, True),
        (3.0, 1.6, 0.05, False),
        (1.5, 1.6, 0.05, False),
        (1.5, 2.2, 0.05, True),
        (0.9, 1.2, 0.05, False),
    ],
)
def test_a_check_is_pushed_out_from_inside_the_limits_or_by_overshooting(before, after, error, expected):
    assert bool(worsened_checks({"b": ratio(before, error)}, {"b": ratio(after, error)})) == expected


def test_an_intersection_is_a_gap_of_its_own_only_when_its_groups_have_none():
    pair = ratio(2, parts=(("origin", "b"), ("sex", "b")))
    assert find_gaps({"pair": pair, "b": ratio(2)}) == ["b"]
    assert find_gaps({"pair": pair, "b": ratio(1)}) == ["pair"]


@pytest.mark.parametrize("seed", range(20))
def test_steering_reaches_the_aim_from_either_side_at_any_slope(seed):
    generator = np.random.default_rng(seed)
    start = generator.choice([-1, 1]) * generator.uniform(0.4, 1.3)
    slope, error = generator.uniform(0.35, 1.4), generator.uniform(0.01, 0.1)
    steering, costs = CostTuner(), {}
    for _ in range(5):
        now = ratio(math.exp(start - slope * costs.get("b", 0)), error)
        costs = steering.next_costs({"b": now}, take_new_gaps=True)
    assert now.distance_to_target == 0
    assert 0.8 < now.check.value < 1.25


def test_the_margin_widens_as_audits_get_fewer():
    assert [round(math.exp(ratio(2, error).target[1]), 2) for error in (0.01, 0.05, 0.3)] == [
        1.23,
        1.16,
        1.05,
    ]


@pytest.mark.parametrize(("test", "label"), [("false_positive_rate", 0), ("recall", 1)])
def test_a_cost_weighs_only_the_cases_that_its_rate_counts(test, label):
    cases = population(2000, 0)
    cases = replace(cases, weights=np.random.default_rng(0).uniform(1, 3, 2000))
    weights = cost_weights(cases, {"b": math.log(3)}, {"b": ratio(2, test=test)}, ["correct", "error"])
    factors = pd.Series(weights / cases.weights).groupby([cases.labels, cases.groups.origin]).mean()
    assert factors[label, "b"] / factors[label, "a"] == pytest.approx(3)
    assert factors[1 - label].tolist() == pytest.approx([1, 1])
    assert weights.sum() == pytest.approx(cases.weights.sum())
