"""Large files, made cheaply: one simulated block of rows, repeated under new ids."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

BLOCK = 50_000
_FIRST_ID = 10**9


def as_table(frame: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(frame.assign(key_week=frame.key_week.dt.date), preserve_index=False)


def write_csv(path: Path, block: pa.Table, rows: int) -> Path:
    """The block's cells are turned into text only once."""
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(block.drop_columns("case_id"), sink, pyarrow.csv.WriteOptions(quoting_style="none"))
    header, *lines = sink.getvalue().to_pybytes().splitlines(keepends=True)
    with path.open("wb") as file:
        file.write(b"case_id," + header)
        file.writelines(b"%d,%b" % (_FIRST_ID + row, lines[row % len(lines)]) for row in range(rows))
    return path


def write_parquet(path: Path, block: pa.Table, rows: int) -> Path:
    """The same rows as `write_csv` gives."""
    with pyarrow.parquet.ParquetWriter(path, block.schema) as writer:
        for start in range(0, rows, len(block)):
            ids = pa.array(range(_FIRST_ID + start, _FIRST_ID + start + len(block)))
            writer.write_table(block.set_column(0, "case_id", ids)[: rows - start])
    return path
