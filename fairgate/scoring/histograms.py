"""Count cases in fixed bins, place by place. The counts of parts, files and offices can be added up."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.codes import unpadded_key
from fairgate.core.records import Record
from fairgate.fairness.intervals import Floats
from fairgate.intake.codes import as_codes
from fairgate.intake.ids import has_zeros, id_hashes, without_zeros
from fairgate.intake.read import ID, PERSON, ROW, YEAR
from fairgate.scoring.scope import SKETCH, Array, Scope, Span, add_up, count_days, sketch

Positions = NDArray[np.intp]
Hashes = NDArray[np.uint64]

FLAG = "@flag"
"""The column of flags. A case without one counts as blank."""
BLANK, UNKNOWN, LOST_ZEROS, FIRST_CODE = range(4)
"""The first bins of a categorical column. A numeric column has BLANK and then its ranges."""
MIN_SHARED = 10
"""A code, value or place is stored only if this many cases share it, so that it identifies nobody."""
NEARLY_ALL = 0.9
UNIT_FACTOR = 4
"""A change of unit multiplies values by at least this. The closest pair is weeks and months, at 4.3."""
CASES_A_MONTH = 4
"""An unnamed person is assumed to have up to this many cases in a month, as with weekly claims."""
WITHIN = "\t"
"""Separates the levels of a place's name, such as a state and its county. No code contains a tab."""
_NO_CODE = "(blank)"


class Bins(Record):
    """The bins of one column."""

    codes: tuple[str, ...] | None = None
    """For a category: the codes that have a bin of their own."""
    edges: tuple[float, ...] = ()
    """For a number: the highest value of each bin but the last."""
    typical_size: float | None = None
    """The median size of the numbers other than zero."""
    middle: int = 0
    """The bin that holds the median."""

    @property
    def size(self) -> int:
        return len(self.edges) + 2 if self.codes is None else len(self.codes) + FIRST_CODE

    @cached_property
    def _known(self) -> tuple[dict[str, int], set[str]]:
        codes = [code.lower() for code in self.codes or ()]
        return {code: at for at, code in enumerate(codes, FIRST_CODE)}, {code.lstrip("0") for code in codes}

    def positions(self, column: pd.Series) -> Positions:
        """Return each value's bin."""
        if self.codes is None:
            values = column.to_numpy(float)
            return np.where(np.isnan(values), BLANK, np.searchsorted(self.edges, values) + 1)
        (exact, unpadded), given = self._known, as_codes(column).array
        codes = [code.lower() for code in given.categories.tolist()]
        bins = [exact.get(code, LOST_ZEROS if code.lstrip("0") in unpadded else UNKNOWN) for code in codes]
        # pandas numbers a blank -1, which picks the last entry.
        return np.array([*bins, BLANK]).take(given.codes)  # type: ignore[no-any-return]


class Counts(Record):
    """The counts of some cases, by place. The place "" holds all those that the layout does not name."""

    places: dict[str, Array]
    """For each place: the sums of weights and squared weights, a sketch of the people, and then the bins."""
    days: dict[date, int]
    ids: Array
    rows: int
    named: int
    dated: int
    """How many of the rows name their person, and how many have a period."""

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        return cls(
            places=add_up(part.places for part in parts),
            days=add_up(part.days for part in parts),
            ids=np.sum([part.ids for part in parts], axis=0),
            rows=sum(part.rows for part in parts),
            named=sum(part.named for part in parts),
            dated=sum(part.dated for part in parts),
        )

    def only(self, places: Iterable[str]) -> Self:
        own = {place: self.places[place] for place in places if place in self.places}
        return type(self)(**dict(self) | {"places": own})

    @cached_property
    def _sums(self) -> Floats:
        return np.asarray(np.sum(list(self.places.values()), axis=0))

    @property
    def cases(self) -> float:
        return float(self._sums[0])

    @property
    def bins(self) -> Floats:
        return self._sums[2 + SKETCH :]

    @property
    def has_people(self) -> bool:
        return self.named > self.rows / 2

    @cached_property
    def repeats(self) -> int:
        """The number of cases assumed for each person: 1 if people are named, or else one a month."""
        months = len({(day.year, day.month) for day in self.days})
        return 1 if self.has_people else max(months, min(len(self.days), CASES_A_MONTH), 1)

    def effective_size(self, repeats: float | None = None) -> float:
        """Return Kish's effective sample size, treating each person's cases as one cluster."""
        cases, squares, people = self._sums[0], self._sums[1], self._sums[2 : 2 + SKETCH]
        # A weighted sample holds fewer of each person's cases.
        assumed = squares + ((repeats or self.repeats) - 1) * min(cases, squares)
        return float(cases**2 / max(people @ people, assumed))

    def by_place(self, depth: int) -> dict[str, float]:
        """Count the cases by the first `depth` levels of their places' names."""
        return add_up({outer_place(name, depth): float(own[0])} for name, own in self.places.items())

    @cached_property
    def place(self) -> str:
        """The smallest place that holds nearly all the cases, or "" if there is none."""
        depths = range(max(name.count(WITHIN) for name in self.places) + 1, 0, -1)
        found = (item for depth in depths for item in self.by_place(depth).items())
        return next((name for name, cases in found if cases >= NEARLY_ALL * self.cases), "")

    @cached_property
    def scope(self) -> Scope:
        return Scope(span=Span.of_days(self.days), place=self.place, ids=self.ids)


