"""The champion on a candidate's test year."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from fairgate.audits.stored import MissingColumns
from fairgate.evaluation.predictions import Predictions, StoredModel, assess
from fairgate.gate.decision import Supporting
from fairgate.gate.performance import ChampionComparison
from fairgate.gate.shares import look_at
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
    figures: Supporting | None = None


def examine_incumbent(snapshot: Snapshot, plan: Plan, caseload: pd.DataFrame | None) -> Incumbent:
    """Test the champion on the candidate's test year and caseload, and ready it for comparison."""
    if snapshot.state.champion is None:
        return Incumbent(None, "none")
    champion = ModelVersion.champion(snapshot)
    model = StoredModel(champion.bundle, plan.config)
    if plan.test_year in champion.recorded.train_years:
        return Incumbent(champion.number, "trained_on_test_year")
    challengers = sum(each.champion == champion.number for each in snapshot.state.decisions.values())
    look = look_at("candidate's test year", challengers + 1)
    tests = champion.model.test_on_candidate_year(plan.test_year, look, caseload).tests
    incomparable = Incumbent(champion.number, "incomparable", tests)
    if not model.fits_config:
        return incomparable
    try:
        cases = plan.audits.cases([plan.test_year], champion.bundle.manifest.recipe)
    except MissingColumns:
        return incomparable
    predictions = model.predict(cases, caseload)
    evidence = predictions.cut(model.cutoffs).only_served().count()
    policy = champion.policy.model_copy(update={"groups": plan.config.groups})
    figures = Supporting.of(f"Version {champion.number}", assess(evidence, policy, snapshot.state.references))
    unfair = any(test.failures for test in tests) or champion.number in snapshot.state.block_failures
    return Incumbent(champion.number, "unfair" if unfair else "sound", tests, predictions, figures)
