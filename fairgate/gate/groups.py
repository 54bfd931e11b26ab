"""Sizes, shares and error rates of each group, and the choice of its reference."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fairgate.config.codes import CodeLookup, unpadded_key
from fairgate.config.fairness_tests import FOUND, MISSED, WRONG
from fairgate.config.groups import UNKNOWN, Attribute
from fairgate.core.errors import ConfigError, did_you_mean
from fairgate.fairness.intervals import CASES, WEIGHT, Floats, Level, divide, effective_cases, proportion
from fairgate.gate.evidence import Evidence, Table, group_label
from fairgate.gate.policy import Policy
from fairgate.gate.results import AttributeResult, GroupClassResult, GroupResult, finite, tidy

SURELY_SMALL = Level(0.002, exact=True)
"""A small group need not be cleared, so calling one small by chance is a way to pass an unfair model.
Clearing takes 4.5% of the 5% already, and this interval misses on that side 0.1% of the time."""


def choose_references(evidence: Evidence, policy: Policy, recorded: Mapping[str, str]) -> dict[str, str]:
    """Choose each attribute's reference: the config's, or else the recorded one, or else the largest."""
    references = {}
    for table in evidence.tables:
        if len(table.attributes) > 1:
            continue
        pinned = _pinned_reference(policy.groups[table.name], recorded.get(table.name))
        reference = _as_spelled(pinned, table.labels) if pinned else _largest_known_group(evidence, table)
        if reference is not None:
            references[table.name] = reference
    return references


def check_references(evidence: Evidence, policy: Policy, recorded: Mapping[str, str]) -> None:
    """Refuse a reference that no case has. No group could be compared with it, however wide the gaps."""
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


def _as_spelled(label: str, spellings: Sequence[str]) -> str:
    return CodeLookup({each: each for each in spellings}).get(label) or label


def _largest_known_group(evidence: Evidence, table: Table) -> str | None:
    labels = table.labels
    weights = evidence.random_cases(table)[..., WEIGHT].sum(axis=1)
    counts = np.asarray(table.audited)[..., CASES].reshape(len(labels), -1).tolist()
    known = [row for row, label in enumerate(labels) if label != UNKNOWN]
    if not known:
        return None
    # Counts break a tie before names do, so that renaming groups changes nothing.
    return labels[max(known, key=lambda row: (tidy(weights[row]), counts[row], labels[row]))]


def are_small(sizes: NDArray[np.float64], policy: Policy, level: Level = SURELY_SMALL) -> NDArray[np.bool_]:
    """Whether each group of an attribute is shown to have less than a small group's share of the cases."""
    return proportion(sizes, sizes.sum(axis=0) - sizes, level).high < policy.gate.small_group


def describe_attribute(
    evidence: Evidence, table: Table, policy: Policy, references: Mapping[str, str], small_level: Level
) -> AttributeResult:
    """Give each group of a table its size, its share and its figures for every error class."""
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
        completion=tidy(shares.value[known].sum()),
        established=int((known & ~small).sum()),
        groups=tuple(
            GroupResult(
                group=group_label(parts),
                parts=parts,
                cases=int(sizes[row, CASES]),
                share=tidy(shares.value[row]),
                small=bool(small[row]),
                classes={name: results[row] for name, results in by_class.items()},
            )
            for row, parts in enumerate(table.groups)
        ),
    )


def _describe_class(evidence: Evidence, table: Table, name: str) -> list[GroupClassResult]:
    own = evidence.classes.index(name)
    counts = np.asarray(table.audited)[..., CASES]
    error_counts = evidence.random_cases(table)[:, own, CASES]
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
            flags=int(counts[row, :, own].sum()),
            found=int(counts[row, own, own]),
            error_rate=finite(error_rates[row]),
            share_of_errors=finite(of_errors[row]),
            share_of_flags=finite(of_flags[row]),
            share_of_found=finite(of_found[row]),
        )
        for row in range(len(table.groups))
    ]


LARGE_GROUP = 100
"""So many audits should say something about a group."""
_LEAST_SHARE = 0.1
"""A large group that keeps less of its audits than this, and fewer than `LARGE_GROUP`, has a handful."""


def drowned_groups(evidence: Evidence) -> list[str]:
    """The large groups whose audits count as a handful, once their weights are allowed for."""
    found = []
    for table in _attribute_tables(evidence):
        for label, by_class in zip(table.labels, evidence.random_cases(table), strict=True):
            if any(map(_is_drowned, [by_class.sum(axis=0), *by_class])):
                found.append(f"“{label}” ({table.name})")
    return found


def absent_groups(evidence: Evidence, accepted: Evidence) -> list[str]:
    """The groups that their share in the `accepted` evidence should make large here, but which are not."""
    audits = _group_sizes(evidence, evidence.everyone)[()]
    accepted_audits = _group_sizes(accepted, accepted.everyone)[()]
    tables = {table.name: table for table in _attribute_tables(evidence)}
    found = []
    for table in _attribute_tables(accepted):
        sizes = _group_sizes(evidence, tables[table.name]) if table.name in tables else {}
        folded = {unpadded_key(label): size for (label,), size in sizes.items()}
        for (label,), size in _group_sizes(accepted, table).items():
            expected = audits * size / accepted_audits
            if label != UNKNOWN and _is_a_handful(folded.get(unpadded_key(label), 0), expected):
                found.append(f"“{label}” ({table.name})")
    return found


def _is_drowned(tally: Floats) -> bool:
    return bool(tally[WEIGHT] > 0 and _is_a_handful(float(effective_cases(tally)), tally[CASES]))


def _is_a_handful(cases: float, expected: float) -> bool:
    return expected >= LARGE_GROUP and cases < min(_LEAST_SHARE * expected, LARGE_GROUP)


def _attribute_tables(evidence: Evidence) -> Iterator[Table]:
    return (table for table in evidence.tables if len(table.attributes) == 1)


def _group_sizes(evidence: Evidence, table: Table) -> dict[tuple[str, ...], float]:
    sizes = np.sum(evidence.random_cases(table)[..., CASES], axis=1)
    return dict(zip(table.groups, sizes.tolist(), strict=True))
