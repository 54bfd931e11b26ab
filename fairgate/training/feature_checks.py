"""Check the features before training: refuse target leakage, and note proxies for protected groups."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

from fairgate.audits.cases import Cases
from fairgate.audits.stored import MissingColumns, StoredAudits
from fairgate.core.errors import DataError
from fairgate.core.progress import say, track
from fairgate.core.runtime import results_in_order
from fairgate.intake.recipe import Recipe
from fairgate.model.results import FeatureChecks, Leak
from fairgate.training.fit import require_classes
from fairgate.training.leakage import find_leaks, find_proxies
from fairgate.training.plan import Plan

_YEARS_AT_ONCE = 2


def check_features(plan: Plan) -> Plan:
    """Check that the test year can be judged, and add the leaks and proxies that are found to the plan."""
    config = plan.config
    served = plan.cases([plan.test_year]).only_served()
    remedy = "Choose another year with --year"
    if config.serves:
        remedy += ", check `serves`"
    require_classes(served, list(config.classes), f"the test year ({plan.test_year})", remedy)
    leaks = check_for_leaks(plan.audits, plan.recipe, plan.years)
    proxies = tuple(find_proxies(served.features, served.groups))
    return replace(plan, feature_checks=FeatureChecks(leaks=leaks, proxies=proxies))


def check_for_leaks(audits: StoredAudits, recipe: Recipe, needed: Collection[int]) -> tuple[Leak, ...]:
    """Search every stored year that has the features. Raises unless the config vouches for each leak."""
    say("Checking the features for leaks")
    leaks: dict[tuple[str, ...], Leak] = {}
    classes = list(audits.config.classes)
    # The search is mostly sorting, during which NumPy releases the GIL.
    with ThreadPoolExecutor(_YEARS_AT_ONCE) as threads:
        searches = (
            threads.submit(find_leaks, cases.features, cases.labels, classes, year)
            for year, cases in _years_with_features(audits, recipe, needed)
        )
        for leak in chain.from_iterable(results_in_order(searches, at_once=_YEARS_AT_ONCE)):
            leaks.setdefault(leak.features, leak)
    vouched = audits.config.leakage.vouched
    if unvouched := [leak for leak in leaks.values() if not set(leak.features) <= set(vouched)]:
        listed = "\n".join(f"- {leak.description}" for leak in unvouched)
        raise DataError(
            f"Some features all but give the outcome away, as fields written by the audit do:\n{listed}\n"
            "Remove them from `features`. If one really is known before the audit, say why under "
            "`leakage.vouched`."
        )
    return tuple(
        leak.model_copy(update={"reason": " ".join(dict.fromkeys(vouched[name] for name in leak.features))})
        for leak in leaks.values()
    )


def _years_with_features(
    audits: StoredAudits, recipe: Recipe, needed: Collection[int]
) -> Iterator[tuple[int, Cases]]:
    """Yield each year with its cases. A year that lacks a feature is skipped, unless it is needed."""
    for year in track(audits.years, "Checking for leaks", "years"):
        try:
            if audits.year(year).rows.rows:
                yield year, audits.cases([year], recipe)
        except MissingColumns:
            if year in needed:
                raise
