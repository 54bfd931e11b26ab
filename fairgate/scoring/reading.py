"""Read a file that is to be scored. Each case must be in it once, and has a key for its seeded draws."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.case_file import CaseReader
from fairgate.audits.erasures import Erasures
from fairgate.config import Config
from fairgate.config.features import Features
from fairgate.intake.ids import has_zeros, id_hashes, matching_keys
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, Fault, ParsedTable
from fairgate.intake.sources import sha256_of
from fairgate.scoring.columns import CaseColumns

Keys = NDArray[np.uint64]

DRAW = "@draw"
"""The hash from which a case's seeded draws are made."""
REPEATED_ID = "has the id and period of an earlier row: keep one, or add a column to `data.id`"

_SHARDS = 16
_SHARD_STARTS = np.arange(1, _SHARDS, dtype=np.uint64) * np.uint64(2**64 // _SHARDS)


class CaseFile(CaseReader):
    def __init__(self, source: str, config: Config, features: Features, erasures: Erasures) -> None:
        incidental = [*(each.column for each in config.groups.values()), *config.places(features)]
        self.columns = CaseColumns.of(config, features, incidental)
        super().__init__(source, config, self.columns.request, erasures, self.columns.person)
        self.sha256 = sha256_of(source)
        self.features = features
        self.periods: list[pd.DataFrame] = []
        """Each YEAR and PERIOD that a part has."""
        self.has_zeros = False
        """Whether any id or person has a leading zero."""
        self.blank = [column for column in features.columns if column not in features.optional]
        """Required features that no row has a value for."""
        self._seen = SeenKeys()

    def keyed_parts(self) -> Iterator[ParsedTable]:
        """Yield each part with its DRAW column."""
        for table, _ in self.parts():
            frame = table.frame
            self.blank = [column for column in self.blank if not frame[column].count()]
            self.periods.append(frame[[YEAR, PERIOD]].drop_duplicates())
            self.has_zeros |= any(has_zeros(frame[each]) for each in (ID, PERSON) if each in frame)
            if ID in frame:
                keys = case_keys(frame)
            else:
                # Without ids, only its place in this very file tells a case from another.
                keys = frame[ROW].to_numpy(np.uint64) + np.uint64(int(self.sha256[:15], 16))
            yield replace(table, frame=pd.concat([frame, pd.Series(keys, frame.index, name=DRAW)], axis=1))

    def id_faults(self, frame: pd.DataFrame, usable: NDArray[np.bool_]) -> list[Fault]:
        faults = super().id_faults(frame, usable)
        if ID not in frame:
            return faults
        new = usable & frame[ID].notna().to_numpy()
        repeated = self._seen.add((id_hashes(frame[ID]) ^ _period_hashes(frame))[new])
        rows = frame[ROW].to_numpy()[new][repeated]
        return [*faults, Fault(None, REPEATED_ID, rows)] if len(rows) else faults


def case_keys(frame: pd.DataFrame) -> Keys:
    """Return a 64-bit hash of each row's id and period, which leading zeros do not change."""
    return id_hashes(matching_keys(frame[ID])) ^ _period_hashes(frame)


def control_draws(keys: Keys, seed: int) -> NDArray[np.float64]:
    """Return numbers from 0 to 1 that depend on the keys and the seed alone."""
    salt = pd.util.hash_array(np.array([seed + 1], np.uint64))
    return (pd.util.hash_array(keys ^ salt) >> np.uint64(11)) / 2**53


def must_work_draws(keys: Keys, seed: int) -> NDArray[np.float64]:
    """As `control_draws`, and independent of them."""
    return control_draws(pd.util.hash_array(keys), seed)


class SeenKeys:
    """The cases of a file so far, in eight bytes each.

    Of files of five million, one in a million has two cases with one key.
    """

    def __init__(self) -> None:
        # Sorted, and in shards, so that adding a part never copies them all at once.
        self._shards = [np.empty(0, np.uint64) for _ in range(_SHARDS)]

    def add(self, keys: Keys) -> NDArray[np.bool_]:
        """Add keys, and return which of them have come before."""
        ordered = np.sort(keys)
        known = []
        for at, own in enumerate(np.split(ordered, np.searchsorted(ordered, _SHARD_STARTS))):
            # A stable sort merges two sorted runs in one pass.
            merged = np.sort(np.concatenate([self._shards[at], own]), kind="stable")
            duplicates = np.flatnonzero(merged[1:] == merged[:-1])
            if len(duplicates):
                known.append(own[np.isin(own, self._shards[at])])
                merged = np.delete(merged, duplicates)
            self._shards[at] = merged
        if not known:
            return np.zeros(len(keys), dtype=bool)
        return np.asarray(pd.Index(keys).duplicated() | np.isin(keys, np.concatenate(known)))


def _period_hashes(frame: pd.DataFrame) -> Keys:
    """Hash the day, or else the year, which is negated to keep it apart from a day's number."""
    days = frame[PERIOD].to_numpy("datetime64[D]")
    years = frame[YEAR].fillna(0).to_numpy(np.int64)
    return pd.util.hash_array(np.where(np.isnat(days), -years, days.view(np.int64)))
