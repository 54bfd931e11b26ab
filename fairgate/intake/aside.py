"""Read a file of audits, and hold only each row's keys."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from fairgate.intake.header import Request
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.people import with_people
from fairgate.intake.prepare import with_ids
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, Table, join_tables
from fairgate.intake.spill import Spill

KEYS = (ROW, YEAR, PERIOD, ID, PERSON)


def read_aside(
    parts: Iterable[Table],
    spill: Spill,
    request: Request,
    id_columns: Sequence[str],
    person: Sequence[str] = (),
) -> tuple[Table, LazyFrame]:
    """Give the whole table with only its KEYS and without the values of its faults, and all its cells."""
    tables = []

    def frames() -> Iterator[pd.DataFrame]:
        for part in parts:
            keys = with_ids(part.frame, id_columns)
            if set(person).isdisjoint(part.absent):
                keys = with_people(keys, person)
            keys = keys[[name for name in KEYS if name in keys]].copy()
            faults = [replace(fault, values=()) for fault in part.faults]
            tables.append(replace(part, frame=keys, faults=faults))
            yield part.frame
            del part  # Or else two parts are held while the next is read.

    cells = LazyFrame.over(spill.put_all(frames()))
    table = join_tables(tables, request)
    return table, cells.assign(table.frame)
