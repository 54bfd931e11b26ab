import pytest

from fairgate.promotion.retest_looks import RetestLooks, at_monitored_file, at_retraining, at_stored_window

MANY = range(1, 2000)


def test_all_looks_together_spend_the_error_rate_once():
    shares = [RetestLooks(2020, []).at_years([2021, 2022], 1000).share]
    for number in MANY:
        year = 2020 + number
        shares += [
            RetestLooks(2020, [[year]]).at_years([year], 1000).share,
            RetestLooks(2020, [[year], [year]]).at_years([year], 1000).share,
            at_monitored_file(number).share,
            at_stored_window(number, 1000).share,
            at_retraining(number).share,
        ]
    assert 0.999 < sum(shares) <= 1


@pytest.mark.parametrize(("batches", "results"), [([[2020], [2021]], 0), ([[2020, 2021], [2021]], 900)])
def test_a_year_is_a_single_look_only_until_a_second_batch_comes(batches, results):
    assert RetestLooks(2020, batches).at_years([2021], 900).results == results


def test_a_years_later_batches_cost_the_same_however_many_they_are():
    few, many = (RetestLooks(2020, [[2021]] * batches).at_years([2021], 900) for batches in (2, 300))
    assert few == many
