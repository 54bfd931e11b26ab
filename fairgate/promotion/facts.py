"""Write up a gated candidate: the facts from which its report is made."""

from collections.abc import Collection, Sequence
from importlib.metadata import version as installed

from fairgate.audits.caseload import assumed_repeats
from fairgate.config.classes import error_classes
from fairgate.config.features import Features
from fairgate.core.clock import now, today
from fairgate.gate import practice
from fairgate.gate.decision import BatchRows, ChampionResult, Decision, Provenance
from fairgate.gate.policy import Policy, PolicyChange
from fairgate.gate.power import ASSUMED_CASELOAD, Outlook
from fairgate.gate.wording import display_name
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
    config, manifest = plan.config, gated.as_signed.bundle.manifest
    since_promotion = _policy_changes(ledger, list(state.promotions), plan.programme_policy)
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
    trials = [candidate.trial, *candidate.rivals] if candidate else []
    return Decision(
        **dict(assessment),
        name=config.name,
        about=config.about,
        version=len(state.decisions) + 1,
        decided_at=now(),
        test_year=plan.test_year,
        train_years=gated.train_years,
        serves=config.serves,
        promoted=assessment.verdict == "pass" and not reasons and not obstacle,
        signature_reasons=tuple(reasons),
        obstacle=obstacle,
        months=config.scoring.months,
        waiver_ends=min((waiver.expires for waiver in assessment.waivers), default=None),
        champion=_champion_result(ledger, gated),
        quality=gated.quality,
        imbalance=config.training.imbalance if candidate else "none",
        trials=tuple(sorted(trials, key=lambda trial: trial.window)),
        screening=plan.feature_checks.among(manifest.encoding.names),
        gaps=tuple(gated.gaps),
        mitigation=candidate.mitigation if candidate else None,
        workload=gated.workload,
        baseline=gated.baseline,
        practice=tuple(gated.practice),
        all_stored=gated.all_stored,
        earlier=tuple(gated.earlier),
        tries=1
        + sum(each.test_year == plan.test_year and not each.follows for each in state.decisions.values()),
        policy_changes=tuple(_policy_changes(ledger, list(state.decisions), plan.programme_policy)),
        unsigned_changes=tuple(unsigned),
        provenance=_provenance(ledger, gated, actor),
        prospects=tuple(outlook.prospects()),
        earlier_failures=earlier_failures(ledger, plan.test_year, gated.same_trees, gated.shared),
        submitted=manifest.submitted,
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
    return policy.changes_since(ModelVersion(ledger, versions[-1]).programme_policy) if versions else []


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
    reasons = [*gated.plan.signature_reasons, *practice.reasons_for_signature(gated.practice)]
    if ledger.state.champion:
        reasons += _changes_of_model(ModelVersion.champion(ledger), gated)
    if unsigned:
        settings = ", ".join(change.setting for change in unsigned)
        reasons.append(f"The policy has been loosened since it was last signed: {settings}.")
    reasons += admission.reasons_for_signature(ledger.state, gated.plan.test_year, today())
    if gated.plan.config.signatures.always:
        reasons.append("The config asks for a signature on every promotion.")
    return reasons


def _changes_of_model(champion: ModelVersion, gated: Gated) -> list[str]:
    """Describe the ways in which a candidate is more than the champion refitted on newer audits."""
    config, signed = gated.plan.config, champion.signed_config
    if gated.candidate is None:
        dropped = [display_name(name) for name in error_classes(signed.classes) if name not in config.classes]
        return (
            [f"The champion flags cases for {' and '.join(dropped)}, and that would stop."] if dropped else []
        )
    if submitted := champion.decision.submitted:
        return [f"It would replace version {champion.number}, which was submitted as {submitted.summary}."]
    now, before = _definitions(config.features), _definitions(signed.features)
    changes = {
        "adds": [name for name in now if name not in before],
        "drops": [name for name in before if name not in now],
        "redefines": [name for name in now if before.get(name, now[name]) != now[name]],
    }
    listed = "; ".join(f"{verb} {', '.join(names)}" for verb, names in changes.items() if names)
    return [f"Its config lists other features than the champion's: it {listed}."] if listed else []


def _definitions(features: Features) -> dict[str, Features]:
    """Return how each feature is made, whatever the order of the config and whichever are optional."""
    return {name: features.only([name]).model_copy(update={"optional": ()}) for name in features.names}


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
    submitted = gated.as_signed.bundle.manifest.submitted
    libraries = [*_LIBRARIES, "skops"] if submitted and submitted.estimator else _LIBRARIES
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
        policy_hash=ledger.files.put_record("policies", gated.as_signed.policy).sha256,
        model_hash=gated.model_hash,
        ledger_entries=len(state.entries),
        ledger_head=state.head,
        libraries={name: installed(name) for name in libraries},
        seed=gated.plan.config.training.seed,
    )
