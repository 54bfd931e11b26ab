"""Gate method 2: choose each check's significance levels, and estimate its ratio. See docs/gate.md.

Ratios get profile likelihood intervals. Burden and the rates of a two-sample design have no such likelihood,
so they get closed-form MOVER intervals at the same levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from fairgate.fairness.intervals import CONFIDENCE_95, ConfidenceLevel, Floats, Interval, divide, ratio
from fairgate.fairness.likelihood import (
    estimate,
    lower_limit,
    missing_unevenly,
    rate_counts,
    signed_root,
    with_missing,
)
from fairgate.fairness.rates import (
    AuditSample,
    CaseloadSample,
    FollowUpSample,
    TwoSamples,
    at_reference,
    bootstrap_p_values,
)
from fairgate.gate.alpha_spending import EQUIVALENCE_ALPHA, CheckKind, Look, alpha_by_kind
from fairgate.gate.between import Comparison, Ratios, must_pass
from fairgate.gate.policy import Policy

_WORST_CASE = 1e12
"""An odds ratio so large that all missing results are imputed the same way."""


@dataclass(frozen=True)
class _IntervalRequest:
    """A request for a confidence interval for each group's ratio."""

    lowest: Floats
    highest: Floats
    """With `lowest`, the counts under the two extreme imputations of missing results."""
    reference: int
    alphas: Floats
    """Each group's one-sided significance level."""


def measure(
    comparisons: Sequence[Comparison], policy: Policy, look: Look | None, *, draws: int, seed: int
) -> list[Ratios]:
    """Estimate the ratios of every comparison. With `draws=0` there are no p-values."""
    look = look or Look()
    counts = [rate_counts(each.sample, each.test) for each in comparisons]
    equivalence = _equivalence_alphas(comparisons, look)
    failure = _failure_alphas(comparisons, look)
    measured: dict[int, Ratios] = {}
    requests: dict[int, list[_IntervalRequest]] = {}
    for index, (each, group_counts) in enumerate(zip(comparisons, counts, strict=True)):
        plain = np.maximum(np.minimum(equivalence[index], CONFIDENCE_95.alpha / 2), failure[index])
        if group_counts is None or each.reference is None:
            measured[index] = _closed_form(
                each, group_counts, [plain, failure[index], equivalence[index]], draws=draws, seed=seed
            )
            continue
        odds = policy.gate.missing_odds
        requests[index] = [
            _request(each, group_counts, odds, alphas)
            for alphas in (plain, failure[index], equivalence[index])
        ]
        if each.followed and isinstance(each.sample, FollowUpSample) and each.sample.no_result.any():
            requests[index].append(_request(each, group_counts, _WORST_CASE, equivalence[index]))
    # Solving for all limits in one vectorised call is far quicker than a call per comparison.
    limits = iter(_profile_limits([request for wanted in requests.values() for request in wanted]))
    for index, wanted in requests.items():
        group_counts = counts[index]
        assert group_counts is not None
        measured[index] = _from_limits(
            comparisons[index], group_counts, [next(limits) for _ in wanted], p_values=bool(draws)
        )
    return [measured[index] for index in range(len(comparisons))]


def _kinds(comparison: Comparison) -> list[CheckKind]:
    attribute, role = comparison.attribute, comparison.rule.role
    return [CheckKind(role, must_pass(attribute, group), comparison.adverse) for group in attribute.groups]


def _gains_evidence(comparison: Comparison) -> bool:
    """Return False for a test about which a follow-up of flagged cases gives no new information."""
    return (
        comparison.followed
        or comparison.test == "selection_rate"
        or not isinstance(comparison.sample, FollowUpSample)
    )


def _failure_alphas(comparisons: Sequence[Comparison], look: Look) -> list[Floats]:
    """Return the one-sided level at which each group of each comparison fails."""
    kinds = [_kinds(each) for each in comparisons]
    single_look = alpha_by_kind(
        [
            kind
            for each, group_kinds in zip(comparisons, kinds, strict=True)
            for row, kind in enumerate(group_kinds)
            if row != each.reference and not each.repeat
        ]
    )
    this_look = {kind: look.one_sided_alpha(alpha) for kind, alpha in single_look.items()}
    alphas = []
    for each, group_kinds in zip(comparisons, kinds, strict=True):
        # A refer check with no new evidence keeps its level. A block check always spends this look's alpha.
        levels = this_look if _gains_evidence(each) or each.rule.role == "block" else single_look
        alphas.append(np.array([levels.get(kind, CONFIDENCE_95.alpha / 2) for kind in group_kinds]))
    return alphas


def _equivalence_alphas(comparisons: Sequence[Comparison], look: Look) -> list[Floats]:
    """Return the one-sided level of the equivalence test for each group of each comparison.

    A check gets the full 4.5% only once: on its random audits if they are enough, or else on a follow-up
    sample.
    """
    first, second = look.equivalence_alpha(), look.equivalence_alpha(second=True)
    alphas = [
        np.full(len(each.attribute.groups), first if _gains_evidence(each) else EQUIVALENCE_ALPHA)
        for each in comparisons
    ]
    earlier = {
        index: _planning_request(each, alphas[index])
        for index, each in enumerate(comparisons)
        if second != first and each.followed and each.reference is not None
    }
    for index, (low, high) in zip(earlier, _profile_limits(list(earlier.values())), strict=True):
        lowest, highest = comparisons[index].rule.interval_limits
        alphas[index] = np.where(high * lowest <= low * highest, second, first)
    return alphas


