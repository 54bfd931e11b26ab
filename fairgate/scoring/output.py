"""The file that `score` writes. It appears whole, or not at all."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from fairgate.core.errors import UsageError
from fairgate.intake.quarantine import spreadsheet_text
from fairgate.intake.sources import PARQUET, file_system
from fairgate.storage.files import whole_file


def check_output(source: str, out: str) -> None:
    if not out.lower().endswith((".csv", *PARQUET)):
        raise UsageError("--out must end in .csv or .parquet.")
    if file_system(source)[1] == file_system(out)[1] or Path(source).resolve() == Path(out).resolve():
        raise UsageError("--out is the file to be scored, which would be lost. Give another name.")


@contextmanager
def published(out: str) -> Iterator[Path]:
    system, path = file_system(out)
    if not out.startswith("s3://"):
        with whole_file(Path(path)) as unfinished:
            yield unfinished
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "scores")
        system.put_file(str(Path(folder, "scores")), path)


@contextmanager
def table_writer(path: Path, *, parquet: bool) -> Iterator[Callable[[pd.DataFrame], None]]:
    with ExitStack() as stack:
        writers: list[Any] = []

        def write(frame: pd.DataFrame) -> None:
            if not parquet:
                frame = frame.assign(
                    **{
                        str(name): spreadsheet_text(text)
                        for name, text in frame.items()
                        if text.dtype == "str"
                    }
                )
            table = pa.Table.from_pandas(frame, preserve_index=False)
            if not writers:
                # Ids and probabilities hardly repeat, so trying a dictionary on them only costs time.
                coded = [str(name) for name in frame if str(name).startswith(("flag", "reason_", "problem"))]
                opened = (
                    partial(pyarrow.parquet.ParquetWriter, use_dictionary=coded)
                    if parquet
                    else pyarrow.csv.CSVWriter
                )
                writers.append(stack.enter_context(opened(str(path), table.schema)))
            writers[0].write_table(table)

        yield write
