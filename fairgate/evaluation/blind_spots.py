"""Audits that look like a test of a group, and are none: the group is absent, or a few weights drown it."""

from collections.abc import Iterator

import numpy as np

from fairgate.config.codes import unpadded_key
from fairgate.config.groups import UNKNOWN
from fairgate.fairness.intervals import CASES, WEIGHT, Floats, effective_cases
from fairgate.gate.evidence import Evidence, Table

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
