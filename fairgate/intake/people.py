"""Whom each case is about."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from fairgate.config.codes import column_words
from fairgate.intake.read import PERSON, join_ids

_PERSON_NAME = re.compile(
    r"\b(?:household|hh|family|person|claimant|client|customer|recipient|beneficiary|applicant|member|citizen)"
    r" ?(?:id|identifier|key|ref|reference|no|nr|num|number)$|\b(?:ssn|nino|social security (?:no|number))$"
)


def with_people(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Add the PERSON column, if `columns` names any. It is blank where any of them is blank or absent."""
    if not columns:
        return frame
    return pd.concat([frame, join_ids(frame.reindex(columns=columns), columns).rename(PERSON)], axis=1)


def named_like_a_person(names: Iterable[str]) -> list[str]:
    """Return the column names that plainly identify a person or household, such as `household_id`."""
    return [name for name in names if _PERSON_NAME.search(column_words(name))]


def unnamed_person_warning(column: str) -> str:
    return (
        f"'{column}' seems to identify people, but the config names no person. Someone who returns under a "
        f"new case id can then be sent to investigators again and again. Set `data.person: {column}`."
    )
