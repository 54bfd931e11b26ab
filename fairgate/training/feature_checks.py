"""Before anything is fitted: stop at features that give the outcome away, and note proxies for groups."""

from collections.abc import Collection
from dataclasses import replace

from fairgate.audits.stored import MissingColumns, StoredAudits
from fairgate.core.errors import DataError
from fairgate.core.progress import say, track
from fairgate.intake.recipe import Recipe
from fairgate.model.results import FeatureChecks, Leak
from fairgate.training.fit import require_classes
from fairgate.training.leakage import find_leaks, find_proxies
from fairgate.training.plan import Plan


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
    """Search every stored year that has the features. Raises unless the config vouches for all it finds."""
    say("Checking the features for leaks")
    leaks: dict[tuple[str, ...], Leak] = {}
    for year in track(audits.years, "Checking for leaks", "years"):
        try:
            for leak in _leaks_of_year(audits, recipe, year):
                leaks.setdefault(leak.features, leak)
        except MissingColumns:
            if year in needed:
                raise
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


def _leaks_of_year(audits: StoredAudits, recipe: Recipe, year: int) -> list[Leak]:
    if not audits.year(year).rows.rows:
        return []
    cases = audits.cases([year], recipe)
    return find_leaks(cases.features, cases.labels, list(audits.config.classes), year)
