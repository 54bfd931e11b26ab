"""A random sample of a file that is read in parts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.intake.read import concat_frames

SAMPLE_ROWS = 10_000
"""Enough to put any share within a point."""

_DRAW = "@draw"


class RowSample:
    """Gives each row a seeded draw, and keeps the rows with the lowest. A small file is kept whole."""

    def __init__(self, columns: Sequence[str], size: int = SAMPLE_ROWS) -> None:
        self._columns = list(dict.fromkeys(columns))
        self._size = size
        self._generator = np.random.default_rng(0)
        self._pieces: list[pd.DataFrame] = []
        self._bar = 1.0

    def add(self, frame: pd.DataFrame, eligible: NDArray[np.bool_]) -> None:
        draws = self._generator.random(len(frame))
        chosen = np.flatnonzero(eligible & (draws < self._bar))
        chosen = chosen[np.argsort(draws[chosen])[: self._size]]
        if len(chosen):
            piece = frame[[column for column in self._columns if column in frame]].iloc[chosen]
            self._pieces.append(pd.concat([piece, pd.Series(draws[chosen], piece.index, name=_DRAW)], axis=1))
        if sum(map(len, self._pieces)) >= 2 * self._size:
            self._pieces = [self._lowest()]
            self._bar = float(self._pieces[0][_DRAW].max())

    def rows(self) -> pd.DataFrame:
        return self._lowest().drop(columns=_DRAW) if self._pieces else pd.DataFrame()

    def _lowest(self) -> pd.DataFrame:
        return concat_frames(self._pieces).nsmallest(self._size, _DRAW).reset_index(drop=True)
