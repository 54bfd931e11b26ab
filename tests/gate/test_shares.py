from collections import Counter

import pytest

from fairgate.gate.shares import SHARES, look_at, look_at_years

MANY = range(1, 2000)


def test_all_tests_on_later_audits_together_spend_the_error_rate_once():
    shares = [look_at_years([2021, 2022], 1000, test_year=2020, batches=[]).share]
    for number in MANY:
        year = 2020 + number
        shares += [
            look_at_years([year], 1000, test_year=2020, batches=[[year]]).share,
            look_at_years([year], 1000, test_year=2020, batches=[[year], [year]]).share,
            look_at("monitored file", number).share,
            look_at("monitored window", number, results=1000).share,
            look_at("candidate's test year", number).share,
        ]
    assert 0.999 < sum(shares) <= 1


def test_no_budget_is_overspent():
    spent = Counter()
    for stream, (budget, share) in SHARES.items():
        spent[budget] += share * (2 if stream == "findings" else 1)
    assert dict(spent) == pytest.approx(dict.fromkeys(spent, 1))


@pytest.mark.parametrize(("batches", "results"), [([[2020], [2021]], 0), ([[2020, 2021], [2021]], 900)])
def test_a_year_is_a_single_look_only_until_a_second_batch_comes(batches, results):
    assert look_at_years([2021], 900, test_year=2020, batches=batches).results == results


def test_a_years_later_batches_cost_the_same_however_many_they_are():
    few, many = (look_at_years([2021], 900, test_year=2020, batches=[[2021]] * n) for n in (2, 300))
    assert few == many
