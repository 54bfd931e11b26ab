"""A copy that can be published: no count under ten, and nothing from which one could be worked out."""

from typing import TypeVar

import numpy as np

from fairgate.gate.decision import Decision
from fairgate.gate.findings import findings_from_checks
from fairgate.gate.results import Assessment, AttributeResult, Check, GroupClassResult

MIN_COUNT = 10
HIDDEN = "Hidden, because a small count could be worked out from it."

AssessmentT = TypeVar("AssessmentT", bound=Assessment)
_FIGURES = (
    "value",
    "low",
    "high",
    "wide_low",
    "wide_high",
    "rate",
    "reference_rate",
    "p_value",
    "more_audits",
)


def hide_small(cells: np.ndarray, already: np.ndarray | bool = False) -> np.ndarray:
    """Which rows of counts to hide: those with a small cell, and then the next smallest, until the
    total of what is hidden has no small cell either. Otherwise subtraction would bring it back."""
    hidden = np.asarray((cells < MIN_COUNT).any(axis=1) | already)
    for row in np.argsort(cells.sum(axis=1), kind="stable"):
        if hidden.any() and (hidden.sum() < 2 or (cells[hidden].sum(axis=0) < MIN_COUNT).any()):
            hidden[row] = True
    return hidden


def public_assessment(assessment: AssessmentT) -> AssessmentT:
    """Intersections go altogether: their differences from whole groups would be small counts."""
    singles = [each for each in assessment.attributes if not each.intersection]
    hidden = {
        (each.attribute, group.group, name)
        for each in singles
        for name in assessment.classes
        for group, hide in zip(each.groups, hide_small(_cells(assessment, each, name)), strict=True)
        if hide
    }
    small_classes = {
        name
        for name in assessment.classes
        if (_cells(assessment, singles[0], name).sum(axis=0) < MIN_COUNT).any()
    }
    shown_attributes = {each.attribute for each in singles}

    def public(check: Check) -> Check:
        groups = {(check.attribute, group, check.class_) for group in (check.group, check.reference)}
        crossed = check.attribute is not None and check.attribute not in shown_attributes
        # A paired interval's width shows on how few cases the two models disagree.
        paired = check.test == "champion_recall"
        if not (crossed or paired or check.class_ in small_classes or groups & hidden):
            return check
        floor = {} if check.group else {"limit_low": None}
        return check.model_copy(update=dict.fromkeys(_FIGURES) | floor | {"reason": HIDDEN})

    checks = [
        public(c)
        for c in assessment.checks
        if c.attribute in (None, *shown_attributes) or c.leads_to != "pass"
    ]
    effects = {name: result.effect for name, result in assessment.classes.items()}
    others = [
        finding.model_copy(update={"message": HIDDEN}) if finding.kind == "all_stored" else finding
        for finding in assessment.findings
        if not finding.checks
    ]
    confusion = np.array([[*row.values()] for row in assessment.confusion.values()])
    return assessment.model_copy(
        update={
            "checks": tuple(checks),
            "findings": (),
            "attributes": tuple(_public_attribute(each, hidden) for each in singles),
            "classes": {
                name: result.model_copy(
                    update={key: None for key in type(result).model_fields if key != "effect"}
                )
                if name in small_classes
                else result.model_copy(update={"champion_recall": None})
                for name, result in assessment.classes.items()
            },
            "confusion": {}
            if assessment.two_sample or (confusion < MIN_COUNT).any()
            else assessment.confusion,
            "notes": (),
        }
    ).with_findings([*findings_from_checks(checks, assessment.attributes, effects), *others])


def public_decision(decision: Decision) -> Decision:
    """Curves, comparisons and sub-totals go too: each is a difference between counts that are shown."""
    champion = decision.champion and decision.champion.model_copy(
        update={"failed_checks": (HIDDEN,) * bool(decision.champion.failed_checks), "figures": None}
    )
    return public_assessment(decision).model_copy(
        update={
            "champion": champion,
            "quality": decision.quality.model_copy(update={"classes": {}, "argmax_macro_f1": None}),
            "provenance": decision.provenance.model_copy(update={"batches": (), "started_by": ""}),
            "mitigation": None,
            "workload": None,
            "baseline": None,
            "all_stored": None,
            "earlier": (),
        }
    )


def _cells(assessment: Assessment, attribute: AttributeResult, name: str) -> np.ndarray:
    """Each group's counts, split so that every count in the report is a sum of them."""
    rows = []
    for group in attribute.groups:
        own = group.classes[name]
        cases, errors, flags, found = (
            count or 0 for count in (group.cases, own.errors, own.flags, own.found)
        )
        without_error = cases - sum(each.errors or 0 for each in group.classes.values())
        if assessment.two_sample:
            rows.append([found, flags - found, errors, without_error])
        else:
            unflagged = cases - sum(each.flags or 0 for each in group.classes.values())
            rows.append(
                [
                    found,
                    flags - found,
                    errors - found,
                    cases - errors - flags + found,
                    without_error,
                    unflagged,
                ]
            )
    return np.array(rows)


def _public_attribute(attribute: AttributeResult, hidden: set[tuple[str, str, str]]) -> AttributeResult:
    groups = []
    for group in attribute.groups:
        gone = {name for name in group.classes if (attribute.attribute, group.group, name) in hidden}
        classes = {
            name: GroupClassResult() if name in gone else result for name, result in group.classes.items()
        }
        size = {"cases": None, "share": None} if gone == set(classes) else {}
        groups.append(group.model_copy(update={"classes": classes} | size))
    return attribute.model_copy(update={"groups": tuple(groups), "completion": None})