def outer_place(name: str, depth: int) -> str:
    return WITHIN.join(name.split(WITHIN)[:depth])


def place_label(name: str) -> str:
    return name.replace(WITHIN, ", ")


def place_key(name: str) -> str:
    """Return a place's name in a form that ignores letter case and leading zeros."""
    return WITHIN.join(" ".join(map(unpadded_key, part.split())) for part in name.split(WITHIN))


def place_names(cases: pd.DataFrame, columns: Sequence[str]) -> tuple[Positions, list[str]]:
    """Return each case's position among the distinct places, and their names, such as "office North"."""
    positions, names = np.zeros(len(cases), np.intp), [""]
    for column in columns:
        if column not in cases:
            break
        codes, distinct = pd.factorize(as_codes(cases[column]), use_na_sentinel=False)
        parts = [f"{column} {_NO_CODE if pd.isna(code) else code}" for code in distinct]
        positions, pairs = pd.factorize(positions * len(parts) + codes)
        names = [f"{names[at // len(parts)]}{WITHIN}{parts[at % len(parts)]}".lstrip(WITHIN) for at in pairs]
    return positions, names


def case_hashes(cases: pd.DataFrame) -> Hashes:
    """Hash each case's id, or its row if it has none."""
    rows = pd.util.hash_array(cases[ROW].to_numpy() if ROW in cases else np.arange(len(cases)))
    return _hashes(cases, ID, otherwise=rows)


def person_hashes(cases: pd.DataFrame) -> Hashes:
    """Hash each case's person, or the case itself if no person is named."""
    return _hashes(cases, PERSON, otherwise=case_hashes(cases))


def _hashes(cases: pd.DataFrame, column: str, *, otherwise: Hashes) -> Hashes:
    if column not in cases:
        return otherwise
    values = cases[column].astype("str")
    return np.where(
        values.isna(), otherwise, id_hashes(without_zeros(values) if has_zeros(values) else values)
    )


class Layout(Record):
    """The bins and the places by which cases are counted."""

    bins: dict[str, Bins]
    pairs: dict[str, tuple[str, str]] = {}
    """Extra columns, which count how often two correlated features are on the same side of their medians."""
    place_columns: tuple[str, ...] = ()
    places: dict[str, str] = {}
    """The names of the known places, by `place_key`."""
    year_starts: int = 1

    @cached_property
    def starts(self) -> Positions:
        """The position of each column's first bin, followed by the total number of bins."""
        return np.cumsum([0, *(each.size for each in self.bins.values())])

    @cached_property
    def slices(self) -> dict[str, slice]:
        return dict(zip(self.bins, map(slice, self.starts[:-1], self.starts[1:]), strict=True))

    def known_place(self, name: str) -> str:
        """Return the smallest known place that contains this one, or ""."""
        outer = (outer_place(place_key(name), depth) for depth in range(name.count(WITHIN) + 1, 0, -1))
        return next((self.places[key] for key in outer if key in self.places), "")

    def places_of(self, cases: pd.DataFrame, more_columns: Sequence[str] = ()) -> tuple[Positions, list[str]]:
        """Return each case's position among the known places, and their names.

        An unknown place keeps its own name only if nearly all the cases are from it.
        """
        positions, names = place_names(cases, list(dict.fromkeys([*self.place_columns, *more_columns])))
        least = max(NEARLY_ALL * len(cases), MIN_SHARED)
        kept = [
            name
            if size >= least and place_key(name) not in self.places and _NO_CODE not in name
            else self.known_place(name)
            for name, size in zip(names, np.bincount(positions, minlength=len(names)), strict=True)
        ]
        distinct, merged = np.unique(kept, return_inverse=True)
        return merged.take(positions), distinct.tolist()

    def count(
        self,
        cases: pd.DataFrame,
        columns: Mapping[str, pd.Series],
        weights: Floats,
        places: tuple[Positions, list[str]],
    ) -> Counts:
        """Count the cases' values in `columns`. The bins of any other column stay empty."""
        where, names = places
        table = np.zeros((len(names), self.starts[-1]))
        paired = {name for pair in self.pairs.values() for name in pair}
        sides: dict[str, Floats] = {}
        for name, bins in self.bins.items():
            if name in columns:
                positions = bins.positions(columns[name])
            elif name in self.pairs and set(self.pairs[name]) <= set(sides):
                first, second = (sides[each] for each in self.pairs[name])
                positions = np.where(np.isnan(first + second), BLANK, FIRST_CODE + (first == second))
            else:
                continue
            if name in paired:
                sides[name] = np.where(positions == BLANK, np.nan, positions > bins.middle)
            counted = np.bincount(where * bins.size + positions, weights, len(names) * bins.size)
            table[:, self.slices[name]] = counted.reshape(len(names), bins.size)
        ids = case_hashes(cases)
        people, counts = _hashes(cases, PERSON, otherwise=ids), {}
        # Row numbers would make the rows of two files look like the same people.
        has_keys = ID in cases or PERSON in cases
        for at in np.unique(where):
            rows = where == at
            own = weights[rows]
            counts[names[at]] = np.concatenate(
                [[own.sum(), own @ own], sketch(people[rows], own * has_keys), table[at]]
            )
        return Counts(
            places=counts,
            days=count_days(cases, self.year_starts),
            ids=sketch(ids),
            rows=len(cases),
            named=int(cases[PERSON].count()) if PERSON in cases else 0,
            dated=int(cases[YEAR].count()),
        )
