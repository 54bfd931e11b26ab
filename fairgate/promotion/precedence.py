"""Which of two decisions about the same trees counts. More evidence supersedes less."""

from collections.abc import Collection
from dataclasses import dataclass

from fairgate.storage.events import DecisionMade
from fairgate.storage.files import StoredFile
from fairgate.storage.state import State

_FAR_MORE = 2
"""One month's caseload is not better evidence than the next for being a little larger."""


@dataclass(frozen=True)
class DecisionBasis:
    """What a decision rests on, beside the random audits that all its twins share."""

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

    def outweigh(self, later: "DecisionBasis") -> bool:
        if self.followed_up and not later.followed_up:
            return self.failed or not later.failed
        if self.followed_up and self.model == later.model:
            return False  # The later one has more results, or corrected ones.
        return (self.followed_up and self.failed) or self.caseload_cases > _FAR_MORE * later.caseload_cases


def superseded_by(state: State, version: int) -> int | None:
    """Another decision about this version's trees that counts in its place."""
    own = state.decision(version)
    grounds, twins = DecisionBasis.of(own), other_decisions_on_model(state, version)
    for twin in reversed(twins):
        if twin.version > version and not grounds.outweigh(DecisionBasis.of(twin)):
            return twin.version
        # Following up one set of cut-offs does not undo a failure of others that had superseded it.
        since_first = own.follows is not None and own.follows < twin.version < version
        if since_first and twin.verdict == "fail" and twin.follows is None:
            return twin.version
    earlier = [twin.version for twin in twins if twin.version < version]
    return stronger_decision(state, earlier, grounds)


def stronger_decision(state: State, earlier: Collection[int], grounds: DecisionBasis) -> int | None:
    """The one of these earlier decisions that a new one on these grounds cannot undo."""
    twins = [state.decision(version) for version in sorted(earlier)]
    latest_followed = {twin.model.sha256: twin for twin in twins if twin.follows}
    for twin in [*latest_followed.values(), *(twin for twin in twins if not twin.follows)]:
        binding = twin.verdict == "fail" or twin.decided_under == grounds.policy
        if binding and DecisionBasis.of(twin).outweigh(grounds):
            return twin.version
    return None


def other_decisions_on_model(state: State, version: int) -> list[DecisionMade]:
    """The other decisions about the same trees on the same test year, oldest first."""
    others = (state.decisions[number] for number in state.same_trees(version) if number != version)
    return [other for other in others if other.test_year == state.decision(version).test_year]
