"""Simulated cases, as the measuring code takes them."""

from functools import cache

import numpy as np

from benchmarks.alarms import monitor_files, monitor_with
from benchmarks.caseloads import as_cases, draw_people


def cases(people=2000, seed=1, excess=None):
    return as_cases(draw_people(people, np.random.default_rng(seed)), excess)


@cache
def monitor(excess=None, people=20_000):
    return monitor_with(cases(people, seed=0, excess=excess))


def disparity(*frames, accepted=None):
    """Measure these files in turn. Gives the last one's measurements by subject."""
    *_, last = monitor_files(accepted or monitor(), frames)
    return {each.subject: each for each in last.file.results.measurements}
