"""Simulated cases, as the measuring code takes them."""

from functools import cache

import numpy as np

from benchmarks.alarms import as_period, comparison_with
from benchmarks.caseloads import as_cases, draw_people
from fairgate.monitoring.people import find_people


def cases(people=2000, seed=1, excess=None):
    return as_cases(draw_people(people, np.random.default_rng(seed)), excess)


@cache
def comparison(excess=None, people=20_000):
    return comparison_with(as_period(cases(people, seed=0, excess=excess)))


def people_of(frame):
    return find_people(as_period(frame))


def disparity(*frames, accepted=None):
    """Measure the last of these windows. Gives the measurements by subject."""
    compared = accepted or comparison()
    *earlier, window = (compared.count(people_of(frame)) for frame in frames)
    return {each.subject: each for each in compared.disparity(window, earlier).measurements}
