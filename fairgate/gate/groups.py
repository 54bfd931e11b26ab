"""Describe the groups of each attribute: their sizes, their error rates, and which is the reference.

This module also finds groups that the audits cannot test, because they are absent or their weights are
uneven.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fairgate.config.codes import CodeLookup, unpadded_key
from fairgate.config.fairness_tests import FOUND, MISSED, WRONG
from fairgate.config.groups import UNKNOWN, Attribute
from fairgate.core.errors import ConfigError, did_you_mean
from fairgate.fairness.intervals import (
    CASES,
    WEIGHT,
    ConfidenceLevel,
    Floats,
    divide,
    effective_sample_size,
    proportion,
)
from fairgate.gate.evidence import CountTable, Evidence, group_label
from fairgate.gate.policy import Policy
from fairgate.gate.results import AttributeResult, GroupClassResult, GroupResult, finite_or_none, round_result

SMALL_GROUP_LEVEL = ConfidenceLevel(0.002, exact=True)
"""The level for declaring a group small. A small group need not pass, so a wrong declaration could pass an
unfair model. The equivalence test spends 4.5% of the 5% for that error, and this spends 0.1%."""


def choose_references(evidence: Evidence, policy: Policy, recorded: Mapping[str, str]) -> dict[str, str]:
    """Choose each attribute's reference: the config's, else the recorded one, else the largest group."""
    references = {}
    for table in evidence.attribute_tables:
        pinned = _pinned_reference(policy.groups[table.name], recorded.get(table.name))
        reference = _match_spelling(pinned, table.labels) if pinned else _largest_known_group(evidence, table)
        if reference is not None:
            references[table.name] = reference
    return references


def check_references(evidence: Evidence, policy: Policy, recorded: Mapping[str, str]) -> None:
    """Raise if a reference group has no cases, since no disparity could then be detected."""
    references = choose_references(evidence, policy, recorded)
    for table in evidence.tables:
        reference = references.get(table.name)
        sizes = np.asarray(table.audited)[..., CASES].sum(axis=(1, 2))
        found = [label for label, size in zip(table.labels, sizes, strict=True) if size and label != UNKNOWN]
        if reference and found and reference not in found:
            raise ConfigError(
                f"No tested case is in '{reference}', the reference of groups.{table.name}."
                f"{did_you_mean(reference, found)} The groups found are: {', '.join(found)}. "
                f"Name one of them as `groups.{table.name}.reference`."
            )


def _pinned_reference(attribute: Attribute, recorded: str | None) -> str | None:
    if attribute.reference:
        return attribute.reference
    still_a_group = not attribute.labels or recorded in attribute.labels
    return recorded if still_a_group else None


def _match_spelling(label: str, spellings: Sequence[str]) -> str:
    return CodeLookup({each: each for each in spellings}).get(label) or label


def _largest_known_group(evidence: Evidence, table: CountTable) -> str | None:
    labels = table.labels
    weights = evidence.random_cases(table)[..., WEIGHT].sum(axis=1)
    counts = np.asarray(table.audited)[..., CASES].reshape(len(labels), -1).tolist()
    known = [row for row, label in enumerate(labels) if label != UNKNOWN]
    if not known:
        return None
    # Counts break a tie before names do, so that renaming groups changes nothing.
    return labels[max(known, key=lambda row: (round_result(weights[row]), counts[row], labels[row]))]


def are_small(
    sizes: NDArray[np.float64], policy: Policy, level: ConfidenceLevel = SMALL_GROUP_LEVEL
) -> NDArray[np.bool_]:
    """Return for each group whether its proportion of the cases is significantly below `gate.small_group`."""
    return proportion(sizes, sizes.sum(axis=0) - sizes, level).high < policy.gate.small_group


def describe_attribute(
    evidence: Evidence,
    table: CountTable,
    policy: Policy,
    references: Mapping[str, str],
    small_level: ConfidenceLevel,
) -> AttributeResult:
    """Return the size, the proportion and the figures by error class of each group in a table."""
    sizes = evidence.random_cases(table).sum(axis=1)
    shares = proportion(sizes, sizes.sum(axis=0) - sizes)
    small = are_small(evidence.group_sizes(table), policy, small_level)
    known = np.array([UNKNOWN not in parts for parts in table.groups])
    by_class = {name: _describe_class(evidence, table, name) for name in policy.effects}
    reference = [references[name] for name in table.attributes if name in references]
    return AttributeResult(
        attribute=table.name,
        parts=table.attributes,
        reference=group_label(reference) if len(reference) == len(table.attributes) else None,
        completion=round_result(shares.value[known].sum()),
        established=int((known & ~small).sum()),
        groups=tuple(
            GroupResult(
                group=group_label(parts),
                parts=parts,
                cases=int(sizes[row, CASES]),
                share=round_result(shares.value[row]),
                small=bool(small[row]),
                classes={name: results[row] for name, results in by_class.items()},
            )
            for row, parts in enumerate(table.groups)
        ),
    )


def _describe_class(evidence: Evidence, table: CountTable, name: str) -> list[GroupClassResult]:
    label = evidence.classes.index(name)
    counts = np.asarray(table.audited)[..., CASES]
    error_counts = evidence.random_cases(table)[:, label, CASES]
    weights = evidence.sample(table, name).weights
    found = weights[:, FOUND]
    errors = found + weights[:, MISSED]
    flags = found + weights[:, WRONG]
    error_rates = divide(errors, weights.sum(axis=1))
    of_errors = divide(errors, errors.sum())
    of_flags = divide(flags, flags.sum())
    of_found = divide(found, found.sum())
    return [
        GroupClassResult(
            errors=int(error_counts[row]),
            flags=int(counts[row, :, label].sum()),
            found=int(counts[row, label, label]),
            error_rate=finite_or_none(error_rates[row]),
            share_of_errors=finite_or_none(of_errors[row]),
            share_of_flags=finite_or_none(of_flags[row]),
            share_of_found=finite_or_none(of_found[row]),
        )
        for row in range(len(table.groups))
    ]


LARGE_GROUP = 100
"""The number of audits from which a group is expected to be testable."""
_MIN_RETAINED_SHARE = 0.1
"""A large group is untestable if its sample size falls below both this fraction and `LARGE_GROUP`."""


def groups_with_low_effective_size(evidence: Evidence) -> list[str]:
    """Name the large groups whose uneven weights leave a very small effective sample size."""
    found = []
    for table in evidence.attribute_tables:
        for label, by_class in zip(table.labels, evidence.random_cases(table), strict=True):
            if any(map(_has_low_effective_size, [by_class.sum(axis=0), *by_class])):
                found.append(f"“{label}” ({table.name})")
    return found


def absent_groups(evidence: Evidence, accepted: Evidence) -> list[str]:
    """Name the groups that are nearly absent, although the `accepted` evidence shows them to be large."""
    audits = _group_sizes(evidence, evidence.everyone)[()]
    accepted_audits = _group_sizes(accepted, accepted.everyone)[()]
    tables = {table.name: table for table in evidence.attribute_tables}
    found = []
    for table in accepted.attribute_tables:
        sizes = _group_sizes(evidence, tables[table.name]) if table.name in tables else {}
        folded = {unpadded_key(label): size for (label,), size in sizes.items()}
        for (label,), size in _group_sizes(accepted, table).items():
            expected = audits * size / accepted_audits
            if label != UNKNOWN and _is_far_too_few(folded.get(unpadded_key(label), 0), expected):
                found.append(f"“{label}” ({table.name})")
    return found


def _has_low_effective_size(tally: Floats) -> bool:
    return bool(tally[WEIGHT] > 0 and _is_far_too_few(float(effective_sample_size(tally)), tally[CASES]))


def _is_far_too_few(cases: float, expected: float) -> bool:
    return expected >= LARGE_GROUP and cases < min(_MIN_RETAINED_SHARE * expected, LARGE_GROUP)


def _group_sizes(evidence: Evidence, table: CountTable) -> dict[tuple[str, ...], float]:
    sizes = np.sum(evidence.random_cases(table)[..., CASES], axis=1)
    return dict(zip(table.groups, sizes.tolist(), strict=True))
