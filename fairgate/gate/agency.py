"""The two-step test used by Sweden's Social Insurance Agency."""

from collections.abc import Iterator

from fairgate.config.gate import Agency
from fairgate.gate.numbers import tidy
from fairgate.gate.results import AttributeResult, Check, GroupResult, Status


def agency_checks(attribute: AttributeResult, name: str, limits: Agency) -> Iterator[Check]:
    """Both steps for every group, the reference too. Only a group that fails both goes to review."""
    for group in attribute.groups:
        first, second = _step_one(group, name, limits), _step_two(group, name, limits)
        both = first.status == second.status == "fail"
        for check in (first, second):
            yield check.model_copy(
                update={
                    "attribute": attribute.attribute,
                    "group": group.group,
                    "leads_to": "review" if both else "pass",
                }
            )


def _step_one(group: GroupResult, name: str, limits: Agency) -> Check:
    of_sample, of_flags = group.share, group.classes[name].share_of_flags
    value, status, reason = None, _status(None), None
    if of_flags is None:
        reason = "Nobody was flagged."
    elif not of_sample:
        reason = "The random sample holds nobody from this group."
    else:
        value = tidy(of_flags / of_sample)
        moved = tidy(abs(of_flags - of_sample)) > limits.share_points
        status = _status(moved or not tidy(1 / limits.share_factor) < value < limits.share_factor)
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
    of_flags, of_found = group.classes[name].share_of_flags, group.classes[name].share_of_found
    value = None if of_flags is None or of_found is None else round(of_found - of_flags, 10)
    return Check(
        test="agency_step_2",
        class_=name,
        value=value,
        role="refer",
        status=_status(None if value is None else abs(value) > limits.found_points),
        reason="No flagged case had this error." if value is None else None,
        limit_low=-limits.found_points,
        limit_high=limits.found_points,
        rate=of_found,
        reference_rate=of_flags,
    )


def _status(fails: bool | None) -> Status:
    return "undefined" if fails is None else "fail" if fails else "pass"
