"""The profile of a version's reference cases. Both holding and monitoring compare files with it.

It stores shares and rounded figures, and never a row, so it survives a purge.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context
from typing import Literal

import numpy as np
import pandas as pd

from fairgate.config.groups import Attribute
from fairgate.core.errors import FairgateError
from fairgate.core.records import Record, digest
from fairgate.fairness.distributions import MIN_CASES
from fairgate.fairness.groups import assign_groups
from fairgate.fairness.intervals import Floats
from fairgate.intake.prepare import id_array
from fairgate.intake.read import PERIOD, YEAR
from fairgate.intake.recipe import Recipe
from fairgate.intake.weights import case_weights
from fairgate.model.bundle import Bundle
from fairgate.model.encoding import Encoding
from fairgate.promotion.reference_rows import reference_rows
from fairgate.promotion.version import ModelVersion, could_serve
from fairgate.scoring.histograms import (
    BLANK,
    FIRST_CODE,
    FLAG,
    MIN_SHARED,
    NEARLY_ALL,
    UNIT_FACTOR,
    WITHIN,
    Bins,
    Layout,
    Positions,
    outer_place,
    place_key,
    place_names,
)
from fairgate.scoring.scope import Array, add_up
from fairgate.storage.documents import Documents
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.summaries import Summary

_TENTHS = (9, 8, 7, 6)
_RANGES = 20
_MOST_PLACES = 300
_MOST_PAIRS = 10
_LEAST_CORRELATION = 0.2
_ROWS_FOR_PAIRS = 20_000


class TypicalRange(Record):
    """Quantiles of a numeric feature, rounded to two digits in the direction that keeps them true."""

    median: float
    ceilings: dict[int, float]
    """For each n: a value above `ceilings[n]` is higher than in n of 10 cases. `floors` are the reverse."""
    floors: dict[int, float]


class PlaceProfile(Record):
    shares: Array
    """The share of the place's cases in each bin."""
    people: float
    """Their effective sample size."""
    weight: float
    """Their share of the whole reference."""


class Reference(Record):
    layout: Layout
    features: tuple[str, ...] = ()
    places: dict[str, PlaceProfile]
    """The place "" is the whole reference."""
    cases: int = 0
    usual: dict[str, TypicalRange] = {}
    fixed_by_month: tuple[str, ...] = ()
    fixed_by_place: tuple[str, ...] = ()
    """The features that hardly vary within a month, and within one place and month."""
    coarse: bool = False
    """True if the rows were purged before the profile was made, so that it has no histograms."""
    of_audits: bool = False

    def share_of(self, places: Iterable[str]) -> float:
        """Return the share of the reference's cases that are from these places, or 1 if none is named."""
        names = set(places)
        if not (self.layout.places and any(names)):
            return 1.0
        return sum(self.places[name].weight for name in set(map(self.place_of, names)))

    def place_of(self, name: str) -> str:
        """Return the place whose profile applies to the cases from this one."""
        return name if name in self.places else self.layout.known_place(name)


@dataclass(frozen=True, repr=False)
class CaseValues:
    """The values of some cases that a profile counts: features, scores, flags and groups."""

    features: pd.DataFrame
    scores: pd.DataFrame
    """The probability of each error class. It has no column without a model that gives probabilities."""
    flags: pd.Series | None
    groups: pd.DataFrame

    @classmethod
    def of(
        cls, cases: pd.DataFrame, recipe: Recipe, bundle: Bundle | None, groups: Mapping[str, Attribute]
    ) -> "CaseValues":
        features = recipe.build(cases.reindex(columns=cases.columns.union(list(recipe.features.columns))))
        scores, flags = pd.DataFrame(), None
        if bundle:
            classes, predicted = list(bundle.manifest.classes), bundle.scores(features)
            errors = list(bundle.manifest.capacities)
            if bundle.manifest.gives_probabilities:
                scores = pd.DataFrame(predicted.probabilities, columns=classes)[errors]
            labels = pd.Categorical.from_codes(bundle.flags(predicted, id_array(cases)), pd.Index(classes))
            flags = pd.Series(labels.set_categories(errors))
        years = cases[YEAR].fillna(np.inf)
        labelled = {
            name: assign_groups(cases[each.column], each, years=years).astype("category").array
            for name, each in groups.items()
            if each.column in cases
        }
        return cls(features, scores, flags, pd.DataFrame(labelled))

    @property
    def columns(self) -> dict[str, pd.Series]:
        columns = {str(name): own for name, own in self.features.items()}
        columns |= {f"score for {name}": own for name, own in self.scores.items()}
        columns |= {f"mix of {name}": own for name, own in self.groups.items()}
        return columns if self.flags is None else columns | {FLAG: self.flags}


