"""What fairness costs: `retrain --mitigate` beside dropping a feature and fairlearn, on the test year.

    python -m benchmarks.mitigation [DATA SET ...] [--keep FOLDER]

With `--keep`, each finished run is saved in the folder and is not repeated.
"""

import argparse
import json
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.datasets import public_sets
from benchmarks.mitigation_data import SUBJECTS, Problem, one_thread, problem
from benchmarks.mitigation_peers import Peers
from benchmarks.tables import print_table
from fairgate.evaluation.predictions import predict
from fairgate.training.remedies import search_for

SEEDS = {"census": 5, "census-with-race": 1, "demo": 5, "seattle": 5}
PEER_SEEDS = {"census": 1, "census-with-race": 0, "demo": 5, "seattle": 5}
"""Fairlearn takes several minutes for each seed of the census."""
PEERS = {"exponentiated_gradient": "ExponentiatedGradient", "grid_search": "GridSearch"}


def run_search(case: Problem) -> dict:
    """Search, and only then score every attempt on the test year."""
    started = time.process_time()
    search = search_for(case.plan, case.candidate)
    search.run()
    best, seconds = search.best(), time.process_time() - started
    attempts = [
        case.score(case.flags(each.fitted), case.test)
        | {"dropped": len(each.dropped), "chosen": each is best}
        for each in search.attempts
    ]
    gate = predict(best.fitted, case.test, case.plan.config).at_capacity(case.plan.capacities).assess()
    return {
        "attempts": attempts,
        "fits": search.fits,
        "seconds": seconds,
        "failed_checks": [check.name for check in gate.failed_blocks],
        "summary": search.record().summary,
    }


def run_seed(name: str, seed: int, folder: Path) -> dict[str, dict]:
    """Give the test year's figures for each method."""
    case = cache(partial(problem, name, seed, folder))

    def kept(method: str, run: Callable[[], dict]) -> dict:
        path = folder / f"{name}-{seed}-{method}.json"
        if not path.exists():
            path.write_text(json.dumps(run()))
        return json.loads(path.read_text())

    search = kept("search", lambda: run_search(case()))
    attempts = search["attempts"]
    print(f"{name}, seed {seed}: {search['summary']} Failed on the test year: {search['failed_checks']}")
    results = {
        "Unchanged": attempts[0],
        "Fairgate": search | next(each for each in attempts if each["chosen"]),
    }
    if dropped := [each for each in attempts if each["dropped"] == 1]:
        results["One feature dropped"] = dropped[0]
    if seed < PEER_SEEDS[name]:
        for method, title in PEERS.items():
            results[title] = kept(method, lambda method=method: getattr(Peers(case()), method)())
    return results


def _row(method: str, seeds: list[dict[str, dict]]) -> list[str]:
    runs = [(each[method], each["Unchanged"]) for each in seeds if method in each]
    kept = [run["recall"] / unchanged["recall"] for run, unchanged in runs]
    timed = [run for run, _ in runs if "fits" in run]
    return [
        method,
        ", ".join(f"{run['ratio']:.2f}" for run, _ in runs),
        f"{sum(0.8 <= run['ratio'] <= 1.25 for run, _ in runs)} of {len(runs)}",
        f"{fmean(run['recall'] for run, _ in runs):.1%}",
        f"{fmean(kept):.1%} ({min(kept):.1%})",
        f"{fmean(run['fits'] for run in timed):.0f} ({max(run['fits'] for run in timed)})" if timed else "",
        f"{fmean(run['seconds'] for run in timed):.0f} s" if timed else "",
    ]


def _recall_at(ratio: float, attempts: list[dict]) -> float:
    """Read a recall off a line through the unchanged model and those with costs, by log ratio.

    The line joins neighbouring models. Beyond its ends there is no figure.
    """
    points = sorted((math.log(each["ratio"]), each["recall"]) for each in attempts if not each["dropped"])
    return float(np.interp(math.log(ratio), *zip(*points, strict=True), left=np.nan, right=np.nan))


def _at_equal_ratio(seeds: list[dict[str, dict]]) -> Iterator[list[object]]:
    for peer in PEERS.values():
        runs = [each for each in seeds if peer in each]
        losses = np.array(
            [
                each["Unchanged"]["recall"]
                - np.array(
                    [each[peer]["recall"], _recall_at(each[peer]["ratio"], each["Fairgate"]["attempts"])]
                )
                for each in runs
            ]
        ).reshape(-1, 2)
        losses = 100 * losses[~np.isnan(losses[:, 1])]
        if len(losses):
            yield [peer, len(losses), *(f"{mean:.1f}" for mean in losses.mean(axis=0))]


def report(name: str, folder: Path) -> None:
    seeds = [run_seed(name, seed, folder) for seed in range(SEEDS[name])]
    methods = ["Unchanged", "Fairgate", "One feature dropped", *PEERS.values()]
    print_table(
        [name, "Ratio by seed", "Inside", "Recall", "Kept (least)", "Fits (most)", "Time"],
        (_row(method, seeds) for method in methods if any(method in each for each in seeds)),
    )
    print_table(
        ["At its ratio", "Seeds", "Points that it loses", "Points that costs lose"], _at_equal_ratio(seeds)
    )
    own = [each["ExponentiatedGradient"]["own"] for each in seeds if "ExponentiatedGradient" in each]
    print_table(
        ["ExponentiatedGradient's own flags", "Ratio", "Recall", "Unchanged, at that workload"],
        (
            [
                f"{run['flagged']:.1%}",
                f"{run['ratio']:.2f}",
                f"{run['recall']:.1%}",
                f"{run['unchanged_recall']:.1%}",
            ]
            for run in own
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(SUBJECTS))
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    on_hand = [name for name in SUBJECTS if name.partition("-")[0] in ("demo", *public_sets())]
    with tempfile.TemporaryDirectory() as scratch, one_thread():
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        for name in options.names or on_hand:
            report(name, folder)


if __name__ == "__main__":
    main()
