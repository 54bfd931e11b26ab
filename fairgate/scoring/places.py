"""The columns by which a caseload may be split into files, such as the state or the office."""

import re

import pandas as pd

from fairgate.config import Config
from fairgate.config.codes import column_key
from fairgate.config.features import Features
from fairgate.intake.codes import as_codes

_PLACE = re.compile(
    r"\b(agency|area|beat|borough|branch|center|centre|city|council|country|county|district|division|fips|"
    r"jurisdiction|local|locality|location|municipality|office|parish|postcode|precinct|province|region|"
    r"sector|site|state|territory|town|ward|zip|zone)(cd|cod|code|fips|id|name|no)?\b"
)


def place_columns(config: Config, features: Features) -> list[str]:
    """The columns of `serves`, and those of `scoring.split_by` or else the categories named like a place."""
    if config.scoring.split_by is None:
        coded = [*features.categorical, *(features.rules.match if features.rules else ())]
        chosen = [column for column in coded if _PLACE.search(_words(column))]
    else:
        listed = set(map(column_key, config.scoring.split_by))
        chosen = [column for column in features.columns if column_key(column) in listed]
    return list(dict.fromkeys([*config.serves, *chosen]))


def place_codes(column: pd.Series) -> pd.Series:
    """Each row's place, whatever its letter case."""
    return as_codes(column).astype("str").str.lower()


def _words(name: str) -> str:
    """Split a name such as `homeState_2` into words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", name).lower()