def profile(
    cases: pd.DataFrame,
    values: CaseValues,
    weights: Floats,
    *,
    places: Sequence[str],
    year_starts: int = 1,
    are_audits: bool = False,
) -> Reference:
    """Make the profile of some cases. Audits are a sample, so their people are not assumed to recur."""
    columns, features = values.columns, values.features
    bins, usual, positions = {}, {}, {}
    for name, column in columns.items():
        if name == FLAG:
            bins[name] = Bins(codes=tuple(column.cat.categories))
        elif column.dtype.kind != "f":
            bins[name] = Bins(codes=Encoding.learn(column.to_frame("codes")).levels["codes"])
        elif column.count() < MIN_CASES:
            bins[name] = Bins()
        else:
            numbers = _Distribution(column.to_numpy(float), weights, "quicksort")
            bins[name], usual[name] = numbers.bins(), numbers.typical_range()
    for name in map(str, features):
        positions[name] = bins[name].positions(columns[name]).astype(np.int32)
        bins[name] = Bins(**dict(bins[name]) | {"middle": _middle_bin(positions[name])})
    pairs = _related_pairs(
        {name: own[:_ROWS_FOR_PAIRS] > bins[name].middle for name, own in positions.items()}
    )
    place_columns = sorted((name for name in places if name in cases), key=lambda name: cases[name].nunique())
    layout = Layout(
        bins=bins | dict.fromkeys(pairs, Bins(codes=("apart", "together"))),
        pairs=pairs,
        place_columns=tuple(place_columns),
        places=_common_places(cases, place_columns),
        year_starts=year_starts,
    )
    where, names = layout.places_of(cases)
    counts, sizes = layout.count(cases, columns, weights, (where, names)), np.bincount(where)
    profiles = {}
    for place in ["", *layout.places.values()]:
        # A state's profile covers its unnamed small counties, or the whole state if those have few cases.
        has_own = place and place in names and sizes[names.index(place)] >= MIN_SHARED
        inside = [name for name in names if not place or f"{name}{WITHIN}".startswith(f"{place}{WITHIN}")]
        own_counts = counts.only([place] if has_own else inside)
        profiles[place] = PlaceProfile(
            shares=own_counts.bins / own_counts.cases,
            people=own_counts.effective_size(1 if are_audits else None),
            weight=counts.places[place][0] / counts.cases if place in names else 0,
        )
    months = pd.factorize(cases[PERIOD].to_numpy("datetime64[M]"), use_na_sentinel=False)[0]
    return Reference(
        layout=layout,
        features=tuple(positions),
        places=profiles,
        cases=len(cases),
        of_audits=are_audits,
        usual={name: usual[name] for name in positions if name in usual},
        fixed_by_month=_fixed_within(months, positions),
        fixed_by_place=_fixed_within(where, positions)
        + _fixed_within(months * len(names) + where, positions),
    )


