"""Send the chosen candidate through the gate. Nothing is stored here."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from fairgate.audits.caseload import CaseloadFile, assumed_repeats, months_covered, unnamed_people_note
from fairgate.core.clock import today
from fairgate.core.progress import say
from fairgate.evaluation.gate_inputs import gather_gate_inputs
from fairgate.evaluation.predictions import FlaggedAudits, Predictions, StoredModel
from fairgate.evaluation.quality import measure_quality, weighted_auc
from fairgate.evaluation.worth import measure_worth
from fairgate.gate.decision import SupportingResult, Workload
from fairgate.gate.groups import check_references
from fairgate.gate.money import with_money
from fairgate.gate.policy import Policy
from fairgate.gate.practice import PracticeComparison
from fairgate.gate.results import Assessment
from fairgate.gate.verdict import GateInputs
from fairgate.gate.wording import display_name
from fairgate.intake.weights import CASE_WEIGHT, case_weights
from fairgate.model.bundle import Bundle, model_fingerprint
from fairgate.model.results import Gap, Quality
from fairgate.promotion import supporting
from fairgate.promotion.incumbent import Incumbent, examine_incumbent
from fairgate.promotion.signed_model import Retest, SharedTests, SignedModel
from fairgate.storage.snapshot import Snapshot
from fairgate.training.candidates import Candidate, bundle_candidate
from fairgate.training.gaps import explain_gaps
from fairgate.training.plan import Plan

_NEARLY_FULL = 0.95


@dataclass(frozen=True, repr=False)
class Gated:
    """A candidate with its verdict, and all that its report will say."""

    plan: Plan
    candidate: Candidate | None
    """None for a submitted model."""
    caseload: CaseloadFile | None
    snapshot: Snapshot
    """The ledger as the gate saw it."""
    model: bytes
    as_signed: SignedModel
    same_trees: tuple[int, ...]
    """Earlier versions that differ from it at most in their cut-offs."""
    inputs: GateInputs
    assessment: Assessment
    incumbent: Incumbent
    later_audits: Retest
    """Audits after the test year have no say in the verdict, but it must meet them before it serves."""
    quality: Quality
    gaps: Sequence[Gap]
    workload: Workload | None
    baseline: SupportingResult | None
    practice: Sequence[PracticeComparison]
    all_stored: SupportingResult | None
    earlier: Sequence[SupportingResult]
    shared: SharedTests | None = None
    """Its tests on the evidence of other versions, which `fairgate.followup.other_versions` adds."""

    @property
    def model_hash(self) -> str:
        return hashlib.sha256(self.model).hexdigest()

    @property
    def train_years(self) -> tuple[int, ...]:
        return self.candidate.trial.years if self.candidate else ()

    @property
    def years(self) -> list[int]:
        return [*self.train_years, self.plan.test_year]


def gate_candidate(
    snapshot: Snapshot, plan: Plan, candidate: Candidate, caseload: CaseloadFile | None
) -> Gated:
    """Bundle a trained candidate, and gate it."""
    return gate_model(snapshot, plan, bundle_candidate(plan, candidate, caseload), caseload, candidate)


def gate_model(
    snapshot: Snapshot,
    plan: Plan,
    content: bytes,
    caseload: CaseloadFile | None,
    candidate: Candidate | None = None,
) -> Gated:
    """Judge a bundle on the test year, and gather the figures that support the verdict."""
    say(f"Testing the candidate on {plan.test_year}")
    config, policy = plan.config, Policy.of(plan.config)
    unaudited = caseload.frame if caseload else None

    # Only the stored bytes are used, so that what is gated is what will score.
    model = StoredModel(Bundle.from_bytes(content), config)
    recipe = model.bundle.manifest.recipe
    predictions = model.predict(plan.audits.cases([plan.test_year], recipe), unaudited)
    flagged = predictions.cut(model.cutoffs)
    incumbent = examine_incumbent(snapshot, plan, unaudited, submitted=candidate is None)
    inputs = gather_gate_inputs(
        model,
        flagged,
        champion=incumbent.predictions,
        comparison=incumbent.comparison,
        references=snapshot.state.references,
        today=today(),
    )
    check_references(inputs.evidence, policy, inputs.references)
    assessment, on_all_stored = inputs.judge(policy)

    references = assessment.references
    workload = _workload(flagged, caseload, plan) if caseload else None
    worth = measure_worth(
        predictions,
        flagged,
        capacities=plan.capacities,
        champion=incumbent.predictions.at_capacity(plan.capacities) if incumbent.predictions else None,
        baseline=plan.baseline,
        references=references,
    )
    notes = [*plan.notes, *_caseload_notes(caseload, inputs), *worth.notes]
    if flagged.cases.ids is None:
        notes += _tie_notes(plan, assessment, workload)
    as_signed = SignedModel(
        snapshot,
        f"Version {len(snapshot.state.decisions) + 1}",
        model.bundle,
        config,
        policy,
        references,
        plan.test_year,
        inputs.evidence,
        inputs.evidence,
    )
    gaps, earlier = [], []
    if candidate:
        gaps = explain_gaps(candidate.fitted, flagged.cases.only_served(), assessment, config)
        earlier = supporting.earlier_years(plan, recipe, candidate.trial.window, inputs.evidence, references)
    return Gated(
        plan=plan,
        candidate=candidate,
        caseload=caseload,
        snapshot=snapshot,
        model=content,
        as_signed=as_signed,
        same_trees=_versions_of_model(snapshot, content, candidate.trial.years if candidate else ()),
        inputs=inputs,
        assessment=with_money(_with_auc(assessment, predictions), worth.money).model_copy(
            update={"notes": (*notes, *assessment.notes)}
        ),
        incumbent=incumbent,
        later_audits=Retest() if assessment.verdict == "fail" else as_signed.test_on_later_audits(),
        quality=_quality(model, predictions),
        gaps=gaps,
        workload=workload,
        baseline=worth.baseline,
        practice=worth.practice,
        all_stored=SupportingResult.of("All stored cases", on_all_stored) if on_all_stored else None,
        earlier=earlier,
    )


def _versions_of_model(snapshot: Snapshot, model: bytes, train_years: tuple[int, ...]) -> tuple[int, ...]:
    decisions, own = snapshot.state.decisions, model_fingerprint(model)
    files = {decision.model for decision in decisions.values() if decision.train_years == train_years}
    alike = {stored for stored in files if model_fingerprint(snapshot.files.get(stored)) == own}
    return tuple(number for number, decision in decisions.items() if decision.model in alike)


def _with_auc(assessment: Assessment, predictions: Predictions) -> Assessment:
    cases = predictions.cases.only_served()
    scores = predictions.scores.take(predictions.cases.served)
    results = {}
    for name, result in assessment.classes.items():
        label = list(predictions.config.classes).index(name)
        auc = weighted_auc(cases.labels == label, scores.likelihood(label), cases.weights)
        results[name] = result.model_copy(update={"auc": auc})
    return assessment.model_copy(update={"classes": results})


def _quality(model: StoredModel, predictions: Predictions) -> Quality:
    manifest = model.bundle.manifest
    quality = measure_quality(
        predictions.cases.only_served(),
        predictions.scores.take(predictions.cases.served),
        classes=list(model.config.classes),
        capacities=manifest.capacities,
        importances=manifest.importances,
    )
    by_money = {name: ranking.importances for name, ranking in manifest.by_money.items()}
    return quality.model_copy(update={"amount_importances": by_money})


def _workload(flagged: FlaggedAudits, caseload: CaseloadFile, plan: Plan) -> Workload:
    flags, classes = flagged.caseload_flags, list(plan.config.classes)
    assert flags is not None, "the caseload was read with every feature"
    weights = case_weights(caseload.frame)
    return Workload(
        file=caseload.name,
        cases=caseload.cases,
        months=months_covered(caseload.frame),
        flags={name: round(weights[flags == classes.index(name)].sum()) for name in plan.capacities},
        sampled=len(weights) if CASE_WEIGHT in caseload.frame else None,
    )


def _caseload_notes(caseload: CaseloadFile | None, inputs: GateInputs) -> list[str]:
    if caseload is None:
        return []
    notes = list(caseload.notes)
    if inputs.evidence.everyone.caseload is None:
        notes.append("The caseload lacks a group's column, so it set the cut-offs but narrowed no check.")
    elif inputs.evidence.pooling == "none":
        notes.append(
            "The caseload set the cut-offs and shows who would be flagged. Wrong flags were judged on the "
            "audits alone: only unaudited cases that are dated in the test year can add to them."
        )
    if inputs.evidence.everyone.caseload and (repeats := assumed_repeats(caseload.frame)) > 1:
        notes.append(unnamed_people_note(caseload.name, repeats))
    return notes


def _tie_notes(plan: Plan, assessment: Assessment, workload: Workload | None) -> list[str]:
    notes = []
    for name, capacity in plan.capacities.items():
        share = workload.flags[name] / workload.cases if workload else assessment.classes[name].flagged or 0
        if share < _NEARLY_FULL * capacity:
            notes.append(
                f"Only {share:.1%} of cases are flagged for {display_name(name)}, against a capacity of "
                f"{capacity:.1%}: many cases tie at the cut-off, and without ids ties are left unflagged."
            )
    return notes
