"""Summarise related checks as the few findings that a reviewer has to read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fairgate.config.classes import Effect
from fairgate.gate.disparity import disparity_lower_bound, disparity_upper_bound, sort_by_harm
from fairgate.gate.evidence import Evidence
from fairgate.gate.results import SEVERITY, AttributeResult, Check, Finding, GroupResult, worst
from fairgate.gate.wording import TEST_NAMES, describe_check, describe_group, describe_range, display_name


class _Member(NamedTuple):
    """A check in a finding, with its index among all checks."""

    position: int
    check: Check


_Members = list[_Member]
_BySubject = dict[tuple[str, ...], _Members]

_FEASIBLE_AUDITS = 1_000_000
_MAX_NAMED_CHECKS = 3
_FEW_AUDITS = 100


def findings_from_checks(
    checks: Sequence[Check], attributes: Sequence[AttributeResult], effects: Mapping[str, Effect]
) -> list[Finding]:
    """Group the checks that prevent a pass into findings, worst first. Each check is in exactly one."""
    disparities: _BySubject = defaultdict(list)
    open_questions: _BySubject = defaultdict(list)
    performance: _BySubject = defaultdict(list)
    agency_tests: _BySubject = defaultdict(list)
    for position, check in enumerate(checks):
        if check.leads_to == "pass":
            continue
        member = _Member(position, check)
        attribute = check.attribute or ""
        # An inconclusive check that need not pass gets here only if its 95% interval is outside the limits.
        if check.between_groups and (check.status == "fail" or not check.must_pass):
            disparities[check.class_, attribute].append(member)
        elif check.between_groups:
            open_questions[(check.class_,)].append(member)
        elif check.group is not None:
            agency_tests[check.class_, attribute, check.group].append(member)
        else:
            performance[(check.class_,)].append(member)

    gaps = [
        _disparity(members, attributes, effects) for members in _fold_intersections(disparities, attributes)
    ]
    gaps += [_open_question(members, effects) for members in open_questions.values()]
    by_lead = {sort_by_harm([checks[place] for place in gap.checks], effects)[0]: gap for gap in gaps}
    leads = sort_by_harm(list(by_lead), effects)
    shown = [lead for lead in leads if lead.status == "fail" or disparity_lower_bound(lead) > 1]
    findings = [
        *(by_lead[lead] for lead in shown),
        *(_performance(members, effects) for members in performance.values()),
        *(_agency_test(members, effects) for members in agency_tests.values()),
        *(by_lead[lead] for lead in leads if lead not in shown),
    ]
    return sorted(findings, key=lambda finding: -SEVERITY[finding.leads_to])


def _fold_intersections(disparities: _BySubject, attributes: Sequence[AttributeResult]) -> list[_Members]:
    """Merge each intersection into the finding on one of its attributes, unless it is more severe."""
    parts = {each.attribute: each.parts for each in attributes}
    merged: _BySubject = {}
    intersections: _BySubject = {}
    for (name, attribute), members in disparities.items():
        target = merged if len(parts[attribute]) == 1 else intersections
        target[name, attribute] = list(members)
    for (name, attribute), members in intersections.items():
        host = ""  # The intersections that join no attribute share one finding for the class.
        for part in parts[attribute]:
            if (name, part) in merged and _severity(merged[name, part]) >= _severity(members):
                host = part
                break
        merged.setdefault((name, host), []).extend(members)
    return list(merged.values())


def _checks(members: _Members) -> list[Check]:
    return [member.check for member in members]


def _severity(members: _Members) -> int:
    return max(SEVERITY[check.leads_to] for check in _checks(members))


def _group(check: Check) -> str:
    return describe_group(check.group, check.attribute)


def _others(members: _Members, lead: Check) -> str:
    """Name a few of the checks other than the leading one, whole groups first."""
    others = []
    for check in sorted(_checks(members), key=lambda check: not check.must_pass):
        if check is not lead:
            test = TEST_NAMES[check.test].lower()
            others.append(f"{test} in “{check.group}”" if check.group else test)
    if not others:
        return ""
    more = f"; and {len(others) - _MAX_NAMED_CHECKS} more" if len(others) > _MAX_NAMED_CHECKS else ""
    return f" Related tests that did not pass: {'; '.join(others[:_MAX_NAMED_CHECKS])}{more}."


def _more_audits(members: _Members) -> str:
    """Say how many more audits would settle the easiest check, and how many would settle all."""
    estimated = [check for check in _checks(members) if check.more_audits]
    if not estimated:
        return ""
    needs = [check.more_audits or 0 for check in estimated]
    least, most = min(needs), max(needs)
    if least > _FEASIBLE_AUDITS:
        return " The estimate lies so near its limit that over a million more random audits would be needed."
    opening = f" If the figures hold, about {least:,} more random audits would settle"
    all_estimated = len(estimated) == len(members)
    if all_estimated and least == most:
        return f"{opening} this."
    nearest = estimated[needs.index(least)]
    subject = _group(nearest) if nearest.group else f"“{TEST_NAMES[nearest.test].lower()}”"
    if all_estimated and most <= _FEASIBLE_AUDITS:
        return f"{opening} it for {subject}, and {most:,} for all."
    return f"{opening} it for {subject} alone."


def _group_result(check: Check, label: str | None, attributes: Sequence[AttributeResult]) -> GroupResult:
    groups = next(each.groups for each in attributes if each.attribute == check.attribute)
    return next(group for group in groups if group.group == label)


def _few_audits(check: Check, attributes: Sequence[AttributeResult]) -> str:
    """Mention a small sample, since the words “Of 1,000 people” suggest a large one."""
    cases = _group_result(check, check.group, attributes).cases or 0
    # A public copy hides the rate wherever it hides the count.
    if check.rate is None or cases >= _FEW_AUDITS:
        return ""
    return f" The random sample holds only {cases} from this group."


def _true_rates(check: Check, attributes: Sequence[AttributeResult]) -> str:
    """Give both groups' error rates for burden and precision, which depend on them whatever the model."""
    if check.test not in ("burden", "precision") or check.rate is None or check.reference_rate is None:
        return ""
    group_rate = _group_result(check, check.group, attributes).classes[check.class_].error_rate
    reference_rate = _group_result(check, check.reference, attributes).classes[check.class_].error_rate
    if group_rate is None or reference_rate is None:
        return ""
    return (
        f" The audits found this error in {group_rate:.1%} of the first group and {reference_rate:.1%} of "
        "the second; unequal error rates alone can open such a gap."
    )


