"""Turn what a caller gives into paths, which is all that a flow takes."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from fairgate.core.errors import DataError, UsageError
from fairgate.intake.sources import file_name, list_sources, one_source

if TYPE_CHECKING:
    import pandas as pd

PathLike: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = "PathLike | pd.DataFrame"
"""A file, an s3:// URL or a DataFrame."""
Tables: TypeAlias = "Table | Iterable[Table] | Mapping[str, pd.DataFrame]"
"""Tables or folders. A mapping gives DataFrames names, which `sources` then matches as it would files'."""


class Inputs:
    """Finds files, and writes DataFrames to a private temporary folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._frames = 0

    def one(self, table: Table) -> str:
        return one_source(os.fspath(table)) if isinstance(table, str | os.PathLike) else self._write(table)

    def optional(self, table: "Table | None") -> str | None:
        return None if table is None else self.one(table)

    def many(self, tables: Tables) -> list[str]:
        if isinstance(tables, Mapping):
            return [self._write(frame, name) for name, frame in tables.items()]
        if isinstance(tables, str | os.PathLike):
            return list_sources([os.fspath(tables)])
        import pandas as pd

        if isinstance(tables, pd.DataFrame):
            return [self._write(tables)]
        if not isinstance(tables, Iterable):
            raise _not_a_table(tables)
        return [source for table in tables for source in self.many(table)]

    def _write(self, frame: "pd.DataFrame", name: str = "DataFrame") -> str:
        import pandas as pd
        import pyarrow as pa
        import pyarrow.parquet

        from fairgate.intake.codes import to_arrow

        if not isinstance(frame, pd.DataFrame):
            raise _not_a_table(frame)
        frame = frame.reset_index([level for level in frame.index.names if level and level not in frame])
        if frame.columns.has_duplicates:
            raise DataError("The DataFrame has two columns with one name. Rename or drop one.")
        self._frames += 1
        path = self.folder / str(self._frames) / f"{file_name(name).removesuffix('.parquet')}.parquet"
        path.parent.mkdir()
        columns = {str(column): to_arrow(values) for column, values in frame.items()}
        pyarrow.parquet.write_table(pa.table(columns), path)
        return str(path)


@contextmanager
def inputs() -> Iterator[Inputs]:
    """Somewhere to turn tables into paths. What was written there is erased after the block."""
    with tempfile.TemporaryDirectory(prefix="fairgate-") as folder:
        yield Inputs(Path(folder))


def _not_a_table(given: object) -> UsageError:
    return UsageError(f"Give a path or a pandas DataFrame, not a {type(given).__name__}.")
