"""`ingest` of 2 million rows of the national shape, beside a tenth as many. Its memory should stay flat."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks import workloads
from benchmarks.datasets import new_programme
from benchmarks.national import CONFIG, simulate
from benchmarks.tables import print_table
from benchmarks.timing import Timing, measure

ROWS = 2_000_000
YEAR = 2019
_BLOCK = 50_000


def _table(rows: int, seed: int = 0) -> pa.Table:
    audits = simulate(YEAR, rows, seed=seed).audits
    return pa.Table.from_pandas(audits.assign(key_week=audits.key_week.dt.date), preserve_index=False)


def write_csv(path: Path, block: pa.Table, rows: int) -> Path:
    """The block, repeated under new ids. Its cells are turned into text only once."""
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(block.drop_columns("case_id"), sink, pyarrow.csv.WriteOptions(quoting_style="none"))
    header, *lines = sink.getvalue().to_pybytes().splitlines(keepends=True)
    with path.open("wb") as file:
        file.write(b"case_id," + header)
        file.writelines(b"%d,%b" % (10**9 + row, lines[row % len(lines)]) for row in range(rows))
    return path


def write_parquet(path: Path, block: pa.Table, rows: int) -> Path:
    """The same rows as `write_csv` gives."""
    with pyarrow.parquet.ParquetWriter(path, block.schema) as writer:
        for start in range(0, rows, len(block)):
            ids = pa.array(range(10**9 + start, 10**9 + start + len(block)))
            writer.write_table(block.set_column(0, "case_id", ids)[: rows - start])
    return path


def _timings(folder: Path, block: pa.Table, rows: int) -> list[Timing]:
    """A large file, the same rows in another format, and then a few other audits of that year."""
    folder.mkdir()
    root = new_programme(folder / "programme", CONFIG).root
    few = folder / "few.parquet"
    pyarrow.parquet.write_table(_table(1000, seed=1), few)
    timings = [
        measure(workloads.ingest, root, [write_csv(folder / "large.csv", block, rows)]),
        measure(workloads.ingest, root, [write_parquet(folder / "large.parquet", block, rows)], "duplicate"),
        measure(workloads.ingest, root, [few]),
    ]
    shutil.rmtree(folder)
    return timings


def rows(folder: Path, size: int = ROWS) -> Iterator[list[str]]:
    block = _table(_BLOCK)
    tenth = _timings(folder / "tenth-ingest", block, size // 10)
    whole = _timings(folder / "large-ingest", block, size)
    works = [f"`ingest`, {size:,} rows of CSV", "The same rows again, as Parquet", "1,000 more of that year"]
    for work, ours, beside in zip(works, whole, tenth, strict=True):
        yield [work, str(ours), f"with {size // 10:,} rows: {beside}", f"{ours.seconds / beside.seconds:.3g}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["Work", "Fairgate", "Beside", "Ratio"], rows(Path(scratch), *map(int, sys.argv[1:])))
