"""Merge related checks into the few findings that a person has to read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fairgate.config.classes import Effect
from fairgate.gate.disparity import by_harm, least_shown, worst_allowed
from fairgate.gate.evidence import Evidence
from fairgate.gate.results import SEVERITY, AttributeResult, Check, Finding, GroupResult, worst
from fairgate.gate.wording import TEST_NAMES, describe_check, describe_range, spoken


class _Member(NamedTuple):
    """A check in a finding, with its position among all checks."""

    position: int
    check: Check


_Members = list[_Member]
_BySubject = dict[tuple[str, ...], _Members]

_FEASIBLE_AUDITS = 1_000_000
_NAMED = 3
_FEW_AUDITS = 100


def findings_from_checks(
    checks: Sequence[Check], attributes: Sequence[AttributeResult], effects: Mapping[str, Effect]
) -> list[Finding]:
    """Group the checks that hold the model up into findings, worst first. Each is in exactly one."""
    disparities: _BySubject = defaultdict(list)
    open_questions: _BySubject = defaultdict(list)
    performance: _BySubject = defaultdict(list)
    agency_tests: _BySubject = defaultdict(list)
    for position, check in enumerate(checks):
        if check.leads_to == "pass":
            continue
        member = _Member(position, check)
        attribute = check.attribute or ""
        # Where the gap is shown, or all but shown, the question is no longer whether there is one.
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
    by_lead = {by_harm([checks[place] for place in gap.checks], effects)[0]: gap for gap in gaps}
    leads = by_harm(list(by_lead), effects)
    shown = [lead for lead in leads if lead.status == "fail" or least_shown(lead) > 1]
    findings = [
        *(by_lead[lead] for lead in shown),
        *(_performance(members, effects) for members in performance.values()),
        *(_agency_test(members, effects) for members in agency_tests.values()),
        *(by_lead[lead] for lead in leads if lead not in shown),
    ]
    return sorted(findings, key=lambda finding: -SEVERITY[finding.leads_to])


def _fold_intersections(disparities: _BySubject, attributes: Sequence[AttributeResult]) -> list[_Members]:
    """Join each intersection to the finding on one of its own attributes, unless it is worse than that."""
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
    return f"“{check.group}” ({spoken(check.attribute or '')})"


def _others(members: _Members, lead: Check) -> str:
    """Name a few of the checks beside the leading one, whole groups first."""
    others = []
    for check in sorted(_checks(members), key=lambda check: not check.must_pass):
        if check is not lead:
            test = TEST_NAMES[check.test].lower()
            others.append(f"{test} in “{check.group}”" if check.group else test)
    if not others:
        return ""
    more = f"; and {len(others) - _NAMED} more" if len(others) > _NAMED else ""
    return f" Related tests that did not pass: {'; '.join(others[:_NAMED])}{more}."


def _more_audits(members: _Members) -> str:
    """Say how many more audits would settle the check that is nearest to it, and all of them."""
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


def _described(check: Check, label: str | None, attributes: Sequence[AttributeResult]) -> GroupResult:
    groups = next(each.groups for each in attributes if each.attribute == check.attribute)
    return next(group for group in groups if group.group == label)


def _few_audits(check: Check, attributes: Sequence[AttributeResult]) -> str:
    """Say so if the group has few audits, since “Of 1,000 people” suggests many."""
    cases = _described(check, check.group, attributes).cases or 0
    # A public copy hides the rate where it may not show the count.
    if check.rate is None or cases >= _FEW_AUDITS:
        return ""
    return f" The random sample holds only {cases} from this group."


def _true_rates(check: Check, attributes: Sequence[AttributeResult]) -> str:
    """Give both groups' error rates for burden and precision, which follow them whatever the model."""
    if check.test not in ("burden", "precision") or check.rate is None or check.reference_rate is None:
        return ""
    own = _described(check, check.group, attributes).classes[check.class_].error_rate
    other = _described(check, check.reference, attributes).classes[check.class_].error_rate
    if own is None or other is None:
        return ""
    return (
        f" The audits found this error in {own:.1%} of the first group and {other:.1%} of the second; "
        "unequal error rates alone can open such a gap."
    )


def _positions(members: _Members) -> tuple[int, ...]:
    return tuple(member.position for member in members)


def _disparity(
    members: _Members,
    attributes: Sequence[AttributeResult],
    effects: Mapping[str, Effect],
) -> Finding:
    lead = by_harm(_checks(members), effects)[0]
    opening = "Unequal treatment" if lead.status == "fail" else "Signs of unequal treatment"
    if lead.role != "block":
        opening = "A gap between groups"
    return Finding(
        leads_to=lead.leads_to,
        kind="disparity",
        title=f"{opening} by {spoken(lead.attribute or '')}, in flags for {spoken(lead.class_)}",
        message=describe_check(lead, effects[lead.class_]),
        detail=(describe_range(lead) if lead.low is not None else "")
        + _few_audits(lead, attributes)
        + _true_rates(lead, attributes)
        + _others(members, lead),
        checks=_positions(members),
    )


def _open_question(members: _Members, effects: Mapping[str, Effect]) -> Finding:
    checks = _checks(members)
    lead = by_harm(checks, effects)[0]
    detail = f"{describe_range(lead)} " if lead.low is not None else ""
    groups = dict.fromkeys(_group(check) for check in checks)
    detail += f"It is not settled for {', '.join(groups)}"
    if len(checks) > 1 and all(check.low is not None for check in checks):
        detail += f", of which “{max(checks, key=worst_allowed).group}” may have the widest gap"
    detail += f".{_more_audits(members)}"
    opening = (
        "Signs of unequal treatment" if least_shown(lead) > 1 else "Not enough evidence of equal treatment"
    )
    return Finding(
        leads_to="review",
        kind="open_question",
        title=f"{opening}, in flags for {spoken(lead.class_)}",
        message=describe_check(lead, effects[lead.class_]),
        detail=detail,
        checks=_positions(members),
    )


def _performance(members: _Members, effects: Mapping[str, Effect]) -> Finding:
    lead = max(_checks(members), key=lambda check: SEVERITY[check.leads_to])
    error = spoken(lead.class_)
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
    return Finding(
        leads_to="review",
        kind="agency_test",
        title=f"“{lead.group}” fails both steps of the agency's test, in flags for {spoken(lead.class_)}",
        message=" ".join(describe_check(check, effects[check.class_]) for check in _checks(members)),
        checks=_positions(members),
    )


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
