"""Identify the person or household that each case is about."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.codes import column_key, column_words
from fairgate.core.errors import DataError
from fairgate.intake.columns import Kind, Request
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
_PLACEHOLDER = (
    r"^(?:0[0 |-]*|(?:9[ |-]?){7,})$"
    r"|(?:^|\|)(?:unknown|not known|n/?a|none|null|tbc|x{3,}|[?-]+)(?:\||$)"
)
"""An id of only zeros or of seven or more nines, or one with a part that says "not known" in words."""
FEWEST_PEOPLE = 20
"""With no more values than this, a column such as `member_no` is a position within a household."""
_MAX_RECURRING_SHARE = 0.1
"""The share of rows that may belong to people with several rows. A random sample draws a few households
twice, and at this share that makes confidence intervals at most about 5% too narrow."""


def with_people(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Add the PERSON column, if `columns` names any."""
    return pd.concat([frame, person_ids(frame, columns).to_frame(PERSON)], axis=1) if columns else frame


def person_ids(frame: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Join the columns that identify a person. The id is blank if a part is, or if it is a placeholder.

    Strangers who share a placeholder would otherwise start each other's rests, and be erased together.
    """
    people = join_ids(frame.reindex(columns=list(columns)), columns)
    return people.mask(people.str.contains(_PLACEHOLDER, case=False, na=False))


def people_of(frame: pd.DataFrame) -> NDArray[np.object_] | None:
    """Return each case's person without leading zeros, or None if no case has one."""
    if PERSON not in frame or frame[PERSON].isna().all():
        return None
    return without_zeros(frame[PERSON]).to_numpy(object)


def named_like_a_person(names: Iterable[str], *, but: Collection[str] = ()) -> list[str]:
    """Return the column names that plainly identify a person or household, such as `household_id`."""
    excluded = set(map(column_key, but))
    words = {name: column_words(name) for name in names if column_key(name) not in excluded}
    return [
        name for name, own in words.items() if _PERSON_NAME.search(own) and not _NOT_THE_CLAIMANT.search(own)
    ]


def refuse_unnamed_people(
    columns: Sequence[str], request: Request, read: Callable[[Request], Iterable[pd.DataFrame]], section: str
) -> None:
    """Refuse audits in which people recur, when the config names no person column.

    `columns` are those named like a person's id. `read` reads the file again for a request that includes
    them. `section` is the config section that the error points to.
    """
    if not columns:
        return
    kinds: dict[str, Kind] = dict.fromkeys(columns, "id")
    wider = replace(
        request,
        kinds={**request.kinds, **kinds},
        optional=request.optional.union(columns),
        incidental=request.incidental.union(columns),
    )
    people = pd.concat(part.reindex(columns=list(columns)) for part in read(wider))
    for column in columns:
        times = without_zeros(person_ids(people, [column]).dropna()).value_counts()
        # The commonest value is left out, as it may only stand for "not known".
        recurring = int(times[times > 1].iloc[1:].sum())
        if len(times) > FEWEST_PEOPLE and recurring > _MAX_RECURRING_SHARE * len(people):
            raise DataError(
                f"'{column}' seems to identify people, and {times[times > 1].sum():,} of the {len(people):,} "
                "rows share theirs with another row. Counting those as different people could fail a fair "
                f"model. Set `{section}.person: {column}`, or list it with any column that it is numbered "
                f"within. If it does not identify people, set `{section}.not_person: {column}`."
            )


def is_national_number(name: str) -> bool:
    """Return whether a column is named like a national id, such as a social security number."""
    return re.search(_NATIONAL_NUMBER, column_words(name)) is not None


def unnamed_person_warning(column: str) -> str:
    return (
        f"'{column}' seems to identify people, but the config names no person. Someone who returns under a "
        f"new case id can then be sent to investigators again and again. Set `data.person: {column}`."
    )
