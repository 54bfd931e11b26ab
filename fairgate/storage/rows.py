"""Claimants' rows, as Parquet in the store. Each file has the columns that a purge selects by."""

from collections.abc import Collection

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from fairgate.storage.files import FileStore, StoredFile


def put_rows(files: FileStore, folder: str, frame: pd.DataFrame) -> StoredFile:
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
    return files.put(folder, sink.getvalue().to_pybytes(), ".parquet")


def get_rows(files: FileStore, stored: StoredFile, columns: Collection[str] | None = None) -> pd.DataFrame:
    """Those of `columns` that the file has."""
    file = pyarrow.parquet.ParquetFile(pa.BufferReader(files.get(stored)))
    names = [name for name in file.schema_arrow.names if columns is None or name in columns]
    frame: pd.DataFrame = file.read(names).to_pandas()
    return frame
