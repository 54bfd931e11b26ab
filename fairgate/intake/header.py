"""Find the header among a file's first rows, and the wanted columns in it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from fairgate.config.codes import clean_code, column_key
from fairgate.config.data import Reading
from fairgate.core.errors import DataError, did_you_mean

Kind = Literal["number", "code", "date", "id"]
"""An id is a code that is kept as plain text, not as a category."""

MAX_COLUMNS = 10_000
HEADER_WITHIN = 50


@dataclass(frozen=True)
class Request:
    """The columns to read from a file, under the config's names."""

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
        """Whether a value that a file declares as missing still means something here, as 9 for "refused"."""
        return self.kinds.get(name) == "code" and name != self.period and name not in self.quantities

    def relies_on(self, name: str) -> bool:
        """Whether a spoilt cell of this column spoils its row. One that is only passed through does not."""
        passed_through = self.kinds.get(name) == "id" and name in self.optional
        return name in self.kinds and name not in self.incidental and not passed_through


@dataclass(frozen=True)
class Header:
    """Where the requested columns are in a file, and which other columns it has."""

    positions: dict[str, int]
    ignored: tuple[str, ...]
    width: int


def _likenesses(rows: Sequence[Sequence[str]], request: Request, reading: Reading) -> list[int]:
    """How much each row looks like the header: its wanted names, or else its distinct cells."""
    keys = [{column_key(cell) for cell in row} - {""} for row in rows]
    if request.everything and not request.names:
        return [len(cells) for cells in keys]
    wanted = [_spellings(name, reading) for name in request.names]
    return [sum(not spellings.isdisjoint(cells) for spellings in wanted) for cells in keys]


def best_likeness(rows: Sequence[Sequence[str]], request: Request, reading: Reading) -> int:
    """The likeness of the row that looks most like the header."""
    return max(_likenesses(rows, request, reading), default=0)


def find_header(rows: Sequence[Sequence[str]], request: Request, reading: Reading) -> int:
    """Give the position of the header among the first rows."""
    scores = _likenesses(rows[:HEADER_WITHIN], request, reading)
    if not any(any(cell.strip() for cell in row) for row in rows[:HEADER_WITHIN]):
        raise DataError("It is empty. Export it again.")
    if not max(scores):
        raise DataError(
            f"None of its first {HEADER_WITHIN} rows is a header with the config's columns "
            f"({_some(request.names)}). Check that this is the right file and that it has a header."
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
        raise DataError(
            f"It lacks the {noun} {_some(lacking)}.{did_you_mean(lacking[0], ignored)} {_remedy(ignored)}"
        )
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


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(f"'{name}'" for name in names[:8]) + more
