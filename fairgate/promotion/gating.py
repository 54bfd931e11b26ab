"""Send the chosen candidate through the gate. Nothing is stored here."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from fairgate.audits.caseload import capacities, months_covered, read_caseload
from fairgate.audits.stored import StoredAudits
from fairgate.core.clock import today
from fairgate.core.errors import FairgateError
from fairgate.evaluation.predictions import Predictions, apply_bundle, compile_dossier, explain_gap
from fairgate.evaluation.quality import measure_quality, weighted_auc
from fairgate.gate.decision import Supporting, Workload
from fairgate.gate.performance import ChampionComparison
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment
from fairgate.gate.verdict import GateInputs, describe_failures, judge
from fairgate.gate.wording import least_shown, spoken
from fairgate.intake.sources import file_name
from fairgate.model.bundle import Bundle, Manifest
from fairgate.model.results import Gap, Quality
from fairgate.promotion import supporting
from fairgate.promotion.version import load_bundle, signed_policy
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace
from fairgate.training.candidates import Candidate
from fairgate.training.plan import Plan

log = logging.getLogger(__name__)

_GAPS_EXPLAINED = 4
_FOLLOW_SCORES = ("false_positive_rate", "recall", "selection_rate")
"""The other tests can fail through true error rates alone, which no feature explains."""


@dataclass(frozen=True, repr=False)
class Gated:
    model: bytes
    dossier: GateInputs
    assessment: Assessment
    champion: int | None
    champion_failures: Sequence[str]
    champion_figures: Supporting | None
    caseload: pd.DataFrame | None
    quality: Quality
    gaps: Sequence[Gap]
    workload: Workload | None
    baseline: Supporting | None
    all_stored: Supporting | None
    earlier: Sequence[Supporting]


def gate_candidate(workspace: Workspace, plan: Plan, candidate: Candidate) -> Gated:
    log.info("Testing the candidate on %s", plan.test_year)
    config, state, audits = plan.config, workspace.state(), plan.audits(workspace)
    unaudited = read_caseload(plan.caseload, config) if plan.caseload else None
    caseload = unaudited.frame if unaudited else None
    model = _bundle(plan, candidate, audits, caseload).to_bytes()

    # From here on only the stored bytes are used, so that what is gated is what will score.
    bundle = Bundle.from_bytes(model)
    outcome = apply_bundle(bundle, audits, [plan.test_year], caseload)
    if outcome is None:
        raise FairgateError("The candidate cannot be applied to its own test year.")
    applied, cutoffs = outcome
    rival, standing, tested = _champion(workspace, state, plan, audits, caseload)
    dossier = compile_dossier(
        bundle, applied, cutoffs, rival=rival, champion=standing, references=state.references, today=today()
    )
    assessment, wider = dossier.judge(Policy.of(config))

    cases, chances = applied.cases.only_served(), applied.probabilities[applied.cases.served]
    classes, manifest = list(config.classes), bundle.manifest
    with_auc = {
        name: result.model_copy(
            update={
                "auc": weighted_auc(
                    cases.labels == classes.index(name), chances[:, classes.index(name)], cases.weights
                )
            }
        )
        for name, result in assessment.classes.items()
    }
    flagged = {name: result.flagged or 0 for name, result in assessment.classes.items()}
    notes = [*plan.notes, *(unaudited.notes if unaudited else ())]
    workload = None
    if (flags := applied.caseload_flags(cutoffs)) is not None and caseload is not None:
        counts = {name: int((flags == classes.index(name)).sum()) for name in manifest.capacities}
        flagged = {name: count / len(caseload) for name, count in counts.items()}
        workload = Workload(
            file=file_name(plan.caseload or ""),
            cases=len(caseload),
            months=months_covered(caseload),
            flags=counts,
        )
        if dossier.evidence.everyone.caseload is None:
            notes.append("The caseload lacks a group's column, so it set the cut-offs but narrowed no check.")
    if cases.ids is None:
        notes += [
            f"Only {flagged[name]:.1%} of cases are flagged for {spoken(name)}, against a capacity of "
            f"{capacity:.1%}: many cases tie at the cut-off, and without ids ties are left unflagged."
            for name, capacity in manifest.capacities.items()
            if flagged[name] < 0.95 * capacity
        ]
    leads = [
        max(failed, key=lambda check: (check.leads_to == "fail", check.must_pass, least_shown(check)))
        for finding in assessment.findings
        if (
            failed := [
                c
                for at in finding.checks
                if (c := assessment.checks[at]).test in _FOLLOW_SCORES and c.status == "fail"
            ]
        )
    ]
    references = assessment.references
    return Gated(
        model=model,
        dossier=dossier,
        assessment=assessment.model_copy(update={"classes": with_auc, "notes": (*notes, *assessment.notes)}),
        champion=state.champion,
        champion_failures=describe_failures(tested) if tested else (),
        champion_figures=Supporting.of(f"Version {state.champion}", tested) if tested else None,
        caseload=caseload,
        quality=measure_quality(
            cases, chances, classes=classes, capacities=manifest.capacities, importances=manifest.importances
        ),
        gaps=[
            explain_gap(candidate.fitted, cases, assessment, lead, config) for lead in leads[:_GAPS_EXPLAINED]
        ],
        workload=workload,
        baseline=supporting.baseline(plan, audits, references),
        all_stored=Supporting.of("All stored cases", wider) if wider else None,
        earlier=supporting.earlier_years(
            workspace, state, plan, manifest, candidate.trial.window, dossier.evidence, references
        ),
    )


def _bundle(plan: Plan, candidate: Candidate, audits: StoredAudits, caseload: pd.DataFrame | None) -> Bundle:
    config, fitted = plan.config, candidate.fitted
    recipe = plan.recipe.model_copy(update={"features": config.features.only(fitted.encoding.names)})
    cases = audits.cases([plan.test_year], recipe)
    applied = Predictions(config, cases, fitted.probabilities(cases.features))
    if caseload is not None:
        applied = replace(
            applied, caseload=caseload, caseload_probabilities=fitted.probabilities(recipe.build(caseload))
        )
    shares = capacities(config, caseload)
    manifest = Manifest(
        classes=tuple(config.classes),
        capacities=shares,
        data=config.data,
        serves=config.serves,
        recipe=recipe,
        encoding=fitted.encoding,
        calibration=fitted.calibration,
        cutoffs=applied.fill(shares, config.training.seed),
        importances=fitted.importances(),
    )
    return Bundle(manifest, fitted.learner)


def _champion(
    workspace: Workspace, state: State, plan: Plan, audits: StoredAudits, caseload: pd.DataFrame | None
) -> tuple[Predictions | None, ChampionComparison, Assessment | None]:
    """The champion on the same cases, and its own test there, at its own cut-offs."""
    if state.champion is None:
        return None, "none", None
    bundle = load_bundle(workspace, state, state.champion)
    if plan.test_year in state.decision(state.champion).train_years:
        return None, "trained_on_test_year", None
    outcome = apply_bundle(bundle, audits, [plan.test_year], caseload)
    if outcome is None:
        return None, "incomparable", None
    applied, cutoffs = outcome
    policy = signed_policy(workspace, state, state.champion, plan.config)
    result = judge(applied.count(cutoffs), policy, today=today(), references=state.references, draws=0)
    unfair = result.failed_blocks or state.champion in state.block_failures
    return applied, "unfair" if unfair else "sound", result
