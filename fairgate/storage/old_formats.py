"""The summary of a version's reference that format 2 kept. It is read where a purge has erased the rows."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from fairgate.core.records import Record


class _Share(Record):
    share: float
    cases: float


class _Feature(Record):
    shares: dict[str, _Share]
    """By symptom: blank, unknown, lost_zeros, high and low."""
    typical_size: float | None = None
    usual: dict[str, Any] | None = None

    def shares_in(self, notable: Mapping[str, float]) -> dict[str, float]:
        """Return the share of each symptom in a place that differs from the rest in the `notable` ones."""
        return defaultdict(float, {name: each.share for name, each in self.shares.items()} | dict(notable))


class SummarisedPlace(Record):
    flag_rates: dict[str, _Share]
    notable: dict[str, dict[str, float]]

    @property
    def cases(self) -> float:
        return max(each.cases for each in self.flag_rates.values())


class Summary(Record):
    cases: int
    features: dict[str, _Feature]
    places: dict[str, dict[str, SummarisedPlace]]
    fixed_by: dict[str, tuple[str, ...]]

    def largest_places(self) -> tuple[str, dict[str, SummarisedPlace]]:
        """Return the place column that has the fewest codes, and its places."""
        columns = [item for item in self.places.items() if item[1]]
        return min(columns, key=lambda item: len(item[1]), default=("", {}))
