"""Tell cases apart by id and period: for repeats, and for the control sample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.intake.read import ID, PERIOD, ROW, YEAR, Fault

Keys = NDArray[np.uint64]

KEY = "@key"
BLANK_ID = "has a blank id: give it one"
REPEATED_ID = "has the id and period of an earlier row: keep one, or add a column to `data.id`"

_SHARDS = 16
_SHARD_STARTS = np.arange(1, _SHARDS, dtype=np.uint64) * np.uint64(2**64 // _SHARDS)


def case_keys(frame: pd.DataFrame) -> Keys:
    """A 64-bit hash of each row's id and period."""
    return _id_hashes(frame) ^ _period_hashes(frame)


def control_draws(keys: Keys, seed: int) -> NDArray[np.float64]:
    """A number from 0 to 1 that depends on the key and the seed alone."""
    salt = pd.util.hash_array(np.array([seed + 1], np.uint64))
    return (pd.util.hash_array(keys ^ salt) >> np.uint64(11)) / 2**53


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
        ids = _id_hashes(frame)
        keys = ids ^ _period_hashes(frame)
        blank = eligible & frame[ID].isna().to_numpy()
        named = np.flatnonzero(eligible & ~blank)
        distinct, first = np.unique(keys[named], return_index=True)
        new = named[first[self._insert(distinct)]]
        repeated = eligible & ~blank
        repeated[new] = False
        self.fingerprint = Fingerprint(
            ids=(self.fingerprint.ids + int(ids[new].sum())) % 2**64,
            ids_and_periods=(self.fingerprint.ids_and_periods + int(keys[new].sum())) % 2**64,
            lacks_periods=self.fingerprint.lacks_periods or frame[YEAR].hasnans,
        )
        rows = frame[ROW].to_numpy()
        faults = [Fault(None, BLANK_ID, rows[blank]), Fault(None, REPEATED_ID, rows[repeated])]
        return keys, [fault for fault in faults if len(fault.rows)]

    def contains(self, keys: Keys) -> NDArray[np.bool_]:
        found = np.zeros(len(keys), dtype=bool)
        homes = np.searchsorted(_SHARD_STARTS, keys, side="right")
        for at, shard in enumerate(self._shards):
            own = keys[homes == at]
            found[homes == at] = _is_at(shard, np.searchsorted(shard, own), own)
        return found

    def _insert(self, distinct: Keys) -> NDArray[np.bool_]:
        """Add sorted keys, and say which of them are new."""
        are_new = []
        for at, own in enumerate(np.split(distinct, np.searchsorted(distinct, _SHARD_STARTS))):
            shard = self._shards[at]
            places = np.searchsorted(shard, own)
            new = ~_is_at(shard, places, own)
            self._shards[at] = np.insert(shard, places[new], own[new])
            are_new.append(new)
        return np.concatenate(are_new)


def _is_at(shard: Keys, places: NDArray[np.intp], keys: Keys) -> NDArray[np.bool_]:
    if not len(shard):
        return np.zeros(len(keys), dtype=bool)
    return np.asarray(shard.take(places, mode="clip") == keys)


def _id_hashes(frame: pd.DataFrame) -> Keys:
    return pd.util.hash_array(frame[ID].fillna("").to_numpy(object), categorize=False)


def _period_hashes(frame: pd.DataFrame) -> Keys:
    """Of the day, or else of the year, which is negated to keep it apart from a day's number."""
    days = frame[PERIOD].to_numpy("datetime64[D]")
    years = frame[YEAR].fillna(0).to_numpy(np.int64)
    return pd.util.hash_array(np.where(np.isnat(days), -years, days.view(np.int64)))
