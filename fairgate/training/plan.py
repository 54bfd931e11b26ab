"""Decide which data and settings a retraining will use, before any model is fitted."""

from collections.abc import Collection
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairgate.audits.caseload import CaseloadFile, capacities
from fairgate.audits.cases import Cases
from fairgate.audits.randomness import stored_picks
from fairgate.audits.stored import StoredAudits, stored_before_selection
from fairgate.audits.years import obstacles_to_testing
from fairgate.config import Config
from fairgate.config.workspace import baseline_columns
from fairgate.core.clock import full_year, today
from fairgate.core.errors import NO_AUDITS, DataError, UsageError
from fairgate.core.records import digest
from fairgate.evaluation.baseline import cases_with_baseline
from fairgate.gate.policy import Policy
from fairgate.gate.verdict import METHOD
from fairgate.intake.recipe import Recipe
from fairgate.model.results import FeatureChecks
from fairgate.storage.workspace import Snapshot

_SETTINGS_WITHOUT_EFFECT: dict[str, Any] = {
    "findings": True,
    "closing": True,
    "follow_up": True,
    "labels": True,
    "monitoring": True,
    "scoring": {"split_by"},
    "worklist": True,
}


@dataclass(frozen=True, repr=False)
class Plan:
    """The data, years and capacities of one retraining."""

    audits: StoredAudits
    recipe: Recipe
    test_year: int
    training_windows: dict[int, tuple[int, ...]]
    """The years to train on, by window length."""
    capacities: dict[str, float]
    inputs_hash: str
    """A hash of all inputs. Two runs with the same hash must give the same decision."""
    notes: tuple[str, ...]
    baseline: NDArray[np.intp] | None = None
    """The flags that today's practice gives the test year's cases."""
    feature_checks: FeatureChecks = field(default_factory=FeatureChecks)
    signature_reasons: tuple[str, ...] = ()
    """The reasons, known before the gate, why this model needs a signature even if it passes."""

    @property
    def config(self) -> Config:
        return self.audits.config

    @property
    def programme_policy(self) -> Policy:
        """The policy for every class, although `config` may be narrowed to those of a submitted model."""
        return Policy.of(self.audits.snapshot.config)

    @property
    def years(self) -> list[int]:
        """Every year that is trained or tested on."""
        return _all_years(self.test_year, self.training_windows)

    def cases(self, years: Collection[int]) -> Cases:
        return self.audits.cases(years, self.recipe)


def plan_retraining(
    snapshot: Snapshot,
    *,
    year: int | None = None,
    caseload: CaseloadFile | None = None,
    mitigate: bool = False,
    promote: bool = True,
) -> Plan:
    """Choose the test year, the training windows and the capacities."""
    config = snapshot.config
    audits = StoredAudits(snapshot)
    recipe = Recipe.of(config, snapshot.workspace.root)
    test_year = choose_test_year(audits, year)
    windows = windows_before(audits, test_year)
    if not windows:
        raise DataError(
            f"There are no audits from before {test_year}. A model is trained on earlier years and tested "
            "on a later one, so ingest at least two."
        )
    if causes := stored_picks(snapshot, _all_years(test_year, windows)):
        raise DataError(" ".join(causes.values()))
    data_hash = audits.data_hash(_all_years(test_year, windows))
    inputs = [
        decisive_settings(config),
        recipe.model_dump(mode="json"),
        [test_year, data_hash, caseload.sha256 if caseload else None, mitigate],
        [len(Policy.of(config).waivers_on(today())), METHOD, version("fairgate"), version("catboost")],
    ]
    baseline = cases_with_baseline(audits, [test_year], recipe).baseline if config.has_baseline else None
    if baseline is not None and baseline_columns(config):
        inputs.append(baseline.tolist())  # Those columns are not all in the data's hash.
    asked_for_signature = "Whoever trained it asked for a signature, even if it passed."
    return Plan(
        audits=audits,
        recipe=recipe,
        test_year=test_year,
        training_windows=windows,
        capacities=capacities(config, caseload),
        inputs_hash=digest(inputs),
        baseline=baseline,
        notes=(
            *_window_notes(config, test_year, windows),
            *year_notes(audits, test_year, _all_years(test_year, windows)),
            *audits.feature_notes(_all_years(test_year, windows), recipe),
        ),
        signature_reasons=() if promote else (asked_for_signature,),
    )


