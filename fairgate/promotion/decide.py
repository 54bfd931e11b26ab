"""Record a gated candidate, and promote it if the rules allow."""

import hashlib
from datetime import UTC, datetime
from importlib.metadata import version as installed

from fairgate.alerts.conditions import refresh_standing_alerts
from fairgate.audits.stored import StoredAudits
from fairgate.core.errors import FairgateError
from fairgate.gate.decision import BatchRows, ChampionResult, Decision, Provenance
from fairgate.gate.policy import Policy, PolicyChange
from fairgate.promotion.gating import Gated, gate_candidate
from fairgate.promotion.service import record_block_failure
from fairgate.promotion.version import load_policy, signed_policy
from fairgate.reports.pages import promotion_report
from fairgate.storage.events import Actor, DecisionMade, PolicyRecorded, RolledBack
from fairgate.storage.ledger import Writer
from fairgate.storage.rows import put_rows
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace
from fairgate.training.candidates import Candidate, choose, fit_window
from fairgate.training.plan import Plan, plan_retraining
from fairgate.training.remedies import mitigate

_LIBRARIES = ("fairgate", "catboost", "scikit-learn", "imbalanced-learn", "pandas", "numpy", "scipy")


def retrain(
    workspace: Workspace, *, year: int | None = None, caseload: str | None = None, mitigated: bool = False
) -> int:
    """Every step in turn, without Prefect or MLflow. Gives the version."""
    plan = plan_retraining(workspace, year=year, caseload=caseload, mitigate=mitigated)
    if decided := plan.decided(workspace.state()):
        return decided
    candidate = choose([fit_window(workspace, plan, window) for window in plan.windows])
    return decide(
        workspace, plan, mitigate(workspace, plan, candidate) if mitigated else candidate, Actor.system_user()
    )


def decide(workspace: Workspace, plan: Plan, candidate: Candidate, actor: Actor) -> int:
    policy = workspace.files.put_record("policies", Policy.of(plan.config))
    with workspace.ledger.write() as writer:
        if writer.state.policy != policy:
            writer.append(PolicyRecorded(policy=policy), actor)
    gated = gate_candidate(workspace, plan, candidate)
    with workspace.ledger.write() as writer:
        version = plan.decided(writer.state) or _record(workspace, writer, plan, candidate, gated, actor)
    refresh_standing_alerts(workspace)
    return version


