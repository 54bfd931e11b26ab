"""Decide which columns each job needs, and find them in a file's header."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from fairgate.config import Config
from fairgate.config.baseline import baseline_columns
from fairgate.config.codes import clean_code, column_key
from fairgate.config.data import Data, Reading
from fairgate.config.features import Features
from fairgate.config.groups import Attribute
from fairgate.core.errors import DataError, did_you_mean

Kind = Literal["number", "code", "date", "id"]
"""An id is a code that is kept as plain text, not as a category."""

MAX_COLUMNS = 10_000
HEADER_WITHIN = 50


@dataclass(frozen=True)
class Request:
    """The columns to read from a file and their types, under the config's names."""

    kinds: Mapping[str, Kind] = field(default_factory=dict)
    optional: frozenset[str] = frozenset()
    period: str | None = None
    year_starts: int = 1
    everything: bool = False
    """Also read each column that is not named, as codes."""
    incidental: frozenset[str] = frozenset()
    """Optional columns that count as absent if the header has them twice."""
    quantities: frozenset[str] = frozenset()
    """Columns that are read as codes, although they hold numbers such as ages."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.kinds, *filter(None, [self.period])]))

    def wants_codes(self, name: str) -> bool:
        """Return whether to keep the values that a file declares as missing, such as 9 for "refused"."""
        return self.kinds.get(name) == "code" and name != self.period and name not in self.quantities

    def relies_on(self, name: str) -> bool:
        """Return whether a corrupt cell in this column makes its row bad. Pass-through columns do not."""
        passed_through = self.kinds.get(name) == "id" and name in self.optional
        return name in self.kinds and name not in self.incidental and not passed_through


@dataclass(frozen=True)
class Header:
    """The positions of the requested columns in a file, and the names of its other columns."""

    positions: dict[str, int]
    ignored: tuple[str, ...]
    width: int


def _header_scores(rows: Sequence[Sequence[str]], request: Request, reading: Reading) -> list[int]:
    """Score each row as a header, by its number of requested names or, if none are requested, of distinct
    cells.
    """
    keys = [{column_key(cell) for cell in row} - {""} for row in rows]
    if request.everything and not request.names:
        return [len(cells) for cells in keys]
    wanted = [_spellings(name, reading) for name in request.names]
    return [sum(not spellings.isdisjoint(cells) for spellings in wanted) for cells in keys]


def best_header_score(rows: Sequence[Sequence[str]], request: Request, reading: Reading) -> int:
    """Return the score of the row that looks most like the header."""
    return max(_header_scores(rows, request, reading), default=0)


def find_header(rows: Sequence[Sequence[str]], request: Request, reading: Reading) -> int:
    """Return the position of the header among the first rows."""
    scores = _header_scores(rows[:HEADER_WITHIN], request, reading)
    if not any(any(cell.strip() for cell in row) for row in rows[:HEADER_WITHIN]):
        raise DataError("It is empty. Export it again.")
    if not max(scores):
        raise DataError(
            f"None of its first {HEADER_WITHIN} rows is a header with the config's columns "
            f"({_quote_names(request.names)}). Check that this is the right file and that it has a header."
        )
    # With no names to look for, a later row can have more distinct cells than a header with a blank one.
    enough = max(scores) if request.names else 0.8 * max(scores)
    return next(position for position, score in enumerate(scores) if score >= enough)


def match_header(cells: Sequence[str], request: Request, reading: Reading) -> Header:
    """Find each requested column in the header, under its name or an alias."""
    if len(cells) > MAX_COLUMNS:
        raise DataError(f"It has {len(cells):,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer.")
    places = defaultdict(list)
    for position, cell in enumerate(cells):
        places[column_key(cell)].append(position)
    names = request.names
    if request.everything:
        named = {key for name in names for key in _spellings(name, reading)}
        names += [clean_code(cells[found[0]]) for key, found in places.items() if key and key not in named]
    positions = {}
    for name in names:
        found = sorted(position for key in _spellings(name, reading) for position in places.get(key, []))
        if len(found) > 1 and not reading.repeated_headers:
            if name in request.incidental:
                continue
            raise DataError(
                f"The header has '{name}', or an alias of it, {len(found)} times (columns "
                f"{', '.join(str(position + 1) for position in found)}). Rename all but one, "
                "or set `repeated_headers` to first or last."
            )
        if found:
            positions[name] = found[-1 if reading.repeated_headers == "last" else 0]
    used = set(positions.values())
    ignored = tuple(clean_code(cell) for at, cell in enumerate(cells) if at not in used and cell.strip())
    lacking = [name for name in names if name not in {*positions, *request.optional, *reading.constants}]
    if lacking:
        noun = "columns" if len(lacking) > 1 else "column"
        hint = did_you_mean(lacking[0], ignored)
        raise DataError(f"It lacks the {noun} {_quote_names(lacking)}.{hint} {_remedy(ignored)}")
    return Header(positions, ignored, len(cells))


def _remedy(other_columns: Sequence[str]) -> str:
    if {"flag", "rank", "must_work"} <= set(other_columns):
        return "It is a worklist. Add each case's outcome, and give it to `fairgate findings FILE`."
    return (
        "Add what is missing, list a renamed column under `aliases`, or its one value under `constants`. "
        "If it is a feature that may be absent, list it under `features.optional`."
    )


def _spellings(name: str, reading: Reading) -> set[str]:
    return {column_key(spelling) for spelling in (name, *reading.aliases.get(name, ()))}


def _quote_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(f"'{name}'" for name in names[:8]) + more


def feature_kinds(features: Features) -> dict[str, Kind]:
    """Return the type of each column that a feature is built from."""
    kinds: dict[str, Kind] = dict.fromkeys(features.columns, "number")
    for name in [*features.categorical, *(features.rules.match if features.rules else ())]:
        kinds[name] = "number" if name in features.numeric else "code"
    return kinds | dict.fromkeys(features.dates, "date")


def group_kinds(groups: Mapping[str, Attribute]) -> dict[str, Kind]:
    """Return the type of each group column: a number if it is only split into bands, and otherwise a code."""
    coded = {attribute.column for attribute in groups.values() if not attribute.bands}
    return {each.column: "code" if each.column in coded else "number" for each in groups.values()}


def weight_kinds(data: Data) -> dict[str, Kind]:
    """Return the type of the weight column, if the config names one."""
    return {data.weight: "number"} if data.weight else {}


def place_kinds(config: Config, features: Features) -> dict[str, Kind]:
    """Return the type of each column that gives a case's office or region."""
    return _codes(config.places(features))


