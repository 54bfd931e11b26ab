"""Stored audits read by a config other than the one that they were ingested under.

What that config cannot read is left out and reported, so that one odd batch or code does not keep a model
from meeting all the rest.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.cases import Cases
from fairgate.audits.stored import MissingColumns, StoredAudits
from fairgate.config import Config
from fairgate.config.groups import Attribute
from fairgate.fairness.groups import assign_groups
from fairgate.intake.prepare import class_positions, group_frame
from fairgate.intake.read import YEAR
from fairgate.intake.recipe import Recipe, as_numbers
from fairgate.storage.events import BatchStored
from fairgate.storage.workspace import Snapshot


@dataclass(frozen=True, repr=False)
class ReadableAudits:
    cases: Cases | None
    """None where no finished random audit could be read."""
    batches: Sequence[BatchStored]
    left_out: Sequence[str]
    """A sentence, with its remedy, for whatever could not be read."""


class AuditsUnderTerms(StoredAudits):
    """`terms` is the config to read by. With `signed_selection` false, its `selection` came later."""

    def __init__(
        self, snapshot: Snapshot, terms: Config, *, signed_selection: bool, without: Collection[int] = ()
    ) -> None:
        batches = [number for number in snapshot.state.active if number not in without]
        super().__init__(snapshot, config=terms, batches=batches)
        self._signed_selection = signed_selection
        self._without = without
        self._left_out: list[str] = []

    def readable(self, years: Collection[int], recipe: Recipe, *, in_parts: bool = False) -> ReadableAudits:
        """As much of these years as the terms can read. `in_parts` is as for `cases`."""
        try:
            usable = [year for year in years if self._has_audits(year)]
            cases = self.cases(usable, recipe, in_parts=in_parts) if usable else None
        except MissingColumns as error:
            return self._readable_without(error, years, recipe, in_parts=in_parts)
        left_out, self._left_out = self._left_out, []
        return ReadableAudits(cases, self.batches_of(years), left_out)

    def _readable_without(
        self, error: MissingColumns, years: Collection[int], recipe: Recipe, *, in_parts: bool
    ) -> ReadableAudits:
        batch = self.snapshot.state.batches[error.batch]
        others = AuditsUnderTerms(
            self.snapshot,
            self.config,
            signed_selection=self._signed_selection,
            without=[*self._without, batch.batch],
        )
        rest = others.readable(years, recipe, in_parts=in_parts)
        cause = (
            f"Batch {batch.batch} ({batch.file}) was stored without {', '.join(error.columns[:8])}. Ingest "
            "that file again with those columns (a renamed one goes under `data.aliases`), or withdraw it."
        )
        return ReadableAudits(rest.cases, rest.batches, [cause, *rest.left_out])

    def _has_audits(self, year: int) -> bool:
        counts = self.year(year).rows
        if counts.not_random and not (counts.rows or counts.pending or self._signed_selection):
            self._left_out.append(
                f"`data.selection` was not signed for it, and leaves no random audit of {year}. "
                "Correct `random` there, or ingest that year's random audits."
            )
        return counts.rows > 0

    def _as_cases(self, frame: pd.DataFrame, recipe: Recipe | None) -> Cases:
        data = self.config.data
        known = class_positions(frame[data.outcome], self.config.classes) >= 0
        if not known.all():
            self._left_out.append(
                f"{(~known).sum():,} audits have an outcome that none of its classes covers. List that "
                "outcome beside the others of a class that it has, or retrain."
            )
        weighted = as_numbers(frame[data.weight]) > 0 if data.weight else np.ones(len(frame), dtype=bool)
        if not weighted.all():
            self._left_out.append(
                f"{(~weighted).sum():,} audits have no '{data.weight}' above zero, which it was signed to "
                "weigh them by. Correct them, and ingest them with --replace."
            )
        return super()._as_cases(frame[known & weighted].reset_index(drop=True), recipe)

    def _groups(self, frame: pd.DataFrame) -> pd.DataFrame:
        return groups_or_unknown(frame, self.config.groups)

    def _is_random(self, batch: BatchStored, frame: pd.DataFrame) -> NDArray[np.bool_]:
        selection = self.config.data.selection
        if selection and selection.column not in frame and not self._signed_selection:
            return np.ones(len(frame), dtype=bool)  # It was taken in as random audits.
        return super()._is_random(batch, frame)

    def _check_keys(self, batch: BatchStored) -> None:
        """Any will do: each stored row has its id and year, however they were worked out."""


def groups_or_unknown(frame: pd.DataFrame, groups: Mapping[str, Attribute]) -> pd.DataFrame:
    """The groups whose columns these cases have. A code that no group covers counts as `unknown`."""
    years = frame[YEAR].fillna(np.inf)
    columns = {}
    for name, attribute in groups.items():
        if attribute.column not in frame:
            continue
        codes = frame[attribute.column]
        covered = codes.where(assign_groups(codes, attribute, years=years).notna())
        columns[name] = group_frame(
            pd.DataFrame({attribute.column: covered, YEAR: years}), {name: attribute}
        )[name]
    return pd.DataFrame(columns)
