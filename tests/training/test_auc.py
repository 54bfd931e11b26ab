import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fairgate.training.leakage import class_aucs
from tests.training.planted import planted


def test_class_aucs_equal_scikit_learns():
    cases = planted(500)
    scores = cases.features.wage.fillna(0).round().to_numpy()
    expected = [
        max(auc, 1 - auc) for auc in (roc_auc_score(cases.labels == label, scores) for label in range(3))
    ]
    assert class_aucs(scores[None], cases.labels, np.arange(500), 3)[0] == pytest.approx(expected)
