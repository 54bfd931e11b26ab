"""Guess the type and role of each column of some audit files, from its name and values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fairgate.config.codes import column_key, column_words
from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.intake.arrow import to_arrow
from fairgate.intake.columns import Request
from fairgate.intake.dates import Dates, find_date_order, to_dates, years_of
from fairgate.intake.numbers import find_decimal_mark, to_numbers
from fairgate.intake.people import FEWEST_PEOPLE, is_national_number, named_like_a_person
from fairgate.intake.read import ROW, concat_columns, concat_frames, read_chunks
from fairgate.intake.sources import file_name

_ROWS_A_FILE = 100_000
_BLANK_MARKS = ("?", "-", ".")
_NAMES = {
    "outcome": r"\b(?:outcome|finding|status|result|resolution|target|label|error type)\b",
    "period": r"\b(?:period|yrmonth|key week|date|month|week|year|fy)\b",
    "id": r"\b(?:id|case|claim|number|no|key|ref)\b|no$",
    "weight": r"\bweight\b|wgt\b",
    "amount": r"^(?:amount|amterr)$|\b(?:err|error|overpa\w+|underpa\w+) (?:amount|amt|dollars)\b"
    r"|\b(?:amount|amt|dollars) (?:in |of )?(?:err|error|overpaid)\b",
}
_PERIOD_HINTS = (
    "period",
    "yrmonth",
    "key week",
    "review",
    "audit",
    "sample",
    "report",
    "year",
    "month",
    "week",
    "date",
)
_PROTECTED = {
    "sex": r"\b(?:sex|gender)\b",
    "race": r"\b(?:race|raceth)\b",
    "age": r"\bage\b|elder",
    "ethnicity": r"\b(?:ethnic\w*|hispanic)\b",
    "citizenship": r"\b(?:citizen\w*|ctzn|nationality|country of birth)\b|noncit",
    "disability": r"\b(?:disab\w*|(?:fs)?n?dis(?:ca)?)\b",
    "religion": r"\breligion\b",
}
_COMPARED = ("sex", "race", "ethnicity", "age")
_PROTECTED_REASON = "protected attributes"
_PERSONAL = r"\b(?:name|surname|ssn|address|phone|email|dob|birth ?date|date of birth)\b"
_PERSONAL_REASON = "they may identify a person"
_PLAIN_ID = r"(?:id|no|number|key|ref|^case|^claim)$"
_CODED = r"\b(?:code|recode|state|type|county|zip|region|method|reason)\b"


@dataclass(repr=False)
class Guess:
    """The guessed types and roles of the columns."""

    frame: pd.DataFrame
    """The columns that every file has, as codes."""
    missing: list[str]
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """Columns by the reason why they are not features."""
    roles: dict[str, list[str]] = field(default_factory=dict)
    """The candidates for each role, likeliest first."""
    groups: dict[str, str] = field(default_factory=dict)
    numbers: dict[str, np.ndarray] = field(default_factory=dict)
    dates: dict[str, Dates] = field(default_factory=dict)
    numeric: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    year_starts: int = 1

    @property
    def years(self) -> np.ndarray:
        return years_of(self.dates[self.roles["period"][0]], self.year_starts)

    @property
    def outcomes(self) -> pd.Series:
        return self.frame[self.roles["outcome"][0]]

    @property
    def protected(self) -> list[str]:
        return self.left_out.get(_PROTECTED_REASON, [])

    def leave_out(self, name: str, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(name)


@dataclass(frozen=True, repr=False)
class Sample:
    """A sample of each file's rows, as codes, with one spelling for each column name."""

    frames: list[pd.DataFrame]
    spelling: dict[str, str]
    """Column names by their `column_key`."""

    @property
    def shared(self) -> list[str]:
        """The columns that every file has."""
        return [str(name) for name in self.frames[0] if all(name in frame for frame in self.frames)]


def sample_files(sources: Sequence[str], reading: Reading) -> Sample:
    frames = [_sample(source, reading) for source in sources]
    spelling = {column_key(str(name)): str(name) for frame in reversed(frames) for name in frame}
    return Sample(
        [frame.rename(columns=lambda name: spelling[column_key(name)]) for frame in frames], spelling
    )


