"""Read a monitored file in parts, and keep its cases on disk."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

import pandas as pd

from fairgate.audits.caseload import UnauditedReader, check_group_codes, refusing
from fairgate.audits.erasures import Erasures
from fairgate.config import Config
from fairgate.config.features import Features
from fairgate.core.errors import DataError
from fairgate.core.progress import bar
from fairgate.intake.header import Kind, Request
from fairgate.intake.pinned import unchanged
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, concat_frames
from fairgate.intake.requests import case_request, group_kinds
from fairgate.intake.sources import file_name, sha256_of
from fairgate.monitoring.columns import Columns, write_columns
from fairgate.storage.snapshot import Snapshot

_LEAST_ROWS = 20_000
_MOST_JOINED = 50
"""Small parts, such as some Parquet files have, are joined until either of these is reached."""


@dataclass(frozen=True, repr=False)
class MonitoredFile:
    name: str
    sha256: str
    cases: Columns
    """Served cases that could be read. A feature's column is blank if the file lacks it."""
    has_ids: bool
    """If not, ID holds row numbers, which say nothing about who is in the file."""
    notes: tuple[str, ...]

    def keys_and_outcomes(self, config: Config) -> pd.DataFrame:
        """The few columns that say whether a case is a random audit, and what was found."""
        data = config.data
        selection = data.selection.column if data.selection else None
        return self.cases.only(
            [ROW, ID, YEAR, PERIOD, data.outcome, selection, data.amount, data.weight]
        ).frame()

    def fetch(self, rows: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
        """Give some of its rows those of these columns that the file has."""
        more = self.cases.only(name for name in names if name not in rows)
        if not list(more):
            return rows
        positions = self.cases[ROW].to_numpy().searchsorted(rows[ROW].to_numpy())
        return pd.concat([rows, more.take(positions).frame().set_axis(rows.index)], axis=1)


def read_file(
    source: str, snapshot: Snapshot, config: Config, features: Features, scratch: IO[bytes]
) -> MonitoredFile:
    """Read cases with no column required: a feature that has vanished is a thing to alert on."""
    name = file_name(source)
    reader = UnauditedReader(name, config, _request(config, features), Erasures(snapshot), features.columns)
    with refusing(name):
        with unchanged(source):
            sha256 = sha256_of(source)
            cases = write_columns(scratch, _of_useful_size(reader.parts(source)))
        left_out = reader.finish()
    if len(left_out.slips):
        cases = write_columns(scratch, (part[~part[ROW].isin(left_out.slips)] for part in cases.parts()))
    check_group_codes(cases.only([ROW, YEAR, *group_kinds(snapshot.config.groups)]).frame(), snapshot.config)
    if set(features.columns) <= set(reader.absent):
        raise DataError(f"{name} has none of the features. Check that it is the right file.")
    notes = left_out.notes
    if lacking := [
        each for each in features.columns if each in reader.absent and each not in features.optional
    ]:
        notes += (
            f"Scoring: the file lacks {', '.join(lacking)}, so `score` refuses it. "
            "Here that counts as blank.",
        )
    return MonitoredFile(name, sha256, cases, reader.has_ids, notes)


def _request(config: Config, features: Features) -> Request:
    data = config.data
    extra: dict[str, Kind] = {data.outcome: "code"}
    if data.selection:
        extra[data.selection.column] = "code"
    extra |= {name: "number" for name in (data.weight, data.amount) if name}
    extra |= group_kinds(config.groups)
    return case_request(
        data, config.serves, features, extra=extra, lenient=[*features.columns, *data.id, data.period]
    )


def _of_useful_size(parts: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    waiting: list[pd.DataFrame] = []
    with bar("Reading", unit="cases") as advance:
        for part in parts:
            advance(len(part))
            waiting.append(part)
            del part  # Or else two parts are held while the next is read.
            if sum(map(len, waiting)) >= _LEAST_ROWS or len(waiting) >= _MOST_JOINED:
                yield concat_frames(waiting)
                waiting = []
    if waiting:
        yield concat_frames(waiting)
