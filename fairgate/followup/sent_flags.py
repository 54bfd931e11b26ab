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
from fairgate.storage.casework_figures import Basis
from fairgate.storage.events import CasesScored, Entry
from fairgate.storage.run_counts import RunCounts, group_column

RANK = "@rank"
"""A flag's place on its list. Where none was kept, its place by score among its run's flags."""

_KNOWN_GROUPS = "@known groups"


class VersionFlags:
    """One version's flags. `terms` say which class an outcome belongs to; by default, the signed ones."""

    def __init__(self, version: ModelVersion, terms: Config | None = None, *, alone: bool = False) -> None:
        self.version = version
        self.versions = [version.number] if alone else [each.number for each in versions_of_model(version)]
        """Those whose runs are evidence. A new version number does not start the count again."""
        self.snapshot = version.snapshot
        self.terms = terms or signed_terms(version.signed_config, version.snapshot.config)
        self.attributes = list(version.signed_config.groups)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Each flag of each run: the columns of `flag_states`, FLAG, MARKED, RANK, OUTCOME and its groups.

        OUTCOME is the class that stands. It is blank for a flag that was not worked or had no response, and
        is the class without error once a finding has been overturned.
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
    def runs(self) -> Sequence[WorkedRun]:
        """The runs that kept their cases' groups and add something to the evidence, oldest first."""
        rows, lists = self._as_evidence(), self.snapshot.state.lists
        by_run = dict(list(rows.groupby(RUN)))
        runs = []
        for entry, run in self._scored:
            flags = by_run.get(entry.number, rows[:0])
            own = flags[~flags[COUNTED_ELSEWHERE]]
            if entry.number not in lists and not was_worked(own).any():
                continue
            if own.empty and len(flags) and not (flags[RESCORED_IN] == 0).any():
                continue  # It only repeats other lists.
            counts = run.counts and self.snapshot.files.get_record(run.counts, RunCounts)
            if counts and counts.cases.attributes:
                unnamed = (
                    flags[DAY][flags[RESTS].isna()] if flags[RESTS].isna().mean() > 0.5 else flags[DAY][:0]
                )
                months = frozenset(unnamed.drop_duplicates().dt.strftime("%Y-%m"))
                runs.append(WorkedRun(counts, flags, entry.number, entry.number in lists, months))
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
        return load_flags(
            self.snapshot, runs, extra=["rank", "probability", *map(group_column, self.attributes)]
        )

    @cached_property
    def _scored(self) -> list[tuple[Entry, CasesScored]]:
        return [
            (entry, entry.event)
            for entry in self.snapshot.state.entries
            if isinstance(entry.event, CasesScored) and entry.event.version in self.versions
        ]

    def _as_evidence(self) -> pd.DataFrame:
        """Add the columns of `WorkedRun.flags`. A case that several runs flagged is counted in one of them.

        That is a run whose flag stands, and among those the first that knew the most of the case's groups.
        So scoring a case again can add to what is known of it, but takes nothing away.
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
                PERSON: rows[RESTS].fillna("\t" + rows[KEY]),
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
