"""Write up a gated candidate: the facts from which its report is made."""

from collections.abc import Collection, Sequence
from importlib.metadata import version as installed

from fairgate.audits.caseload import assumed_repeats
from fairgate.core.clock import now, today
from fairgate.gate import practice
from fairgate.gate.decision import BatchRows, ChampionResult, Decision, Provenance
from fairgate.gate.outlook import ASSUMED_CASELOAD, Outlook
from fairgate.gate.policy import Policy, PolicyChange
from fairgate.promotion import admission
from fairgate.promotion.follow_ups import samples_drawn_for
from fairgate.promotion.gating import Gated
from fairgate.promotion.precedence import Grounds, stronger_decision
from fairgate.promotion.signed_model import SharedTests
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import Actor
from fairgate.storage.snapshot import Snapshot

_LIBRARIES = ("fairgate", "catboost", "scikit-learn", "imbalanced-learn", "pandas", "numpy", "scipy")


def write_up(ledger: Snapshot, gated: Gated, actor: Actor) -> Decision:
    """The decision as the next version, in a ledger that has just recorded its policy."""
    state, plan, candidate, assessment = ledger.state, gated.plan, gated.candidate, gated.assessment
    config = plan.config
    since_promotion = _policy_changes(ledger, list(state.promotions), Policy.of(config))
    unsigned = [change for change in since_promotion if change.loosens]
    obstacle = _obstacle(ledger, gated)
    reasons = [] if assessment.verdict == "fail" else _reasons_for_signature(ledger, gated, unsigned)
    if assessment.verdict != "fail" and samples_drawn_for(state, gated.same_trees):
        reasons.append(admission.SAMPLED)
    caseload_cases = ASSUMED_CASELOAD
    if gated.caseload:
        caseload_cases = round(gated.caseload.effective_cases / assumed_repeats(gated.caseload.frame))
    outlook = Outlook(
        assessment,
        Policy.of(config),
        config.follow_up.others,
        caseload_cases,
        has_caseload=gated.inputs.evidence.pooling == "all",
    )
    return Decision(
        **dict(assessment),
        name=config.name,
        about=config.about,
        version=len(state.decisions) + 1,
        decided_at=now(),
        test_year=plan.test_year,
        train_years=candidate.trial.years,
        serves=config.serves,
        promoted=assessment.verdict == "pass" and not reasons and not obstacle,
        signature_reasons=tuple(reasons),
        obstacle=obstacle,
        months=config.scoring.months,
        waiver_ends=min((waiver.expires for waiver in assessment.waivers), default=None),
        champion=_champion_result(ledger, gated),
        quality=gated.quality,
        imbalance=config.training.imbalance,
        trials=tuple(sorted([candidate.trial, *candidate.rivals], key=lambda trial: trial.window)),
        screening=plan.feature_checks.among(candidate.fitted.encoding.names),
        gaps=tuple(gated.gaps),
        mitigation=candidate.mitigation,
        workload=gated.workload,
        baseline=gated.baseline,
        practice=tuple(gated.practice),
        all_stored=gated.all_stored,
        earlier=tuple(gated.earlier),
        tries=1
        + sum(each.test_year == plan.test_year and not each.follows for each in state.decisions.values()),
        policy_changes=tuple(_policy_changes(ledger, list(state.decisions), Policy.of(config))),
        unsigned_changes=tuple(unsigned),
        provenance=_provenance(ledger, gated, actor),
        prospects=tuple(outlook.prospects()),
        earlier_failures=earlier_failures(ledger, plan.test_year, gated.same_trees, gated.shared),
    )


def earlier_failures(
    snapshot: Snapshot, test_year: int, same_trees: Collection[int], shared: SharedTests | None
) -> tuple[str, ...]:
    """Describe the failures of the same trees, of the champion, and of models tested on this year or later.

    Each set of trees is named once, by its latest failure, and not at all if the report names it elsewhere.
    """
    state, latest = snapshot.state, {}
    for number in sorted(state.failed_at, key=state.failed_at.__getitem__):
        if number in same_trees or number == state.champion or state.decisions[number].test_year >= test_year:
            latest[state.first_with_trees[number]] = number
    notices = shared.notices if shared else []
    named = {state.first_with_trees[number] for number in shared.versions_named} if shared else set()
    failures = (
        ModelVersion(snapshot, number).failure for trees, number in latest.items() if trees not in named
    )
    return (*notices, *(f"An earlier version failed. {failure}" for failure in failures))


def _policy_changes(ledger: Snapshot, versions: Sequence[int], policy: Policy) -> list[PolicyChange]:
    """How a policy differs from that of the last of these versions."""
    return policy.changes_since(ModelVersion(ledger, versions[-1]).policy) if versions else []


def _obstacle(ledger: Snapshot, gated: Gated) -> str | None:
    """Why a candidate that did not fail the gate may not serve, with or without a signature."""
    if gated.assessment.verdict == "fail":
        return None
    later = gated.later_audits
    if later.failures:
        worst = later.failures[0].failures[0]
        return f"It fails a block check on audits later than its test year. {worst}"
    grounds = Grounds(
        model=gated.model_hash,
        policy=ledger.state.policy,
        caseload_cases=gated.caseload.effective_cases if gated.caseload else 0,
    )
    twins = [
        each for each in gated.same_trees if ledger.state.decisions[each].test_year == gated.plan.test_year
    ]
    if stronger := stronger_decision(ledger.state, twins, grounds):
        return admission.describe_supersession(ledger.state, stronger, is_later=False)
    assert gated.shared is not None, "no candidate serves without a test on the evidence of other versions"
    if gated.shared.obstacle:
        return gated.shared.obstacle
    if later.untested:
        return f"It must first meet all audits later than its test year. {' '.join(later.untested)}"
    return None


def _reasons_for_signature(ledger: Snapshot, gated: Gated, unsigned: Sequence[PolicyChange]) -> list[str]:
    reasons = practice.reasons_for_signature(gated.practice)
    if unsigned:
        settings = ", ".join(change.setting for change in unsigned)
        reasons.append(f"The policy has been loosened since it was last signed: {settings}.")
    reasons += admission.reasons_for_signature(ledger.state, gated.plan.test_year, today())
    if gated.plan.config.signatures.always:
        reasons.append("The config asks for a signature on every promotion.")
    return reasons


def _champion_result(ledger: Snapshot, gated: Gated) -> ChampionResult | None:
    incumbent = gated.incumbent
    if incumbent.version is None:
        return None
    failed = [sentence for test in incumbent.tests for sentence in test.failures]
    return ChampionResult(
        version=incumbent.version,
        failed_checks=tuple(dict.fromkeys(failed)),
        suspended=bool(ledger.state.suspensions_of(incumbent.version)),
        figures=incumbent.figures,
    )


def _provenance(ledger: Snapshot, gated: Gated, actor: Actor) -> Provenance:
    audits, state = gated.plan.audits, ledger.state
    assert state.policy is not None
    return Provenance(
        started_by=actor.name,
        years=tuple(audits.year(year).rows for year in gated.years),
        batches=tuple(
            BatchRows(
                batch=each.batch,
                file=each.file,
                rows=each.rows,
                quarantined=each.quarantined,
                sha256=each.file_hash,
            )
            for each in audits.batches_of(gated.years)
        ),
        data_hash=audits.data_hash(gated.years),
        policy_hash=state.policy.sha256,
        model_hash=gated.model_hash,
        ledger_entries=len(state.entries),
        ledger_head=state.head,
        libraries={name: installed(name) for name in _LIBRARIES},
        seed=gated.plan.config.training.seed,
    )
