"""A copy that can be published: no count under ten, and nothing from which one could be worked out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import TypeVar

import numpy as np

from fairgate.gate.audit_results import OutsideAssessment
from fairgate.gate.decision import Decision
from fairgate.gate.findings import findings_from_checks
from fairgate.gate.results import (
    Assessment,
    AttributeResult,
    Check,
    ClassResult,
    Finding,
    GroupClassResult,
    Verdict,
    worst,
)
from fairgate.gate.wording import display_name
from fairgate.model.results import Gap, Mitigation
from fairgate.reports.hiding import MIN_COUNT, ShownSums

HIDDEN = "Hidden, because a small count could be worked out from it."

AssessmentT = TypeVar("AssessmentT", bound=Assessment)
_FIGURES = (
    "value",
    "low",
    "high",
    "clear_low",
    "clear_high",
    "wide_low",
    "wide_high",
    "rate",
    "reference_rate",
    "p_value",
    "more_audits",
)


def public_assessment(assessment: AssessmentT) -> AssessmentT:
    """Copy an assessment without its small counts, or any figure that rests on one.

    Intersections go altogether, names too: their differences from whole groups would be small counts.
    """
    singles = [each for each in assessment.attributes if not each.intersection]
    hidden = _find_hidden(assessment, singles)
    checks = [
        _public_check(check, hidden) for check in assessment.checks if not hidden.is_intersection(check)
    ]
    # Findings on checks are worded again from the public checks, since their sentences hold figures.
    findings = findings_from_checks(checks, singles, assessment.effects)
    findings += _unnamed_findings(filter(hidden.is_intersection, assessment.checks))
    for finding in assessment.findings:
        if finding.kind in ("all_stored", "flag_rates"):
            findings.append(finding.model_copy(update={"message": HIDDEN}))
        elif not finding.checks:
            findings.append(finding)
    confusion = np.array([list(row.values()) for row in assessment.confusion.values()])
    hide_confusion = assessment.two_sample or (confusion < MIN_COUNT).any()
    # The steps of a curve are differences between counts.
    curves: dict[str, object] = {"thresholds": {}} if isinstance(assessment, OutsideAssessment) else {}
    return assessment.model_copy(
        update={
            **curves,
            "checks": tuple(checks),
            "findings": (),
            "attributes": tuple(_public_attribute(each, hidden.groups) for each in singles),
            "classes": {
                name: _public_class(result, small=name in hidden.classes)
                for name, result in assessment.classes.items()
            },
            "confusion": {} if hide_confusion else assessment.confusion,
            "notes": (),
        }
    ).with_findings(findings)


def _unnamed_findings(checks: Iterable[Check]) -> list[Finding]:
    """Keep what the intersections do to the verdict, in one finding for each class."""
    verdicts: dict[str, Verdict] = {}
    for check in checks:
        verdicts[check.class_] = worst([check.leads_to, verdicts.get(check.class_, "pass")])
    return [
        Finding(
            leads_to=verdict,
            kind="disparity",
            title=f"{'Unequal' if verdict == 'fail' else 'Signs of unequal'} treatment of a combination of "
            f"groups, in flags for {display_name(name)}",
            message="A public copy does not name it, because it may hold few people.",
        )
        for name, verdict in verdicts.items()
        if verdict != "pass"
    ]


@dataclass(frozen=True)
class _Hidden:
    groups: set[tuple[str, str, str]]
    """Each is an attribute, a group and a class."""
    classes: set[str]
    """Those with a small count even among all cases."""
    single_attributes: set[str]

    def is_intersection(self, check: Check) -> bool:
        return check.attribute is not None and check.attribute not in self.single_attributes


def _find_hidden(assessment: Assessment, singles: list[AttributeResult]) -> _Hidden:
    numbers = _number_groups(singles)
    sizes = ShownSums(_overlaps(assessment, numbers, _sizes))
    by_class = {
        name: ShownSums(_overlaps(assessment, numbers, partial(_cells, assessment, name=name)))
        for name in assessment.classes
    }
    groups = set()
    for attribute in singles:
        rows = [numbers[attribute.attribute, group.group] for group in attribute.groups]
        # Every class hides these groups. If each chose its own, the sizes shown would give a small one away.
        small = sizes.hide(rows)
        for name, shown in by_class.items():
            for group in compress(attribute.groups, shown.hide(rows, small)):
                groups.add((attribute.attribute, group.group, name))
    totals = {name: _cells(assessment, singles[0], name).sum(axis=0) for name in assessment.classes}
    classes = {name for name, cells in totals.items() if (cells < MIN_COUNT).any()}
    return _Hidden(groups, classes, {attribute.attribute for attribute in singles})


def _number_groups(singles: list[AttributeResult]) -> dict[tuple[str, str], int]:
    groups = ((attribute.attribute, group.group) for attribute in singles for group in attribute.groups)
    return {group: number for number, group in enumerate(groups)}


def _overlaps(
    assessment: Assessment,
    numbers: dict[tuple[str, str], int],
    count: Callable[[AttributeResult], np.ndarray],
) -> np.ndarray:
    """Count the cases that each two groups share. The tables of intersections hold these counts."""
    tables = [(attribute, count(attribute)) for attribute in assessment.attributes]
    overlaps = np.zeros((tables[0][1].shape[1], len(numbers), len(numbers)))
    for attribute, counts in tables:
        for group, cells in zip(attribute.groups, counts, strict=True):
            first, last = (numbers[attribute.parts[end], group.parts[end]] for end in (0, -1))
            overlaps[:, first, last] = overlaps[:, last, first] = cells
    return overlaps


def _sizes(attribute: AttributeResult) -> np.ndarray:
    return np.array([[group.cases or 0] for group in attribute.groups])


def _public_check(check: Check, hidden: _Hidden) -> Check:
    compared = {(check.attribute, group, check.class_) for group in (check.group, check.reference)}
    # A paired interval's width shows on how few cases the two models disagree.
    paired = check.test == "champion_recall"
    if not (paired or check.class_ in hidden.classes or compared & hidden.groups):
        return check
    update: dict[str, str | None] = dict.fromkeys(_FIGURES) | {"reason": HIDDEN}
    if check.status == "undefined":
        update["status"] = "inconclusive"  # "No figure" would say that a count is zero.
    if not check.group:
        update["limit_low"] = None  # A floor can be a multiple of the share flagged.
    return check.model_copy(update=update)


def _public_class(result: ClassResult, *, small: bool) -> ClassResult:
    gone = set(ClassResult.model_fields) - {"effect"} if small else {"champion_recall"}
    money = result.money.only_shares() if result.money else None
    return result.model_copy(update={"money": money} | dict.fromkeys(gone))


def public_decision(decision: Decision) -> Decision:
    """Copy a decision for publication.

    Curves, comparisons and sub-totals go too: each is a difference between counts that are shown.
    """
    champion = decision.champion
    if champion:
        failed_checks = (HIDDEN,) if champion.failed_checks else ()
        champion = champion.model_copy(update={"failed_checks": failed_checks, "figures": None})
    unnamed = dict.fromkeys(["samples", "cleared", "lapsed"], ())
    follow_up = decision.follow_up and decision.follow_up.model_copy(update=unnamed)
    public = public_assessment(decision)
    return public.model_copy(
        update={
            "gaps": tuple(gap for gap in decision.gaps if _has_figures(public, gap)),
            # It may quote a check that failed on later audits.
            "obstacle": decision.obstacle and "The full report says why.",
            "earlier_failures": (),
            "champion": champion,
            "quality": decision.quality.model_copy(update={"classes": {}, "argmax_macro_f1": None}),
            "provenance": decision.provenance.model_copy(update={"batches": (), "started_by": ""}),
            "mitigation": decision.mitigation and _public_mitigation(decision.mitigation),
            "workload": None,
            "baseline": None,
            "practice": (),
            "all_stored": None,
            "earlier": (),
            "prospects": (),
            "follow_up": follow_up,
        }
    )


def _public_mitigation(search: Mitigation) -> Mitigation:
    """Keep the search's overall figures, which are of a training year, and name no group."""
    if search.gap is None:
        return Mitigation(gap=None, remedies=(), summary=search.summary)
    if search.small_counts:
        summary = (
            f"Alternatives that were tried: {len(search.remedies) - 1}. The full report has their figures."
        )
        return Mitigation(gap=None, remedies=(), summary=summary)
    remedies = tuple(each.model_copy(update={"costs": ()}) for each in search.remedies)
    return search.model_copy(update={"gap": None, "remedies": remedies, "summary": search.trade_off})


def _has_figures(public: Assessment, gap: Gap) -> bool:
    subject = gap.class_name, gap.attribute, gap.group
    return any((each.class_, each.attribute, each.group) == subject and each.rate for each in public.checks)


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
            neither = cases - errors - flags + found
            rows.append([found, flags - found, errors - found, neither, without_error, unflagged])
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
