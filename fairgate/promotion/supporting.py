"""Results that inform a reviewer but decide nothing: earlier years, and today's rules."""

import logging
from contextlib import suppress

from fairgate.audits.stored import StoredAudits
from fairgate.core.clock import today
from fairgate.core.errors import DataError
from fairgate.evaluation.baseline import baseline_flags
from fairgate.evaluation.predictions import Predictions, count_flags
from fairgate.gate.decision import Supporting
from fairgate.gate.evidence import Evidence, pool_evidence
from fairgate.gate.policy import Policy
from fairgate.gate.verdict import judge
from fairgate.model.bundle import Manifest
from fairgate.promotion.version import load_dossier
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace
from fairgate.training.candidates import fit_booster
from fairgate.training.fit import split_holdout
from fairgate.training.plan import Plan, windows_before

log = logging.getLogger(__name__)

FEW_AUDITS = 5_000


def _summary(label: str, evidence: Evidence, plan: Plan, references: dict[str, str]) -> Supporting:
    return Supporting.of(
        label, judge(evidence, Policy.of(plan.config), today=today(), references=references, draws=0)
    )


def baseline(plan: Plan, audits: StoredAudits, references: dict[str, str]) -> Supporting | None:
    if not plan.config.screen:
        return None
    cases = audits.cases([plan.test_year], plan.recipe).only_served()
    evidence = count_flags(cases, baseline_flags(cases.features, plan.config), plan.config)
    return _summary("Today's rules", evidence, plan, references)


def earlier_years(
    workspace: Workspace,
    state: State,
    plan: Plan,
    manifest: Manifest,
    window: int,
    current: Evidence,
    references: dict[str, str],
) -> list[Supporting]:
    """Earlier decisions' own tests; and where audits are few, this candidate's recipe replayed on
    earlier years.
    """
    audits, found = plan.audits(workspace), {}
    for made in sorted(
        state.decisions.values(), key=lambda made: (made.version in state.promotions, made.version)
    ):
        if made.test_year < plan.test_year:
            evidence = load_dossier(workspace, state, made.version).evidence
            if evidence.layout == current.layout:
                found[made.test_year] = (f"{made.test_year} (version {made.version})", evidence)
    if audits.year(plan.test_year).rows.served < FEW_AUDITS:
        latest = [year for year in reversed(audits.years[1:]) if year < plan.test_year]
        for year in latest[: plan.config.training.earlier_years]:
            if year not in found:
                # A year that lacks a class or a column only goes without a figure.
                with suppress(DataError):
                    found[year] = (f"{year} (refitted)", _replay(audits, manifest, window, year))
    if not found:
        return []
    parts = [found[year] for year in sorted(found)]
    pooled = pool_evidence([*(evidence for _, evidence in parts), current])
    parts.append((f"Pooled with {plan.test_year}", pooled))
    return [_summary(label, evidence, plan, references) for label, evidence in parts]


def _replay(audits: StoredAudits, manifest: Manifest, window: int, year: int) -> Evidence:
    config, years = audits.config, max(windows_before(audits, year).values(), key=len, default=())[-window:]
    if not years or not audits.year(year).rows.served:
        raise DataError(f"{year} cannot be replayed.")
    log.info("Replaying %s as supporting evidence", year)
    fitted = fit_booster(*split_holdout(audits.cases(years, manifest.recipe), config.training), config)
    cases = audits.cases([year], manifest.recipe).only_served()
    applied = Predictions(config, cases, fitted.probabilities(cases.features))
    return applied.count(applied.fill(manifest.capacities, config.training.seed))
