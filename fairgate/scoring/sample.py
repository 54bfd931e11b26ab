"""A random sample of a file that is read in parts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.intake.read import concat_frames

SAMPLE_ROWS = 10_000
"""Enough to put any share within a point."""

_SLACK = 3
"""Joining tables is slow, so it waits until this many times the sample have gathered."""


class RowSample:
    """Gives each row a seeded draw, and keeps the rows with the lowest. A small file is kept whole."""

    def __init__(self, columns: Sequence[str], size: int = SAMPLE_ROWS) -> None:
        self._columns = list(dict.fromkeys(columns))
        self._size = size
        self._generator = np.random.default_rng(0)
        self._pieces: list[pd.DataFrame] = []
        self._draws = np.empty(0)
        self._bar = 1.0

    def add(self, frame: pd.DataFrame, eligible: NDArray[np.bool_]) -> None:
        draws = self._generator.random(len(frame))
        chosen = np.flatnonzero(eligible & (draws < self._bar))
        chosen = chosen[self._lowest(draws[chosen])]
        if len(chosen):
            self._pieces.append(frame[[column for column in self._columns if column in frame]].take(chosen))
            self._draws = np.append(self._draws, draws[chosen])
        if len(self._draws) > self._size:
            self._bar = float(self._draws[self._lowest(self._draws)].max())
        if len(self._draws) >= _SLACK * self._size:
            self._pieces = [self.rows()]
            self._draws = self._draws[self._lowest(self._draws)]

    def rows(self) -> pd.DataFrame:
        if not self._pieces:
            return pd.DataFrame()
        return concat_frames(self._pieces).take(self._lowest(self._draws)).reset_index(drop=True)

    def _lowest(self, draws: NDArray[np.float64]) -> NDArray[np.intp]:
        if len(draws) <= self._size:
            return np.arange(len(draws))
        return np.sort(np.argpartition(draws, self._size)[: self._size])
