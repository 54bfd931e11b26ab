"""The gate's speed: its bootstrap beside fairlearn's, and every check on a million rows."""

import time
from datetime import date

import numpy as np
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate
from sklearn.metrics import precision_score, recall_score

from benchmarks.population import Drawn, Population
from benchmarks.tables import print_table
from fairgate.gate.evidence import count_cases
from fairgate.gate.verdict import BOOTSTRAP_REPLICATES, judge

FAIRLEARN_DRAWS = 20


def gate_seconds(rows: int) -> float:
    """To count this many cases and run every check."""
    population = Population()
    cases = population.draw(rows, np.random.default_rng(0))
    started = time.process_time()
    evidence = count_cases(
        actual=cases.actual, flagged=cases.flagged, groups=cases.groups, classes=population.policy.classes
    )
    judge(evidence, population.policy, today=date(2026, 1, 1))
    return time.process_time() - started


def _fairlearn_seconds_a_draw(cases: Drawn) -> float:
    metrics = {
        "false_positive_rate": false_positive_rate,
        "selection_rate": selection_rate,
        "recall": recall_score,
        "precision": precision_score,
        "burden": lambda true, flag: flag.sum() / true.sum(),
    }
    started = time.process_time()
    MetricFrame(
        metrics=metrics,
        y_true=cases.actual == 1,
        y_pred=cases.flagged == 1,
        sensitive_features=cases.groups.race,
        n_boot=FAIRLEARN_DRAWS,
        ci_quantiles=[0.025, 0.975],
    )
    # It also computes the metrics once on the cases as they are.
    return (time.process_time() - started) / (FAIRLEARN_DRAWS + 1)


def _own_seconds_a_draw(cases: Drawn) -> float:
    classes = Population().policy.classes
    started = time.process_time()
    evidence = count_cases(
        actual=cases.actual, flagged=cases.flagged, groups=cases.groups[["race"]], classes=classes
    )
    evidence.sample(evidence.tables[0], "over").resample(np.random.default_rng(0), BOOTSTRAP_REPLICATES)
    return (time.process_time() - started) / BOOTSTRAP_REPLICATES


def main() -> None:
    cases = Population().draw(45_000, np.random.default_rng(0))
    theirs = _fairlearn_seconds_a_draw(cases)
    ours = _own_seconds_a_draw(cases)
    print_table(
        ["Work", "Fairgate", "Peer"],
        [
            [
                "One bootstrap draw: 45,000 rows, 5 groups, 5 rates",
                f"{ours * 1e6:.1f} µs",
                f"fairlearn: {theirs * 1e3:.0f} ms, {theirs / ours:,.0f} times as long",
            ],
            ["Every check: a million rows, 4 attributes", f"{gate_seconds(1_000_000):.2f} s", ""],
        ],
    )


if __name__ == "__main__":
    main()
