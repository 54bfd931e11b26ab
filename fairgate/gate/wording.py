"""Describe checks in everyday words, for reports and the console."""

import re
from collections import defaultdict
from collections.abc import Iterable

from fairgate.config.classes import Effect
from fairgate.config.fairness_tests import FAIRNESS_TESTS
from fairgate.gate.disparity import disadvantaged_group, disparity_lower_bound
from fairgate.gate.results import Assessment, Check

TEST_NAMES: dict[str, str] = {
    **{name: test.title for name, test in FAIRNESS_TESTS.items()},
    "agency_step_1": "Agency step 1",
    "agency_step_2": "Agency step 2",
    "min_recall": "Enough errors found",
    "better_than_random": "Better than random picks",
    "champion_recall": "As good as the champion",
}
ROLE_NAMES = {"block": "can fail it", "refer": "can ask for review", "report": "information"}


def display_name(name: str) -> str:
    """Return a class's or a feature's name with spaces in place of underscores."""
    return name.replace("_", " ")


def describe_group(group: str | None, attribute: str | None) -> str:
    """Name a group with its attribute, as in “Black” (race)."""
    return f"“{group}” ({display_name(attribute or '')})"


def per_thousand(rate: float) -> str:
    """Format a rate per thousand: 0.0443 as "44", and 0.00126 as "1.3"."""
    count = rate * 1000
    return f"{count:,.0f}" if count >= 10 or count == 0 else f"{count:.2g}"


def describe_check(check: Check, effect: Effect) -> str:
    """Describe what a check measured."""
    if check.between_groups:
        return _between_groups(check, effect)
    if check.group is not None:
        return _agency_step(check)
    error = display_name(check.class_)
    if check.value is None or check.low is None or check.high is None:
        return check.reason or ""
    if check.test == "champion_recall":
        return (
            f"Of 1,000 cases with {error}, it would find {_more_or_fewer(check.value)} than the champion "
            f"(the audits allow {_more_or_fewer(check.low)} to {_more_or_fewer(check.high)}). "
            f"The policy allows {_more_or_fewer(check.limit_low or 0)}."
        )
    if not check.reference_rate:
        # The random selection is as large as the model's, so its recall is zero only if nothing is flagged.
        return f"Of 1,000 cases with {error}, none would be found, as nobody is flagged."
    found = (
        f"Of 1,000 cases with {error}, {per_thousand(check.value)} would be found "
        f"(the audits allow {per_thousand(check.low)} to {per_thousand(min(check.high, 1))})."
    )
    random = f"Random picks would find {per_thousand(check.reference_rate)}"
    if check.test == "min_recall":
        return f"{found} {random}, and the policy asks for {per_thousand(check.limit_low or 0)}."
    return f"{found} {random}."


def describe_range(check: Check) -> str:
    """Describe a between-group check's confidence interval, and the policy's limits."""
    if check.low is None or (check.low == 0 and check.high is None):
        return "The audits put no bound on the gap."
    allowed = f"the policy allows {check.limit_low:.2f} to {check.limit_high:.2f}"
    if check.status == "inconclusive" and check.suggests_gap:
        allowed += ". This range allows for luck among many tests, and without that it would lie outside"
    elif check.status == "inconclusive" and check.pass_low and check.pass_high:
        allowed += f", and a pass needs the whole range within {check.pass_low:.2f} to {check.pass_high:.2f}"
    low, high = check.shown_range
    if high is None:
        return f"The first group's rate is at least {low:.2f} times the second's; {allowed}."
    return f"The first group's rate could be {low:.2f} to {high:.2f} times the second's; {allowed}."


def _more_or_fewer(difference: float) -> str:
    return f"{abs(difference) * 1000:,.0f} {'fewer' if difference < 0 else 'more'}"


