"""Where a version stands, in a reviewer's words."""

from dataclasses import dataclass

from fairgate.api.decision import Review
from fairgate.api.values import Account, Standing
from fairgate.site.stored import Links


@dataclass(frozen=True)
class InWords:
    words: str
    tone: str
    open: bool = False
    """Whether a reviewer can still reject it."""


STANDINGS: dict[Standing, InWords] = {
    "champion": InWords("In service", "pass"),
    "suspended": InWords("Suspended", "fail"),
    "expired": InWords("Its time has run out", "fail"),
    "pending": InWords("Awaits a signature", "review", open=True),
    "failed": InWords("Cannot be used", "fail"),
    "rejected": InWords("Rejected", "undefined"),
    "superseded": InWords("Out of date", "undefined", open=True),
    "retired": InWords("No longer in service", "undefined"),
}


def standing_of(review: Review) -> InWords:
    """The ledger alone cannot see that the config or the audits have moved on from a waiting version."""
    if review.decision.standing == "pending" and review.blocked:
        return InWords("Cannot be approved as things stand", "undefined", open=True)
    return STANDINGS[review.decision.standing]


def links_of(review: Review, account: Account) -> Links:
    version = review.decision.version
    can_sign = review.decision.standing == "pending" and not review.obstacle and account.role == "reviewer"
    words = f"Approve or reject version {version}" if can_sign else f"Version {version}"
    return {words: f"/decisions/{version}"}
