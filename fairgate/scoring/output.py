"""The files that scoring writes: where they may go, and how they come to appear whole.

No output may overwrite anything that Fairgate reads or keeps.
"""

import codecs
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

from fairgate.config import CONFIG_FILE
from fairgate.config.codes import column_key
from fairgate.config.queries import is_sql
from fairgate.core.errors import DataError, UsageError
from fairgate.intake.columns import Request
from fairgate.intake.quarantine import spreadsheet_text
from fairgate.intake.read import read_chunks
from fairgate.intake.sources import PARQUET, file_name, file_system, sha256_of
from fairgate.scoring.reading import OWN_COLUMNS
from fairgate.scoring.worklist_table import check_table
from fairgate.storage.files import atomic_file
from fairgate.storage.workspace import Snapshot

SCORES = (".csv", *PARQUET)
LISTS = (".csv", ".xlsx", *PARQUET)
PAGES = (".html", ".htm")
_SHEET_ROWS = 2**20 - 1


@dataclass(frozen=True)
class Outputs:
    """Where a run's files go. Each is a path or an s3:// URL, and the worklist may be `sql:TABLE`."""

    scores: str | None = None
    worklist: str | None = None
    control_list: str | None = None

    def check(self, snapshot: Snapshot, source: str, control: float | None) -> None:
        """Raise unless each output can be written without overwriting anything that matters."""
        given = {"--out": self.scores, "--worklist": self.worklist, "--control-list": self.control_list}
        wanted = {option: target for option, target in given.items() if target}
        if is_sql(self.worklist):
            check_table(wanted.pop("--worklist"))
        for option, target in wanted.items():
            check_suffix(option, target, SCORES if option == "--out" else LISTS)
        if self.control_list and not (snapshot.config.scoring.control if control is None else control):
            raise UsageError(
                "--control-list needs a share to draw. Add --control 0.01, or set `scoring.control`."
            )
        check_targets(snapshot, wanted, source=source)


def check_suffix(option: str, target: str, suffixes: tuple[str, ...]) -> None:
    """Raise unless the target is a file name with one of these suffixes."""
    if is_sql(target):
        raise UsageError(f"Only --worklist can be a table. Give {option} a file's name.")
    if not target.lower().endswith(suffixes):
        raise UsageError(f"{option} must end in {' or '.join(suffixes)}.")


def check_targets(snapshot: Snapshot, targets: Mapping[str, str], *, source: str | None = None) -> None:
    """Raise unless every target may be written. The keys are the options' names, for messages."""
    workspace = snapshot.workspace
    rules = workspace.last_good_config.features.rules
    taken = {str(workspace.root / CONFIG_FILE): "the config"}
    if rules:
        taken[str(workspace.root / rules.file)] = "the table of policy rules"
    if source:
        taken[file_system(source)[1]] = "the file of cases"
    for option, target in targets.items():
        role = next((role for other, role in taken.items() if _is_same(target, other)), None)
        if role := role or _in_own_folder(snapshot, target) or _holds_input(snapshot, target):
            raise UsageError(f"{option} is {role}, which must not be written over. Give another name.")
        _check_writable(option, target)
        taken[target] = f"the same file as {option}"


def _resolved(place: str) -> str:
    return place.rstrip("/") if "://" in place else str(Path(place).resolve())


def _is_same(first: str, second: str) -> bool:
    # A file inside a folder of Parquet parts would become one of the parts.
    if f"{_resolved(first)}/".startswith(f"{_resolved(second)}/"):
        return True
    return Path(first).exists() and Path(second).exists() and Path(first).samefile(second)


def _in_own_folder(snapshot: Snapshot, target: str) -> str | None:
    """Describe the target if it lies in the store or among the inbox's inputs."""
    workspace = snapshot.workspace
    folders = {str(workspace.root / "store"): "in the store"}
    if url := workspace.settings.files_url:
        folders[f"{url.removeprefix('file://').rstrip('/')}/{workspace.name}"] = "in the store"
    inbox = (workspace.settings.inbox or str(workspace.root / "inbox")).rstrip("/")
    inputs = ("audits", "caseload", "cases", "findings")
    folders |= {f"{inbox}/{name}": f"among the inbox's {name}" for name in inputs}
    place = _resolved(target)
    return next((role for folder, role in folders.items() if place.startswith(f"{_resolved(folder)}/")), None)


