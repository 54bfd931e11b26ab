from collections import Counter

import numpy as np
import pytest
from scipy.stats import norm

from fairgate.gate.alpha_spending import SHARES, CheckKind, Look, allocate_look, alpha_by_kind, retest_looks

MANY = range(1, 2000)


def test_no_budget_is_overspent():
    spent = Counter()
    for stream, (budget, share) in SHARES.items():
        spent[budget] += share * (2 if stream == "findings" else 1)
    assert dict(spent) == pytest.approx(dict.fromkeys(spent, 1))


def test_all_the_looks_together_clear_at_five_in_a_hundred():
    first = allocate_look("own sample", 1)
    later = sum(allocate_look("own sample", number + 1).clearing for number in MANY)
    findings = 2 * sum(allocate_look("findings", number).clearing for number in MANY)
    assert first.clearing + first.second_clearing + later + findings == pytest.approx(0.05, rel=1e-4)


def test_block_checks_share_the_error_rate_and_most_goes_to_large_groups_of_adverse_classes():
    kinds = [
        CheckKind(role, must_pass, adverse)
        for role in ("block", "refer")
        for adverse in (True, False)
        for must_pass in [True] * 7 + [False] * 56
    ]
    rates = alpha_by_kind(kinds)
    assert sum(rates[kind] for kind in kinds if kind.role == "block") == pytest.approx(0.05)
    assert norm.isf(rates[CheckKind("block", True, True)]) == pytest.approx(2.63, abs=0.005)


def test_a_lone_check_fails_no_sooner_than_its_95_percent_interval_does():
    assert list(alpha_by_kind([CheckKind("block", True, True)]).values()) == [0.025]


def test_a_retest_of_seven_large_groups_ends_at_the_boundary_of_a_45_percent_share():
    for look in retest_looks(1500, test_year=1000, months=18):
        assert look.one_sided_alpha(0.03 / 7) == pytest.approx(0.45 * 0.03 / 7 / 2)


def test_retests_plan_for_the_pace_of_the_test_year():
    alone, together = retest_looks(500, test_year=1000, months=18)
    assert [(each.results, each.planned) for each in (alone, together)] == [(500, 1500), (1500, 2500)]


def test_the_shares_of_any_number_of_looks_add_up_to_one_at_most():
    assert 0.99 < sum(Look.number(number).share for number in range(1, 1000)) <= 1


def test_the_boundary_for_retests_is_obrien_and_flemings():
    def boundary(results):
        return norm.isf(Look(share=0.47, results=results, planned=1500).one_sided_alpha(0.03 / 7))

    assert [boundary(1500), boundary(1000)] == pytest.approx([3.10, 3.10 * 1.5**0.5], abs=0.01)
    assert boundary(1501) > 4


def test_retests_keep_their_error_rate_even_beyond_the_plan():
    results = 10 * np.arange(1, 601)
    steps = np.random.default_rng(0).normal(size=(4000, len(results)))
    z_scores = steps.cumsum(axis=1) / np.sqrt(np.arange(1, len(results) + 1))
    boundary = norm.isf([Look(results=count, planned=2000).one_sided_alpha(0.05) for count in results])

    assert 0.03 < (z_scores > boundary).any(axis=1).mean() <= 0.055


def test_a_confidence_sequence_holds_over_a_thousand_looks_where_a_fixed_interval_does_not():
    results = 20 * np.arange(1, 1001)
    steps = np.random.default_rng(0).normal(size=(2000, len(results)))
    z_scores = np.abs(steps.cumsum(axis=1)) / np.sqrt(np.arange(1, len(results) + 1))
    boundary = norm.isf([Look(results=count).two_sided_alpha(0.05) / 2 for count in results])

    assert 0.02 < (z_scores > boundary).any(axis=1).mean() <= 0.05
    assert (z_scores > 1.96).any(axis=1).mean() > 0.4
