"""Tell cases apart by id and period: for repeats, and for seeded draws."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.intake.ids import has_zeros, id_hashes, matching_keys
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, Fault

Keys = NDArray[np.uint64]

DRAW = "@draw"
"""The hash from which a case's seeded draws are made."""
BLANK_ID = "has a blank id: give it one"
REPEATED_ID = "has the id and period of an earlier row: keep one, or add a column to `data.id`"

_SHARDS = 16
_SHARD_STARTS = np.arange(1, _SHARDS, dtype=np.uint64) * np.uint64(2**64 // _SHARDS)


def case_keys(frame: pd.DataFrame) -> Keys:
    """Return a 64-bit hash of each row's id and period, which leading zeros do not change."""
    return id_hashes(matching_keys(frame[ID])) ^ _period_hashes(frame)


def control_draws(keys: Keys, seed: int) -> NDArray[np.float64]:
    """A number from 0 to 1 that depends on the key and the seed alone."""
    salt = pd.util.hash_array(np.array([seed + 1], np.uint64))
    return (pd.util.hash_array(keys ^ salt) >> np.uint64(11)) / 2**53


def must_work_draws(keys: Keys, seed: int) -> NDArray[np.float64]:
    """As `control_draws`, and independent of them."""
    return control_draws(pd.util.hash_array(keys), seed)


@dataclass(frozen=True)
class Fingerprint:
    """Equal for two files of the same cases, whatever their order and their other columns."""

    ids: int = 0
    ids_and_periods: int = 0
    lacks_periods: bool = False


class SeenCases:
    """The cases of a file so far, in eight bytes each.

    Of files of five million, one in a million has two cases with one key.
    """

    def __init__(self) -> None:
        # Sorted, and in shards, so that adding a part never copies them all at once.
        self._shards = [np.empty(0, np.uint64) for _ in range(_SHARDS)]
        self.fingerprint = Fingerprint()

    def add(self, frame: pd.DataFrame, eligible: NDArray[np.bool_]) -> tuple[Keys, list[Fault]]:
        """Take in a part's eligible rows. Gives every row's key, and the faults of blank and repeated ids."""
        ids = id_hashes(frame[ID])
        keys = ids ^ _period_hashes(frame)
        blank = eligible & frame[ID].isna().to_numpy()
        new = eligible & ~blank
        repeated = np.zeros(len(frame), dtype=bool)
        repeated[new] = self._insert(keys[new])
        new &= ~repeated
        self.fingerprint = Fingerprint(
            ids=(self.fingerprint.ids + int(ids[new].sum())) % 2**64,
            ids_and_periods=(self.fingerprint.ids_and_periods + int(keys[new].sum())) % 2**64,
            lacks_periods=self.fingerprint.lacks_periods or frame[YEAR].hasnans,
        )
        rows = frame[ROW].to_numpy()
        faults = [Fault(None, BLANK_ID, rows[blank]), Fault(None, REPEATED_ID, rows[repeated])]
        return case_keys(frame) if has_zeros(frame[ID]) else keys, [
            fault for fault in faults if len(fault.rows)
        ]

    def _insert(self, keys: Keys) -> NDArray[np.bool_]:
        """Add keys, and say which of them have come before."""
        ordered = np.sort(keys)
        known = []
        for at, own in enumerate(np.split(ordered, np.searchsorted(ordered, _SHARD_STARTS))):
            # A stable sort merges two sorted runs in one pass.
            merged = np.sort(np.concatenate([self._shards[at], own]), kind="stable")
            twins = np.flatnonzero(merged[1:] == merged[:-1])
            if len(twins):
                known.append(own[_has(self._shards[at], own)])
                merged = np.delete(merged, twins)
            self._shards[at] = merged
        if not known:
            return np.zeros(len(keys), dtype=bool)
        return np.asarray(pd.Index(keys).duplicated() | np.isin(keys, np.concatenate(known)))


def _has(shard: Keys, keys: Keys) -> NDArray[np.bool_]:
    if not len(shard):
        return np.zeros(len(keys), dtype=bool)
    return np.asarray(shard.take(np.searchsorted(shard, keys), mode="clip") == keys)


def _period_hashes(frame: pd.DataFrame) -> Keys:
    """Of the day, or else of the year, which is negated to keep it apart from a day's number."""
    days = frame[PERIOD].to_numpy("datetime64[D]")
    years = frame[YEAR].fillna(0).to_numpy(np.int64)
    return pd.util.hash_array(np.where(np.isnat(days), -years, days.view(np.int64)))
