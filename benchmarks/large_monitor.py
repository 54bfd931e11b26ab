"""`monitor` on 5 million simulated rows of the national shape, beside a tenth as many."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from benchmarks import workloads
from benchmarks.national import simulate
from benchmarks.timing import Timing, measure

CASELOAD = 5_000_000
BLOCK = 50_000


def _caseload(folder: Path, rows: int) -> Path:
    """One simulated block, repeated under new ids."""
    block = pa.Table.from_pandas(simulate(2019, BLOCK).audits.drop(columns="finding"), preserve_index=False)
    path = folder / f"monitored-{rows}.parquet"
    with pyarrow.parquet.ParquetWriter(path, block.schema) as writer:
        for start in range(0, rows, BLOCK):
            writer.write_table(block.set_column(0, "case_id", pa.array(range(start, start + BLOCK))))
    return path


def _monitor(root: Path, folder: Path, rows: int) -> Timing:
    file = _caseload(folder, rows)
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
