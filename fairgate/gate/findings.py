"""Merge related checks into the few findings that a person has to read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter

from fairgate.config.classes import Effect
from fairgate.gate.results import SEVERITY, AttributeResult, Check, Finding, GroupResult, worst
from fairgate.gate.wording import (
    TEST_NAMES,
    describe_check,
    describe_range,
    least_shown,
    spoken,
    worst_allowed,
)

Numbered = list[tuple[int, Check]]

_FEASIBLE_AUDITS = 1_000_000
_NAMED = 3
_FEW_AUDITS = 100


def findings_from_checks(
    checks: Sequence[Check], attributes: Sequence[AttributeResult], effects: Mapping[str, Effect]
) -> list[Finding]:
    """Every check that holds the model up is in exactly one finding."""
    kinds: dict[str, dict[tuple[str, ...], Numbered]] = defaultdict(lambda: defaultdict(list))
    for position, check in enumerate(checks):
        if check.leads_to == "pass":
            continue
        subject: tuple[str, ...] = (check.class_, check.attribute or "")
        if check.between_groups:
            # Where the gap is shown, or all but shown, the question is no longer whether there is one.
            kind = "disparity" if check.status == "fail" or not check.must_pass else "open_question"
            subject = subject if kind == "disparity" else (check.class_,)
        else:
            kind = "agency_test" if check.group is not None else "performance"
            subject += (check.group or "",)
        kinds[kind][subject].append((position, check))

    disparities = sorted(
        _fold_intersections(kinds["disparity"], attributes),
        key=lambda members: -least_shown(_leading(members)),
    )
    findings = [
        *(_disparity(members, attributes, effects) for members in disparities),
        *(_performance(members, effects) for members in kinds["performance"].values()),
        *(_agency_test(members, effects) for members in kinds["agency_test"].values()),
        *(_open_question(members, effects) for members in kinds["open_question"].values()),
    ]
    return sorted(findings, key=lambda finding: -SEVERITY[finding.leads_to])


def coverage_findings(
    checks: Sequence[Check], attributes: Sequence[AttributeResult], *, min_completion: float
) -> Iterator[Finding]:
    """Ways in which the gate could pass a model without having tested it."""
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


def _fold_intersections(
    by_subject: Mapping[tuple[str, ...], Numbered], attributes: Sequence[AttributeResult]
) -> list[Numbered]:
    """An intersection joins the finding on one of its own attributes, unless it is worse than that."""
    parts = {each.attribute: each.parts for each in attributes}
    merged = {
        subject: list(members) for subject, members in by_subject.items() if len(parts[subject[1]]) == 1
    }
    for (name, attribute), members in by_subject.items():
        if len(parts[attribute]) > 1:
            severity = SEVERITY[_leading(members).leads_to]
            hosts = [
                (name, part)
                for part in parts[attribute]
                if (name, part) in merged and SEVERITY[_leading(merged[name, part]).leads_to] >= severity
            ]
            merged.setdefault(hosts[0] if hosts else (name, ""), []).extend(members)
    return list(merged.values())


def _leading(members: Numbered) -> Check:
    return max(
        (check for _, check in members),
        key=lambda check: (
            SEVERITY[check.leads_to],
            check.must_pass,
            check.role == "block",
            least_shown(check),
        ),
    )


def _group(check: Check) -> str:
    return f"“{check.group}” ({spoken(check.attribute or '')})"


def _others(members: Numbered, lead: Check) -> str:
    others = [
        TEST_NAMES[check.test].lower() + (f" in “{check.group}”" if check.group else "")
        for _, check in sorted(members, key=lambda member: not member[1].must_pass)
        if check is not lead
    ]
    more = f"; and {len(others) - _NAMED} more" if len(others) > _NAMED else ""
    return f" Related tests that did not pass: {'; '.join(others[:_NAMED])}{more}." if others else ""


def _more_audits(members: Numbered) -> str:
    """For the check that is nearest to being settled, and for all of them."""
    needs = sorted(
        ((check.more_audits, check) for _, check in members if check.more_audits), key=itemgetter(0)
    )
    if not needs:
        return ""
    (least, nearest), most = needs[0], needs[-1][0]
    if least > _FEASIBLE_AUDITS:
        return " The estimate lies so near its limit that over a million more audits would be needed."
    opening = f" If the figures hold, about {least:,} more audits would settle"
    if len(needs) == len(members) and least == most:
        return f"{opening} this."
    subject = _group(nearest) if nearest.group else f"“{TEST_NAMES[nearest.test].lower()}”"
    everything = len(needs) == len(members) and most <= _FEASIBLE_AUDITS
    return f"{opening} it for {subject}" + (f", and {most:,} for all." if everything else " alone.")


def _described(check: Check, label: str | None, attributes: Sequence[AttributeResult]) -> GroupResult:
    groups = next(each.groups for each in attributes if each.attribute == check.attribute)
    return next(group for group in groups if group.group == label)


def _few_audits(check: Check, attributes: Sequence[AttributeResult]) -> str:
    """“Of 1,000 people” would otherwise suggest many. A public copy has no rate, and so shows no count."""
    cases = _described(check, check.group, attributes).cases or 0
    few = check.rate is not None and cases < _FEW_AUDITS
    return f" The random sample holds only {cases} from this group." * few


def _true_rates(check: Check, attributes: Sequence[AttributeResult]) -> str:
    """These two tests move with the groups' error rates, whatever the model does."""
    if check.test not in ("burden", "precision") or check.rate is None or check.reference_rate is None:
        return ""
    own, other = (
        _described(check, label, attributes).classes[check.class_].error_rate
        for label in (check.group, check.reference)
    )
    if own is None or other is None:
        return ""
    return (
        f" The audits found this error in {own:.1%} of the first group and {other:.1%} of the second; "
        "unequal error rates alone can open such a gap."
    )


