"""Ways in which the gate could pass a model without having tested it."""

import re
from collections.abc import Iterator, Sequence

from fairgate.gate.evidence import Evidence
from fairgate.gate.results import Assessment, AttributeResult, Check, Finding
from fairgate.gate.wording import spoken


def coverage_findings(
    checks: Sequence[Check], attributes: Sequence[AttributeResult], *, min_completion: float
) -> Iterator[Finding]:
    """Ask for a review where groups are too seldom known or too few, or no test could block."""
    for each in attributes:
        if each.intersection:
            continue
        if (each.completion or 0) < min_completion:
            yield Finding(
                leads_to="review",
                kind="coverage",
                title=f"Too little is known about {spoken(each.attribute)}",
                message=f"It is recorded for under {min_completion:.0%} of cases. "
                "A disparity could hide among the rest.",
            )
        if each.established < 2:
            yield Finding(
                leads_to="review",
                kind="coverage",
                title=f"Too few groups to compare by {spoken(each.attribute)}",
                message="Fewer than two of its groups are known and large enough to be tested.",
            )
    if not any(check.between_groups and check.role == "block" for check in checks):
        yield Finding(
            leads_to="review",
            kind="coverage",
            title="No test between groups could have failed this model",
            message="No between-group check has the role “block”, so equal treatment has not been shown.",
        )


def repeats_notes(evidence: Evidence) -> list[str]:
    """Say so if the audits count for less because their people are not named."""
    if evidence.audit_repeats == 1:
        return []
    return [
        "The audits name no person, and are a large enough share of all cases to repeat people. So 100 of "
        f"them count as about {100 / evidence.audit_repeats:.0f}. Naming the person as `data.person`, in the "
        "audit files too, would narrow the intervals."
    ]


_USUAL_ATTRIBUTES = {
    "sex": "sex|gender|women|female",
    "race or ethnicity": "race|racial|ethnic|hispanic|origin|background",
    "age": r"\bage\b|birth|elderly",
    "disability": "disab|handicap",
}
"""The usual protected attributes, with the words that a config's name for each may have."""


def describe_coverage(result: Assessment) -> str:
    """Name the attributes that were tested, and the usual protected ones that were not."""
    tested = [spoken(each.attribute) for each in result.attributes if not each.intersection]
    names = " ".join(tested).lower()
    untested = [name for name, words in _USUAL_ATTRIBUTES.items() if not re.search(words, names)]
    sentence = f"Groups were compared by {', '.join(tested)}."
    if untested:
        sentence += f" Not tested, as the config has no group of that name: {', '.join(untested)}."
    return sentence
