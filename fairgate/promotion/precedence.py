"""Decide which of two decisions on the same model counts. The one with more evidence supersedes the other."""

from collections.abc import Collection
from dataclasses import dataclass

from fairgate.storage.events import DecisionMade
from fairgate.storage.files import StoredFile
from fairgate.storage.state import State

_FAR_MORE = 2
"""A caseload must be over this many times larger to count as better evidence."""


@dataclass(frozen=True)
class DecisionBasis:
    """The evidence behind a decision, apart from the random audits that all decisions on its model share."""

    model: str
    policy: StoredFile | None
    caseload_cases: int
    followed_up: bool = False
    failed: bool = False

    @classmethod
    def of(cls, decision: DecisionMade) -> "DecisionBasis":
        return cls(
            model=decision.model.sha256,
            policy=decision.decided_under,
            caseload_cases=decision.caseload_cases or 0,
            followed_up=decision.follows is not None,
            failed=decision.verdict == "fail",
        )

    def outweighs(self, later: "DecisionBasis") -> bool:
        if self.followed_up and not later.followed_up:
            return self.failed or not later.failed
        if self.followed_up and self.model == later.model:
            return False  # The later one has more results, or corrected ones.
        return (self.followed_up and self.failed) or self.caseload_cases > _FAR_MORE * later.caseload_cases


def superseded_by(state: State, version: int) -> int | None:
    """Return the version of another decision on the same model that supersedes this one, if any."""
    own = state.decision(version)
    basis, others = DecisionBasis.of(own), other_decisions_on_model(state, version)
    for other in reversed(others):
        if other.version > version and not basis.outweighs(DecisionBasis.of(other)):
            return other.version
        # A follow-up sample does not undo a failure, at other cut-offs, that had superseded its version.
        since_first = own.follows is not None and own.follows < other.version < version
        if since_first and other.verdict == "fail" and other.follows is None:
            return other.version
    earlier = [other.version for other in others if other.version < version]
    return stronger_decision(state, earlier, basis)


def stronger_decision(state: State, earlier: Collection[int], basis: DecisionBasis) -> int | None:
    """Return an earlier decision that a new one with this basis cannot supersede, if any."""
    others = [state.decision(version) for version in sorted(earlier)]
    latest_followed = {other.model.sha256: other for other in others if other.follows}
    for other in [*latest_followed.values(), *(other for other in others if not other.follows)]:
        binding = other.verdict == "fail" or other.decided_under == basis.policy
        if binding and DecisionBasis.of(other).outweighs(basis):
            return other.version
    return None


def other_decisions_on_model(state: State, version: int) -> list[DecisionMade]:
    """Return the other decisions on the same model and test year, oldest first."""
    others = (state.decisions[number] for number in state.same_trees(version) if number != version)
    return [other for other in others if other.test_year == state.decision(version).test_year]
