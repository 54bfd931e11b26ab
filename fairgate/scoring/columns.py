"""Which of a file's own columns reach the outputs, and under what names."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from fairgate.config import Config
from fairgate.config.codes import column_key
from fairgate.config.features import Features
from fairgate.intake.columns import Kind, Request, case_request
from fairgate.intake.read import PERIOD, ROW, YEAR
from fairgate.model.submitted import OUTSIDE_SCORE, RULE_NUMBER
from fairgate.scoring.reasons import REASON_COLUMNS
from fairgate.scoring.worklist import EXPECTED

_SCORE_COLUMNS = ("row", "flag", *REASON_COLUMNS, "problem", "control", "version")
_LIST_COLUMNS = ("rank", "probability", "must_work", "flagged_before", "last_flagged", "already_sent")
OWN_COLUMNS = (*_SCORE_COLUMNS, *_LIST_COLUMNS, OUTSIDE_SCORE, RULE_NUMBER)


@dataclass(frozen=True)
class CaseColumns:
    """The columns that say which case, and whose, a row is."""

    request: Request
    ids: tuple[str, ...]
    period: str
    shown: tuple[str, ...]
    """Passed through to the worklist and the control list."""
    person: tuple[str, ...]
    rests: tuple[str, ...]
    """The columns that identify who rests. They differ from `person` only if the config names both."""
    office: str | None
    """Kept with each flag, so that a later list can count it against that office's limit."""
    classes: tuple[str, ...]
    by_money: tuple[str, ...]

    @classmethod
    def of(cls, config: Config, features: Features, codes: Iterable[str] = ()) -> "CaseColumns":
        """`codes` are the columns of groups and places. Unless something else needs one, it has no faults."""
        data = config.data
        needed = case_request(data, config.serves, features).names
        spellings = {column_key(name): name for name in [*config.worklist.columns, *needed]}

        def respelled(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(spellings.get(column_key(name), name) for name in names))

        shown, person = respelled(config.worklist.columns), respelled(config.person)
        rests = respelled(config.worklist.person) or person
        extra: dict[str, Kind] = {name: "id" for name in (*shown, *person, *rests) if name not in needed}
        places = config.places(features)
        office = next((name for name in places if column_key(name) == column_key(config.office or "")), None)
        office = office or config.office or (places[0] if len(places) == 1 else None)
        wanted = [*codes, *filter(None, [office])]
        only_groups: dict[str, Kind] = {name: "code" for name in wanted if name not in (*needed, *extra)}
        request = case_request(data, config.serves, features, extra=extra | only_groups)
        banded = frozenset(each.column for each in config.groups.values() if each.bands)
        # Without the person, neither a rest nor an erasure could be honoured.
        optional = request.optional - {*respelled(data.person), office if config.office else None}
        return cls(
            request=replace(request, optional=optional, incidental=frozenset(only_groups), quantities=banded),
            ids=data.id,
            period=data.period,
            shown=tuple(name for name in shown if name not in (*data.id, data.period)),
            person=person,
            rests=rests,
            office=office,
            classes=tuple(config.classes),
            by_money=tuple(name for name, each in config.classes.items() if each.rank_by == "money"),
        )

    def id_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The id's columns as `--out` has them."""
        taken = [*_SCORE_COLUMNS, *(f"p_{name}" for name in self.classes)]
        taken += [f"expected_{name}" for name in self.by_money]
        return _out_of_the_way(frame[list(self.ids)].astype("str"), taken)

    def for_lists(self, frame: pd.DataFrame) -> pd.DataFrame:
        """What both lists say of a case: its id, period, passed-through columns and row."""
        columns = {name: frame[name].astype("str") for name in self.ids}
        columns.setdefault(self.period, period_texts(frame))
        for name in self.shown:
            columns[name] = frame[name] if frame[name].dtype.kind == "f" else frame[name].astype("str")
        taken = (*OWN_COLUMNS, EXPECTED) if self.by_money else OWN_COLUMNS
        listed = _out_of_the_way(pd.DataFrame(columns), taken)
        return listed.assign(row=frame[ROW])


def period_texts(frame: pd.DataFrame) -> pd.Series:
    """Each row's period as a date such as 2024-01-31, or as a year."""
    days: pd.Series = frame[PERIOD].dt.strftime("%Y-%m-%d").astype("str")
    return days.fillna(frame[YEAR].astype("Int64").astype("str"))


def _out_of_the_way(frame: pd.DataFrame, taken: Collection[str]) -> pd.DataFrame:
    """Put `input_` before any of the file's columns that has the name of one of Fairgate's."""
    own: Sequence[str] = list(frame.columns)
    names = []
    for name in own:
        free = name
        while free in taken or (free != name and free in own):
            free = f"input_{free}"
        names.append(free)
    return frame.set_axis(names, axis=1)
