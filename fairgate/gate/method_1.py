"""Gate method 1. It is frozen, and is used only to replay the judgements recorded under it.

All block and refer checks share alpha equally (Bonferroni), and each ratio has a closed-form MOVER interval.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairgate.config.fairness_tests import CLEAR, FOUND, MISSED, WRONG, GroupTest
from fairgate.fairness.intervals import (
    CONFIDENCE_95,
    ConfidenceLevel,
    Floats,
    Interval,
    divide,
    proportion,
    ratio,
)
from fairgate.fairness.rates import (
    AuditSample,
    CaseloadSample,
    FollowUpSample,
    Sample,
    TwoSamples,
    at_reference,
    bootstrap_p_values,
    bootstrap_tallies,
    point_rates,
    where_defined,
)
from fairgate.gate.alpha_spending import Look
from fairgate.gate.between import Comparison, Ratios
from fairgate.gate.evidence import Evidence
from fairgate.gate.policy import Policy

TESTS: tuple[GroupTest, ...] = ("false_positive_rate", "burden", "recall", "selection_rate", "precision")
RESULTS_PER_MISSING = 9
"""Investigators' findings count as evidence only where at least nine flags in ten have a result."""
SMALL_GROUP_LEVEL = CONFIDENCE_95
"""A group is small if this interval for its proportion lies below `gate.small_group`."""

_RETESTED = ("false_positive_rate", "precision", "selection_rate")


def without_people(evidence: Evidence) -> Evidence:
    """Remove all design effects from the evidence. Method 1 treats cases as independent."""
    everyone, *tables = (
        table.model_copy(update={"audit_effects": None, "caseload_effects": None})
        for table in (evidence.everyone, *evidence.tables)
    )
    changes = {"everyone": everyone, "tables": tuple(tables), "overlap": 0, "audit_repeats": 1}
    return evidence.model_copy(update=changes)


def measure(
    comparisons: Sequence[Comparison], policy: Policy, look: Look | None, *, draws: int, seed: int
) -> list[Ratios]:
    """Estimate the ratios of every comparison. With `draws=0` there are no p-values."""
    gating = [each for each in comparisons if each.rule.role != "report" and not each.repeat]
    sizes = [(each.test, len(each.attribute.groups) - (each.reference is not None)) for each in gating]
    every_check = sum(size for _, size in sizes)
    retested = sum(size for test, size in sizes if test in _RETESTED)
    followed = any(isinstance(each.sample, FollowUpSample) for each in comparisons)
    measured = []
    sample, drawn = None, None
    for each in comparisons:
        plain, wide = CONFIDENCE_95, _bonferroni_level(every_check, None if followed else look)
        if followed and look and each.test in _RETESTED:
            plain, wide = (
                ConfidenceLevel(min(look.two_sided_alpha(0.1), CONFIDENCE_95.alpha)),
                _bonferroni_level(retested, look),
            )
        rates, p_values = _rate(each.sample, each.test, CONFIDENCE_95).value, None
        if draws and each.reference is not None:
            if drawn is None or each.sample is not sample:
                sample, drawn = each.sample, _resample(each.sample, np.random.default_rng(seed), draws)
            p_values = bootstrap_p_values(each.test, rates, drawn[each.test], each.reference)
        measured.append(Ratios(rates, _ratios(each, plain), _ratios(each, wide), None, p_values))
    return measured


def _bonferroni_level(checks: int, look: Look | None) -> ConfidenceLevel:
    return ConfidenceLevel((look or Look()).two_sided_alpha(0.05 / max(checks, 1)), exact=True)


def _ratios(comparison: Comparison, level: ConfidenceLevel) -> Interval:
    """Estimate each group's ratio to the reference, with worst-case bounds for missing results."""
    sample, test, reference = comparison.sample, comparison.test, comparison.reference
    rates = _rate(sample, test, level)
    ratios = ratio(rates, at_reference(rates, reference))
    if not (isinstance(sample, FollowUpSample) and sample.no_result.any()):
        return ratios
    all_right, all_wrong = sample.pooled.copy(), sample.pooled.copy()
    all_right[:, [FOUND, CLEAR]] += sample.no_result
    all_wrong[:, [WRONG, MISSED]] += sample.no_result
    right, wrong = (_rate(replace(sample, pooled=each), test, level) for each in (all_right, all_wrong))
    one_way = ratio(right, at_reference(wrong, reference))
    other_way = ratio(wrong, at_reference(right, reference))
    return Interval(
        ratios.value, np.minimum(one_way.low, other_way.low), np.maximum(one_way.high, other_way.high)
    )


def _rate(sample: Sample, test: GroupTest, level: ConfidenceLevel) -> Interval:
    if isinstance(sample, FollowUpSample) and test == "precision":
        return proportion(sample.pooled[:, FOUND], sample.pooled[:, WRONG], level)
    plain = sample.rate(test, level)
    if not (isinstance(sample, CaseloadSample) and test == "false_positive_rate"):
        return plain
    if sample.pooling == "none":
        if not isinstance(sample, FollowUpSample):
            return plain
        plain = plain.times(np.nan)
    cells, flags = sample.given_flag, sample.flags
    without_error = ratio(
        proportion(cells[:, WRONG], cells[:, FOUND], level),
        proportion(cells[:, CLEAR], cells[:, MISSED], level),
    )
    odds = ratio(without_error, proportion(flags[:, 1], flags[:, 0], level).odds())
    return where_defined(Interval(*(1 - 1 / (1 + end) for end in odds)), plain)


def _resample(sample: Sample, generator: np.random.Generator, draws: int) -> dict[GroupTest, Floats]:
    if isinstance(sample, AuditSample | TwoSamples):
        return sample.resample(generator, draws)
    assert isinstance(sample, CaseloadSample)
    cells, caseload = (
        bootstrap_tallies(each, generator, draws) for each in (sample.given_flag, sample.flags)
    )
    plain = point_rates(cells)
    if isinstance(sample, FollowUpSample):
        rates = _with_caseload(sample.audited.resample(generator, draws), cells, caseload)
        return rates | {"precision": plain["precision"]}
    rates = _with_caseload(plain, cells, caseload)
    return plain | {"selection_rate": rates["selection_rate"]} if sample.pooling == "none" else rates


def _with_caseload(
    rates: dict[GroupTest, Floats], cells: Floats, caseload: Floats
) -> dict[GroupTest, Floats]:
    selected = divide(caseload[..., 0], caseload.sum(axis=-1))
    wrong = selected * divide(cells[..., WRONG], cells[..., WRONG] + cells[..., FOUND])
    clear = (1 - selected) * divide(cells[..., CLEAR], cells[..., CLEAR] + cells[..., MISSED])
    better: dict[GroupTest, Floats] = {
        "selection_rate": selected,
        "false_positive_rate": divide(wrong, wrong + clear),
    }
    return rates | {test: np.where(np.isnan(rate), rates[test], rate) for test, rate in better.items()}