def person_kinds(config: Config) -> dict[str, Kind]:
    """Return the type of each column that identifies a person and is not part of the case id."""
    return _codes(name for name in config.person if name not in config.data.id)


def _codes(names: Iterable[str | None]) -> dict[str, Kind]:
    return dict.fromkeys(filter(None, names), "code")


def audit_request(
    config: Config, *, source: str | None = None, extra: Mapping[str, Kind] | None = None
) -> Request:
    """Request every column that the config names. `extra` ones are kept where the file has them."""
    data = config.data
    repeats = config.sources[source].repeats if source else None
    kinds = _codes(
        [*data.id, data.outcome, data.selection.column if data.selection else None, *config.serves]
    )
    kinds |= _codes(repeats.where if repeats else ())
    kinds |= dict.fromkeys(filter(None, [data.weight, data.amount]), "number")
    kinds |= group_kinds(config.groups)
    essential = set(kinds)
    kinds |= feature_kinds(config.features)
    others = {name: kind for name, kind in (extra or {}).items() if name not in kinds}
    optional = frozenset([*config.features.optional, *others]) - essential - {data.period}
    return Request(kinds | others, optional, data.period, data.year_starts)


def baseline_spellings(config: Config) -> dict[str, str]:
    """Map each column that the baseline (current practice) reads to the name that it is stored under."""
    spellings = {column_key(name): name for name in audit_request(config).kinds}
    return {name: spellings.setdefault(column_key(name), name) for name in baseline_columns(config)}


def baseline_kinds(config: Config) -> dict[str, Kind]:
    """Return the type of each column that the baseline reads."""
    numeric = {name for rule in config.screen for name, each in rule.when.items() if each.numeric}
    spellings = baseline_spellings(config)
    return _codes(spellings.values()) | {spellings[name]: "number" for name in spellings if name in numeric}


def case_request(
    data: Data,
    serves: Iterable[str],
    features: Features,
    *,
    extra: Mapping[str, Kind] | None = None,
    lenient: Iterable[str] = (),
) -> Request:
    """Request the columns of unaudited cases.

    `extra` and `lenient` columns may be absent. So may the period, unless a feature depends on it.
    """
    needed = {*data.id, *features.columns}
    if features.dates or features.rules:
        needed.add(data.period)
    kinds: dict[str, Kind] = dict.fromkeys(data.id, "id")
    kinds |= _codes(serves) | dict(extra or {}) | feature_kinds(features)
    optional = ({*kinds, data.period} - needed) | {*features.optional, *lenient}
    return Request(kinds, frozenset(optional), data.period, data.year_starts)
