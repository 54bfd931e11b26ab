"""Which columns each job needs from a file, and as what."""

from collections.abc import Iterable, Mapping

from fairgate.config import Config
from fairgate.config.codes import column_key
from fairgate.config.data import Data
from fairgate.config.features import Features
from fairgate.config.groups import Attribute
from fairgate.config.workspace import baseline_columns
from fairgate.intake.header import Kind, Request


def feature_kinds(features: Features) -> dict[str, Kind]:
    """The type of each column that a feature is made from."""
    kinds: dict[str, Kind] = dict.fromkeys(features.columns, "number")
    for name in [*features.categorical, *(features.rules.match if features.rules else ())]:
        kinds[name] = "number" if name in features.numeric else "code"
    return kinds | dict.fromkeys(features.dates, "date")


def group_kinds(groups: Mapping[str, Attribute]) -> dict[str, Kind]:
    """The type of each attribute's column: a number if it is only banded, and otherwise a code."""
    coded = {attribute.column for attribute in groups.values() if not attribute.bands}
    return {each.column: "code" if each.column in coded else "number" for each in groups.values()}


def weight_kinds(data: Data) -> dict[str, Kind]:
    """The type of the weights' column, if the config names one."""
    return {data.weight: "number"} if data.weight else {}


def place_kinds(config: Config, features: Features) -> dict[str, Kind]:
    """The type of each column that says which place a case is from."""
    return _codes(config.places(features))


def person_kinds(config: Config) -> dict[str, Kind]:
    """The type of each column that identifies a person, apart from those of the id."""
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
    """The columns that today's practice reads, each with the name that it is stored under."""
    spellings = {column_key(name): name for name in audit_request(config).kinds}
    return {name: spellings.setdefault(column_key(name), name) for name in baseline_columns(config)}


def baseline_kinds(config: Config) -> dict[str, Kind]:
    """The type of each column that today's practice reads."""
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

    `extra` and `lenient` columns may be absent, as may the period unless a feature counts from it.
    """
    needed = {*data.id, *features.columns}
    if features.dates or features.rules:
        needed.add(data.period)
    kinds: dict[str, Kind] = dict.fromkeys(data.id, "id")
    kinds |= _codes(serves) | dict(extra or {}) | feature_kinds(features)
    optional = ({*kinds, data.period} - needed) | {*features.optional, *lenient}
    return Request(kinds, frozenset(optional), data.period, data.year_starts)
