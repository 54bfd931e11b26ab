"""The tags that Fairgate keeps in MLflow. A machine that cannot reach the ledger serves by these."""

from collections.abc import Mapping
from datetime import date

from fairgate.promotion.rules import standing, why_not_serving
from fairgate.storage.state import State

HEAD = "fairgate.ledger_head"
VERSION = "fairgate.version"
MODEL_HASH = "fairgate.model_hash"
VERDICT = "fairgate.verdict"
STANDING = "fairgate.standing"
MAY_FLAG = "fairgate.may_flag"
ENDS = "fairgate.ends"
NAME = "fairgate.name"
"""The registered model whose tags are kept up to date. It tells an original from a copy made in MLflow."""
FORMAT = "fairgate.format"
"""Written last, once a version's files and figures are all in place."""

CURRENT_FORMAT = "2"
YES = "yes"
NO = "no"


def version_tags(state: State, version: int, name: str, day: date) -> dict[str, str]:
    """Return a version's tags, in the order to write them: a stop comes first, and permission to flag last.

    Reasons are left out, because they are free text that could name a claimant.
    """
    made = state.decision(version)
    tags = {
        VERSION: str(version),
        MODEL_HASH: made.model.sha256,
        NAME: name,
        VERDICT: made.verdict,
        STANDING: standing(state, version, day),
    }
    if version in state.promotions:
        tags[ENDS] = state.ends(version).isoformat()
    if entry := state.signature_of(version):
        tags["fairgate.signature"] = "approved" if state.signatures[version].approved else "rejected"
        tags["fairgate.signed_by"] = entry.actor.name
        tags["fairgate.signed_on"] = entry.at.date().isoformat()
    if why_not_serving(state, version, day):
        return {MAY_FLAG: NO} | tags
    return tags | {MAY_FLAG: YES}


def why_tags_refuse(tags: Mapping[str, str], day: date) -> str | None:
    """Return why a version with these tags may not flag on that day, or None if it may."""
    version = tags[VERSION]
    if tags.get(MAY_FLAG) != YES or ENDS not in tags:
        return f"Version {version} may not flag. Its standing in MLflow is '{tags.get(STANDING, 'unknown')}'."
    if day > date.fromisoformat(tags[ENDS]):
        return f"The promotion of version {version} ended on {tags[ENDS]}, so it may not flag."
    return None