def _planning_request(comparison: Comparison, alphas: Floats) -> _IntervalRequest:
    """Request the intervals that the random audits alone would give, if every group had the overall rates.

    Their width does not depend on a group's own outcomes, so those cannot influence which look gets the 4.5%.
    """
    sample = comparison.sample
    assert isinstance(sample, FollowUpSample) and comparison.reference is not None
    random = CaseloadSample(sample.audited, sample.caseload, sample.pooling, sample.overlap)
    counts = rate_counts(random, comparison.test)
    assert counts is not None
    overall = counts.sum(axis=0)
    planned = counts.sum(axis=-1, keepdims=True) * np.nan_to_num(
        divide(overall, overall.sum(axis=-1, keepdims=True))
    )
    return _IntervalRequest(planned, planned, comparison.reference, alphas)


def _request(comparison: Comparison, counts: Floats, odds: float, alphas: Floats) -> _IntervalRequest:
    sample, lowest, highest = comparison.sample, counts, counts
    assert comparison.reference is not None
    if comparison.followed and isinstance(sample, FollowUpSample) and sample.no_result.any():
        lowest, highest = (with_missing(sample, comparison.test, counts, each) for each in (1 / odds, odds))
    return _IntervalRequest(lowest, highest, comparison.reference, alphas)


def _profile_limits(requests: Sequence[_IntervalRequest]) -> list[Floats]:
    """Return the lower and upper profile likelihood limits for each request."""
    if not requests:
        return []
    tops, bottoms = [], []
    for each in requests:
        reference = np.full(len(each.alphas), each.reference)
        tops += [each.lowest, each.lowest[reference]]
        bottoms += [each.highest[reference], each.highest]
    z = -ndtri(np.concatenate([np.tile(each.alphas, 2) for each in requests]))
    top, bottom = np.concatenate(tops), np.concatenate(bottoms)
    # If the estimate is zero the lower limit is zero, despite the padding.
    lower = np.where(estimate(top) == 0, 0, lower_limit(top, bottom, z))
    parts = np.split(lower, np.cumsum([2 * len(each.alphas) for each in requests])[:-1])
    with np.errstate(divide="ignore"):
        return [part.reshape(2, -1) ** np.array([[1], [-1]]) for part in parts]


def _from_limits(
    comparison: Comparison, counts: Floats, limits: Sequence[Floats], *, p_values: bool
) -> Ratios:
    reference, rates = comparison.reference, estimate(counts)
    assert reference is not None
    value = divide(rates, rates[reference])
    has_cases = counts[:, 0].sum(axis=1) > 0
    plain, wide, clear, *worst = (
        Interval(
            value,
            *np.where(has_cases & has_cases[reference], [np.fmin(low, value), np.fmax(high, value)], np.nan),
        )
        for low, high in limits
    )
    if worst and isinstance(comparison.sample, FollowUpSample):
        clear = Interval(*np.where(missing_unevenly(comparison.sample, reference), worst[0], clear))
        # An inconclusive check shows the plain interval, so that must not look narrow enough to pass.
        is_open = (value >= comparison.rule.limits[0]) & (value <= comparison.rule.limits[1])
        widest = Interval(value, np.minimum(plain.low, clear.low), np.maximum(plain.high, clear.high))
        plain = Interval(*np.where(is_open, widest, plain))
    p = None
    if p_values:
        roots = signed_root(counts, counts[np.full(len(counts), reference)], 1)
        p = np.where(np.isnan(rates + rates[reference]), np.nan, ndtr(-np.abs(roots)))
    return Ratios(rates, plain, wide, clear, p)


def _closed_form(
    comparison: Comparison, counts: Floats | None, alphas: Sequence[Floats], *, draws: int, seed: int
) -> Ratios:
    sample, test, reference = comparison.sample, comparison.test, comparison.reference

    def interval(levels: Floats, *, exact: bool) -> Interval:
        ends = np.empty((3, len(levels)))
        for alpha in np.unique(levels):
            rates = sample.rate(test, ConfidenceLevel(2 * alpha, exact))
            ends[:, levels == alpha] = np.array(ratio(rates, at_reference(rates, reference)))[
                :, levels == alpha
            ]
        return Interval(*ends)

    rates, p_values = sample.rate(test).value if counts is None else estimate(counts), None
    if draws and reference is not None:
        source = sample.audited if isinstance(sample, CaseloadSample) else sample
        assert isinstance(source, AuditSample | TwoSamples)
        replicates = source.resample(np.random.default_rng(seed), draws)[test]
        p_values = bootstrap_p_values(test, rates, replicates, reference)
    plain, wide, clear = (
        interval(alphas[0], exact=False),
        interval(alphas[1], exact=True),
        interval(alphas[2], exact=False),
    )
    return Ratios(rates, plain, wide, clear, p_values)
