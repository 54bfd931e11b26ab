"""The rules for entering service: by promotion, approval, rollback or resumption. Pure, like `rules`."""

from collections.abc import Collection
from datetime import date

from fairgate.promotion import rules
from fairgate.promotion.precedence import other_decisions_on_model, superseded_by
from fairgate.promotion.shared_evidence import has_untested_evidence
from fairgate.storage.events import Judgement
from fairgate.storage.state import State

SAMPLED = "A follow-up sample has been drawn for this model, so a person decides."
NO_CHAMPION = "There is no champion yet. Run `fairgate retrain`, then `fairgate approve`."


def new_report(state: State, version: int) -> str:
    """Return a sentence on how to replace a report that is out of date."""
    return f"Run {state.decision(version).command} for a new report."


def why_not_approve(state: State, version: int, day: date) -> str | None:
    """Return why this version cannot be approved on that day, or None if it can."""
    decision, remedy = state.decision(version), new_report(state, version)
    if decision.verdict == "fail":
        return f"Version {version} failed the gate, and no signature can promote it."
    if version in state.promotions or version in state.signatures:
        standing = "the champion" if version == state.champion else rules.standing(state, version, day)
        return f"Version {version} has been settled already: it is {standing}. See `fairgate status`."
    if failures := state.block_failures.get(version):
        return (
            f"Version {version} has failed, and no signature can promote it. {describe_failure(failures[-1])}"
        )
    if decision.champion != state.champion:
        return f"The champion has changed since the report on version {version}. {remedy}"
    if decision.decided_under != state.policy:
        return f"The policy has changed since the report on version {version}. {remedy}"
    if other := superseded_by(state, version):
        return describe_supersession(state, other, is_later=other > version)
    if decision.waiver_ends and decision.waiver_ends < day:
        return f"A waiver that version {version} relies on ended on {decision.waiver_ends}. {remedy}"
    return _why_not_tested(state, version) or why_sample_is_needed(state, version)


def why_sample_is_needed(state: State, version: int) -> str | None:
    """Return why another model's evidence blocks this version until its own sample clears it."""
    shared = state.latest.get((version, "other_versions"))
    if shared is None or not shared.obstacles:
        return None
    return f"{' '.join(shared.obstacles)} See `fairgate sample {version} CASELOAD`."


def describe_failure(failure: Judgement) -> str:
    """Describe a failure by its evidence and its worst check."""
    return f"{failure.subject or 'On later audits'}: {failure.failures[0]}"


def why_not_roll_back(state: State, day: date) -> str | None:
    """Return why the previous champion cannot be restored on that day, or None if it can."""
    return why_never_restore(state, day) or _why_not_tested(state, state.lineage[-2])


def why_never_restore(state: State, day: date) -> str | None:
    """Return why a rollback is ruled out, whatever a retest on the newest audits would show."""
    if len(state.lineage) < 2:
        return "There is no earlier champion to restore. To stop scoring, use `suspend`."
    earlier = state.lineage[-2]
    failed_others = [
        other.version
        for other in other_decisions_on_model(state, earlier)
        if other.version > earlier
        and other.verdict == "fail"
        and other.policy == state.decision(earlier).policy
    ]
    shared, detail = state.latest.get((earlier, "other_versions")), ""
    if earlier in state.block_failures:
        cause = "has since failed a block check"
        detail = f" {describe_failure(state.block_failures[earlier][-1])}"
    elif shared and shared.obstacles:
        cause, detail = "is in doubt", f" {' '.join(shared.obstacles)}"
    elif failed_others:
        cause = (
            f"has {_the_same(state, earlier)} as version {failed_others[-1]}, which has since failed the gate"
        )
    elif rules.has_expired(state, earlier, day):
        cause = "has run out its time"
    else:
        return None
    return f"Version {earlier} {cause}, so it cannot be restored.{detail} To stop scoring, use `suspend`."


