"""Play a reader who knows how a table was counted, and solves for what it hides."""

import numpy as np
from scipy.optimize import linprog

from fairgate.reports.public import MIN_COUNT


class Reader:
    """Each fact is a sum over the cells of a table of counts, with a factor for each."""

    def __init__(self, counts):
        self.counts = counts
        self.facts = []

    def cells(self, *index):
        chosen = np.zeros(self.counts.shape)
        chosen[index] = 1
        return chosen

    def learns(self, cells):
        self.facts.append(cells.ravel())

    def learns_share(self, part, whole):
        self.learns(part - whole * (part * self.counts).sum() / (whole * self.counts).sum())

    def solves_small(self, cells):
        """Whether this count is small, and the facts leave it only one value."""
        count = (cells * self.counts).sum()
        if count >= MIN_COUNT:
            return False
        facts = np.array(self.facts)
        totals = facts @ self.counts.ravel()
        ends = (sign * linprog(sign * cells.ravel(), A_eq=facts, b_eq=totals).fun for sign in (-1, 1))
        return all(abs(end - count) < 1e-6 for end in ends)
