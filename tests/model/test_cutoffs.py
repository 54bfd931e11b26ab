import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairgate.model.cutoffs import Cutoffs
from tests.training.planted import CLASSES

CASES = 2000
IDS = np.arange(CASES).astype(str).astype(object)
with_ties = given(seed=st.integers(0, 1000), distinct=st.integers(1, 400))


def shares_flagged(seed, distinct, *, cut_with, flag_with):
    """Set cut-offs for capacities of 20% and 5% on cases with so many distinct scores, and apply them."""
    generator = np.random.default_rng(seed)
    probabilities = generator.dirichlet([1, 1, 1], distinct)[generator.integers(distinct, size=CASES)]
    weights = generator.uniform(1, 3, CASES)
    capacities = {"over": 0.2, "under": 0.05}
    cutoffs = Cutoffs.fill(
        probabilities, weights, cut_with, classes=CLASSES, capacities=capacities, seed=seed
    )
    flags = cutoffs.flags(probabilities, flag_with)
    return list(np.bincount(flags, weights, 3)[1:] / weights.sum())


@with_ties
def test_each_class_fills_its_capacity_however_scores_tie(seed, distinct):
    assert shares_flagged(seed, distinct, cut_with=IDS, flag_with=IDS) == pytest.approx(
        [0.2, 0.05], abs=0.001
    )


@with_ties
def test_without_ids_no_class_exceeds_its_capacity(seed, distinct):
    over, under = shares_flagged(seed, distinct, cut_with=None, flag_with=None)
    assert over <= 0.201
    assert under <= 0.051


@pytest.mark.parametrize("cut_with", [None, np.full(CASES, None)], ids=["no ids", "blank ids"])
@with_ties
def test_cutoffs_set_without_ids_flag_no_tie_that_later_has_one(cut_with, seed, distinct):
    without = shares_flagged(seed, distinct, cut_with=None, flag_with=None)
    assert shares_flagged(seed, distinct, cut_with=cut_with, flag_with=IDS) == without