def decisive_settings(config: Config) -> dict[str, Any]:
    """Return the settings that can change a decision."""
    return config.model_dump(mode="json", exclude=_SETTINGS_WITHOUT_EFFECT)


def windows_before(audits: StoredAudits, test_year: int) -> dict[int, tuple[int, ...]]:
    """Return the latest stored years for each window length. Windows with the same years count once."""
    lengths = sorted(audits.config.training.windows)
    earlier: list[int] = []
    for year in reversed(audits.years):
        if year < test_year and len(earlier) < lengths[-1] and audits.year(year).rows.rows:
            earlier.insert(0, year)
    windows: dict[int, tuple[int, ...]] = {}
    for length in lengths:
        years = tuple(earlier[-length:])
        if years and years not in windows.values():
            windows[length] = years
    return windows


def _all_years(test_year: int, windows: dict[int, tuple[int, ...]]) -> list[int]:
    return sorted({test_year}.union(*windows.values()))


def choose_test_year(audits: StoredAudits, asked: int | None, *, for_training: bool = True) -> int:
    """Return the year asked for, or else the latest complete one. Training needs an earlier year too."""
    if not audits.years:
        raise DataError(NO_AUDITS)
    if asked is not None:
        if full_year(asked) not in audits.years:
            raise UsageError(f"No audit of {asked} is stored. The years are: {_join_numbers(audits.years)}.")
        return full_year(asked)
    for number in reversed((for_training and audits.years[1:]) or audits.years):
        year = audits.year(number)
        closed = number in audits.snapshot.state.closed_years
        if year.rows.served and (closed or not obstacles_to_testing(audits.config, year)):
            return number
    latest = audits.years[-1]
    raise DataError(
        f"No year is ready to test on. For {latest}: "
        f"{'; '.join(obstacles_to_testing(audits.config, audits.year(latest)))}. "
        "Ingest the rest, or name a year with --year."
        + (" There must be audits of an earlier year too." if for_training else "")
    )


def _window_notes(config: Config, test_year: int, windows: dict[int, tuple[int, ...]]) -> list[str]:
    longest = max(windows.values(), key=len)
    notes = [
        f"The {length}-year window is short: only {_join_numbers(longest)} came before the test year."
        for length in config.training.windows
        if length > len(longest)
    ]
    if gap := sorted(set(range(longest[0], test_year)) - set(longest)):
        unbroken = len(gap) == gap[-1] - gap[0] + 1
        span = f"{gap[0]} to {gap[-1]}" if unbroken and len(gap) > 2 else _join_numbers(gap)
        notes.append(f"There is a gap in the years: no audits of {span}.")
    return notes


def year_notes(audits: StoredAudits, test_year: int, years: Collection[int]) -> list[str]:
    """Return notes for a reviewer on the test year, and on the batches of all the `years` used."""
    notes = []
    if wanting := obstacles_to_testing(audits.config, audits.year(test_year)):
        notes.append(f"The test year is not complete: {'; '.join(wanting)}.")
    if later := [year for year in audits.years if year > test_year]:
        notes.append(f"Audits of {_join_numbers(later)} are stored, but were not used for this verdict.")
    batches = audits.batches_of(years)
    if unmarked := stored_before_selection(audits.snapshot, batches):
        notes.append(
            f"These batches were stored before `data.selection` was set, and count as random: "
            f"{_join_numbers(unmarked)}. If one holds other cases, ingest its file again with that column."
        )
    return notes


def _join_numbers(years: Collection[int]) -> str:
    return ", ".join(map(str, years))
