"""Whom each case is about."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.codes import column_words
from fairgate.intake.ids import without_zeros
from fairgate.intake.read import PERSON, join_ids

_WHO = (
    r"(?:household|hh|family|person|claimant|client|customer|recipient|beneficiary|applicant|member|citizen)"
)
_NATIONAL_NUMBER = r"\b(?:ssn|nino|social security (?:no|number))"
_PERSON_NAME = re.compile(
    rf"(?:\b{_WHO} ?(?:id|identifier|uuid|guid|key|ref|reference|no|nr|num|number)|^id {_WHO}"
    rf"|{_NATIONAL_NUMBER})(?: hash| hashed)?$"
)
_NOT_THE_CLAIMANT = re.compile(
    r"\b(?:staff|worker|caseworker|officer|auditor|reviewer|contact|employer|spouse|partner"
    r"|has|is|valid|verified|missing)\b"
)
"""Words that make a column someone else's id (`spouse_ssn`), or a fact about an id (`has_ssn`)."""


def with_people(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Add the PERSON column, if `columns` names any. It is blank where any of them is blank or absent."""
    if not columns:
        return frame
    people = join_ids(frame.reindex(columns=list(columns)), columns)
    return pd.concat([frame, people.to_frame(PERSON)], axis=1)


def people_of(frame: pd.DataFrame) -> NDArray[np.object_] | None:
    """Return each case's person as it is matched between files, or None if no case has one."""
    if PERSON not in frame or frame[PERSON].isna().all():
        return None
    return without_zeros(frame[PERSON]).to_numpy(object)


def named_like_a_person(names: Iterable[str]) -> list[str]:
    """Return the column names that plainly identify a person or household, such as `household_id`."""
    words = {name: column_words(name) for name in names}
    return [
        name for name, own in words.items() if _PERSON_NAME.search(own) and not _NOT_THE_CLAIMANT.search(own)
    ]


def is_national_number(name: str) -> bool:
    """Whether a column is named like a number that identifies someone outside the agency too."""
    return re.search(_NATIONAL_NUMBER, column_words(name)) is not None


def unnamed_person_warning(column: str) -> str:
    return (
        f"'{column}' seems to identify people, but the config names no person. Someone who returns under a "
        f"new case id can then be sent to investigators again and again. Set `data.person: {column}`."
    )
