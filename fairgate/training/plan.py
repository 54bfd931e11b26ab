"""Settle what a retraining will use before any model is fitted."""

import logging
from collections.abc import Collection
from importlib.metadata import version

from fairgate.audits.caseload import capacities, read_caseload
from fairgate.audits.stored import MissingColumns, StoredAudits
from fairgate.audits.years import lacks
from fairgate.config import Config
from fairgate.core.clock import today
from fairgate.core.errors import DataError, UsageError
from fairgate.core.hashes import digest
from fairgate.core.records import Record
from fairgate.core.years import full_year
from fairgate.gate.policy import Policy
from fairgate.gate.verdict import METHOD
from fairgate.intake.recipe import Recipe
from fairgate.intake.sources import sha256_of
from fairgate.model.results import FeatureChecks, Leak
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace
from fairgate.training.fit import require_classes
from fairgate.training.leakage import find_leaks, find_proxies

log = logging.getLogger(__name__)


class Plan(Record):
    """Settings, years and batch numbers, and no rows, so that it can pass between tasks."""

    config: Config
    recipe: Recipe
    batches: tuple[int, ...]
    test_year: int
    windows: dict[int, tuple[int, ...]]
    caseload: str | None
    mitigate: bool
    inputs_hash: str
    notes: tuple[str, ...]
    screening: FeatureChecks = FeatureChecks()

    @property
    def years(self) -> list[int]:
        return sorted({self.test_year, *(year for years in self.windows.values() for year in years)})

    def audits(self, workspace: Workspace) -> StoredAudits:
        return StoredAudits(workspace, workspace.state(), config=self.config, batches=self.batches)

    def decided(self, state: State) -> int | None:
        """An earlier decision that a new run could only repeat."""
        for made in reversed(state.decisions.values()):
            standing = state.standing(made.version)
            refused_still = standing in ("failed", "rejected") and made.champion == state.champion
            if made.inputs_hash == self.inputs_hash and (
                standing in ("champion", "suspended", "pending") or refused_still
            ):
                return made.version
        return None


def plan_retraining(
    workspace: Workspace, *, year: int | None = None, caseload: str | None = None, mitigate: bool = False
) -> Plan:
    config, state = workspace.config, workspace.state()
    audits, recipe = StoredAudits(workspace, state), Recipe.of(config, workspace.root)
    test_year = _test_year(audits, state, year)
    windows = windows_before(audits, test_year)
    if not windows:
        raise DataError(
            f"There are no audits from before {test_year}. A model is trained on earlier years and tested "
            "on a later one, so ingest at least two."
        )
    capacities(config, read_caseload(caseload, config).frame if caseload else None)
    years = sorted({test_year, *(each for years in windows.values() for each in years)})
    inputs = [
        config.model_dump(mode="json", exclude={"monitoring", "closing"}),
        recipe.model_dump(mode="json"),
        [test_year, audits.data_hash(years), caseload and sha256_of(caseload), mitigate],
        [len(Policy.of(config).waivers_on(today())), METHOD, version("fairgate"), version("catboost")],
    ]
    plan = Plan(
        config=config,
        recipe=recipe,
        batches=tuple(batch.batch for batch in audits.batches),
        test_year=test_year,
        windows=windows,
        caseload=caseload,
        mitigate=mitigate,
        inputs_hash=digest(inputs),
        notes=tuple(_notes(audits, test_year, windows)),
    )
    return plan if plan.decided(state) else plan.model_copy(update={"screening": _screen(audits, plan)})


def windows_before(audits: StoredAudits, test_year: int) -> dict[int, tuple[int, ...]]:
    """The latest years on hand for each window. Windows that come to the same years are fitted once."""
    lengths = sorted(audits.config.training.windows)
    earlier: list[int] = []
    for year in reversed(audits.years):
        if year < test_year and len(earlier) < lengths[-1] and audits.year(year).rows.rows:
            earlier.insert(0, year)
    by_years = {tuple(earlier[-length:]): length for length in reversed(lengths)}
    return {length: years for years, length in reversed(by_years.items()) if years}


