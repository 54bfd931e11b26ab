"""`make bench`: time and peak memory at national scale, each beside a peer from the same run."""

import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow.csv

import fairgate
from benchmarks import decade, large_ingest, large_monitor, start, workloads
from benchmarks.datasets import new_programme
from benchmarks.large_files import as_table, write_parquet
from benchmarks.national import CONFIG, ROWS_A_YEAR, YEARS, simulate
from benchmarks.quality import best_recall, quality_table
from benchmarks.tables import print_table
from benchmarks.timing import Timing, measure

CASELOAD = 5_000_000
MONTH = 50_000
"""The cases in a file that is monitored, or scored with reasons."""

Row = list[str]


def _csv(path: Path, frame: pd.DataFrame) -> Path:
    pyarrow.csv.write_csv(as_table(frame), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return path


def _caseload(folder: Path, rows: int) -> Path:
    block = as_table(simulate(2019, MONTH).audits.drop(columns=["finding", "weight"]))
    return write_parquet(folder / f"{rows}.parquet", block, rows)


def _beside(work: str, ours: Timing, peer: str, theirs: Timing, aim: str = "") -> Row:
    return [work, str(ours), f"{peer}: {theirs}", f"{ours.seconds / theirs.seconds:.3g}", aim]


def _percentages(recalls: list[float]) -> str:
    return ", ".join(f"{recall:.1%}" for recall in recalls)


def _training_rows(root: Path, files: list[Path]) -> Iterator[Row]:
    ingest = measure(workloads.ingest, root, files)
    bare_suite = measure(workloads.pandas_and_bare_suite, root, files)
    yield _beside("`ingest`, 17 years", ingest, "pandas and a bare suite", bare_suite, "1; 2 GB")
    retrain = measure(workloads.retrain, root)
    default_catboost = measure(workloads.default_catboost, files[-4:-1])
    yield _beside("`retrain`", retrain, "default CatBoost, extrapolated", default_catboost, "1/15; 4 GB")
    best = _percentages(best_recall(YEARS[-1]))
    yield ["Its recall by class", _percentages(retrain.result), f"best possible: {best}", "", ""]


def _scoring_rows(root: Path) -> Iterator[Row]:
    caseload = _caseload(root.parent, CASELOAD)
    whole = measure(workloads.score, root, caseload, False)
    bare = measure(workloads.bare_predictions, root, caseload)
    loop = Timing(seconds=bare.result, gigabytes=bare.gigabytes)
    yield _beside(
        "`score`, 5 million rows", whole, "a loop that reads, encodes and predicts", loop, "1.5; 2 GB"
    )
    yield _beside("The same", whole, "`predict_proba` alone", bare)
    tenth = measure(workloads.score, root, _caseload(root.parent, CASELOAD // 10), False)
    yield _beside("The same", whole, "500,000 rows", tenth, "12")
    month = _caseload(root.parent, MONTH)
    without = measure(workloads.score, root, month, False)
    with_reasons = measure(workloads.score, root, month, True)
    yield _beside("`score` with reasons, 50,000 rows", with_reasons, "without", without)


def _with_aim(aim: str, rows: Iterable[Row]) -> Iterator[Row]:
    return ([*row, aim] for row in rows)


def _national_rows(folder: Path) -> Iterator[Row]:
    root = new_programme(folder / "national", CONFIG).root
    files = [_csv(folder / f"{year}.csv", simulate(year, ROWS_A_YEAR).audits) for year in YEARS]
    yield from _training_rows(root, files)
    fairgate.open(root).approve(1, reason="A benchmark.")
    gate, tenth = measure(workloads.gate, 450_000), measure(workloads.gate, 45_000)
    yield _beside("The gate, 450,000 rows", gate, "45,000 rows", tenth, "12")
    yield from _scoring_rows(root)

    month = _csv(folder / "month.csv", simulate(2019, MONTH).audits.drop(columns="finding"))
    monitor = measure(workloads.monitor, root, month)
    preset = measure(workloads.evidently_preset, files[-1], month)
    yield _beside("`monitor`, 50,000 rows", monitor, "Evidently's drift preset", preset)
    yield from _with_aim("12; 2 GB", large_monitor.rows(root, folder))


PARTS: dict[str, Callable[[Path], Iterable[Row]]] = {
    "start": start.rows,
    "national": _national_rows,
    "ingest": lambda folder: _with_aim("12; 2 GB", large_ingest.rows(folder)),
    "decade": lambda folder: _with_aim("2", decade.rows(folder)),
}


def _rows(parts: Iterable[str]) -> Iterator[Row]:
    for part in parts:
        with tempfile.TemporaryDirectory() as folder:
            yield from PARTS[part](Path(folder))


def main() -> None:
    """The arguments name parts, or `speed` for all of them. With none, the table of recall follows."""
    asked = sys.argv[1:]
    parts = PARTS if asked in ([], ["speed"]) else asked
    print_table(["Work", "Fairgate", "Beside", "Ratio", "Aim"], _rows(parts))
    if not asked:
        quality_table()


if __name__ == "__main__":
    main()
