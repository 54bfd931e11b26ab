"""The returning caseloads of `benchmarks.alarms`, measured by commit 9164ac6, which counted rows.

Run it as `PYTHONPATH=CHECKOUT python benchmarks/alarms_released.py`, with a checkout of that commit.
"""

import numpy as np
import pandas as pd
from caseloads import CAPACITIES, CASELOADS, FEATURES, GROUPS, Caseload, as_cases, draw_people, months

from benchmarks.alarms import POLICY, REFERENCE_ROWS, _counts
from fairgate.config.monitoring import Monitoring
from fairgate.monitoring.disparity import measure_disparity
from fairgate.monitoring.results import Period

RUNS = 20


def _period(cases: pd.DataFrame) -> Period:
    scores = cases[list(CAPACITIES)]
    return Period(cases[FEATURES], cases[list(GROUPS)], np.ones(len(cases)), scores, cases.flag.to_numpy())


def has_disparity_alarm(caseload: Caseload, run: int) -> bool:
    generator = np.random.default_rng([CASELOADS.index(caseload), run])
    accepted = _counts(_period(as_cases(draw_people(REFERENCE_ROWS, generator))))
    references, windows = dict.fromkeys(GROUPS, "0"), []
    for cases in months(caseload, generator):
        windows.append(_counts(_period(cases)))
        measured = measure_disparity(
            windows[-1], windows[:-1], accepted, policy=POLICY, references=references, settings=Monitoring()
        )
        if measured.alarms:
            return True
    return False


if __name__ == "__main__":
    for each in CASELOADS:
        print(
            f"{each.name}: {sum(has_disparity_alarm(each, run) for run in range(RUNS))} of {RUNS}", flush=True
        )
