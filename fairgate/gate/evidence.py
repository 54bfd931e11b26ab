"""The count tables from which every check is computed. They hold no case."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairgate.config.classes import OutcomeClass, correct_class
from fairgate.config.groups import AND
from fairgate.core.records import Record
from fairgate.fairness.intervals import Floats, tally_cells, unweighted
from fairgate.fairness.rates import Audited, Sample, TwoSamples, WithCaseload

Tally = list[float]
"""Cases, sum of weights, sum of squared weights."""


class Table(Record):
    """The groups of one attribute, of a pair of attributes, or of none: everyone."""

    attributes: tuple[str, ...]
    groups: tuple[tuple[str, ...], ...]
    audited: list[list[list[Tally]]]
    """By group, true class and flag. The class without error stands for no flag."""
    caseload: list[list[float]] | None = None
    """Unaudited cases by group and flag."""

    @property
    def name(self) -> str:
        return AND.join(self.attributes)

    @property
    def labels(self) -> list[str]:
        return [group_label(group) for group in self.groups]


class Evidence(Record):
    classes: tuple[str, ...]
    correct: str
    everyone: Table
    tables: tuple[Table, ...]
    paired: list[list[list[Tally]]] | None = None
    """By true class, this model's flag and the champion's flag."""
    population: int | None = None
    """Given only for two samples: unflagged cases are then the random one, and flagged cases the picks."""

    @property
    def layout(self) -> tuple[tuple[str, ...], ...]:
        """Evidence can be added up only where this is equal."""
        return self.classes, *(table.attributes for table in self.tables)

    def sample(self, table: Table, name: str) -> Sample:
        """What a table says about one error class against the rest."""
        own = np.array([other == name for other in self.classes])
        tallies = np.asarray(table.audited)
        by_error = np.stack([tallies[:, own].sum(axis=1), tallies[:, ~own].sum(axis=1)], axis=1)
        flagged = by_error[:, :, own].sum(axis=2)
        if self.population:
            return TwoSamples(by_error[:, :, self.classes.index(self.correct)], flagged, self.population)
        audited = Audited(np.concatenate([flagged, by_error[:, :, ~own].sum(axis=2)], axis=1))
        if table.caseload is None:
            return audited
        cases = np.asarray(table.caseload)
        return WithCaseload(audited, unweighted(np.stack([cases[:, own].sum(1), cases[:, ~own].sum(1)], 1)))

    def random_cases(self, table: Table) -> Floats:
        """Tallies of the random sample, by group and true class."""
        tallies = np.asarray(table.audited)
        by_class: Floats = (
            tallies[:, :, self.classes.index(self.correct)] if self.population else tallies.sum(axis=2)
        )
        return by_class


def group_label(parts: Sequence[str]) -> str:
    """Quotes keep ("A & B", "C") apart from ("A", "B & C")."""
    return parts[0] if len(parts) == 1 else AND.join(repr(part) if "&" in part else part for part in parts)


def count_cases(
    *,
    actual: ArrayLike,
    flagged: ArrayLike,
    groups: pd.DataFrame,
    classes: Mapping[str, OutcomeClass],
    weights: ArrayLike | None = None,
    champion_flagged: ArrayLike | None = None,
    caseload: tuple[ArrayLike, pd.DataFrame] | None = None,
    population: int | None = None,
) -> Evidence:
    """Count cases by group, true class and flag. Classes are given as positions in `classes`.

    `groups` has a column of labels for each attribute. `caseload` is the flags and groups of unaudited cases.
    """
    size = len(classes)
    cell = np.asarray(actual, dtype=np.intp) * size + np.asarray(flagged, dtype=np.intp)
    audits = len(cell)
    weight = np.ones(audits) if weights is None else np.asarray(weights, dtype=float)
    if not population:
        weight = weight / weight.mean()
    columns = {str(name): groups[name].astype("category") for name in groups}
    if caseload:
        columns = {
            name: pd.Series(pd.api.types.union_categoricals([column, caseload[1][name].astype("category")]))
            for name, column in columns.items()
        }

    def table(attributes: tuple[str, ...]) -> Table:
        group = np.zeros(audits + (len(caseload[1]) if caseload else 0), dtype=np.intp)
        labels: list[tuple[str, ...]] = [()]
        for name in attributes:
            levels = columns[name].cat.categories
            group = group * len(levels) + columns[name].cat.codes.to_numpy()
            labels = [(*label, str(level)) for label in labels for level in levels]
        present = np.bincount(group, minlength=len(labels)) > 0
        audited = tally_cells(group[:audits] * size**2 + cell, weight, (len(labels), size, size))
        unaudited = None
        if caseload:
            cells = group[audits:] * size + np.asarray(caseload[0], dtype=np.intp)
            unaudited = np.bincount(cells, minlength=len(labels) * size).reshape(-1, size)[present].tolist()
        return Table(
            attributes=attributes,
            groups=tuple(label for label, kept in zip(labels, present, strict=True) if kept),
            audited=audited[present].tolist(),
            caseload=unaudited,
        )

    paired = None
    if champion_flagged is not None:
        paired = tally_cells(cell * size + np.asarray(champion_flagged), weight, (size, size, size)).tolist()
    return Evidence(
        classes=tuple(classes),
        correct=correct_class(classes),
        everyone=table(()),
        tables=tuple(table(names) for count in (1, 2) for names in combinations(columns, count)),
        paired=paired,
        population=population,
    )


def pool_evidence(parts: Sequence[Evidence]) -> Evidence:
    """Add up audits of different cases. Parts with other classes or attributes than the last are left out."""
    last = parts[-1]
    alike = [part for part in parts if part.layout == last.layout]

    def pooled(tables: Sequence[Table]) -> Table:
        sums: dict[tuple[str, ...], Floats] = {}
        for table in tables:
            for group, tallies in zip(table.groups, np.asarray(table.audited), strict=True):
                sums[group] = sums.get(group, 0) + tallies
        audited = [tallies.tolist() for tallies in sums.values()]
        return Table(attributes=tables[0].attributes, groups=tuple(sums), audited=audited)

    return Evidence(
        classes=last.classes,
        correct=last.correct,
        everyone=pooled([part.everyone for part in alike]),
        tables=tuple(pooled(tables) for tables in zip(*(part.tables for part in alike), strict=True)),
    )