def guess_columns(sample: Sample, reading: Reading, chosen: dict[str, str]) -> Guess:
    """Guess each column's type and role. `chosen` has the columns that the user has named, by role."""
    frames, spelling, shared = sample.frames, sample.spelling, sample.shared
    frame = concat_frames([each[shared] for each in frames])
    marks = [
        mark for mark in _BLANK_MARKS if any(mark in column.cat.categories for _, column in frame.items())
    ]
    frame = pd.DataFrame({name: _without_codes(column, marks) for name, column in frame.items()})
    guess = Guess(frame, marks)
    _find_people(guess, sample)
    for name in spelling.values():
        if name not in shared and name not in guess.roles["person"]:
            guess.leave_out(name, "not in every file")
    _type_columns(guess, reading)
    _find_roles(guess, {role: spelling.get(column_key(name), name) for role, name in chosen.items()})
    _find_groups(guess)
    files = np.repeat(np.arange(len(frames)), [len(each) for each in frames])
    _find_features(guess, frame.isna().groupby(files).mean().max())
    if not (guess.numeric or guess.categorical):
        raise DataError(
            "No column could be a feature. Give files that also have facts which are known before the audit."
        )
    return guess


def _sample(source: str, reading: Reading) -> pd.DataFrame:
    parts: list[pd.DataFrame] = []
    try:
        for table in read_chunks(source, Request(everything=True), reading):
            # Every part gives some rows, since files are often sorted by year.
            step = 1 + sum(map(len, parts)) // _ROWS_A_FILE
            parts.append(table.frame.drop(columns=ROW).iloc[::step])
    except DataError as error:
        raise DataError(f"{file_name(source)} cannot be read. {error}") from None
    return concat_frames(parts)


def _without_codes(column: pd.Series, codes: list[str]) -> pd.Series:
    return column.cat.remove_categories(column.cat.categories.intersection(codes))


def _type_columns(guess: Guess, reading: Reading) -> None:
    """Read as numbers, or as dates, each column in which nearly every value is one."""
    levels = {str(name): to_arrow(pd.Series(column.cat.categories)) for name, column in guess.frame.items()}
    mark = reading.decimal or find_decimal_mark(levels, point_by_default=True) or "point"
    for name, texts in levels.items():
        column = guess.frame[name]
        codes = column.cat.codes.to_numpy()
        filled = max(column.count(), 1)
        numbers, unreadable = to_numbers(texts, mark=mark)
        zero_padded = column.cat.categories.str.match(r"0\d").any()
        if np.append(unreadable, False)[codes].sum() / filled < 0.005 and not zero_padded:
            guess.numbers[name] = np.append(numbers, np.nan)[codes]
        if name in guess.numbers and not _named_like("period", name):
            continue
        first_values = pd.Categorical(column.dropna()[:20])
        if to_dates(first_values, "day-first").unreadable.all():
            continue
        values = pd.Categorical(column)
        dates = to_dates(values, reading.date_order or find_date_order({name: values}))
        if dates.unreadable.sum() / filled < 0.02:
            guess.dates[name] = dates


def _named_like(role: str, name: str) -> bool:
    return re.search(_NAMES[role], column_words(name)) is not None


def _find_people(guess: Guess, sample: Sample) -> None:
    """Find the columns that could be `data.person`, likeliest first.

    Their values need not repeat: a random sample rarely audits a household twice, though it claims monthly.
    They need not be in every file either, since audits may lack the person.
    """
    people: dict[str, int] = {}
    for name in named_like_a_person(sample.spelling.values()):
        column = concat_columns([frame[name] for frame in sample.frames if name in frame])
        column = _without_codes(column, list(_BLANK_MARKS))
        # With only a few values, `member_no` is a position within a household.
        if column.nunique() <= min(FEWEST_PEOPLE, column.count() / 2):
            continue
        if column.notna().mean() > 0.5:
            people[name] = column.nunique()
        elif name in guess.frame:
            guess.leave_out(name, _PERSONAL_REASON)
    # The column is stored, so the agency's own number is better than a national one. Then a household is
    # better than its members, as an investigation of one of them concerns them all.
    guess.roles["person"] = sorted(people, key=lambda name: (is_national_number(name), people[name]))


def _find_roles(guess: Guess, chosen: dict[str, str]) -> None:
    """Find the candidates for the period, the outcome, the id, the weight and the amount in error."""
    frame = guess.frame
    filled = [str(name) for name, column in frame.items() if column.notna().mean() > 0.98]

    periods = sorted((name for name in filled if name in guess.dates), key=_period_rank)
    guess.roles["period"] = _choose_required("period", chosen, periods, allowed=list(guess.dates))
    period = guess.dates[guess.roles["period"][0]]
    guess.year_starts = min(range(1, 13), key=lambda month: pd.Series(years_of(period, month)).nunique())

    few_valued = [name for name in filled if 2 <= frame[name].nunique() <= 12 and name not in guess.dates]
    outcomes = [name for name in few_valued if re.fullmatch(_NAMES["outcome"], column_words(name))]
    outcomes += [name for name in few_valued if _named_like("outcome", name)]
    outcomes += [name for name in few_valued if name == frame.columns[-1]]
    allowed = [str(name) for name in frame if frame[name].nunique() <= 50]
    guess.roles["outcome"] = _choose_required("outcome", chosen, outcomes, allowed=allowed)

    guess.roles["id"] = _id_candidates(guess, filled)
    guess.roles["weight"] = [
        name for name in filled if _named_like("weight", name) and _is_positive(guess, name)
    ]
    amounts = [name for name in guess.numbers if _named_like("amount", name) and _is_mostly_none(guess, name)]
    # A numbered column, such as AMOUNT1, holds one finding's part of the error.
    guess.roles["amount"] = sorted(amounts, key=lambda name: name[-1].isdigit())


