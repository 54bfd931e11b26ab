"""The flags that scoring has kept, joined to what investigators found."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import pandas as pd

from fairgate.config import Config
from fairgate.config.groups import UNKNOWN
from fairgate.followup.basis import MARKED, RESCORED, SENT, WorkedRun, choose_basis, tested_classes
from fairgate.followup.matching import CASE
from fairgate.followup.outcomes import CODE, findings_of, latest_results, with_outcomes
from fairgate.gate.follow_up import FLAG
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.promotion.terms import signed_terms
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.referrals import DAY, PERSON, earlier_flags
from fairgate.storage.casework import RunCounts, group_column
from fairgate.storage.casework_figures import Basis
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Entry
from fairgate.storage.snapshot import Snapshot

_RUN = "@run"
"""The number of the run's ledger entry."""
_KINDS = {ID: "str", YEAR: "float", PERIOD: "datetime64[s]"}


def sent_cases(snapshot: Snapshot) -> pd.DataFrame:
    """The CASE columns and the `version` of every flag that was sent, as far as purges have left them."""
    runs = [each[each["sent"]] for each in earlier_flags(snapshot, snapshot.state.entries) if ID in each]
    cases = pd.concat(runs or [pd.DataFrame(columns=[*CASE, "version"])], ignore_index=True)
    return cases[[*CASE, "version"]].astype(_KINDS)


class VersionFlags:
    """One version's flags. `terms` say which class an outcome belongs to; by default, the signed ones."""

    def __init__(self, version: ModelVersion, terms: Config | None = None) -> None:
        self.version = version
        self.snapshot = version.snapshot
        self.terms = terms or signed_terms(version.signed_config, version.snapshot.config)
        self.attributes = list(version.signed_config.groups)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Each flag: the CASE columns, DAY, those of `WorkedRun.flags`, and its result's CODE and AMOUNT."""
        frames = [frame for entry, _ in self._scored for frame in self._flags_of(entry)]
        columns = [*CASE, _RUN, DAY, PERSON, FLAG, SENT, MARKED, *self.attributes]
        flags = pd.concat(frames or [pd.DataFrame(columns=columns)], ignore_index=True)[columns]
        flags = flags.astype(_KINDS | {DAY: "datetime64[s]", FLAG: "str", SENT: "bool", MARKED: "bool"})
        results = latest_results(self.snapshot, findings_of(self.snapshot, None))
        results = with_outcomes(results.merge(flags[CASE].drop_duplicates(), on=CASE), self.terms)
        return flags.assign(**{RESCORED: self._were_rescored(flags)}).merge(results, on=CASE, how="left")

    @cached_property
    def sent(self) -> pd.DataFrame:
        """A row for each case that was sent. A flag that a later run took back stays if it was worked."""
        rows = self.rows[self.rows[SENT] & (~self.rows[RESCORED] | self.rows[CODE].notna())]
        return rows.drop_duplicates(CASE, keep="last")

    @cached_property
    def runs(self) -> Sequence[WorkedRun]:
        """Those that kept their cases' groups, oldest first."""
        by_run = dict(list(self.rows.groupby(_RUN)))
        counted = (
            (entry.number, self.snapshot.files.get_record(run.counts, RunCounts))
            for entry, run in self._scored
            if run.counts
        )
        return [
            WorkedRun(counts, by_run.get(number, self.rows[:0]))
            for number, counts in counted
            if counts.cases.attributes
        ]

    @cached_property
    def basis(self) -> Basis | None:
        return choose_basis(self.runs, tested_classes(self.version.policy))

    @cached_property
    def _scored(self) -> list[tuple[Entry, Scored]]:
        return [
            (entry, entry.event)
            for entry in self.snapshot.state.entries
            if isinstance(entry.event, Scored) and entry.event.version == self.version.number
        ]

    def _flags_of(self, entry: Entry) -> Iterator[pd.DataFrame]:
        """Older runs kept neither groups nor marks."""
        groups = {group_column(name): name for name in self.attributes}
        for kept in earlier_flags(self.snapshot, [entry], [*groups, "must_work"]):
            if ID in kept:
                flags = kept.rename(columns=groups | {"flag": FLAG, "sent": SENT, "must_work": MARKED})
                labels = {
                    name: flags[name].astype("str") if name in flags else UNKNOWN for name in groups.values()
                }
                yield flags.assign(**labels, **{_RUN: entry.number, MARKED: flags.get(MARKED, False)})

    def _were_rescored(self, flags: pd.DataFrame) -> pd.Series:
        lists = [
            rows.astype(_KINDS).assign(again=entry.number)
            for entry, run in self._scored
            if (rows := self.snapshot.rows(run.rescored)) is not None
        ]
        if not lists:
            return pd.Series(False, flags.index)
        last = pd.concat(lists).drop_duplicates(CASE, keep="last")
        return flags[CASE].merge(last, on=CASE, how="left")["again"] > flags[_RUN]
