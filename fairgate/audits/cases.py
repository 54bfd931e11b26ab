"""Audited cases, ready to train or test a model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True, repr=False)
class Cases:
    """Finished random audits. Every field has one entry for each case, in the same order."""

    features: pd.DataFrame
    """One column for each feature: float64 with NaN, or categories of text with NaN."""
    groups: pd.DataFrame
    """One column of categories for each attribute, with no blanks."""
    labels: NDArray[np.intp]
    """Each case's index among the config's classes."""
    weights: NDArray[np.float64]
    years: NDArray[np.int64]
    periods: NDArray[np.datetime64]
    """The day, or the first of the month; NaT where the period is a whole year."""
    served: NDArray[np.bool_]
    ids: NDArray[np.object_] | None
    amounts: NDArray[np.float64] | None = None
    """The size of each error, with NaN for blanks. None without `data.amount`."""
    baseline: NDArray[np.intp] | None = None
    """The flags of the baseline (current practice), if they were requested."""
    stored_at: NDArray[np.intp] | None = None
    """Each case's batch and its position in it, if the features were left on disk."""
    people: NDArray[np.object_] | None = None
    """Each case's person, if the config names a person."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def name_people(self) -> bool:
        """Whether most of the cases name their person."""
        return self.people is not None and bool(pd.notna(self.people).mean() > 0.5)

    def take(self, selection: NDArray[np.bool_] | NDArray[np.intp]) -> "Cases":
        """Select cases by position or by mask."""
        if selection.dtype == bool and selection.all():
            return self
        return Cases(
            features=self.features.iloc[selection].reset_index(drop=True),
            groups=self.groups.iloc[selection].reset_index(drop=True),
            labels=self.labels[selection],
            weights=self.weights[selection],
            years=self.years[selection],
            periods=self.periods[selection],
            served=self.served[selection],
            ids=None if self.ids is None else self.ids[selection],
            amounts=None if self.amounts is None else self.amounts[selection],
            baseline=None if self.baseline is None else self.baseline[selection],
            stored_at=None if self.stored_at is None else self.stored_at[selection],
            people=None if self.people is None else self.people[selection],
        )

    def only_served(self) -> "Cases":
        """Select the cases that the config's `serves` covers."""
        return self.take(self.served)
