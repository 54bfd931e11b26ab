"""Fairgate's work at national scale, and each peer's. Imports are local, to keep memory figures honest."""

import time
from importlib import import_module
from pathlib import Path

import pandas as pd

import fairgate
from benchmarks.national import LEVELS, NUMBERS
from benchmarks.timing import Timing

DEFAULT_ITERATIONS = 1000
TIMED_ITERATIONS = 15


def _ready(root: Path, *modules: str) -> "fairgate.Programme":
    """Open a programme, with Prefect started and these modules of Fairgate imported. Neither is timed."""
    from fairgate.ops.engine import prefect_engine, prefect_home, prepare_command_line
    from fairgate.storage.workspace import Workspace

    prepare_command_line(root)
    prefect_home(Workspace(root))  # Prefect looks for its folder when it is imported.
    for module in modules:
        import_module(f"fairgate.{module}")
    with prefect_engine(Workspace(root)):  # A temporary server lasts as long as the process.
        return fairgate.open(root)


def ingest(timing: Timing, root: Path, files: list[Path], status: str = "accepted") -> None:
    programme = _ready(root, "flows.ingest", "audits.ingest")
    with timing.clock():
        batches = programme.ingest(files)
    assert {batch.status for batch in batches} == {status}


def pandas_and_bare_suite(timing: Timing, root: Path, files: list[Path]) -> None:
    import great_expectations as gx

    from fairgate.expectations.suite import build_suite
    from fairgate.expectations.validate import batch_definition
    from fairgate.intake.columns import audit_request

    config = fairgate.open(root).record.config()
    with timing.clock():
        for file in files:
            frame = pd.read_csv(file)
            frame = pd.concat(
                [frame, frame[["case_id", "key_week"]].set_axis(["@id", "@year"], axis=1)], axis=1
            )
            suite = gx.ExpectationSuite(name="bare", expectations=build_suite(config, audit_request(config)))
            batch_definition().get_batch({"dataframe": frame}).validate(suite)


def retrain(timing: Timing, root: Path) -> list[float]:
    """Returns each class's recall."""
    programme = _ready(root, "flows.retrain", "registry.sync")
    with timing.clock():
        decision = programme.retrain()
    return [each.recall for each in decision.classes.values()]


def default_catboost(timing: Timing, files: list[Path]) -> None:
    """Set up for its 1,000 iterations, since its defaults depend on that, and stopped after the first few."""
    from catboost import CatBoostClassifier

    frame = pd.concat(map(pd.read_csv, files)).astype(dict.fromkeys(LEVELS, "category"))
    moments = []

    class Stopwatch:
        def after_iteration(self, _):
            moments.append(time.perf_counter())
            return len(moments) <= TIMED_ITERATIONS

    model = CatBoostClassifier(cat_features=list(LEVELS), verbose=False, allow_writing_files=False)
    model.fit(frame[[*NUMBERS, *LEVELS]], frame.finding, sample_weight=frame.weight, callbacks=[Stopwatch()])
    timing.seconds = (moments[-1] - moments[0]) / TIMED_ITERATIONS * DEFAULT_ITERATIONS


def score(timing: Timing, root: Path, file: Path, reasons: bool) -> None:
    programme = _ready(root, "flows.score")
    with timing.clock():
        programme.score(file, out=root / "scores.parquet", reasons=reasons)


def bare_predictions(timing: Timing, root: Path, file: Path) -> float:
    """The same trees on the same rows. Reading and encoding them counts only in the seconds returned."""
    import pyarrow.parquet
    from catboost import CatBoostClassifier

    from fairgate.promotion.version import ModelVersion
    from fairgate.storage.workspace import Workspace

    bundle = ModelVersion.champion(Workspace(root).snapshot()).bundle
    model = CatBoostClassifier()
    model.load_model(blob=bundle.model.files()["model.cbm"])
    started = time.perf_counter()
    for batch in pyarrow.parquet.ParquetFile(file, pre_buffer=False).iter_batches(100_000):
        frame = bundle.manifest.encoding.apply(batch.to_pandas())
        frame.columns = [str(at) for at in range(frame.shape[1])]
        with timing.clock():
            model.predict_proba(frame)
    return time.perf_counter() - started


def monitor(timing: Timing, root: Path, file: Path) -> None:
    programme = _ready(root, "flows.monitor", "monitoring.evidently_report", "registry.sync")
    with timing.clock():
        programme.monitor(file)


def evidently_preset(timing: Timing, reference: Path, file: Path) -> None:
    from benchmarks import alarms

    frames = [
        pd.read_csv(each, usecols=[*NUMBERS, *LEVELS], dtype=dict.fromkeys(LEVELS, "category"))
        for each in (reference, file)
    ]
    import_module("evidently.presets")
    with timing.clock():
        alarms.evidently_preset(*frames).get_html_str(as_iframe=False)


def gate(timing: Timing, rows: int) -> None:
    from benchmarks.gate_speed import gate_seconds

    timing.seconds = gate_seconds(rows)