def _positions(members: _Members) -> tuple[int, ...]:
    return tuple(member.position for member in members)


def _disparity(
    members: _Members,
    attributes: Sequence[AttributeResult],
    effects: Mapping[str, Effect],
) -> Finding:
    lead = sort_by_harm(_checks(members), effects)[0]
    opening = "Unequal treatment" if lead.status == "fail" else "Signs of unequal treatment"
    if lead.role != "block":
        opening = "A gap between groups"
    return Finding(
        leads_to=lead.leads_to,
        kind="disparity",
        title=f"{opening} by {display_name(lead.attribute or '')}, in flags for {display_name(lead.class_)}",
        message=describe_check(lead, effects[lead.class_]),
        detail=(describe_range(lead) if lead.low is not None else "")
        + _few_audits(lead, attributes)
        + _true_rates(lead, attributes)
        + _others(members, lead),
        checks=_positions(members),
    )


def _open_question(members: _Members, effects: Mapping[str, Effect]) -> Finding:
    checks = _checks(members)
    lead = sort_by_harm(checks, effects)[0]
    detail = f"{describe_range(lead)} " if lead.low is not None else ""
    groups = dict.fromkeys(_group(check) for check in checks)
    detail += f"It is not settled for {', '.join(groups)}"
    if len(checks) > 1 and all(check.low is not None for check in checks):
        detail += f", of which “{max(checks, key=disparity_upper_bound).group}” may have the widest gap"
    detail += f".{_more_audits(members)}"
    opening = (
        "Signs of unequal treatment"
        if disparity_lower_bound(lead) > 1
        else "Not enough evidence of equal treatment"
    )
    return Finding(
        leads_to="review",
        kind="open_question",
        title=f"{opening}, in flags for {display_name(lead.class_)}",
        message=describe_check(lead, effects[lead.class_]),
        detail=detail,
        checks=_positions(members),
    )


def _performance(members: _Members, effects: Mapping[str, Effect]) -> Finding:
    lead = max(_checks(members), key=lambda check: SEVERITY[check.leads_to])
    error = display_name(lead.class_)
    if lead.test == "champion_recall":
        opening = "Worse than" if lead.status == "fail" else "Not shown to match"
        title = f"{opening} the champion at finding {error}"
    elif lead.test == "better_than_random":
        title = f"Not shown to beat random picks for {error}"
    else:
        title = f"{'Finds too few' if lead.status == 'fail' else 'Not shown to find enough'} cases of {error}"
    deciding = [member for member in members if member.check.leads_to == lead.leads_to]
    reason = lead.reason if lead.value is not None else ""
    return Finding(
        leads_to=worst(check.leads_to for check in _checks(members)),
        kind="performance",
        title=title,
        message=describe_check(lead, effects[lead.class_]),
        detail=f"{reason}{_others(members, lead)}{_more_audits(deciding)}".strip(),
        checks=_positions(members),
    )


def _agency_test(members: _Members, effects: Mapping[str, Effect]) -> Finding:
    lead = members[0].check
    error = display_name(lead.class_)
    return Finding(
        leads_to="review",
        kind="agency_test",
        title=f"“{lead.group}” fails both steps of the agency's test, in flags for {error}",
        message=" ".join(describe_check(check, effects[check.class_]) for check in _checks(members)),
        checks=_positions(members),
    )


def coverage_findings(
    checks: Sequence[Check], attributes: Sequence[AttributeResult], *, min_completion: float
) -> Iterator[Finding]:
    """Ask for a review if groups are too often unknown or too few to compare, or if no check can block."""
    for each in attributes:
        if each.intersection:
            continue
        if (each.completion or 0) < min_completion:
            yield Finding(
                leads_to="review",
                kind="coverage",
                title=f"Too little is known about {display_name(each.attribute)}",
                message=f"It is recorded for under {min_completion:.0%} of cases. "
                "A disparity could hide among the rest.",
            )
        if each.established < 2:
            yield Finding(
                leads_to="review",
                kind="coverage",
                title=f"Too few groups to compare by {display_name(each.attribute)}",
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
    """Explain the design effect that is assumed when audits do not identify people."""
    if evidence.audit_repeats == 1:
        return []
    return [
        "The audits name no person, and are a large enough share of all cases to repeat people. So 100 of "
        f"them count as about {100 / evidence.audit_repeats:.0f}. Naming the person as `data.person`, in the "
        "audit files too, would narrow the intervals."
    ]
