"""CPU seconds for the test of a process and for the auditor effect, beside the least that each must do.

python -m benchmarks.steps_speed
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml
from sklearn.ensemble import HistGradientBoostingClassifier

import fairgate
from benchmarks.tables import print_table
from fairgate.audits.cases import Cases
from fairgate.config import Config, parse_config
from fairgate.evaluation.auditors import auditor_effect
from fairgate.ops.simulate import CONFIG

STAGES = ["flagged", "sent", "worked"]
FEATURES = 20


def _row(work: str, ours: Callable[[], object], peer_name: str, peer: Callable[[], object]) -> list[str]:
    seconds = []
    for each in (ours, peer):
        each()  # Imports do not count.
        started = time.process_time()
        each()
        seconds.append(time.process_time() - started)
    return [work, f"{seconds[0]:.2f} s", f"{peer_name}: {seconds[1]:.3f} s", f"{seconds[0] / seconds[1]:.1f}"]


def process(size: int, folder: Path) -> list[str]:
    generator, path = np.random.default_rng(0), folder / "process.csv"
    reached = generator.random((size, 1)) < [0.2, 0.1, 0.05]
    rows = pd.DataFrame(reached, columns=STAGES).assign(group=generator.choice(list("abcde"), size))
    rows.to_csv(path, index=False)
    config = {"name": "Process", "audit": {"stages": STAGES}, "groups": {"group": {"column": "group"}}}
    return _row(
        f"`audit` with three stages, {size:,} rows",
        lambda: fairgate.audit(path, config),
        "reading and grouping in pandas",
        lambda: pd.read_csv(path).groupby("group").mean(),
    )


def auditors(size: int) -> list[str]:
    generator = np.random.default_rng(0)
    config = parse_config(yaml.safe_load(CONFIG), Config, source="The demo")
    cases = Cases(
        features=pd.DataFrame(generator.random((size, FEATURES))),
        groups=pd.DataFrame(
            {name: pd.Categorical(generator.choice(["a", "b"], size)) for name in config.groups}
        ),
        labels=(generator.random(size) < 0.1).astype(np.intp),
        weights=np.ones(size),
        years=np.full(size, 2024),
        periods=np.full(size, "NaT", "datetime64[s]"),
        served=np.ones(size, dtype=bool),
        ids=None,
    )
    who = pd.Series(generator.integers(0, 40, size))
    return _row(
        f"The auditor effect, {size:,} audits",
        lambda: auditor_effect(cases, who, config),
        "one default fit of histogram boosting",
        lambda: HistGradientBoostingClassifier().fit(cases.features, cases.labels),
    )


def rows() -> Iterator[list[str]]:
    with TemporaryDirectory() as folder:
        yield from (process(size, Path(folder)) for size in (10_000, 1_000_000))
    yield from map(auditors, (3_000, 300_000))


if __name__ == "__main__":
    print_table(["Work", "Fairgate", "Beside", "Ratio"], rows())
