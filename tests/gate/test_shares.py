from collections import Counter

import pytest
from scipy.stats import norm

from fairgate.gate.alpha_spending import SHARES, CheckKind, look_at, rates_by_kind, retest_looks

MANY = range(1, 2000)


def test_no_budget_is_overspent():
    spent = Counter()
    for stream, (budget, share) in SHARES.items():
        spent[budget] += share * (2 if stream == "findings" else 1)
    assert dict(spent) == pytest.approx(dict.fromkeys(spent, 1))


def test_all_the_looks_together_clear_at_five_in_a_hundred():
    first = look_at("own sample", 1)
    later = sum(look_at("own sample", number + 1).clearing for number in MANY)
    findings = 2 * sum(look_at("findings", number).clearing for number in MANY)
    assert first.clearing + first.second_clearing + later + findings == pytest.approx(0.05, rel=1e-4)


def test_block_checks_share_the_error_rate_and_most_goes_to_large_groups_of_adverse_classes():
    kinds = [
        CheckKind(role, must_pass, adverse)
        for role in ("block", "refer")
        for adverse in (True, False)
        for must_pass in [True] * 7 + [False] * 56
    ]
    rates = rates_by_kind(kinds)
    assert sum(rates[kind] for kind in kinds if kind.role == "block") == pytest.approx(0.05)
    assert norm.isf(rates[CheckKind("block", True, True)]) == pytest.approx(2.63, abs=0.005)


def test_a_lone_check_fails_no_sooner_than_its_95_percent_interval_does():
    assert list(rates_by_kind([CheckKind("block", True, True)]).values()) == [0.025]


def test_a_retest_of_seven_large_groups_ends_at_the_boundary_of_a_45_percent_share():
    for look in retest_looks(1500, test_year=1000, months=18):
        assert look.tail(0.03 / 7) == pytest.approx(0.45 * 0.03 / 7 / 2)


def test_retests_plan_for_the_pace_of_the_test_year():
    alone, together = retest_looks(500, test_year=1000, months=18)
    assert [(each.results, each.planned) for each in (alone, together)] == [(500, 1500), (1500, 2500)]