def _positions(members: Numbered) -> tuple[int, ...]:
    return tuple(position for position, _ in members)


def _disparity(
    members: Numbered, attributes: Sequence[AttributeResult], effects: Mapping[str, Effect]
) -> Finding:
    lead = _leading(members)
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


def _open_question(members: Numbered, effects: Mapping[str, Effect]) -> Finding:
    # A check with figures says more than one without, however wide its interval.
    lead = max(
        (check for _, check in members), key=lambda check: (check.low is not None, worst_allowed(check))
    )
    groups = dict.fromkeys(_group(check) for _, check in members)
    # The widest range is often the smallest group's, while another's already rules out equal treatment.
    clearest = max((check for _, check in members), key=least_shown)
    plainest = ""
    if clearest is not lead and least_shown(clearest) > 1:
        plainest = f" The clearest gap is another: {describe_check(clearest, effects[clearest.class_])}"
    widest = len(members) > 1 and all(check.low is not None for _, check in members)
    return Finding(
        leads_to="review",
        kind="open_question",
        title=f"Not enough evidence of equal treatment, in flags for {spoken(lead.class_)}",
        message=describe_check(lead, effects[lead.class_]),
        detail=(f"{describe_range(lead)} " if lead.low is not None else "")
        + f"It is not settled for {', '.join(groups)}"
        + f", of which “{lead.group}” may have the widest gap" * widest
        + f".{_more_audits(members)}{plainest}",
        checks=_positions(members),
    )


def _performance(members: Numbered, effects: Mapping[str, Effect]) -> Finding:
    lead = max((check for _, check in members), key=lambda check: SEVERITY[check.leads_to])
    error = spoken(lead.class_)
    if lead.test == "champion_recall":
        opening = "Worse than" if lead.status == "fail" else "Not shown to match"
        title = f"{opening} the champion at finding {error}"
    elif lead.test == "better_than_random":
        title = f"Not shown to beat random picks for {error}"
    else:
        title = f"{'Finds too few' if lead.status == 'fail' else 'Not shown to find enough'} cases of {error}"
    deciding = [member for member in members if member[1].leads_to == lead.leads_to]
    reason = lead.reason if lead.value is not None else ""
    return Finding(
        leads_to=worst(check.leads_to for _, check in members),
        kind="performance",
        title=title,
        message=describe_check(lead, effects[lead.class_]),
        detail=f"{reason}{_others(members, lead)}{_more_audits(deciding)}".strip(),
        checks=_positions(members),
    )


def _agency_test(members: Numbered, effects: Mapping[str, Effect]) -> Finding:
    lead = members[0][1]
    return Finding(
        leads_to="review",
        kind="agency_test",
        title=f"“{lead.group}” fails both steps of the agency's test, in flags for {spoken(lead.class_)}",
        message=" ".join(describe_check(check, effects[check.class_]) for _, check in members),
        checks=_positions(members),
    )
