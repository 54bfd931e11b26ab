"""One version's flags, joined to what investigators found."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from fairgate.config import Config
from fairgate.config.classes import correct_class
from fairgate.config.groups import UNKNOWN
from fairgate.followup.basis import (
    COUNTED_ELSEWHERE,
    MARKED,
    RESCORED_IN,
    SENT,
    WITHDRAWN,
    WorkedRun,
    choose_basis,
    tested_classes,
)
from fairgate.followup.outcomes import with_outcomes
from fairgate.followup.samples import versions_of_model
from fairgate.gate.follow_up import FLAG, OUTCOME
from fairgate.intake.read import ID, PERSON
from fairgate.promotion.terms import signed_terms
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.flags import (
    ACTION,
    APPEAL,
    CASE_KEY,
    CLOSED_AS,
    CODE,
    DAY,
    KEY,
    REPLACED,
    RESTS,
    RUN,
    STATE,
    WITHDRAWN_IN,
    WORKED,
    DistinctSpellings,
    FlagRecords,
    flag_states,
    load_flags,
    was_worked,
)
from fairgate.scoring.worklist import OFFICE
from fairgate.storage.casework_figures import Basis
from fairgate.storage.events import CasesScored, Entry
from fairgate.storage.run_counts import RunCounts, group_column

RANK = "@rank"
"""A flag's position on its list or, if none was stored, its position by score among its run's flags."""

_KNOWN_GROUPS = "@known groups"


def unnamed_months(flags: pd.DataFrame) -> frozenset[str]:
    """Return the months of flags that mostly name no person. Their people are assumed to return monthly."""
    unnamed = flags[RESTS].isna()
    days = flags[DAY][unnamed].dropna().unique() if unnamed.mean() > 0.5 else []
    return frozenset(f"{day:%Y-%m}" for day in days)


class VersionFlags:
    """One version's flags. `terms` map outcomes to classes, and default to the signed config."""

    def __init__(self, version: ModelVersion, terms: Config | None = None, *, alone: bool = False) -> None:
        self.version = version
        self.versions = [version.number] if alone else [each.number for each in versions_of_model(version)]
        """The versions whose runs are evidence. The same model keeps its evidence under a new number."""
        self.snapshot = version.snapshot
        self.terms = terms or signed_terms(version.signed_config, version.snapshot.config)
        self.attributes = list(version.signed_config.groups)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """A row for each flag of each run: the columns of `flag_states`, FLAG, MARKED, RANK, OUTCOME and
        groups.

        OUTCOME is the class after any appeal. It is blank for a flag that was not worked or had no response.
        PERSON is the case's own key if no person is named.
        """
        states = flag_states(self._loaded[0])
        own = states[states[RUN].isin([entry.number for entry, _ in self._scored])].dropna(subset=ID)
        own = own.rename(columns={"flag": FLAG, "must_work": MARKED}).reset_index(drop=True)
        # Runs of files that lacked an attribute, and older runs, kept no group.
        groups = own.reindex(columns=list(map(group_column, self.attributes))).astype("str").fillna(UNKNOWN)
        groups.columns = pd.Index(self.attributes)
        outcomes = with_outcomes(own[own[CODE].notna() & own[CLOSED_AS].isna()], self.terms)[OUTCOME]
        outcomes = outcomes.reindex(own.index)
        outcomes[own[APPEAL] == "overturned"] = correct_class(self.terms.classes)
        order = own.reindex(columns=["rank", "probability"]).astype(float)
        by_score = order["probability"].groupby([own[RUN], own[FLAG]]).rank(ascending=False)
        own[RANK] = order["rank"].fillna(by_score)
        own[PERSON] = own[RESTS].fillna("\t" + own[KEY])
        columns = [name for name in own if str(name).startswith("@")]
        return (
            own[columns]
            .join(groups)
            .assign(**{OUTCOME: outcomes, _KNOWN_GROUPS: (groups != UNKNOWN).sum(axis=1)})
        )

    @cached_property
    def own_runs(self) -> set[int]:
        """The ledger entries of the runs under this version's own number."""
        return {entry.number for entry, run in self._scored if run.version == self.version.number}

    @cached_property
    def sent(self) -> pd.DataFrame:
        """A row for each case that is with investigators, or that they have closed."""
        rows = self.rows[
            self.rows[STATE].isin(["sent", "not_worked", *WORKED]) & self.rows[RUN].isin(self.own_runs)
        ]
        return rows.sort_values([_KNOWN_GROUPS, RUN]).drop_duplicates(CASE_KEY, keep="last")

    @cached_property
    def counts(self) -> dict[int, RunCounts]:
        """The counts of each run that stored any, by its ledger entry."""
        files = self.snapshot.files
        return {
            entry.number: files.get_record(run.counts, RunCounts) for entry, run in self._scored if run.counts
        }

    @cached_property
    def runs(self) -> Sequence[WorkedRun]:
        """The runs that stored their cases' groups and add to the evidence, oldest first."""
        rows, lists = self._as_evidence(), self.snapshot.state.lists
        by_run = dict(list(rows.groupby(RUN)))
        runs = []
        for entry, _ in self._scored:
            flags = by_run.get(entry.number, rows[:0])
            is_listed, counts_here = entry.number in lists, ~flags[COUNTED_ELSEWHERE]
            if not is_listed and not (was_worked(flags) & counts_here).any():
                continue
            if len(flags) and not counts_here.any() and not (flags[RESCORED_IN] == 0).any():
                continue  # It only repeats other lists.
            counts = self.counts.get(entry.number)
            if counts and counts.cases.attributes:
                runs.append(WorkedRun(counts, flags, entry.number, is_listed, unnamed_months(flags)))
        return runs

    @cached_property
    def basis(self) -> Basis | None:
        return choose_basis(self.runs, tested_classes(self.version.policy))

    @property
    def twins(self) -> DistinctSpellings:
        return self._loaded[1]

    @cached_property
    def _loaded(self) -> tuple[FlagRecords, DistinctSpellings]:
        # Another version's list can withdraw this one's flags, but only a later one.
        first = self._scored[0][0].number if self._scored else len(self.snapshot.state.entries)
        runs = [entry for entry in self.snapshot.state.runs if entry.number >= first]
        extra = ["rank", "probability", OFFICE, *map(group_column, self.attributes)]
        return load_flags(self.snapshot, runs, extra=extra)

    @cached_property
    def _scored(self) -> list[tuple[Entry, CasesScored]]:
        return [
            (entry, entry.event)
            for entry in self.snapshot.state.entries
            if isinstance(entry.event, CasesScored) and entry.event.version in self.versions
        ]

    def _as_evidence(self) -> pd.DataFrame:
        """Add the columns of `WorkedRun.flags`. A case that several runs flagged is counted in only one.

        That is a run whose flag is still valid, and among those the first that knew the most of the case's
        groups. So scoring a case again can add information, but never removes any.
        """
        rows = self.rows
        rescored_in = self._rescored_in()
        replaced = rescored_in == 0
        order = pd.DataFrame(
            {
                "replaced": replaced,
                "lapsed": ~was_worked(rows) & (rows[WITHDRAWN_IN].notna() | (rows[STATE] == "flagged")),
                "held back": rows[ACTION].isin(["held_back", "over_limit"]),
                "groups": -rows[_KNOWN_GROUPS],
                "run": rows[RUN],
            }
        )
        is_repeat = rows.loc[order.sort_values(list(order.columns)).index].duplicated(CASE_KEY)
        return rows.assign(
            **{
                SENT: rows[ACTION] != "held_back",
                WITHDRAWN: rows[WITHDRAWN_IN].notna() & ~replaced,
                COUNTED_ELSEWHERE: replaced | is_repeat,
                RESCORED_IN: rescored_in,
            }
        )

    def _rescored_in(self) -> pd.Series:
        """Return each flag's RESCORED_IN."""
        rescored = self._loaded[0].rescored
        rescored = rescored[rescored[RUN].isin([entry.number for entry, _ in self._scored])]
        pairs = self.rows[[*CASE_KEY, RUN]].reset_index(names="place")
        pairs = pairs.merge(rescored, on=CASE_KEY, suffixes=(" first", ""))
        pairs = pairs[pairs[RUN] > pairs[f"{RUN} first"]]
        return pairs[RUN].mask(pairs[REPLACED], 0).groupby(pairs["place"]).min().reindex(self.rows.index)