class _Distribution:
    """The weighted values of a numeric column, without blanks. They are sorted once, for every quantile."""

    def __init__(self, values: Floats, weights: Floats, kind: Literal["quicksort", "stable"]) -> None:
        order = np.argsort(values, kind=kind)[: np.count_nonzero(~np.isnan(values))]
        self.values, self.weights = values[order], weights[order]

    def quantiles(self, shares: Sequence[float] | Floats, *, from_top: bool = False) -> list[float]:
        """Invert the empirical distribution function, counting from the lowest value or the highest."""
        step = -1 if from_top else 1
        below = np.cumsum(self.weights[::step])
        return list(map(float, self.values[::step][np.searchsorted(below / below[-1], shares)]))

    def bins(self) -> Bins:
        """Return about twenty ranges, with a bin of its own for each common value."""
        values = self.values
        quantiles = np.array(self.quantiles(np.arange(1, _RANGES) / _RANGES))
        ties = np.searchsorted(values, quantiles, "right") - np.searchsorted(values, quantiles)
        common = quantiles[ties >= max(MIN_SHARED, len(values) / 100)]
        # Any other quantile is one person's value, so it is rounded.
        digits = 1 - int(np.floor(np.log10(np.ptp(quantiles) or 1)))
        # A stable sort merges runs that are already in order, which is much quicker here.
        sizes = _Distribution(np.abs(np.where(values == 0, np.nan, values)), self.weights, "stable")
        typical = _two_digits(sizes.quantiles([0.5])[0]) if len(sizes.values) >= MIN_CASES else None
        edges = [*np.round(quantiles, digits), *common, *np.nextafter(common, -np.inf), *_unit_edges(typical)]
        return Bins(edges=tuple(np.unique(edges)), typical_size=typical)

    def typical_range(self) -> TypicalRange:
        shares = np.divide(_TENTHS, 10)
        highs, lows = self.quantiles(shares), self.quantiles(shares, from_top=True)
        return TypicalRange(
            median=_two_digits(self.quantiles([0.5])[0]),
            ceilings={n: _two_digits(high, ROUND_CEILING) for n, high in zip(_TENTHS, highs, strict=True)},
            floors={n: _two_digits(low, ROUND_FLOOR) for n, low in zip(_TENTHS, lows, strict=True)},
        )


def _unit_edges(typical: float | None) -> list[float]:
    """Return the edges that give their own bins to zero and to values far from the typical size."""
    if typical is None:
        return []
    high, low = typical * UNIT_FACTOR, typical / UNIT_FACTOR
    return sorted([-low, 0, high, *np.nextafter([-high, 0, low], -np.inf)])


def _middle_bin(positions: np.ndarray) -> int:
    """Return the last bin of the lower half. The median's bin joins the side that evens the halves."""
    filled = positions[positions != BLANK]
    middle = int(np.median(filled)) if len(filled) else 0
    return middle - int((filled > middle).sum() < (filled < middle).sum())


def _related_pairs(is_high: Mapping[str, np.ndarray]) -> dict[str, tuple[str, str]]:
    """Return the most correlated pairs of features. A join on the wrong key breaks the correlation."""
    names = [name for name, own in is_high.items() if 0 < own.mean() < 1]
    if len(names) < 2:
        return {}
    strengths = np.abs(np.triu(np.corrcoef([is_high[name] for name in names]), 1))
    strongest = zip(*np.divmod(np.argsort(-strengths, axis=None)[:_MOST_PAIRS], len(names)), strict=True)
    pairs = [(names[a], names[b]) for a, b in strongest if strengths[a, b] >= _LEAST_CORRELATION]
    return {f"'{first}' and '{second}'": (first, second) for first, second in pairs}


def _common_places(cases: pd.DataFrame, columns: Sequence[str]) -> dict[str, str]:
    positions, names = place_names(cases, columns)
    depths = range(1, len(columns) + 1)
    spellings = {place_key(outer_place(name, n)): outer_place(name, n) for name in names for n in depths}
    sizes = add_up(
        {place_key(outer_place(name, depth)): size for depth in depths}
        for name, size in zip(names, np.bincount(positions), strict=True)
    )
    largest = sorted(sizes, key=lambda key: (-sizes[key], key))[:_MOST_PLACES]
    known: dict[str, str] = {}
    for key in (key for key in largest if sizes[key] >= MIN_SHARED):
        outer, own = known.get(key.rpartition(WITHIN)[0]), spellings[key].rpartition(WITHIN)[2]
        known[key] = f"{outer}{WITHIN}{own}" if outer else own
    return known


def _fixed_within(groups: Positions, positions: Mapping[str, np.ndarray]) -> tuple[str, ...]:
    """Return the features that vary between these groups of cases, and hardly within them."""
    counted = np.bincount(groups)[groups] >= MIN_SHARED
    groups, distinct = pd.factorize(groups[counted])
    fixed = []
    for name, own in positions.items() if len(distinct) > 1 else ():
        size = own.max() + 2
        cells = np.bincount(groups * size + own[counted], minlength=len(distinct) * size)
        table = cells.reshape(-1, size)[:, BLANK + 1 :]
        within, overall = table.sum() - table.max(axis=1).sum(), table.sum() - table.sum(axis=0).max()
        if within < (1 - NEARLY_ALL) * overall:
            fixed.append(name)
    return tuple(fixed)


