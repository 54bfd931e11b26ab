import numpy as np
import pandas as pd

from fairgate.training.leakage import find_leaks
from tests.training.planted import CLASSES, planted


def test_the_leak_check_finds_each_kind_and_spares_the_rest():
    cases = planted(3000)
    generator, errors = np.random.default_rng(5), cases.labels > 0
    paid = generator.integers(100, 900, 3000) * 1.0
    features = cases.features.assign(
        reversed=generator.normal(size=3000) - 5 * (cases.labels == 2),
        only_if_error=np.where(errors, generator.normal(size=3000), np.nan),
        code=pd.Categorical(
            np.where(cases.labels == 1, generator.choice([*"xy"], 3000), generator.choice([*"az"], 3000))
        ),
        paid=paid,
        owed=paid + np.array([0, -20, 20])[cases.labels],
        rare_values=pd.Categorical(np.arange(3000).astype(str)),
    )
    found = {leak.features for leak in find_leaks(features, cases.labels, CLASSES, 2020)}
    assert found == {("reversed",), ("only_if_error",), ("code",), ("paid", "owed")}


def test_the_leak_check_is_not_fooled_by_chance_in_a_tiny_class():
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 150))).add_prefix("x")
    assert find_leaks(features, np.repeat([0, 1, 2], [293, 5, 2]), CLASSES, 2020) == []
