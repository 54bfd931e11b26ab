"""The files that scoring writes. They are drafted where nobody can see them, and appear whole."""

import codecs
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from fairgate.config.queries import is_sql
from fairgate.core.errors import UsageError
from fairgate.core.runtime import results_in_order
from fairgate.intake.quarantine import spreadsheet_text
from fairgate.intake.sources import PARQUET, file_system
from fairgate.storage.files import FileStore, StoredFile, whole_file
from fairgate.storage.rows import decode_rows

_SHEET_ROWS = 2**20 - 1
_WRITERS = 4


class Spool:
    """Tables that wait to be stored, in a file without a name, which goes when its process does."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._sizes: list[int] = []

    def add(self, encoded: bytes | None) -> None:
        if encoded:
            self._sizes.append(self._stream.write(encoded))

    def tables(self, columns: Collection[str]) -> Iterator[pd.DataFrame]:
        """Read each table back, with those of `columns` that it has."""
        return (decode_rows(content, columns) for content in self._contents())

    def store(self, files: FileStore, folder: str) -> tuple[StoredFile, ...]:
        """Put each table in the store. One is hashed while another waits for the disk."""
        with ThreadPoolExecutor(_WRITERS) as threads:
            started = (threads.submit(files.put, folder, content, ".parquet") for content in self._contents())
            return tuple(results_in_order(started, at_once=_WRITERS))

    def _contents(self) -> Iterator[bytes]:
        self._stream.seek(0)
        return (self._stream.read(size) for size in self._sizes)


@contextmanager
def published(drafts: Mapping[str, IO[bytes]]) -> Iterator[None]:
    """Copy each draft to its target. All are ready before the block, and appear only if it succeeds."""
    with ExitStack() as stack:
        uploads = {}
        for target, draft in drafts.items():
            if is_sql(target):
                continue  # `sent_to_table` writes it.
            if target.startswith("s3://"):
                copy = uploads[target] = Path(stack.enter_context(tempfile.TemporaryDirectory()), "output")
            else:
                copy = stack.enter_context(whole_file(Path(file_system(target)[1])))
            draft.seek(0)
            with copy.open("wb") as stream:
                shutil.copyfileobj(draft, stream, 2**20)
        yield
        for target, copy in uploads.items():
            file_system(target)[0].put_file(str(copy), target)


def write_table(draft: IO[bytes], target: str, frame: pd.DataFrame) -> None:
    """Write a list for people to open, in the format that its target's name calls for."""
    if is_sql(target):
        frame.to_parquet(draft, index=False)
        return
    if target.lower().endswith(".xlsx"):
        _write_workbook(draft, frame)
        return
    if not target.lower().endswith(PARQUET):
        draft.write(codecs.BOM_UTF8)  # Excel reads a CSV file as UTF-8 only if it starts with this mark.
    with table_writer(draft, target) as write:
        write(frame)


@contextmanager
def table_writer(draft: IO[bytes], target: str) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Write a CSV or Parquet file in parts."""
    parquet = target.lower().endswith(PARQUET)
    with ExitStack() as stack:
        writers: list[Any] = []

        def write(frame: pd.DataFrame) -> None:
            frame = frame if parquet else _as_text(frame)
            table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
            if not writers:
                # Ids and probabilities hardly repeat, so trying a dictionary on them only costs time.
                coded = [str(name) for name in frame if str(name).startswith(("flag", "reason_", "problem"))]
                opened = (
                    partial(pyarrow.parquet.ParquetWriter, use_dictionary=coded)
                    if parquet
                    else pyarrow.csv.CSVWriter
                )
                writers.append(stack.enter_context(opened(draft, table.schema)))
            writers[0].write_table(table)

        yield write


def _as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep a spreadsheet from running any cell or heading as a formula."""
    columns = [spreadsheet_text(column) if column.dtype == "str" else column for _, column in frame.items()]
    return pd.concat(columns, axis=1, keys=list(spreadsheet_text(pd.Series(frame.columns))))


def _write_workbook(draft: IO[bytes], frame: pd.DataFrame) -> None:
    import xlsxwriter

    if len(frame) > _SHEET_ROWS:
        raise UsageError(f"{len(frame):,} rows are more than an Excel sheet holds. Ask for a .csv file.")
    with xlsxwriter.Workbook(draft, {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet("Cases"), book.add_format({"bold": True})
        for position, (name, column) in enumerate(frame.items()):
            sheet.write_string(0, position, name, bold)
            # The general `write` would turn some text into a formula or a link.
            write = sheet.write_string if column.dtype == "str" else sheet.write
            for row, value in enumerate(column, start=1):
                if pd.notna(value):
                    write(row, position, value)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(frame), frame.shape[1] - 1)
        sheet.autofit()
