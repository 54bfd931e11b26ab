"""Record the groups of scored cases, so that investigators' findings can be compared between groups.

No flag depends on a group, so a fault in the groups never stops a file.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairgate.config.codes import code_key
from fairgate.config.groups import UNKNOWN, Attribute
from fairgate.fairness.groups import RARE, assign_groups
from fairgate.gate.evidence import Evidence
from fairgate.gate.follow_up import CASES, FLAG, CellCounts
from fairgate.intake.read import YEAR
from fairgate.scoring.flags import ACTION
from fairgate.storage.run_counts import RunCounts, group_column

_UNRECOGNISED_SHARE = 0.05
"""A run warns if over this share of its cases have a code that the version's report does not know."""


@dataclass(frozen=True, repr=False)
class PartGroups:
    groups: pd.DataFrame
    """A column for each attribute, named by `group_column`."""
    unrecognised: dict[str, int]
    """By attribute, the cases whose code belongs to no group of the report."""


@dataclass(frozen=True)
class CaseGroups:
    """Assigns cases to the groups of a version's report."""

    attributes: Mapping[str, Attribute]
    labels: Mapping[str, tuple[str, ...]]

    @classmethod
    def of(cls, attributes: Mapping[str, Attribute], accepted: Evidence) -> "CaseGroups":
        audited = {table.name: table.labels for table in accepted.tables}
        labels = {
            name: tuple(dict.fromkeys([*attribute.labels, *audited.get(name, ()), RARE, UNKNOWN]))
            for name, attribute in attributes.items()
        }
        return cls(attributes, labels)

    def with_labels(self, groups: pd.DataFrame) -> "CaseGroups":
        """Return a copy that also has the groups of these cases which the report lacks."""
        labels = dict(self.labels)
        for name, column in groups.items():
            known = set(map(code_key, labels[str(name)]))
            labels[str(name)] += tuple(each for each in column.unique() if code_key(each) not in known)
        return CaseGroups(self.attributes, labels)

    def assign(self, frame: pd.DataFrame) -> PartGroups:
        """Assign each case its groups.

        A code that the config does not cover is `unknown`, and one that the audits never had is rare.
        """
        groups, unrecognised = {}, {}
        for name, attribute in self.attributes.items():
            labels = self.labels[name]
            places = {code_key(label): place for place, label in enumerate(labels)}
            of_case, own = _distinct_groups(frame, attribute)
            known = np.array([places.get(code_key(label), -1) if label else -1 for label in own], dtype=int)
            otherwise = np.array([labels.index(RARE if label else UNKNOWN) for label in own], dtype=int)
            codes = np.where(known < 0, otherwise, known).take(of_case)
            groups[group_column(name)] = pd.Categorical.from_codes(codes, dtype=_categories(labels))
            unrecognised[name] = int((known < 0).take(of_case).sum())
        return PartGroups(pd.DataFrame(groups, index=frame.index), unrecognised)


def _categories(labels: Sequence[str]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(list(labels), dtype="str"))


def _distinct_groups(frame: pd.DataFrame, attribute: Attribute) -> tuple[np.ndarray, list[str | None]]:
    """Return each case's position among the distinct codes and years, and the group of each of those."""
    column = frame[attribute.column] if attribute.column in frame else pd.Series(np.nan, frame.index)
    places, codes = pd.factorize(column, use_na_sentinel=False)
    distinct, years = pd.Series(codes), None
    if attribute.values_from:
        year_places, distinct_years = pd.factorize(frame[YEAR].fillna(np.inf))
        places = year_places * len(codes) + places
        distinct = pd.concat([distinct] * len(distinct_years)) if len(frame) else distinct
        years = np.repeat(distinct_years, len(codes))
    groups = assign_groups(distinct, attribute, years=years)
    return places, [None if pd.isna(label) else label for label in groups]


def count_cells(groups: pd.DataFrame) -> pd.DataFrame:
    """Count the cases in each combination of groups that occurs."""
    return groups.groupby(list(groups), observed=True).size().reset_index(name=CASES)


def run_counts(
    unflagged: pd.DataFrame,
    referrals: pd.DataFrame,
    attributes: Sequence[str],
    *,
    correct: str,
    must_work: float,
) -> RunCounts:
    """Count a run's cases. `unflagged` is from `count_cells`, and `referrals` has each flag with its ACTION.

    An attribute in which every case is `unknown` is left out.
    """
    names = {group_column(name): name for name in attributes}
    flags = referrals[[*names, "flag"]].rename(columns=names | {"flag": FLAG}).assign(**{CASES: 1})
    cases = pd.concat([unflagged.rename(columns=names).assign(**{FLAG: correct}), flags])
    given = [name for name in attributes if (cases[name] != UNKNOWN).any()]
    is_sent = referrals[ACTION] != "held_back"
    return RunCounts(
        cases=CellCounts.of(cases, given),
        sent=CellCounts.of(flags[is_sent], given),
        marked=CellCounts.of(flags[is_sent & referrals["must_work"]], given),
        must_work=must_work,
    )


def group_warnings(
    attributes: Mapping[str, Attribute], unrecognised: Mapping[str, int], cases: int
) -> Iterator[str]:
    """Warn of each attribute whose codes in this file seem to differ from those in the audits."""
    for name, count in unrecognised.items():
        if count > _UNRECOGNISED_SHARE * cases:
            yield (
                f"'{attributes[name].column}' has a code that belongs to no group of the version's report in "
                f"{count / cases:.0%} of cases. No flag depends on it, but their findings cannot be compared "
                f"by {name}. Translate the codes with `data.codes`, and score the file again."
            )
