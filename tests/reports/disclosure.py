"""Play a reader who knows how a table was counted, and solves for what it hides."""

import numpy as np
from scipy.optimize import linprog

from fairgate.reports.hiding import MIN_COUNT


class Reader:
    """Each fact is a sum over the cells of a table of counts, with a factor for each."""

    def __init__(self, counts):
        self.counts = counts
        self.facts = []
        self.limits = []

    def cells(self, *index):
        chosen = np.zeros(self.counts.shape)
        chosen[index] = 1
        return chosen

    def learns(self, cells):
        self.facts.append(cells.ravel())

    def learns_share(self, part, whole):
        self.learns(part - whole * (part * self.counts).sum() / (whole * self.counts).sum())

    def solves_sum(self, cells):
        """Whether the facts give this sum by addition and subtraction alone, as they might an amount."""
        facts = np.array(self.facts).T
        return np.allclose(facts @ np.linalg.lstsq(facts, cells.ravel())[0], cells.ravel())

    def learns_rounded(self, cells, written):
        """Read a count that is written to the nearest ten, or as "under 10"."""
        middle = None if written.startswith("under") else int(written.replace(",", ""))
        low, high = (0, MIN_COUNT - 1) if middle is None else (middle - 5, middle + 5)
        if middle == 0:
            low = high = 0
        self.limits += [(-cells.ravel(), -low), (cells.ravel(), high)]

    def solves_small(self, cells):
        """Whether this count is small, and the facts leave it only one value."""
        count = (cells * self.counts).sum()
        if count >= MIN_COUNT:
            return False
        facts = np.array(self.facts).reshape(-1, self.counts.size)
        known = {"A_eq": facts, "b_eq": facts @ self.counts.ravel()}
        if self.limits:
            known["A_ub"], known["b_ub"] = zip(*self.limits, strict=True)
        ends = (sign * linprog(sign * cells.ravel(), **known).fun for sign in (-1, 1))
        return all(abs(end - count) < 1e-6 for end in ends)
