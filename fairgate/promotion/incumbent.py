"""The champion on a candidate's test year."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from fairgate.config.classes import correct_class
from fairgate.core.errors import DataError, UsageError
from fairgate.evaluation.predictions import Predictions, StoredModel, assess
from fairgate.gate.alpha_spending import allocate_look
from fairgate.gate.decision import SupportingResult
from fairgate.gate.performance import ChampionComparison
from fairgate.promotion.reassess import Test
from fairgate.promotion.version import ModelVersion
from fairgate.storage.snapshot import Snapshot
from fairgate.training.plan import Plan


@dataclass(frozen=True, repr=False)
class Incumbent:
    version: int | None
    comparison: ChampionComparison
    tests: Sequence[Test] = ()
    """On its own terms."""
    predictions: Predictions | None = None
    """On the candidate's cases, where the two can be compared."""
    figures: SupportingResult | None = None


def examine_incumbent(
    snapshot: Snapshot, plan: Plan, caseload: pd.DataFrame | None, *, submitted: bool = False
) -> Incumbent:
    """Test the champion on the candidate's test year and caseload, and ready it for comparison."""
    if snapshot.state.champion is None:
        return Incumbent(None, "none")
    champion = ModelVersion.champion(snapshot)
    model = StoredModel(champion.bundle, plan.config)
    if plan.test_year in champion.recorded.train_years:
        return Incumbent(champion.number, "trained_on_test_year")
    challengers = sum(each.champion == champion.number for each in snapshot.state.decisions.values())
    look = allocate_look("candidate's test year", challengers + 1)
    tests = champion.model.test_on_candidate_year(plan.test_year, look, caseload).tests
    incomparable = Incumbent(champion.number, "incomparable", tests)
    # A submitted model may look for only some classes. The two are then compared on the candidate's.
    if not (model.fits_config or ((submitted or champion.recorded.submitted) and _shares_classes(model))):
        return incomparable
    try:
        cases = plan.audits.cases([plan.test_year], champion.bundle.manifest.recipe)
        predictions = model.predict(cases, caseload)
    except (DataError, UsageError):
        return incomparable  # A champion that cannot score these cases must not block its replacement.
    figures: SupportingResult | None
    label = f"Version {champion.number}"
    if model.fits_config:
        evidence = predictions.cut(model.cutoffs).only_served().count()
        policy = champion.policy.model_copy(update={"groups": plan.config.groups})
        figures = SupportingResult.of(label, assess(evidence, policy, snapshot.state.references))
    else:
        figures = SupportingResult.of(label, tests[0].assessment) if tests else None
    unfair = any(test.failures for test in tests) or champion.number in snapshot.state.block_failures
    return Incumbent(champion.number, "unfair" if unfair else "sound", tests, predictions, figures)


def _shares_classes(model: StoredModel) -> bool:
    """Whether the model and the config have the same class without error, and an error class in common."""
    manifest, classes = model.bundle.manifest, model.config.classes
    same_correct = manifest.classes[manifest.cutoffs.unflagged] == correct_class(classes)
    return same_correct and not set(manifest.capacities).isdisjoint(classes)
