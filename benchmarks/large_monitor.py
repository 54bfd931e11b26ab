"""`monitor` on 5 million simulated rows of the national shape, beside a tenth as many."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import workloads
from benchmarks.large_files import BLOCK, as_table, write_parquet
from benchmarks.national import simulate
from benchmarks.timing import Timing, measure

CASELOAD = 5_000_000


def _monitor(root: Path, folder: Path, rows: int) -> Timing:
    block = as_table(simulate(2019, BLOCK).audits.drop(columns="finding"))
    file = write_parquet(folder / f"monitored-{rows}.parquet", block, rows)
    try:
        return measure(workloads.monitor, root, file)
    finally:
        file.unlink()


def rows(root: Path, folder: Path) -> Iterator[list[str]]:
    """`root` is a national programme with a champion. The files are made in `folder`, and removed."""
    tenth = _monitor(root, folder, CASELOAD // 10)
    whole = _monitor(root, folder, CASELOAD)
    ratio = f"{whole.seconds / tenth.seconds:.3g}"
    yield ["`monitor`, 5 million rows", str(whole), f"500,000 rows: {tenth}", ratio]
