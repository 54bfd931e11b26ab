"""`make bench`: time and peak memory at national scale, each beside a peer from the same run."""

import os
import statistics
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

import fairgate
from benchmarks import workloads
from benchmarks.datasets import new_programme
from benchmarks.national import CONFIG, ROWS_A_YEAR, YEARS, simulate
from benchmarks.quality import best_recall, quality_table
from benchmarks.tables import print_table
from benchmarks.timing import Timing, measure

CASELOAD = 5_000_000
MONTH = 50_000
"""The cases in a file that is monitored, or scored with reasons."""

Row = list[str]


def _csv(path: Path, frame: pd.DataFrame) -> Path:
    table = pa.Table.from_pandas(frame.assign(key_week=frame.key_week.dt.date), preserve_index=False)
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return path


def _caseload(folder: Path, rows: int) -> Path:
    """One simulated month, repeated under new ids."""
    cases = simulate(2019, MONTH).audits.drop(columns=["finding", "weight"])
    block = pa.Table.from_pandas(cases, preserve_index=False)
    path = folder / f"{rows}.parquet"
    with pyarrow.parquet.ParquetWriter(path, block.schema) as writer:
        for start in range(0, rows, len(block)):
            writer.write_table(block.set_column(0, "case_id", pa.array(range(start, start + len(block)))))
    return path


def _monitored_file(folder: Path, rows: int) -> Path:
    return _csv(folder / f"window-{rows}.csv", simulate(2019, rows).audits.drop(columns="finding"))


def _command_seconds(*arguments: object) -> float:
    """The median of five whole processes."""

    def once() -> float:
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "fairgate", *map(str, arguments)],
            check=True,
            capture_output=True,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""},
        )
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(5))


def _beside(work: str, ours: Timing, peer: str, theirs: Timing) -> Row:
    return [work, str(ours), f"{peer}: {theirs}", f"{ours.seconds / theirs.seconds:.3g}"]


def _percentages(recalls: list[float]) -> str:
    return ", ".join(f"{recall:.1%}" for recall in recalls)


def _training_rows(root: Path, files: list[Path]) -> Iterator[Row]:
    ingest = measure(workloads.ingest, root, files)
    bare_suite = measure(workloads.pandas_and_bare_suite, root, files)
    yield _beside("`ingest`, 17 years", ingest, "pandas and a bare suite", bare_suite)
    retrain = measure(workloads.retrain, root)
    default_catboost = measure(workloads.default_catboost, files[-4:-1])
    yield _beside("`retrain`", retrain, "default CatBoost, extrapolated", default_catboost)
    best = _percentages(best_recall(YEARS[-1]))
    yield ["Its recall by class", _percentages(retrain.result), f"best possible: {best}", ""]


def _scoring_rows(root: Path, caseload: Path, whole: Timing) -> Iterator[Row]:
    """`whole` is the time to score `caseload`."""
    bare = measure(workloads.bare_predictions, root, caseload)
    yield _beside("`score`, 5 million rows", whole, "`predict_proba` alone", bare)
    loop = Timing(seconds=bare.result, gigabytes=bare.gigabytes)
    yield _beside("The same", whole, "a loop that reads, encodes and predicts", loop)
    month = _caseload(root.parent, MONTH)
    without = measure(workloads.score, root, month, False)
    with_reasons = measure(workloads.score, root, month, True)
    yield _beside("`score` with reasons, 50,000 rows", with_reasons, "without", without)


def _ingest_alone(file: Path) -> Timing:
    return measure(workloads.ingest, new_programme(file.with_suffix(""), CONFIG).root, [file])


def rows(folder: Path) -> Iterator[Row]:
    root = new_programme(folder / "national", CONFIG).root
    files = [_csv(folder / f"{year}.csv", simulate(year, ROWS_A_YEAR).audits) for year in YEARS]
    yield from _training_rows(root, files)
    fairgate.open(root).approve(1, reason="A benchmark.")

    caseload = _caseload(folder, CASELOAD)
    score = measure(workloads.score, root, caseload, False)
    yield from _scoring_rows(root, caseload, score)
    month = _monitored_file(folder, MONTH)
    monitor = measure(workloads.monitor, root, month)
    preset = measure(workloads.evidently_preset, files[-1], month)
    yield _beside("`monitor`, 50,000 rows", monitor, "Evidently's drift preset", preset)

    decade = _csv(folder / "large.csv", simulate(2019, 10 * ROWS_A_YEAR).audits)
    yield _beside(
        "Ten times the rows: `ingest`", _ingest_alone(decade), "46,000 rows", _ingest_alone(files[0])
    )
    gate = measure(workloads.gate, 45_000)
    yield _beside("Ten times the rows: gate", measure(workloads.gate, 450_000), "45,000 rows", gate)
    tenth = measure(workloads.score, root, _caseload(folder, CASELOAD // 10), False)
    yield _beside("Ten times the rows: `score`", score, "500,000 rows", tenth)
    ten_months = measure(workloads.monitor, root, _monitored_file(folder, 10 * MONTH))
    yield _beside("Ten times the rows: `monitor`", ten_months, "50,000 rows", monitor)

    starts = f"{_command_seconds('--help'):.2f} s; {_command_seconds('-C', root, 'status'):.2f} s"
    yield ["`--help`; `status`", starts, "", ""]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Work", "Fairgate", "Beside", "Ratio"], rows(Path(folder)))
    if "speed" not in sys.argv:
        quality_table()


if __name__ == "__main__":
    main()