def _holds_input(snapshot: Snapshot, target: str) -> str | None:
    """Describe the target if it is an existing file of audits or cases, ingested or not."""
    system, path = file_system(target)
    if not (system.isfile(path) and system.size(path)):
        return None
    config = snapshot.workspace.last_good_config
    outcome, inputs = config.data.outcome, config.features.columns or config.data.keep
    names = [outcome, *inputs]
    reading = config.reading(config.source_of(file_name(target))).model_copy(update={"constants": {}})
    request = Request(dict.fromkeys(names, "code"), optional=frozenset(names))
    try:
        table = next(read_chunks(target, request, reading))
        present, has_outcomes = set(names) - set(table.absent), bool(table.frame[outcome].count())
    except DataError:
        present, has_outcomes = set(), False
    if has_outcomes and outcome not in OWN_COLUMNS:
        return "a file of audits"
    # Lists have only the features that the config passes through, and a file of cases has others too.
    shown = set(map(column_key, [*config.worklist.columns, config.data.period]))
    own = [name for name in inputs if column_key(name) not in shown and name not in OWN_COLUMNS]
    if 2 * len(present.intersection(own)) > len(own):
        return "a file of cases"
    ingested = {batch.file_hash for batch in snapshot.state.batches.values()}
    return "a file of audits" if sha256_of(target) in ingested else None


def _check_writable(option: str, target: str) -> None:
    """Raise now if the target cannot be written, and not after a long file has been scored."""
    if "://" in target:
        return
    path = Path(target).absolute()
    folder = next(parent for parent in path.parents if parent.exists())
    if path.is_dir():
        raise UsageError(f"{option} is a folder. Give a file's name.")
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise UsageError(f"{option} cannot be written in {folder}. Give another folder.")


@contextmanager
def publish_files(contents: Mapping[str, IO[bytes] | pd.DataFrame]) -> Iterator[None]:
    """Write each draft or table to its target. The files appear only if the block succeeds."""
    with ExitStack() as stack:
        uploads = {}
        for target, content in contents.items():
            if target.startswith("s3://"):
                copy = uploads[target] = Path(stack.enter_context(tempfile.TemporaryDirectory()), "output")
            else:
                copy = stack.enter_context(atomic_file(Path(file_system(target)[1])))
            with copy.open("wb") as stream:
                if isinstance(content, pd.DataFrame):
                    write_table(stream, target, content)
                else:
                    content.seek(0)
                    shutil.copyfileobj(content, stream, 2**20)
        yield
        for target, copy in uploads.items():
            file_system(target)[0].put_file(str(copy), target)


def write_table(draft: IO[bytes], target: str, frame: pd.DataFrame) -> None:
    """Write a list for people to open, in the format that its target's name calls for."""
    if target.lower().endswith(".xlsx"):
        _write_workbook(draft, frame)
        return
    if not target.lower().endswith(PARQUET):
        draft.write(codecs.BOM_UTF8)  # Excel reads a CSV file as UTF-8 only if it starts with this mark.
    with table_writer(draft, target) as write:
        write(frame)


@contextmanager
def table_writer(draft: IO[bytes], target: str) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Give a function that appends a part to a CSV or Parquet file."""
    parquet, writer = target.lower().endswith(PARQUET), None
    with ExitStack() as stack:

        def write(frame: pd.DataFrame) -> None:
            nonlocal writer
            table = pa.Table.from_pandas(
                frame if parquet else _escaped(frame), preserve_index=False, nthreads=1
            )
            if writer is None and parquet:
                # Ids and probabilities hardly repeat, so trying a dictionary on them only costs time.
                coded = [str(name) for name in frame if str(name).startswith(("flag", "reason_", "problem"))]
                writer = stack.enter_context(ParquetWriter(draft, table.schema, use_dictionary=coded))
            writer = writer or stack.enter_context(CSVWriter(draft, table.schema))
            writer.write_table(table)

        yield write


def _escaped(frame: pd.DataFrame) -> pd.DataFrame:
    """Escape each cell and heading that a spreadsheet would run as a formula."""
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
