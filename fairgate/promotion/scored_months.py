"""Combine later audits with the counts of the files that the model scored in the same months."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.evaluation.predictions import FlaggedAudits
from fairgate.fairness.design_effects import cases_per_person
from fairgate.gate.evidence import Evidence
from fairgate.gate.follow_up import CASES, FLAG, CellCounts, with_caseload
from fairgate.intake.ids import without_zeros
from fairgate.intake.read import ID, PERIOD, PERSON
from fairgate.storage.events import CasesScored
from fairgate.storage.run_counts import RunCounts
from fairgate.storage.workspace import Snapshot


@dataclass(frozen=True, repr=False)
class _ScoredFile:
    counts: CellCounts
    flags: pd.DataFrame
    """ID, PERSON and PERIOD of each flag."""

    @property
    def months(self) -> set[np.datetime64]:
        return set(self.flags[PERIOD].to_numpy("datetime64[M]"))


def count_by_period(snapshot: Snapshot, versions: Collection[int], audits: FlaggedAudits) -> list[Evidence]:
    """Return the evidence for the months that these versions scored, and then for the other audits.

    A scored file is used only if it has every attribute, and each of its months has audits.
    """
    months = audits.cases.periods.astype("datetime64[M]")
    attributes, audited = set(audits.cases.groups), set(months[~np.isnat(months)])
    files = [
        each
        for each in _standing_files(snapshot, versions)
        if each.months <= audited and attributes <= set(each.counts.attributes)
    ]
    covered = np.isin(months, list({month for each in files for month in each.months})) if files else None
    scored = sum(each.counts.cases for each in files)
    if covered is None or scored <= covered.sum():
        return [audits.count()]
    caseload = pd.concat([each.counts.to_frame() for each in files], ignore_index=True)
    if not caseload[FLAG].isin(list(audits.config.classes)).all():
        return [audits.count()]
    # The audits were most likely drawn from these very files, and must not count twice.
    caseload[CASES] *= 1 - covered.sum() / scored
    flags = pd.concat([each.flags for each in files], ignore_index=True)
    repeats = _repeats(flags)
    evidence = with_caseload(_count_part(audits, covered), caseload, repeats=repeats)
    if not audits.cases.name_people:
        evidence = evidence.drawn_from(max(scored, audits.cases.weights[covered].sum()), repeats)
    return [evidence] if covered.all() else [evidence, _count_part(audits, ~covered)]


def _count_part(audits: FlaggedAudits, among: NDArray[np.bool_]) -> Evidence:
    """Count some of the audits, with their weights on the same scale as those of the others."""
    evidence, weights = audits.take(among).count(), audits.cases.weights
    scale = weights[among].mean() / weights.mean()
    everyone, *tables = (
        table.model_copy(update={"audited": (np.asarray(table.audited) * [1, scale, scale**2]).tolist()})
        for table in (evidence.everyone, *evidence.tables)
    )
    return evidence.model_copy(update={"everyone": everyone, "tables": tuple(tables)})


def _standing_files(snapshot: Snapshot, versions: Collection[int]) -> list[_ScoredFile]:
    """Return the scored files whose lists were not withdrawn, and were not mostly scored again."""
    state, files = snapshot.state, []
    rescored = pd.MultiIndex.from_arrays([[], []])
    for entry in reversed(state.runs):
        run = entry.event
        if not (isinstance(run, CasesScored) and run.version in versions and run.counts):
            continue
        if entry.number not in state.lists or state.lists[entry.number] in state.withdrawn_lists:
            continue
        flags = snapshot.rows(run.referrals, [ID, PERSON, PERIOD])
        usable = flags is not None and ID in flags and len(flags) and flags[PERIOD].notna().all()
        if flags is not None and usable and _cases(flags).isin(rescored).mean() <= 0.5:
            counts = snapshot.files.get_record(run.counts, RunCounts).cases
            files.append(_ScoredFile(counts, flags.reindex(columns=[ID, PERSON, PERIOD])))
        if (again := snapshot.rows(run.rescored, [ID, PERIOD])) is not None:
            rescored = rescored.append(_cases(again))
    return files


def _cases(rows: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([without_zeros(rows[ID]), rows[PERIOD]])


def _repeats(flags: pd.DataFrame) -> float:
    """Return the design effect of the flag rates. Unidentified people are assumed to return every month."""
    people = without_zeros(flags[PERSON].astype("str").fillna(flags[ID]))
    months = flags[PERIOD][flags[PERSON].isna()].dt.to_period("M").nunique()
    return max(cases_per_person(people), months)
