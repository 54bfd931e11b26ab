"""Strategies for class imbalance. Only training rows are ever resampled."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.training import Imbalance
from fairgate.model.encoding import Rows

NEIGHBOURS = 5
_SMOTE_BLOCK = 2_000


def rebalance(rows: Rows, strategy: Imbalance, *, seed: int) -> Rows:
    """Reweight or resample the rows as the strategy says."""
    if strategy == "none":
        return rows
    counts = np.bincount(rows.labels)
    if strategy == "balanced":
        weights = rows.weights / (len(counts) * rows.class_shares(len(counts)))[rows.labels]
        return Rows(rows.features, rows.labels, weights)
    if strategy == "smotenc":
        return _smotenc(rows, np.random.default_rng(seed))

    from imblearn.over_sampling import RandomOverSampler
    from imblearn.under_sampling import RandomUnderSampler

    if strategy == "oversample":
        sampler = RandomOverSampler(random_state=seed)
    else:
        # Undersample only the majority class. Reducing all to the rarest would discard most errors.
        sampler = RandomUnderSampler(
            sampling_strategy={int(counts.argmax()): int(np.sort(counts)[-2])}, random_state=seed
        )
    positions, _ = sampler.fit_resample(np.arange(len(rows.labels))[:, None], rows.labels)
    return rows.take(np.sort(positions[:, 0]))


def _smotenc(rows: Rows, generator: np.random.Generator) -> Rows:
    """Oversample by SMOTE-NC (Chawla and others, 2002), finding neighbours within random blocks of a class.

    imbalanced-learn's version holds all neighbours' one-hot rows in memory, and rejects blanks and tiny
    classes.
    """
    counts = np.bincount(rows.labels)
    parts = [rows]
    for label in np.flatnonzero((counts > 0) & (counts < counts.max())):
        members = generator.permutation(np.flatnonzero(rows.labels == label))
        blocks = np.array_split(members, math.ceil(len(members) / _SMOTE_BLOCK))
        wanted = [len(part) for part in np.array_split(np.arange(counts.max() - counts[label]), len(blocks))]
        parts += [
            _synthesise(rows.take(block), count, generator)
            for block, count in zip(blocks, wanted, strict=True)
        ]
    return Rows(
        pd.concat([part.features for part in parts], ignore_index=True),
        np.concatenate([part.labels for part in parts]),
        np.concatenate([part.weights for part in parts]),
    )


def _synthesise(block: Rows, count: int, generator: np.random.Generator) -> Rows:
    """Generate `count` synthetic cases from a block.

    A number is interpolated between a case and one neighbour. A category is the mode among its neighbours.
    """
    neighbours = _neighbours(block.features)
    base = generator.integers(len(neighbours), size=count)
    other = neighbours[base, generator.integers(neighbours.shape[1], size=count)]
    step = generator.random(count, dtype=np.float32)
    columns = {}
    for name, column in block.features.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            near = column.cat.codes.to_numpy()[neighbours]
            votes = (near[:, :, None] == near[:, None, :]).sum(axis=2)
            commonest = near[np.arange(len(near)), votes.argmax(axis=1)]
            columns[name] = pd.Series(pd.Categorical.from_codes(commonest[base], dtype=column.dtype))
        else:
            values = column.to_numpy()
            columns[name] = pd.Series(values[base] + step * np.nan_to_num(values[other] - values[base]))
    return Rows(pd.DataFrame(columns), block.labels[base], block.weights[base])


def _neighbours(features: pd.DataFrame) -> NDArray[np.intp]:
    """Find each case's nearest neighbours.

    Numbers are standardised, with blanks at the mean; each category that differs adds 1 to the distance.
    """
    numbers = features.select_dtypes("number").astype(float)
    scaled = ((numbers - numbers.mean()) / numbers.std().replace(0, 1)).fillna(0).to_numpy(np.float32)
    squares = (scaled**2).sum(axis=1)
    distances = squares[:, None] + squares - 2 * scaled @ scaled.T
    for _, column in features.select_dtypes("category").items():
        codes = column.cat.codes.to_numpy()
        distances += codes[:, None] != codes
    np.fill_diagonal(distances, np.inf)
    count = max(1, min(NEIGHBOURS, len(features) - 1))
    return np.asarray(distances).argsort(axis=1, kind="stable")[:, :count]