def why_not_resume(state: State, suspensions: Collection[int]) -> str | None:
    """Return why the suspensions with these numbers cannot be lifted, or None if they can."""
    if state.champion is None:
        return NO_CHAMPION
    in_force = {each.number for each in state.suspensions_of(state.champion)}
    if not in_force:
        return f"Version {state.champion} is not suspended."
    if not suspensions:
        return "No suspension was chosen. Choose each one that no longer holds, and resume again."
    if not in_force.issuperset(suspensions):
        listed = ", ".join(map(str, sorted(in_force)))
        return f"That is not a suspension in force. Read those that are ({listed}), and resume again."
    return _why_not_tested(state, state.champion)


def reasons_for_signature(state: State, test_year: int, day: date) -> list[str]:
    """Return the reasons in the ledger why a candidate that passed still needs a signature."""
    decisions = list(state.decisions.values())
    same_year = [each.version for each in decisions if each.test_year == test_year]
    failed_years = {each.test_year for each in decisions if each.verdict == "fail"}
    reasons = []
    if not state.promotions:
        reasons.append("This would be the first model in service.")
    if test_year in failed_years:
        reasons.append("An earlier candidate failed on this test year.")
    if any(year > test_year for year in failed_years):
        reasons.append("A candidate has failed on a later year than this one was tested on.")
    if any(_was_stopped(state, version, day) for version in same_year):
        reasons.append("A model tested on this year was rejected, stopped or has run out its time.")
    if state.champion and state.decision(state.champion).test_year > test_year:
        reasons.append("The champion was tested on a later year than this candidate.")
    if state.suspensions_of(None):
        reasons.append("A person has suspended scoring. No model scores until a reviewer resumes it.")
    return reasons


def later_failures(state: State, version: int) -> list[int]:
    """Return the other versions that have failed since this version's report was written."""
    written = state.decided_at[version]
    return [other for other, entry in state.failed_at.items() if entry > written and other != version]


def describe_supersession(state: State, other: int, *, is_later: bool) -> str:
    """Explain why a version is superseded by `other`, a decision on the same model."""
    verdict, same = state.decision(other).verdict, _the_same(state, other)
    if state.decision(other).follows:
        return (
            f"Version {other} tested {same} on follow-up audits too, and its verdict of {verdict} "
            "counts in place of this one's."
        )
    if is_later:
        return (
            f"Version {other} is a later test of {same}, and takes this one's place. "
            f"Its verdict is {verdict}."
        )
    return (
        f"Version {other} tested {same} with a far larger caseload, and its verdict of {verdict} "
        f"stands. Run {state.decision(other).command} with --caseload."
    )


def earlier_decision(state: State, inputs_hash: str, day: date) -> int | None:
    """Return the version whose decision a run with these inputs would only repeat, if any."""
    for decision in reversed(state.decisions.values()):
        if decision.inputs_hash == inputs_hash and _still_stands(state, decision.version, day):
            return decision.version
    return None


def _the_same(state: State, version: int) -> str:
    return "the same model" if state.decision(version).submitted else "the same trees"


def _why_not_tested(state: State, version: int) -> str | None:
    if causes := rules.why_untested(state, version):
        return f"Version {version} must be tested on all stored evidence before it serves. {' '.join(causes)}"
    return None


def _was_stopped(state: State, version: int, day: date) -> bool:
    return (
        version in state.rolled_back
        or version in state.block_failures
        or rules.has_expired(state, version, day)
        or rules.standing(state, version, day) in ("rejected", "suspended")
    )


def _still_stands(state: State, version: int, day: date) -> bool:
    decision = state.decision(version)
    if version == state.champion:
        return not rules.has_expired(state, version, day)
    if version in state.promotions or decision.champion != state.champion:
        return False
    if decision.verdict == "fail" or version in state.signatures:
        return True
    if version in state.block_failures:
        # The evidence that it failed on may have been corrected since.
        changed = rules.has_untested_audits(state, version) or has_untested_evidence(state, version)
        return bool(state.unrefuted_failures.get(version)) and not changed
    other = superseded_by(state, version)
    return decision.decided_under == state.policy and (other is None or other < version)
