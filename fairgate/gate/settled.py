"""Say in words which tests between groups have been cleared, and which are still open."""

from collections import defaultdict
from collections.abc import Iterable

from fairgate.gate.results import Assessment, Check
from fairgate.gate.wording import TEST_NAMES, spoken


def cleared(assessment: Assessment) -> list[str]:
    """A line for each test that could fail the model, with the whole groups that pass it."""
    return _by_test(check for check in _must_pass(assessment) if check.status == "pass")


def newly_cleared(before: Assessment, after: Assessment) -> list[str]:
    """The same, for the checks that held the earlier assessment up."""
    was_open = _open_subjects(before)
    passing = (check for check in after.checks if check.between_groups and check.status == "pass")
    return _by_test(check for check in passing if _subject(check) in was_open)


def still_open(before: Assessment, after: Assessment) -> list[str]:
    """The same, for the checks that held the earlier assessment up, and that neither pass nor fail now."""
    was_open = _open_subjects(before)
    unsettled = (
        check for check in after.checks if check.between_groups and check.status not in ("pass", "fail")
    )
    return _by_test(check for check in unsettled if _subject(check) in was_open)


def lapsed(before: Assessment, after: Assessment) -> list[str]:
    """The same, for the gaps that held the earlier assessment up, and are now neither shown nor cleared."""
    gaps = {_subject(check) for check in before.checks if check.leads_to != "pass" and check.suggests_gap}
    unsettled = (check for check in after.checks if check.between_groups and check.status != "pass")
    return _by_test(check for check in unsettled if check.leads_to == "pass" and _subject(check) in gaps)


def _must_pass(assessment: Assessment) -> list[Check]:
    return [
        each for each in assessment.checks if each.between_groups and each.role == "block" and each.must_pass
    ]


def _open_subjects(assessment: Assessment) -> set[tuple[str | None, ...]]:
    return {_subject(check) for check in assessment.checks if check.leads_to != "pass"}


def _subject(check: Check) -> tuple[str | None, ...]:
    return check.test, check.class_, check.attribute, check.group


def _by_test(checks: Iterable[Check]) -> list[str]:
    groups = defaultdict(list)
    for check in checks:
        groups[check.test, check.class_].append(f"“{check.group}” ({spoken(check.attribute or '')})")
    return [
        f"{TEST_NAMES[test]} for {spoken(name)}: {', '.join(named)}" for (test, name), named in groups.items()
    ]
