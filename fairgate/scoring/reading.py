"""Read a file that is to be scored: which columns are needed, repeated cases, and the seeded draws."""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.case_file import CaseReader
from fairgate.audits.erasures import Erasures
from fairgate.config import Config
from fairgate.config.codes import column_key
from fairgate.config.features import Features
from fairgate.intake.columns import Kind, Request, case_request
from fairgate.intake.ids import has_zeros, id_hashes, matching_keys
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, Fault, ParsedTable
from fairgate.intake.sources import sha256_of
from fairgate.model.submitted import OUTSIDE_SCORE, RULE_NUMBER
from fairgate.scoring.flags import REASON_COLUMNS, period_texts
from fairgate.scoring.worklist import EXPECTED

_SCORE_COLUMNS = ("row", "flag", *REASON_COLUMNS, "problem", "control", "version")
_LIST_COLUMNS = ("rank", "probability", "must_work", "flagged_before", "last_flagged", "already_sent")
OWN_COLUMNS = (*_SCORE_COLUMNS, *_LIST_COLUMNS, OUTSIDE_SCORE, RULE_NUMBER)

Keys = NDArray[np.uint64]

DRAW = "@draw"
"""The hash from which a case's seeded draws are made."""
REPEATED_ID = "has the id and period of an earlier row: keep one, or add a column to `data.id`"

_SHARDS = 16
_SHARD_STARTS = np.arange(1, _SHARDS, dtype=np.uint64) * np.uint64(2**64 // _SHARDS)


@dataclass(frozen=True)
class CaseColumns:
    """The columns that identify a case and its person, and those that are copied to the outputs."""

    request: Request
    ids: tuple[str, ...]
    period: str
    shown: tuple[str, ...]
    """Passed through to the worklist and the control list."""
    person: tuple[str, ...]
    rests: tuple[str, ...]
    """The columns that identify who rests. They differ from `person` only if the config names both."""
    office: str | None
    """Kept with each flag, so that a later list can count it against that office's limit."""
    classes: tuple[str, ...]
    by_money: tuple[str, ...]

    @classmethod
    def of(cls, config: Config, features: Features, codes: Iterable[str] = ()) -> "CaseColumns":
        """Work out which columns to read. `codes` are those of groups and places, which never fail a row."""
        data = config.data
        needed = case_request(data, config.serves, features).names
        spellings = {column_key(name): name for name in [*config.worklist.columns, *needed]}

        def respelled(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(spellings.get(column_key(name), name) for name in names))

        shown, person = respelled(config.worklist.columns), respelled(config.person)
        rests = respelled(config.worklist.person) or person
        extra: dict[str, Kind] = {name: "id" for name in (*shown, *person, *rests) if name not in needed}
        places = config.places(features)
        office = next((name for name in places if column_key(name) == column_key(config.office or "")), None)
        office = office or config.office or (places[0] if len(places) == 1 else None)
        wanted = [*codes, *filter(None, [office])]
        group_columns: dict[str, Kind] = {name: "code" for name in wanted if name not in (*needed, *extra)}
        request = case_request(data, config.serves, features, extra=extra | group_columns)
        banded = frozenset(each.column for each in config.groups.values() if each.bands)
        # Without the person, neither a rest nor an erasure could be honoured.
        optional = request.optional - {*respelled(data.person), office if config.office else None}
        return cls(
            request=replace(
                request, optional=optional, incidental=frozenset(group_columns), quantities=banded
            ),
            ids=data.id,
            period=data.period,
            shown=tuple(name for name in shown if name not in (*data.id, data.period)),
            person=person,
            rests=rests,
            office=office,
            classes=tuple(config.classes),
            by_money=tuple(name for name, each in config.classes.items() if each.rank_by == "money"),
        )

    @property
    def names(self) -> list[str]:
        """The file's columns that a flag or a list needs."""
        return list(dict.fromkeys([*self.ids, *self.shown, *self.rests, *filter(None, [self.office])]))

    def id_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the id's columns as `--out` has them."""
        taken = [*_SCORE_COLUMNS, *(f"p_{name}" for name in self.classes)]
        taken += [f"expected_{name}" for name in self.by_money]
        return _rename_clashes(frame[list(self.ids)].astype("str"), taken)

    def for_lists(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the id, period, copied columns and row number, for the worklist or the control list."""
        columns = {name: frame[name].astype("str") for name in self.ids}
        columns.setdefault(self.period, period_texts(frame))
        for name in self.shown:
            columns[name] = frame[name] if frame[name].dtype.kind == "f" else frame[name].astype("str")
        taken = (*OWN_COLUMNS, EXPECTED) if self.by_money else OWN_COLUMNS
        listed = _rename_clashes(pd.DataFrame(columns), taken)
        return listed.assign(row=frame[ROW])


def _rename_clashes(frame: pd.DataFrame, taken: Collection[str]) -> pd.DataFrame:
    """Prefix `input_` to each of the file's columns that has the name of an output column."""
    names = []
    for name in frame.columns:
        free = name
        while free in taken or (free != name and free in frame):
            free = f"input_{free}"
        names.append(free)
    return frame.set_axis(names, axis=1)


class CaseFile(CaseReader):
    """A file to be scored, in which each case may appear only once."""

    def __init__(self, source: str, config: Config, features: Features, erasures: Erasures) -> None:
        incidental = [*(each.column for each in config.groups.values()), *config.places(features)]
        self.columns = CaseColumns.of(config, features, incidental)
        super().__init__(source, config, self.columns.request, erasures, self.columns.person)
        # Hashing a large file takes seconds, so it runs while the parts are scored.
        self._hashing = ThreadPoolExecutor(1).submit(sha256_of, source)
        self.features = features
        self.periods: list[pd.DataFrame] = []
        """The distinct values of YEAR and PERIOD in each part."""
        self.has_zeros = False
        """Whether any id or person has a leading zero."""
        self.blank = [column for column in features.columns if column not in features.optional]
        """Required features that no row has a value for."""
        self._seen = SeenKeys()

    @property
    def sha256(self) -> str:
        return self._hashing.result()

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
                # A case without an id is identified by its row in this very file.
                keys = frame[ROW].to_numpy(np.uint64) + np.uint64(int(self.sha256[:15], 16))
            yield replace(table, frame=pd.concat([frame, pd.Series(keys, frame.index, name=DRAW)], axis=1))

    def id_faults(self, frame: pd.DataFrame, usable: NDArray[np.bool_]) -> list[Fault]:
        """Find the rows that have no id, or that repeat an earlier case."""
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
    """Return uniform draws from 0 to 1 that depend only on the keys and the seed."""
    salt = pd.util.hash_array(np.array([seed + 1], np.uint64))
    return (pd.util.hash_array(keys ^ salt) >> np.uint64(11)) / 2**53


def must_work_draws(keys: Keys, seed: int) -> NDArray[np.float64]:
    """Return uniform draws that are independent of `control_draws`."""
    return control_draws(pd.util.hash_array(keys), seed)


class SeenKeys:
    """The set of case keys read so far, at eight bytes a case.

    The chance of a hash collision in a file of five million cases is about one in a million.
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
