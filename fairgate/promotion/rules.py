"""Decide whether a version may flag people, as a pure function of the ledger and the date.

Scoring, MLflow, the site and the alerts all use these rules. `admission` decides who may become the champion.
"""

from datetime import date
from typing import Literal

from fairgate.promotion.precedence import superseded_by
from fairgate.promotion.shared_evidence import has_untested_evidence
from fairgate.storage.state import State

Standing = Literal[
    "champion", "suspended", "expired", "pending", "failed", "rejected", "superseded", "retired"
]
"""Where a version stands. Only one whose standing is `champion` may flag people."""

_NOT_IN_SERVICE: dict[Standing, str] = {
    "pending": "awaits a signature",
    "failed": "failed the gate",
    "rejected": "was rejected",
    "superseded": "is out of date and was never promoted",
    "retired": "is no longer the champion",
}


def standing(state: State, version: int, day: date) -> Standing:
    """Return a version's standing on that day."""
    decision = state.decision(version)
    if version == state.champion:
        if state.suspensions_of(version):
            return "suspended"
        return "expired" if has_expired(state, version, day) else "champion"
    if version in state.promotions:
        return "retired"
    if version in state.signatures:
        return "rejected"
    if decision.verdict == "fail" or version in state.block_failures:
        return "failed"
    out_of_date = decision.champion != state.champion or decision.decided_under != state.policy
    return "superseded" if out_of_date or superseded_by(state, version) else "pending"


def why_not_serving(state: State, version: int, day: date) -> str | None:
    """Return why this version may not flag people on that day, or None if it may."""
    match current := standing(state, version, day):
        case "champion":
            return None
        case "suspended":
            return (
                f"Version {version} is suspended, so nothing is scored. `fairgate status` says why, "
                "and what would lift that."
            )
        case "expired":
            return (
                f"The promotion of version {version} ended on {state.ends(version)}. "
                f"Run {state.decision(version).command} for a new decision."
            )
        case _:
            return f"Version {version} {_NOT_IN_SERVICE[current]}, so it may not flag anyone."


def serving(state: State, day: date) -> int | None:
    """Return the version that may flag people on that day, if any."""
    champion = state.champion
    return champion if champion and why_not_serving(state, champion, day) is None else None


def waiting(state: State, day: date) -> list[int]:
    """Return the versions that await a signature."""
    return [version for version in state.decisions if standing(state, version, day) == "pending"]


def has_expired(state: State, version: int, day: date) -> bool:
    return version in state.promotions and day > state.ends(version)


def has_untested_audits(state: State, version: int) -> bool:
    """Return whether audits after its test year were stored, withdrawn or erased since its last retest."""
    test_year = state.decision(version).test_year
    changes = [entry for year, entry in state.audits_changed_at.items() if year > test_year]
    if not changes:
        return False
    retest = state.latest.get((version, "later_audits"))
    return retest is None or retest.entries_seen < max(*changes, state.audits_purged_at)


def needs_regating(state: State, version: int) -> bool:
    """Return whether a promoted version's training or test audits have changed since it was gated.

    A purge does not count, because the rows that it erased were valid evidence.
    """
    decision = state.decision(version)
    changes = [state.audits_changed_at.get(year, 0) for year in (*decision.train_years, decision.test_year)]
    retest = state.latest.get((version, "later_audits"))
    last_look = max(state.gated_at[version], retest.entries_seen if retest else 0)
    return version in state.promotions and max(changes) > last_look


def why_untested(state: State, version: int) -> tuple[str, ...]:
    """Return the reasons why this version has not been tested on all the stored evidence."""
    if has_untested_audits(state, version) or needs_regating(state, version):
        return ("It has yet to be tested on the newest audits. `fairgate retest` tests it now.",)
    if state.unjudged or has_untested_evidence(state, version):
        return ("It has yet to be tested on the newest evidence. `fairgate retest` tests it now.",)
    retest = state.latest.get((version, "later_audits"))
    return retest.untested if retest else ()


def due_for_shared_evidence(state: State, day: date) -> list[int]:
    """Return the versions that serve or could serve next, and need a test on others' evidence."""
    versions = [*reversed(state.lineage[-2:]), *waiting(state, day)]
    return [version for version in versions if has_untested_evidence(state, version)]
