"""Read a monitored file in parts, and keep its cases on disk."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from fairgate.audits.caseload import UnauditedReader, check_group_codes, refusing
from fairgate.audits.erasures import Erasures
from fairgate.config import Config
from fairgate.config.features import Features
from fairgate.core.errors import DataError
from fairgate.core.progress import bar
from fairgate.intake.header import Kind, Request
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.pinned import unchanged
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, concat_frames
from fairgate.intake.requests import case_request, group_kinds
from fairgate.intake.sources import file_name, sha256_of
from fairgate.intake.spill import Part, Spill
from fairgate.storage.snapshot import Snapshot

_LEAST_ROWS = 20_000
_MOST_JOINED = 50
"""Small parts, such as some Parquet files have, are joined until either of these is reached."""


@dataclass(frozen=True, repr=False)
class MonitoredFile:
    name: str
    sha256: str
    parts: list[Part]
    """Served cases that could be read. A feature's column is blank if the file lacks it."""
    has_ids: bool
    """If not, ID holds row numbers, which say nothing about who is in the file."""
    notes: tuple[str, ...]

    @cached_property
    def cases(self) -> LazyFrame:
        return LazyFrame.over(self.parts)

    def keys_and_outcomes(self, config: Config) -> pd.DataFrame:
        """The few columns that say whether a case is a random audit, and what was found."""
        data = config.data
        selection = data.selection.column if data.selection else None
        return self.cases.load(
            [ROW, ID, PERSON, YEAR, PERIOD, data.outcome, selection, data.amount, data.weight]
        )


def read_file(
    source: str, snapshot: Snapshot, config: Config, features: Features, spill: Spill
) -> MonitoredFile:
    """Read cases with no column required: a feature that has vanished is a thing to alert on."""
    name = file_name(source)
    reader = UnauditedReader(name, config, _request(config, features), Erasures(snapshot), features.columns)
    with refusing(name):
        with unchanged(source):
            sha256 = sha256_of(source)
            parts = spill.put_all(_of_useful_size(reader.parts(source)))
        left_out = reader.finish()
    if len(left_out.slips):
        parts = spill.put_all(frame[~frame[ROW].isin(left_out.slips)] for frame in map(Part.whole, parts))
    groups = LazyFrame.over(parts).load([ROW, YEAR, *group_kinds(snapshot.config.groups)])
    check_group_codes(groups, snapshot.config)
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
    return MonitoredFile(name, sha256, parts, reader.has_ids, notes)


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
