"""`make bench`: time and peak memory at national scale, each beside a peer from the same run."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import yaml

from benchmarks import workloads
from benchmarks.national import CONFIG, ROWS_A_YEAR, YEARS, simulate
from benchmarks.quality import best_recall, quality_table
from benchmarks.tables import print_table
from benchmarks.timing import Timing, measure
from fairgate.promotion.signatures import approve
from fairgate.storage.events import Actor
from fairgate.storage.workspace import Workspace

CASELOAD = 5_000_000


def _workspace(root: Path) -> Path:
    root.mkdir()
    (root / "fairgate.yaml").write_text(yaml.safe_dump(CONFIG, sort_keys=False))
    return root


def _csv(path: Path, frame: pd.DataFrame) -> Path:
    table = pa.Table.from_pandas(frame.assign(key_week=frame.key_week.dt.date), preserve_index=False)
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return path


def _caseload(path: Path, rows: int) -> Path:
    """One simulated block, repeated under new ids."""
    block = pa.Table.from_pandas(
        simulate(2019, 50_000)[0].drop(columns=["finding", "weight"]), preserve_index=False
    )
    with pyarrow.parquet.ParquetWriter(path, block.schema) as writer:
        for start in range(0, rows, len(block)):
            writer.write_table(block.set_column(0, "case_id", pa.array(range(start, start + len(block)))))
    return path


def _seconds(*arguments: object) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "fairgate", *map(str, arguments)],
            check=True,
            capture_output=True,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""},
        )
        return time.perf_counter() - started

    return sorted(once() for _ in range(5))[2]


def _beside(work: str, ours: Timing, peer: str, theirs: Timing) -> list[str]:
    return [work, str(ours), f"{peer}: {theirs}", f"{ours.seconds / theirs.seconds:.3g}"]


def rows(folder: Path) -> Iterator[list[str]]:
    root = _workspace(folder / "national")
    files = [_csv(folder / f"{year}.csv", simulate(year)[0]) for year in YEARS]
    ingest = measure(workloads.ingest, root, files)
    yield _beside(
        "`ingest`, 17 years",
        ingest,
        "pandas and a bare suite",
        measure(workloads.pandas_and_bare_suite, root, files),
    )
    retrain = measure(workloads.retrain, root)
    yield _beside(
        "`retrain`",
        retrain,
        "default CatBoost, extrapolated",
        measure(workloads.default_catboost, files[-4:-1]),
    )
    recalls = [
        ", ".join(f"{each:.1%}" for each in own.values())
        for own in (retrain.result, best_recall(*simulate(YEARS[-1])))
    ]
    yield ["Its recall by class", recalls[0], f"best possible: {recalls[1]}", ""]
    approve(Workspace(root), 1, reason="A benchmark.", actor=Actor.system_user())

    sizes = {size: _caseload(folder / f"{size}.parquet", size) for size in (50_000, CASELOAD // 10, CASELOAD)}
    scores = {size: measure(workloads.score, root, file, False) for size, file in sizes.items()}
    bare = measure(workloads.bare_predictions, root, sizes[CASELOAD])
    yield _beside("`score`, 5 million rows", scores[CASELOAD], "`predict_proba` alone", bare)
    yield _beside(
        "The same",
        scores[CASELOAD],
        "a loop that reads, encodes and predicts",
        Timing(bare.result, bare.gigabytes),
    )
    yield _beside(
        "`score` with reasons, 50,000 rows",
        measure(workloads.score, root, sizes[50_000], True),
        "without",
        scores[50_000],
    )
    window, large = (
        _csv(folder / f"window-{size}.csv", simulate(2019, size)[0].drop(columns="finding"))
        for size in (50_000, 500_000)
    )
    monitor = measure(workloads.monitor, root, window)
    yield _beside(
        "`monitor`, 50,000 rows",
        monitor,
        "Evidently's drift preset",
        measure(workloads.evidently_preset, files[-1], window),
    )

    decade = _csv(folder / "large.csv", simulate(2019, 10 * ROWS_A_YEAR)[0])
    one, ten = (
        measure(workloads.ingest, _workspace(folder / file.stem), [file]) for file in (files[0], decade)
    )
    yield _beside("Ten times the rows: `ingest`", ten, "46,000 rows", one)
    yield _beside(
        "Ten times the rows: gate",
        measure(workloads.gate, 450_000),
        "45,000 rows",
        measure(workloads.gate, 45_000),
    )
    yield _beside(
        "Ten times the rows: `score`",
        scores[CASELOAD],
        "500,000 rows",
        scores[CASELOAD // 10],
    )
    yield _beside(
        "Ten times the rows: `monitor`", measure(workloads.monitor, root, large), "50,000 rows", monitor
    )
    yield [
        "`--help`; `status`",
        f"{_seconds('--help'):.2f} s; {_seconds('-C', root, 'status'):.2f} s",
        "",
        "",
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Work", "Fairgate", "Beside", "Ratio"], rows(Path(folder)))
    if "speed" not in sys.argv:
        quality_table()


if __name__ == "__main__":
    main()
