"""Train one of the networks, stopping early on the hold-out."""

import copy
import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fairgate.analysis.learners.classic import normal_scores
from fairgate.analysis.learners.networks import DeepCross, DeepFM, TabNet, WideDeep
from fairgate.fairness.intervals import Floats
from fairgate.model.calibration import log_loss
from fairgate.model.encoding import Rows

_NETWORKS = {
    "tabnet": (TabNet, 0.02),
    "deepfm": (DeepFM, 0.003),
    "wide_deep": (WideDeep, 0.003),
    "deep_cross": (DeepCross, 0.003),
}
_BATCH = 512
_STEPS_A_ROUND = 100
_ROUNDS = 40
_PATIENCE = 4
_PREDICTION_BATCH = 8192


class NeuralLearner:
    """A learner that wraps one of the networks, chosen by name."""

    def __init__(self, name: str, seed: int) -> None:
        self._network, self._rate = _NETWORKS[name]
        self._seed = seed

    def fit(self, train: Rows, holdout: Rows) -> None:
        torch.manual_seed(self._seed)
        numeric = train.features.select_dtypes("number")
        self._scaler = None
        if numeric.shape[1]:
            self._scaler = normal_scores(len(numeric), self._seed).fit(numeric.to_numpy())
        self._with_blanks = numeric.isna().any().to_numpy()
        numbers, codes = self._tensors(train.features)
        labels = torch.tensor(train.labels)
        weights = torch.tensor(train.weights / train.weights.mean(), dtype=torch.float32)
        categories = train.features.select_dtypes("category")
        levels = [len(column.cat.categories) for _, column in categories.items()]
        self.model = self._network(numbers.shape[1], levels, int(labels.max()) + 1)
        optimiser = torch.optim.AdamW(self.model.parameters(), self._rate)
        # A round is about one epoch at most, so that a small sample is not overfitted between validations.
        steps = min(_STEPS_A_ROUND, len(labels) // _BATCH + 5)
        best_loss = math.inf
        best_state = self.model.state_dict()
        rounds_without_gain = 0
        for _ in range(_ROUNDS):
            self.model.train()
            for batch in torch.randint(len(labels), (steps, _BATCH)):
                logits = self.model(numbers[batch], codes[batch])
                losses = torch.nn.functional.cross_entropy(logits, labels[batch], reduction="none")
                optimiser.zero_grad()
                torch.autograd.backward((losses * weights[batch]).mean())
                optimiser.step()
            loss = log_loss(np.exp(self.logits(holdout.features)), holdout.labels, holdout.weights)
            if loss < best_loss:
                best_loss = loss
                best_state = copy.deepcopy(self.model.state_dict())
                rounds_without_gain = 0
            else:
                rounds_without_gain += 1
            if rounds_without_gain > _PATIENCE:
                break
        self.model.load_state_dict(best_state)

    def logits(self, features: pd.DataFrame) -> Floats:
        self.model.eval()
        with torch.no_grad():
            numbers, codes = self._tensors(features)
            parts = zip(numbers.split(_PREDICTION_BATCH), codes.split(_PREDICTION_BATCH), strict=True)
            return torch.cat([self.model(*part) for part in parts]).log_softmax(dim=1).numpy().astype(float)

    def importances(self) -> None:
        return None

    def _tensors(self, features: pd.DataFrame) -> tuple[Tensor, Tensor]:
        numbers = features.select_dtypes("number").to_numpy(np.float32)
        if self._scaler:
            numbers = np.hstack(
                [self._scaler.transform(numbers).clip(-3, 3), np.isnan(numbers)[:, self._with_blanks]]
            )
        codes = features.select_dtypes("category").to_numpy(np.int64)
        return torch.tensor(numbers, dtype=torch.float32), torch.tensor(codes)
