"""Results that inform a reviewer but decide nothing: earlier years."""

from collections.abc import Mapping
from contextlib import suppress

from fairgate.core.errors import DataError
from fairgate.core.progress import say
from fairgate.evaluation.predictions import assess, predict
from fairgate.gate.decision import SupportingResult
from fairgate.gate.evidence import Evidence, pool_evidence
from fairgate.gate.policy import Policy
from fairgate.intake.recipe import Recipe
from fairgate.promotion.version import ModelVersion
from fairgate.training.candidates import fit_booster
from fairgate.training.fit import split_holdout
from fairgate.training.plan import Plan, windows_before

FEW_AUDITS = 5_000


def earlier_years(
    plan: Plan, recipe: Recipe, window: int, current: Evidence, references: Mapping[str, str]
) -> list[SupportingResult]:
    """Each earlier year tested on a model that had not seen it, and then all pooled with the `current` one.

    Earlier decisions give their own tests. Where audits are few, the candidate's recipe is refitted too.
    """
    found: dict[int, tuple[str, Evidence]] = {}
    for version in _earlier_versions(plan):
        year, evidence = version.recorded.test_year, version.gate_inputs.evidence
        if evidence.layout == current.layout:
            found[year] = (f"{year} (version {version.number})", evidence)
    for year in _years_to_refit(plan):
        if year not in found:
            # A year that lacks a class or a column only goes without a figure.
            with suppress(DataError):
                found[year] = (f"{year} (refitted)", _refit(plan, recipe, window, year))
    if not found:
        return []
    parts = dict(found[year] for year in sorted(found))
    parts[f"Pooled with {plan.test_year}"] = pool_evidence([*parts.values(), current])
    policy = Policy.of(plan.config)
    return [
        SupportingResult.of(label, assess(evidence, policy, references)) for label, evidence in parts.items()
    ]


def _earlier_versions(plan: Plan) -> list[ModelVersion]:
    """Versions tested on earlier years. Of those with one year, a promoted one, then the latest, is last."""
    snapshot = plan.audits.snapshot
    state = snapshot.state
    numbers = [number for number, each in state.decisions.items() if each.test_year < plan.test_year]
    return [ModelVersion(snapshot, n) for n in sorted(numbers, key=lambda n: (n in state.promotions, n))]


def _years_to_refit(plan: Plan) -> list[int]:
    if plan.audits.year(plan.test_year).rows.served >= FEW_AUDITS:
        return []
    latest_first = [year for year in reversed(plan.audits.years[1:]) if year < plan.test_year]
    return latest_first[: plan.config.training.earlier_years]


def _refit(plan: Plan, recipe: Recipe, window: int, year: int) -> Evidence:
    audits, config = plan.audits, plan.config
    years = max(windows_before(audits, year).values(), key=len, default=())[-window:]
    if not years or not audits.year(year).rows.served:
        raise DataError(f"{year} cannot be replayed.")
    say(f"Replaying {year} as supporting evidence")
    fitted = fit_booster(*split_holdout(audits.cases(years, recipe), config.training), config)
    cases = audits.cases([year], recipe).only_served()
    return predict(fitted, cases, config).at_capacity(plan.capacities).count()
