"""Read a file of cases in parts, and gather on the way what the check before release needs."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from fairgate.audits.erasures import Erasures, without_rows
from fairgate.config import Config
from fairgate.config.features import Features
from fairgate.intake.ids import has_zeros
from fairgate.intake.people import with_people
from fairgate.intake.prepare import with_ids
from fairgate.intake.raw import BrokenRow
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, Fault, Table, read_chunks
from fairgate.intake.sources import file_name
from fairgate.model.scores import row_problems
from fairgate.scoring.columns import CaseColumns
from fairgate.scoring.identity import DRAW, SeenCases
from fairgate.scoring.sample import RowSample

_ERASED = "has an id that was erased, or is past the age limit"


class CaseFile:
    """One pass over a file. Its attributes are complete once every part has been taken."""

    def __init__(
        self, source: str, sha256: str, config: Config, features: Features, places: Collection[str]
    ) -> None:
        self.source = source
        self.sha256 = sha256
        self.config = config
        self.features = features
        self.reading = config.reading(config.source_of(file_name(source)))
        self.columns = CaseColumns.of(config, features, [each.column for each in config.groups.values()])
        self.sample = RowSample([*features.columns, *places, YEAR, PERIOD])
        self.seen = SeenCases()
        self.faults: list[Fault] = []
        self.absent: tuple[str, ...] = ()
        self.ignored: tuple[str, ...] = ()
        self.has_periods = False
        self.periods: list[pd.DataFrame] = []
        """Each YEAR and PERIOD that a part has."""
        self.has_zeros = False
        """Whether any id or person has a leading zero."""
        self.has_people = False
        self.erased = 0
        self.notes: list[str] = []
        self.blank = [column for column in features.columns if column not in features.optional]
        """Required features that no row has a value for."""

    def tables(self) -> Iterator[Table]:
        """Read the file in parts, with each row's ID and PERSON. This alone gathers nothing."""
        for table in read_chunks(self.source, self.columns.request, self.reading):
            frame = with_people(with_ids(table.frame, self.columns.ids), self.columns.person)
            yield replace(table, frame=frame)

    def parts(self, erasures: Erasures) -> Iterator[Table]:
        """Each part, with its ids and keys. Blank and repeated ids are among its faults."""
        for table in self.tables():
            frame = table.frame
            is_erased = erasures.covers(frame)
            erased = frame[ROW].to_numpy()[is_erased]
            self.erased += len(erased)
            if len(erased):
                table = replace(
                    table,
                    frame=frame[~is_erased].reset_index(drop=True),
                    faults=without_rows(table.faults, erased),
                )
            table = self.inspect(table)
            self.faults += [replace(fault, values=()) for fault in table.all_faults]
            self.blank = [column for column in self.blank if not table.frame[column].count()]
            self.absent, self.ignored = table.absent, table.ignored
            self.periods.append(frame[[YEAR, PERIOD]].drop_duplicates())
            self.has_zeros = self.has_zeros or any(
                has_zeros(frame[each]) for each in (ID, PERSON) if each in frame
            )
            self.has_people = self.has_people or (PERSON in frame and bool(frame[PERSON].count()))
            self.notes += table.notes
            self.has_periods = self.has_periods or bool(table.frame[YEAR].count())
            # An erased row keeps its place in the output, with nothing but its number.
            yield replace(table, broken=[*table.broken, *(BrokenRow(row, _ERASED, "") for row in erased)])

    def inspect(self, table: Table) -> Table:
        """Check a part's ids, and add the rows that will be scored to the sample."""
        frame = table.frame
        valid = np.asarray(row_problems(table, self.config.serves).isna())
        faults: list[Fault] = []
        if self.columns.ids:
            keys, faults = self.seen.add(frame, valid)
        else:
            # Without ids, only its place in this very file tells a case from another.
            keys = frame[ROW].to_numpy(np.uint64) + np.uint64(int(self.sha256[:15], 16))
        for fault in faults:
            valid = valid & ~np.isin(frame[ROW], fault.rows)
        self.sample.add(frame, valid)
        frame = pd.concat([frame, pd.Series(keys, frame.index, name=DRAW)], axis=1)
        return replace(table, frame=frame, faults=[*table.faults, *faults])
