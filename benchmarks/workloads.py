"""Fairgate's work at national scale, and each peer's. Imports are local, to keep memory figures honest."""

import time
from pathlib import Path

import pandas as pd

from benchmarks.national import LEVELS, NUMBERS
from benchmarks.timing import Timing

DEFAULT_ITERATIONS, TIMED_ITERATIONS = 1000, 15


def _workspace(root: Path):
    from fairgate.storage.workspace import Workspace

    return Workspace(root)


def ingest(timing: Timing, root: Path, files: list[Path]) -> None:
    from fairgate.audits.ingest import ingest_file
    from fairgate.ops.due import follow_up

    with timing.clock():
        assert {ingest_file(_workspace(root), str(file)).status for file in files} == {"accepted"}
        follow_up(_workspace(root))


def pandas_and_bare_suite(timing: Timing, root: Path, files: list[Path]) -> None:
    import great_expectations as gx

    from fairgate.expectations.suite import build_suite
    from fairgate.expectations.validate import batch_definition
    from fairgate.intake.requests import audit_request

    config = _workspace(root).config
    with timing.clock():
        for file in files:
            frame = pd.read_csv(file)
            frame = pd.concat(
                [frame, frame[["case_id", "key_week"]].set_axis(["@id", "@year"], axis=1)], axis=1
            )
            suite = gx.ExpectationSuite(name="bare", expectations=build_suite(config, audit_request(config)))
            batch_definition().get_batch({"dataframe": frame}).validate(suite)


def retrain(timing: Timing, root: Path) -> dict[str, float]:
    from fairgate.promotion.decide import retrain
    from fairgate.promotion.version import load_decision
    from fairgate.registry.sync import sync_registry

    workspace = _workspace(root)
    with timing.clock():
        version = retrain(workspace)
        sync_registry(workspace)
    return {
        name: each.recall
        for name, each in load_decision(workspace, workspace.state(), version).classes.items()
    }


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
    from fairgate.scoring.run import score_file

    with timing.clock():
        score_file(_workspace(root), str(file), str(root / "scores.parquet"), reasons=reasons)


def bare_predictions(timing: Timing, root: Path, file: Path) -> float:
    """The same trees on the same rows. Reading and encoding them counts only in the seconds returned."""
    import pyarrow.parquet
    from catboost import CatBoostClassifier

    from fairgate.promotion.version import load_bundle

    workspace = _workspace(root)
    bundle, model = load_bundle(workspace, workspace.state(), 1), CatBoostClassifier()
    model.load_model(blob=bundle.booster.to_bytes())
    started = time.perf_counter()
    for batch in pyarrow.parquet.ParquetFile(file, pre_buffer=False).iter_batches(100_000):
        frame = bundle.manifest.encoding.apply(batch.to_pandas())
        frame.columns = [str(at) for at in range(frame.shape[1])]
        with timing.clock():
            model.predict_proba(frame)
    return time.perf_counter() - started


def monitor(timing: Timing, root: Path, file: Path) -> None:
    from fairgate.monitoring.watch import monitor_file

    with timing.clock():
        monitor_file(_workspace(root), str(file))


def evidently_preset(timing: Timing, reference: Path, file: Path) -> None:
    from benchmarks import alarms

    frames = [
        pd.read_csv(each, usecols=[*NUMBERS, *LEVELS], dtype=dict.fromkeys(LEVELS, "category"))
        for each in (reference, file)
    ]
    import evidently.presets  # noqa: F401

    with timing.clock():
        alarms.evidently_preset(*frames).get_html_str(as_iframe=False)


def gate(timing: Timing, rows: int) -> None:
    from benchmarks.gate_speed import gate_seconds

    timing.seconds = gate_seconds(rows)