def _between_groups(check: Check, effect: Effect) -> str:
    group, reference = f"“{check.group}”", f"“{check.reference}”"
    error = display_name(check.class_)
    if check.rate is None or check.reference_rate is None:
        subject = f"{TEST_NAMES[check.test]} for {error}, {group} against {reference}"
        shown = f" {describe_range(check)}" if check.status == "fail" and check.low is not None else ""
        return f"{subject}: no figure. {check.reason}{shown}"
    flagged = "investigated" if effect == "adverse" else "flagged"
    rate, reference_rate = per_thousand(check.rate), per_thousand(check.reference_rate)
    template = next(test.sentence for name, test in FAIRNESS_TESTS.items() if name == check.test)
    opening = template.format(group=group, error=error, flagged=flagged, rate=rate)
    sentence = f"{opening}; in {reference}, {reference_rate}."
    if check.status == "pass" or (harmed := disadvantaged_group(check, effect)) is None:
        return sentence
    # Only a failure is adjusted for multiple tests, so any other status gets weaker words.
    verb = "are" if check.status == "fail" else "seem" if disparity_lower_bound(check) > 1 else "may be"
    return f"{sentence} People in {describe_group(harmed, check.attribute)} {verb} worse off."


def _agency_step(check: Check) -> str:
    if check.rate is None or check.reference_rate is None:
        return f"{TEST_NAMES[check.test]} for “{check.group}”: no figure. {check.reason}"
    before, after = ("the random sample", "the flags")
    if check.test == "agency_step_2":
        before, after = ("the flags", "the errors found")
    return f"“{check.group}” has {check.reference_rate:.0%} of {before} and {check.rate:.0%} of {after}."


def describe_missing(odds: float) -> str:
    """State the assumption about missing results."""
    return (
        f"The odds of an error among missing results are assumed to be within a factor of {odds:g} of those "
        "observed (`gate.missing_odds`)."
    )


_USUAL_ATTRIBUTES = {
    "sex": "sex|gender|women|female",
    "race or ethnicity": "race|racial|ethnic|hispanic|origin|background",
    "age": r"\bage\b|birth|elderly",
    "disability": "disab|handicap",
}
"""The usual protected attributes, each with a pattern that matches likely names for it in a config."""


def describe_coverage(result: Assessment) -> str:
    """Name the attributes that were tested, and the usual protected ones that were not."""
    tested = [display_name(each.attribute) for each in result.attributes if not each.intersection]
    names = " ".join(tested).lower()
    untested = [name for name, words in _USUAL_ATTRIBUTES.items() if not re.search(words, names)]
    sentence = f"Groups were compared by {', '.join(tested)}."
    if untested:
        sentence += f" Not tested, as the config has no group of that name: {', '.join(untested)}."
    return sentence


def describe_cleared(assessment: Assessment) -> list[str]:
    """Return a line for each blocking test, naming the groups that must pass it and do."""
    return _by_test(check for check in _required_block_checks(assessment) if check.status == "pass")


def describe_newly_cleared(before: Assessment, after: Assessment) -> list[str]:
    """Return a line for each test, naming the groups that prevented a pass `before` and pass `after`."""
    was_open = _open_subjects(before)
    passing = (check for check in after.checks if check.between_groups and check.status == "pass")
    return _by_test(check for check in passing if _subject(check) in was_open)


def describe_still_open(before: Assessment, after: Assessment) -> list[str]:
    """Return a line for each test, naming the groups that prevented a pass and are still not settled."""
    was_open = _open_subjects(before)
    unsettled = (
        check for check in after.checks if check.between_groups and check.status not in ("pass", "fail")
    )
    return _by_test(check for check in unsettled if _subject(check) in was_open)


def describe_lapsed(before: Assessment, after: Assessment) -> list[str]:
    """Return a line for each test, naming earlier disparities that are now neither shown nor ruled out."""
    gaps = {_subject(check) for check in before.checks if check.leads_to != "pass" and check.suggests_gap}
    unsettled = (check for check in after.checks if check.between_groups and check.status != "pass")
    return _by_test(check for check in unsettled if check.leads_to == "pass" and _subject(check) in gaps)


def _required_block_checks(assessment: Assessment) -> list[Check]:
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
        groups[check.test, check.class_].append(describe_group(check.group, check.attribute))
    return [
        f"{TEST_NAMES[test]} for {display_name(name)}: {', '.join(named)}"
        for (test, name), named in groups.items()
    ]