def _id_candidates(guess: Guess, filled: Sequence[str]) -> list[str]:
    """Find the columns that could identify a case. A person's id counts only if cases have no other."""
    people = [name for name in guess.roles["person"] if name in filled]
    others = [name for name in filled if name not in people and _named_like("id", name)]
    others = [name for name in others if _is_unique(guess, name)]
    # A column such as `claim_total` can be unique by chance.
    if any(re.search(_PLAIN_ID, column_words(name)) for name in others):
        return others
    return [*(name for name in people if _is_unique(guess, name)), *others]


def _choose_required(
    role: str, chosen: dict[str, str], candidates: Sequence[str], *, allowed: Sequence[str]
) -> list[str]:
    """Return the user's choice for a required role, or else the candidates. Raise if there is neither."""
    if role in chosen:
        if chosen[role] not in allowed:
            raise DataError(
                f"'{chosen[role]}' is not a column of every file that could be the {role}. Check --{role}."
            )
        return [chosen[role]]
    if not candidates:
        raise DataError(f"No column looks like the {role}. Name it with --{role}.")
    return list(dict.fromkeys(candidates))


def _period_rank(name: str) -> int:
    return next(
        (rank for rank, hint in enumerate(_PERIOD_HINTS) if hint in column_words(name)), len(_PERIOD_HINTS)
    )


def _is_unique(guess: Guess, name: str) -> bool:
    """Return whether a column's values almost never repeat within a year."""
    return bool(pd.MultiIndex.from_arrays([guess.years, guess.frame[name]]).duplicated().mean() < 0.02)


def _is_positive(guess: Guess, name: str) -> bool:
    return name in guess.numbers and bool(np.nanmin(guess.numbers[name]) > 0)


def _is_mostly_none(guess: Guess, name: str) -> bool:
    """Return whether a column is zero or blank for nearly all cases of some outcome, like an error amount."""
    has_money = pd.Series(np.nan_to_num(guess.numbers[name]) != 0)
    return bool(has_money.any() and has_money.groupby(guess.outcomes, observed=True).mean().min() < 0.05)


def _find_groups(guess: Guess) -> None:
    """Keep protected attributes out of the features, and propose sex, race, ethnicity and age as groups."""
    for attribute, pattern in _PROTECTED.items():
        for name in guess.frame.columns:
            if name in guess.roles["person"] or not re.search(pattern, column_words(name)):
                continue
            if name not in guess.protected:
                guess.leave_out(name, _PROTECTED_REASON)
            column = guess.frame[name]
            banded = attribute == "age" and name in guess.numbers
            usable = column.notna().mean() > 0.5 and (banded or column.nunique() <= 40)
            if attribute in _COMPARED and usable and name not in guess.groups.values():
                guess.groups.setdefault(attribute, name)


def _find_features(guess: Guess, max_blank: pd.Series) -> None:
    """Classify the remaining columns. `max_blank` is each column's highest share of blanks in any file."""
    taken = {guess.roles["period"][0], guess.roles["outcome"][0], *guess.roles["id"], *guess.roles["weight"]}
    taken.update(guess.roles["person"], guess.roles["amount"], *guess.left_out.values())
    for name in (str(name) for name in guess.frame if name not in taken):
        column = guess.frame[name]
        distinct = column.nunique()
        if re.search(_PERSONAL, column_words(name)):
            guess.leave_out(name, _PERSONAL_REASON)
        elif max_blank[name] > 0.95:
            guess.leave_out(name, "nearly always blank in some file")
        elif distinct < 2:
            guess.leave_out(name, "only one value")
        elif name in guess.dates:
            guess.leave_out(name, "dates; list one under `dates` if it is known before the audit")
        elif name in guess.numbers and not (re.search(_CODED, column_words(name)) and distinct <= 300):
            guess.numeric.append(name)
        elif distinct > min(1000, max(50, column.count() / 5)):
            guess.leave_out(name, "too many different values")
        else:
            guess.categorical.append(name)
