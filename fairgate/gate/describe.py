"""Sizes, shares and error rates of each group, and the choice of its reference."""

from collections.abc import Mapping

import numpy as np

from fairgate.config.codes import code_key
from fairgate.config.groups import UNKNOWN
from fairgate.fairness.intervals import CASES, WEIGHT, divide, proportion, unweighted
from fairgate.fairness.rates import FOUND, MISSED, WRONG
from fairgate.gate.evidence import Evidence, Table, group_label
from fairgate.gate.numbers import finite, tidy
from fairgate.gate.policy import Policy
from fairgate.gate.results import AttributeResult, GroupClassResult, GroupResult


def choose_references(evidence: Evidence, policy: Policy, recorded: Mapping[str, str]) -> dict[str, str]:
    """The config's reference, or else the one recorded earlier, or else the largest known group."""
    references = {}
    for table in evidence.tables:
        if len(table.attributes) > 1:
            continue
        attribute, labels = policy.groups[table.name], table.labels
        earlier = recorded.get(table.name)
        pinned = attribute.reference or (
            earlier if not attribute.labels or earlier in attribute.labels else None
        )
        if pinned:
            references[table.name] = next(
                (each for each in labels if code_key(each) == code_key(pinned)), pinned
            )
            continue
        weights = evidence.random_cases(table)[..., WEIGHT].sum(axis=1)
        counts = np.asarray(table.audited)[..., CASES].reshape(len(labels), -1).tolist()
        # Counts break a tie before names do, so that renaming groups changes nothing.
        sizes = [(tidy(w), n, label) for w, n, label in zip(weights, counts, labels, strict=True)]
        if known := [size for size in sizes if size[2] != UNKNOWN]:
            references[table.name] = max(known)[2]
    return references


def describe_attribute(
    evidence: Evidence, table: Table, policy: Policy, references: Mapping[str, str]
) -> AttributeResult:
    sizes = evidence.random_cases(table).sum(axis=1)
    shares = proportion(sizes, sizes.sum(axis=0) - sizes)
    small = shares.high < policy.gate.small_group
    if table.caseload:
        cases = unweighted(np.sum(table.caseload, axis=1))
        small = proportion(cases, cases.sum(axis=0) - cases).high < policy.gate.small_group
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
    errors, flags = found + weights[:, MISSED], found + weights[:, WRONG]
    error_rates = divide(errors, weights.sum(axis=1))
    of_errors, of_flags, of_found = (divide(each, each.sum()) for each in (errors, flags, found))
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
