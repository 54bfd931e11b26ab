"""`ingest` of 2 million rows of the national shape, beside a tenth as many. Its memory should stay flat."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from benchmarks import workloads
from benchmarks.datasets import new_programme
from benchmarks.large_files import BLOCK, as_table, write_csv, write_parquet
from benchmarks.national import CONFIG, simulate
from benchmarks.tables import print_table
from benchmarks.timing import Timing, measure

ROWS = 2_000_000
YEAR = 2019


def _timings(folder: Path, block: pa.Table, rows: int) -> list[Timing]:
    """A large file, the same rows in another format, and then a few other audits of that year."""
    folder.mkdir()
    root = new_programme(folder / "programme", CONFIG).root
    few = folder / "few.parquet"
    pyarrow.parquet.write_table(as_table(simulate(YEAR, 1000, seed=1).audits), few)
    timings = [
        measure(workloads.ingest, root, [write_csv(folder / "large.csv", block, rows)]),
        measure(workloads.ingest, root, [write_parquet(folder / "large.parquet", block, rows)], "duplicate"),
        measure(workloads.ingest, root, [few]),
    ]
    shutil.rmtree(folder)
    return timings


def rows(folder: Path, size: int = ROWS) -> Iterator[list[str]]:
    block = as_table(simulate(YEAR, BLOCK).audits)
    tenth = _timings(folder / "tenth-ingest", block, size // 10)
    whole = _timings(folder / "large-ingest", block, size)
    works = [f"`ingest`, {size:,} rows of CSV", "The same rows again, as Parquet", "1,000 more of that year"]
    for work, ours, beside in zip(works, whole, tenth, strict=True):
        yield [work, str(ours), f"with {size // 10:,} rows: {beside}", f"{ours.seconds / beside.seconds:.3g}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["Work", "Fairgate", "Beside", "Ratio"], rows(Path(scratch), *map(int, sys.argv[1:])))
