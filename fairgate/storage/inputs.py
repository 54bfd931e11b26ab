"""The one way in for tables: a path, a folder, a query, a DataFrame or an Arrow table becomes a source.

A source is the path of a file, or of a folder of parts. It is all that a flow takes, and it is hashed,
checked and replayed in the same way wherever it came from.
"""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from fairgate.config.queries import is_sql
from fairgate.core.errors import DataError
from fairgate.intake.sources import file_name, list_sources, one_source

if TYPE_CHECKING:
    import pandas as pd


class ArrowStream(Protocol):
    """A pandas or Polars DataFrame, a pyarrow table, a DuckDB result, and so on."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


PathLike: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = "PathLike | ArrowStream | pd.DataFrame"
"""A file, a folder of parts, an s3:// URL, `sql:NAME`, or a table in memory."""
Tables: TypeAlias = "Table | Iterable[Table] | Mapping[str, ArrowStream | pd.DataFrame]"
"""Tables or folders. A mapping gives DataFrames names, which `sources` then matches as it would files'."""
FindQueries: TypeAlias = Callable[[], Mapping[str, str]]


class Inputs:
    """Finds files, and writes other tables to a private temporary folder as Parquet."""

    def __init__(self, folder: Path, queries: FindQueries) -> None:
        self.folder = folder
        self._queries = queries

    def one(self, table: Table) -> str:
        if not isinstance(table, str | os.PathLike):
            return self._write(table)
        if not is_sql(table):
            return one_source(os.fspath(table))
        from fairgate.storage.source_database import fetch

        return fetch(str(table), self._queries(), self._new_folder())

    def optional(self, table: "Table | None") -> str | None:
        return None if table is None else self.one(table)

    def many(self, tables: Tables) -> list[str]:
        if isinstance(tables, Mapping):
            return [self._write(table, str(name)) for name, table in tables.items()]
        if isinstance(tables, str | os.PathLike):
            return [self.one(tables)] if is_sql(tables) else list_sources([os.fspath(tables)])
        from fairgate.intake.arrow import not_a_table_error, offers_arrow

        if offers_arrow(tables) or not isinstance(tables, Iterable):
            return [self._write(tables)]
        listed = list(tables)
        # Rows or cells would be taken for paths, and quoted in an error.
        if not all(isinstance(each, str | os.PathLike | Mapping) or offers_arrow(each) for each in listed):
            raise not_a_table_error(tables)
        return [source for table in listed for source in self.many(table)]

    def _write(self, table: object, name: str = "DataFrame") -> str:
        import pyarrow.parquet

        from fairgate.intake.arrow import arrow_batches

        batches = arrow_batches(table)
        if len(set(batches.schema.names)) < len(batches.schema):
            raise DataError("The DataFrame has two columns with one name. Rename or drop one.")
        path = self._new_folder() / f"{file_name(name).removesuffix('.parquet')}.parquet"
        with pyarrow.parquet.ParquetWriter(path, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        return str(path)

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))


@contextmanager
def inputs(queries: FindQueries) -> Iterator[Inputs]:
    """Somewhere to turn tables into sources. What was written there is erased after the block.

    Args:
        queries: Gives the config's queries. It is called only if one is named.
    """
    with tempfile.TemporaryDirectory(prefix="fairgate-") as folder:
        yield Inputs(Path(folder), queries)
