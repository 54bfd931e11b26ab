"""Which of two decisions about the same trees counts. More evidence supersedes less."""

from collections.abc import Collection

from fairgate.storage.events import DecisionMade
from fairgate.storage.files import StoredFile
from fairgate.storage.state import State

_FAR_MORE = 2
"""One month's caseload is not better evidence than the next for being a little larger."""


def superseded_by(state: State, version: int) -> int | None:
    """Another decision about this version's trees that counts in its place."""
    own = state.decision(version)
    twins = twins_of(state, version)
    for twin in reversed(twins):
        if twin.version > version and not _is_far_more(caseload_size(own), caseload_size(twin)):
            return twin.version
    earlier = [twin.version for twin in twins if twin.version < version]
    return stronger_decision(state, earlier, caseload_size(own), own.policy)


def stronger_decision(
    state: State, earlier: Collection[int], caseload_cases: int, policy: StoredFile | None
) -> int | None:
    """The one of these earlier decisions that a new one, with so many unaudited cases, cannot undo."""
    for version in earlier:
        twin = state.decision(version)
        binding = twin.verdict == "fail" or twin.policy == policy
        if binding and _is_far_more(caseload_size(twin), caseload_cases):
            return version
    return None


def twins_of(state: State, version: int) -> list[DecisionMade]:
    """The other decisions about the same trees on the same test year, oldest first."""
    own = state.decision(version)
    others = (other for other in state.decisions.values() if other.version != version)
    return [other for other in others if _have_same_trees(own, other)]


def caseload_size(decision: DecisionMade) -> int:
    """Format 1 recorded only whether there was a caseload."""
    return decision.caseload_cases or int(decision.caseload is not None)


def _have_same_trees(one: DecisionMade, other: DecisionMade) -> bool:
    first, second = sorted([one, other], key=lambda decision: decision.version)
    if second.same_trees is not None:
        return first.version in second.same_trees
    # Format 1 did not compare trees, but the same audits and config gave the same ones with any caseload.
    same_fit = first.config == second.config and first.data_hash == second.data_hash
    return same_fit and first.caseload != second.caseload


def _is_far_more(cases: int, other_cases: int) -> bool:
    return cases > _FAR_MORE * other_cases