def _two_digits(value: float, rounding: str = ROUND_HALF_EVEN) -> float:
    return float(Context(prec=2, rounding=rounding).create_decimal(repr(value))) + 0.0


class _StoredProfile(Record):
    reference: Reference
    asked_places: tuple[str, ...]


def reference_of(version: ModelVersion) -> Reference:
    """Return a version's profile. It is stored, and made again only if the config names other places."""
    database, config = version.snapshot.workspace.database, version.config_in_service
    key = f"{version.number}-{version.recorded.model.sha256[:16]}"
    profiles = Documents(database, "profile", _StoredProfile)
    manifest, kept = version.bundle.manifest, profiles.get(key)
    places = config.places(manifest.recipe.features)
    if kept and set(places) == set(kept.asked_places):
        return kept.reference
    rows = reference_rows(version, places)
    if rows is None or len(rows) < (kept.reference.cases if kept else MIN_CASES):
        summaries = Documents(database, "reference", Summary)
        return kept.reference if kept else _coarse_profile(version, summaries.get(key))
    made = profile(
        rows,
        CaseValues.of(rows, manifest.recipe, version.bundle, version.signed_config.groups),
        case_weights(rows),
        places=places,
        year_starts=config.data.year_starts,
        are_audits=version.snapshot.state.after_purges(version.recorded.caseload) is None,
    )
    with profiles.write() as transaction:
        transaction.put(key, _StoredProfile(reference=made, asked_places=tuple(places)))
    return made


def keep_references(snapshot: Snapshot) -> None:
    """Store the profile of each version that could serve. A purge calls this before it erases."""
    for version in could_serve(snapshot):
        # A damaged version must not block an erasure. `score` says what it cannot check.
        with suppress(FairgateError):
            reference_of(version)


def layout_key(version: ModelVersion, reference: Reference) -> str:
    """Return a key that two sets of counts must share to be added together."""
    return f"{version.number}-{digest(reference.layout.model_dump(mode='json'))[:16]}"


def _coarse_profile(version: ModelVersion, summary: Summary | None) -> Reference:
    """Make a profile without rows, from the capacities and any summary that format 2 stored."""
    features, capacities = summary.features if summary else {}, version.bundle.manifest.capacities
    levels = version.bundle.manifest.encoding.levels if summary else {}
    bins = {
        name: Bins(codes=levels[name])
        if name in levels
        else Bins(edges=tuple(_unit_edges(each.typical_size)), typical_size=each.typical_size)
        for name, each in features.items()
    }
    column, places = summary.largest_places() if summary else ("", {})
    layout = Layout(
        bins=bins | {FLAG: Bins(codes=tuple(capacities))},
        place_columns=(column,) if column else (),
        places={place_key(f"{column} {code}"): f"{column} {code}" for code in places},
        year_starts=version.config_in_service.data.year_starts,
    )

    def profile_of(code: str | None) -> PlaceProfile:
        place, parts = places.get(code or ""), []
        for name, own in bins.items():
            share = features[name].shares_in(place.notable.get(name, {}) if place else {})
            if own.codes is not None:
                odd = [share["unknown"], share["lost_zeros"]]
                filled = [*odd, *np.full(len(own.codes), (1 - sum(odd)) / max(len(own.codes), 1))]
            else:
                usual = 1 - share["low"] - share["high"]
                filled = [0, 0, 0, 0, share["low"], usual, share["high"]] if own.edges else [1]
            parts += [share["blank"], *np.multiply(filled, 1 - share["blank"])]
        rates = [place.flag_rates[name].share if place else each for name, each in capacities.items()]
        parts += [1 - sum(rates), *[0] * (FIRST_CODE - 1), *rates]
        people = place.cases if place else summary.cases if summary else 1e6
        return PlaceProfile(shares=np.array(parts), people=people, weight=1 / len(places) if place else 0)

    return Reference(
        layout=layout,
        features=tuple(features),
        places={"": profile_of(None)} | {f"{column} {code}": profile_of(code) for code in places},
        usual={name: TypicalRange(**each.usual) for name, each in features.items() if each.usual},
        fixed_by_month=summary.fixed_by.get(PERIOD, ()) if summary else (),
        coarse=True,
        of_audits=version.recorded.caseload is None,
    )
