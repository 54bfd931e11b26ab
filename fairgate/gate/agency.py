"""The two-step test used by Sweden's Social Insurance Agency."""

from collections.abc import Iterator

from fairgate.config.gate import Agency
from fairgate.gate.numbers import tidy
from fairgate.gate.results import AttributeResult, Check, GroupResult, Status


def agency_checks(attribute: AttributeResult, name: str, limits: Agency) -> Iterator[Check]:
    """Run both steps for every group, the reference too. Only a group that fails both goes to review."""
    for group in attribute.groups:
        steps = [_step_one(group, name, limits), _step_two(group, name, limits)]
        leads_to = "review" if all(step.status == "fail" for step in steps) else "pass"
        for step in steps:
            yield step.model_copy(
                update={"attribute": attribute.attribute, "group": group.group, "leads_to": leads_to}
            )


def _step_one(group: GroupResult, name: str, limits: Agency) -> Check:
    """Compare the group's share of the flags with its share of the random sample."""
    of_sample = group.share
    of_flags = group.classes[name].share_of_flags
    status: Status = "undefined"
    value = reason = None
    if of_flags is None:
        reason = "Nobody was flagged."
    elif not of_sample:
        reason = "The random sample holds nobody from this group."
    else:
        value = tidy(of_flags / of_sample)
        within_points = tidy(abs(of_flags - of_sample)) <= limits.share_points
        within_factor = tidy(1 / limits.share_factor) < value < limits.share_factor
        status = "pass" if within_points and within_factor else "fail"
    return Check(
        test="agency_step_1",
        class_=name,
        value=value,
        role="refer",
        status=status,
        reason=reason,
        limit_low=1 / limits.share_factor,
        limit_high=limits.share_factor,
        rate=of_flags,
        reference_rate=of_sample,
    )


def _step_two(group: GroupResult, name: str, limits: Agency) -> Check:
    """Compare the group's share of the errors found with its share of the flags."""
    of_flags = group.classes[name].share_of_flags
    of_found = group.classes[name].share_of_found
    status: Status = "undefined"
    value = None
    if of_flags is not None and of_found is not None:
        value = round(of_found - of_flags, 10)
        status = "fail" if abs(value) > limits.found_points else "pass"
    return Check(
        test="agency_step_2",
        class_=name,
        value=value,
        role="refer",
        status=status,
        reason="No flagged case had this error." if value is None else None,
        limit_low=-limits.found_points,
        limit_high=limits.found_points,
        rate=of_found,
        reference_rate=of_flags,
    )