def _record(
    workspace: Workspace, writer: Writer, plan: Plan, candidate: Candidate, gated: Gated, actor: Actor
) -> int:
    config, state, files = plan.config, writer.state, workspace.files
    policy, assessment = Policy.of(config), gated.assessment
    stored_policy = files.put_record("policies", policy)
    years = sorted({*candidate.trial.years, plan.test_year})
    audits = plan.audits(workspace)
    data_hash = audits.data_hash(years)
    if state.champion != gated.champion or state.policy != stored_policy:
        raise FairgateError(
            "The champion or the policy changed while this candidate was tested. Run it again."
        )
    if StoredAudits(workspace, state, config=config).data_hash(years) != data_hash:
        raise FairgateError("The audits changed while this candidate was trained. Run it again.")

    champion = None
    if gated.champion:
        if gated.champion_failures:
            signed = signed_policy(workspace, state, gated.champion, config)
            record_block_failure(writer, gated.champion, gated.champion_failures, signed)
        champion = ChampionResult(
            version=gated.champion,
            failed_checks=tuple(gated.champion_failures),
            suspended=state.suspended,
            figures=gated.champion_figures,
        )
    last, last_promoted = (
        load_policy(workspace, state, [*versions][-1]) if versions else None
        for versions in (state.decisions, state.promotions)
    )
    unsigned = (
        [change for change in policy.changes_since(last_promoted) if change.loosens] if last_promoted else []
    )
    reasons = [] if assessment.verdict == "fail" else _signature_reasons(state, plan, policy, unsigned)
    model = files.put("models", gated.model, ".zip")
    same_year = [made for made in state.decisions.values() if made.test_year == plan.test_year]
    decision = Decision(
        **dict(assessment),
        name=config.name,
        about=config.about,
        version=len(state.decisions) + 1,
        decided_at=datetime.now(UTC),
        test_year=plan.test_year,
        train_years=candidate.trial.years,
        serves=config.serves,
        promoted=assessment.verdict == "pass" and not reasons,
        signature_reasons=tuple(reasons),
        months=config.scoring.months,
        waiver_ends=min((waiver.expires for waiver in assessment.waivers), default=None),
        champion=champion,
        quality=gated.quality,
        imbalance=config.training.imbalance,
        trials=tuple(sorted([candidate.trial, *candidate.rivals], key=lambda trial: trial.window)),
        screening=plan.screening.among(candidate.fitted.encoding.names),
        gaps=tuple(gap for gap in gated.gaps if gap.drivers),
        mitigation=candidate.mitigation,
        workload=gated.workload,
        baseline=gated.baseline,
        all_stored=gated.all_stored,
        earlier=tuple(gated.earlier),
        tries=len(same_year) + 1,
        policy_changes=tuple(policy.changes_since(last) if last else ()),
        unsigned_changes=tuple(unsigned),
        provenance=Provenance(
            started_by=actor.name,
            years=tuple(audits.year(year).rows for year in years),
            batches=tuple(
                BatchRows(
                    batch=each.batch,
                    file=each.file,
                    rows=each.rows,
                    quarantined=each.quarantined,
                    sha256=each.file_hash,
                )
                for each in audits.batches_of(years)
            ),
            data_hash=data_hash,
            policy_hash=stored_policy.sha256,
            model_hash=model.sha256,
            ledger_entries=len(state.entries),
            ledger_head=state.head,
            libraries={name: installed(name) for name in _LIBRARIES},
            seed=config.training.seed,
        ),
    )
    report = promotion_report(decision).encode()
    stem = f"v{decision.version}-{hashlib.sha256(report).hexdigest()[:12]}"
    made = DecisionMade(
        version=decision.version,
        name=config.name,
        verdict=decision.verdict,
        promoted=decision.promoted,
        test_year=plan.test_year,
        train_years=decision.train_years,
        champion=gated.champion,
        references=assessment.references,
        batches=tuple(batch.batch for batch in audits.batches_of(years)),
        inputs_hash=plan.inputs_hash,
        data_hash=data_hash,
        months=decision.months,
        waiver_ends=decision.waiver_ends,
        caseload=None if gated.caseload is None else put_rows(files, "caseloads", gated.caseload),
        config=files.put_record("configs", config),
        policy=stored_policy,
        model=model,
        evidence=files.put_record("evidence", gated.dossier),
        facts=files.put_record("reports", decision, stem=stem),
        report=files.put("reports", report, ".html", stem=stem),
    )
    writer.append(made, actor)
    return made.version


def _signature_reasons(state: State, plan: Plan, policy: Policy, unsigned: list[PolicyChange]) -> list[str]:
    same_year = [made for made in state.decisions.values() if made.test_year == plan.test_year]
    rolled_back = {entry.event.version for entry in state.entries if isinstance(entry.event, RolledBack)}
    stopped = rolled_back | set(state.block_failures) | state.suspended_versions
    reasons = {
        "This would be the first model in service.": not state.promotions,
        "The policy has been loosened since it was last signed: "
        f"{', '.join(each.setting for each in unsigned)}.": bool(unsigned),
        "An earlier candidate failed on this test year.": any(made.verdict == "fail" for made in same_year),
        "A candidate has failed on a later year than this one was tested on.": any(
            made.verdict == "fail" and made.test_year > plan.test_year for made in state.decisions.values()
        ),
        "A model tested on this year was rejected, stopped or has run out its time.": any(
            made.version in stopped
            or state.standing(made.version) == "rejected"
            or state.expired(made.version)
            for made in same_year
        ),
        "The champion was tested on a later year than this candidate.": bool(
            state.champion and state.decision(state.champion).test_year > plan.test_year
        ),
        "The config asks for a signature on every promotion.": policy.signatures.always,
    }
    return [reason for reason, applies in reasons.items() if applies]