def _test_year(audits: StoredAudits, state: State, asked: int | None) -> int:
    if not audits.years:
        raise DataError("No audits are stored. Give `fairgate run` or `fairgate ingest` some files first.")
    if asked is not None:
        if full_year(asked) not in audits.years:
            raise UsageError(f"No audit of {asked} is stored. The years are: {_listed(audits.years)}.")
        return full_year(asked)
    for year in reversed(audits.years[1:] or audits.years):
        if audits.year(year).rows.served and (
            year in state.closed_years or not lacks(audits.config, audits.year(year), to_close=False)
        ):
            return year
    latest = audits.years[-1]
    raise DataError(
        f"No year is ready to test on. For {latest}: "
        f"{'; '.join(lacks(audits.config, audits.year(latest), to_close=False))}. "
        "Ingest the rest, or name a year with --year. There must be audits of an earlier year too."
    )


def _notes(audits: StoredAudits, test_year: int, windows: dict[int, tuple[int, ...]]) -> list[str]:
    longest = max(windows.values(), key=len)
    notes = [
        f"The {length}-year window is short: only {_listed(longest)} came before the test year."
        for length in audits.config.training.windows
        if length > len(longest)
    ]
    if gap := sorted(set(range(longest[0], test_year)) - set(longest)):
        span = f"{gap[0]} to {gap[-1]}" if len(gap) == gap[-1] - gap[0] + 1 > 2 else _listed(gap)
        notes.append(f"There is a gap in the years: no audits of {span}.")
    if wanting := lacks(audits.config, audits.year(test_year), to_close=False):
        notes.append(f"The test year is not complete: {'; '.join(wanting)}.")
    if later := [year for year in audits.years if year > test_year]:
        notes.append(f"Audits of {_listed(later)} are stored, but were not used.")
    return notes


def _screen(audits: StoredAudits, plan: Plan) -> FeatureChecks:
    config, cases = plan.config, audits.cases([plan.test_year], plan.recipe)
    served = cases.only_served()
    fix = "Choose another year with --year" + ", check `serves`" * bool(config.serves)
    require_classes(served, list(config.classes), f"the test year ({plan.test_year})", fix)
    leaks = check_for_leaks(audits, plan.recipe, plan.years)
    return FeatureChecks(leaks=leaks, proxies=tuple(find_proxies(served.features, served.groups)))


def check_for_leaks(audits: StoredAudits, recipe: Recipe, needed: Collection[int]) -> tuple[Leak, ...]:
    """Every stored year that has the features. Raises unless the config vouches for all that is found."""
    log.info("FeatureChecks the features for leaks")
    config = audits.config
    leaks: dict[tuple[str, ...], Leak] = {}
    for year in audits.years:
        try:
            if audits.year(year).rows.rows:
                cases = audits.cases([year], recipe)
                for leak in find_leaks(cases.features, cases.labels, list(config.classes), year):
                    leaks.setdefault(leak.features, leak)
        except MissingColumns:
            if year in needed:
                raise
    vouched = config.leakage.vouched
    if unvouched := [leak for leak in leaks.values() if not set(leak.features) <= set(vouched)]:
        listed = "\n".join(f"- {leak.description}" for leak in unvouched)
        raise DataError(
            f"Some features all but give the outcome away, as fields written by the audit do:\n{listed}\n"
            "Remove them from `features`. If one really is known before the audit, say why under "
            "`leakage.vouched`."
        )
    reasons = {names: " ".join(dict.fromkeys(vouched[name] for name in names)) for names in leaks}
    return tuple(leak.model_copy(update={"reason": reasons[names]}) for names, leak in leaks.items())


def _listed(years: Collection[int]) -> str:
    return ", ".join(map(str, years))
