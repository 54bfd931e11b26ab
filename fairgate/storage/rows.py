"""Claimants' rows, as Parquet in the store. Each file has the columns that a purge selects by."""

from collections.abc import Collection

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from fairgate.storage.files import FileStore, StoredFile

_KEPT_BYTES = 2**30


def put_rows(files: FileStore, folder: str, frame: pd.DataFrame) -> StoredFile:
    """Store a table of claimants' rows in one of the store's folders."""
    return files.put(folder, encode_rows(frame), ".parquet")


def encode_rows(frame: pd.DataFrame) -> bytes:
    """A table as the store keeps it."""
    # Parquet would keep the levels of rows that were left out.
    categories = frame.select_dtypes("category")
    sparse = {
        str(name): column for name, column in categories.items() if not column.value_counts(sort=False).all()
    }
    frame = frame.assign(**{name: column.cat.remove_unused_categories() for name, column in sparse.items()})
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    sink = pa.BufferOutputStream()
    coded = [str(name) for name in categories]
    pyarrow.parquet.write_table(table, sink, use_dictionary=coded, write_statistics=False)
    return bytes(sink.getvalue())


def get_rows(files: FileStore, stored: StoredFile, columns: Collection[str] | None = None) -> pd.DataFrame:
    """The rows of a file, with those of `columns` that it has."""
    return _decode(files.get(stored), columns)


class RowFiles:
    """Fetches and checks each file once, and keeps its compressed bytes while there is room."""

    def __init__(self, files: FileStore) -> None:
        self._files = files
        self._kept: dict[str, bytes] = {}

    def read(self, stored: StoredFile, columns: Collection[str] | None = None) -> pd.DataFrame:
        content = self._kept.get(stored.key) or self._files.get(stored)
        if sum(map(len, self._kept.values())) + len(content) <= _KEPT_BYTES:
            self._kept[stored.key] = content
        return _decode(content, columns)


def _decode(content: bytes, columns: Collection[str] | None) -> pd.DataFrame:
    file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
    names = [name for name in file.schema_arrow.names if columns is None or name in columns]
    frame: pd.DataFrame = file.read(names).to_pandas()
    return frame
