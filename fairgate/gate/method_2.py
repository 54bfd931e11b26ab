"""Gate method 2: give each check its levels, and measure its ratio. docs/gate.md describes it.

Ratios get profile likelihood limits. Burden, and the rates of two samples, are not of that form, and get
closed-form (MOVER) limits at the same levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from fairgate.fairness.intervals import NINETY_FIVE, Floats, Interval, Level, divide, ratio
from fairgate.fairness.likelihood import (
    estimate,
    lower_limit,
    missing_unevenly,
    rate_counts,
    signed_root,
    with_missing,
)
from fairgate.fairness.rates import (
    Audited,
    FollowedUp,
    TwoSamples,
    WithCaseload,
    at_reference,
    bootstrap_p_values,
)
from fairgate.gate.alpha_spending import CLEARING, CheckKind, Look, rates_by_kind
from fairgate.gate.between import Comparison, Ratios, must_pass
from fairgate.gate.policy import Policy

_WORST_CASE = 1e12
"""A factor on the odds that makes every missing result come out one way."""


@dataclass(frozen=True)
class _Limits:
    """A request for one interval of each group's ratio. Missing results can lower or raise the counts."""

    lowest: Floats
    highest: Floats
    reference: int
    tails: Floats


def measure(
    comparisons: Sequence[Comparison], policy: Policy, look: Look | None, *, draws: int, seed: int
) -> list[Ratios]:
    """Measure every comparison. With no `draws` there are no p-values."""
    look = look or Look()
    counts = [rate_counts(each.sample, each.test) for each in comparisons]
    clearing = _clearing_tails(comparisons, look)
    failing = _failing_tails(comparisons, look)
    measured: dict[int, Ratios] = {}
    requests: dict[int, list[_Limits]] = {}
    for at, (each, own) in enumerate(zip(comparisons, counts, strict=True)):
        plain = np.maximum(np.minimum(clearing[at], NINETY_FIVE.miss / 2), failing[at])
        if own is None or each.reference is None:
            measured[at] = _closed_form(each, own, [plain, failing[at], clearing[at]], draws=draws, seed=seed)
            continue
        odds = policy.gate.missing_odds
        requests[at] = [_request(each, own, odds, tails) for tails in (plain, failing[at], clearing[at])]
        if each.followed and isinstance(each.sample, FollowedUp) and each.sample.no_result.any():
            requests[at].append(_request(each, own, _WORST_CASE, clearing[at]))
    # One search for all the limits takes far less time than one for each comparison.
    limits = iter(_profile_limits([request for own in requests.values() for request in own]))
    for at, asked in requests.items():
        own = counts[at]
        assert own is not None
        measured[at] = _from_limits(comparisons[at], own, [next(limits) for _ in asked], p_values=bool(draws))
    return [measured[at] for at in range(len(comparisons))]


def _kinds(comparison: Comparison) -> list[CheckKind]:
    attribute, role = comparison.attribute, comparison.rule.role
    return [CheckKind(role, must_pass(attribute, group), comparison.adverse) for group in attribute.groups]


def _gains_evidence(comparison: Comparison) -> bool:
    """False for a test to which a look at the results of flagged cases adds nothing."""
    return (
        comparison.followed
        or comparison.test == "selection_rate"
        or not isinstance(comparison.sample, FollowedUp)
    )


def _failing_tails(comparisons: Sequence[Comparison], look: Look) -> list[Floats]:
    kinds = [_kinds(each) for each in comparisons]
    rates = rates_by_kind(
        [
            kind
            for each, own in zip(comparisons, kinds, strict=True)
            for row, kind in enumerate(own)
            if row != each.reference and not each.repeat
        ]
    )
    tails = {kind: look.tail(rate) for kind, rate in rates.items()}
    found = []
    for each, own in zip(comparisons, kinds, strict=True):
        # A point for the signer stays as it was. Anything that can fail the model pays for this look.
        levels = tails if _gains_evidence(each) or each.rule.role == "block" else rates
        found.append(np.array([levels.get(kind, NINETY_FIVE.miss / 2) for kind in own]))
    return found


def _clearing_tails(comparisons: Sequence[Comparison], look: Look) -> list[Floats]:
    """A check is cleared at 4.5% only once: on its random audits if they are enough, or else on a sample."""
    first, second = look.clearing_tail(), look.clearing_tail(second=True)
    tails = [
        np.full(len(each.attribute.groups), first if _gains_evidence(each) else CLEARING)
        for each in comparisons
    ]
    earlier = {
        at: _planned_limits(each, tails[at])
        for at, each in enumerate(comparisons)
        if second != first and each.followed and each.reference is not None
    }
    for at, (low, high) in zip(earlier, _profile_limits(list(earlier.values())), strict=True):
        lowest, highest = comparisons[at].rule.interval_limits
        tails[at] = np.where(high * lowest <= low * highest, second, first)
    return tails


def _planned_limits(comparison: Comparison, tails: Floats) -> _Limits:
    """Ask for the intervals of the random audits alone, had every group had the overall outcomes.

    Their width does not depend on a group's own outcomes, so those cannot choose the look that clears it.
    """
    sample = comparison.sample
    assert isinstance(sample, FollowedUp) and comparison.reference is not None
    random = WithCaseload(sample.audited, sample.caseload, sample.pooling, sample.overlap)
    counts = rate_counts(random, comparison.test)
    assert counts is not None
    overall = counts.sum(axis=0)
    planned = counts.sum(axis=-1, keepdims=True) * np.nan_to_num(
        divide(overall, overall.sum(axis=-1, keepdims=True))
    )
    return _Limits(planned, planned, comparison.reference, tails)


def _request(comparison: Comparison, counts: Floats, odds: float, tails: Floats) -> _Limits:
    sample, lowest, highest = comparison.sample, counts, counts
    assert comparison.reference is not None
    if comparison.followed and isinstance(sample, FollowedUp) and sample.no_result.any():
        lowest, highest = (with_missing(sample, comparison.test, counts, each) for each in (1 / odds, odds))
    return _Limits(lowest, highest, comparison.reference, tails)


def _profile_limits(requests: Sequence[_Limits]) -> list[Floats]:
    """Return the low and the high limits of each request."""
    if not requests:
        return []
    tops, bottoms = [], []
    for each in requests:
        reference = np.full(len(each.tails), each.reference)
        tops += [each.lowest, each.lowest[reference]]
        bottoms += [each.highest[reference], each.highest]
    z = -ndtri(np.concatenate([np.tile(each.tails, 2) for each in requests]))
    top, bottom = np.concatenate(tops), np.concatenate(bottoms)
    # The padding must not rule out a rate of zero where that is the estimate.
    found = np.where(estimate(top) == 0, 0, lower_limit(top, bottom, z))
    parts = np.split(found, np.cumsum([2 * len(each.tails) for each in requests])[:-1])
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
    if worst and isinstance(comparison.sample, FollowedUp):
        clear = Interval(*np.where(missing_unevenly(comparison.sample, reference), worst[0], clear))
        # The plain interval is shown for an open check, so it must not look narrow enough to clear it.
        is_open = (value >= comparison.rule.limits[0]) & (value <= comparison.rule.limits[1])
        widest = Interval(value, np.minimum(plain.low, clear.low), np.maximum(plain.high, clear.high))
        plain = Interval(*np.where(is_open, widest, plain))
    chances = None
    if p_values:
        roots = signed_root(counts, counts[np.full(len(counts), reference)], 1)
        chances = np.where(np.isnan(rates + rates[reference]), np.nan, ndtr(-np.abs(roots)))
    return Ratios(rates, plain, wide, clear, chances)


def _closed_form(
    comparison: Comparison, counts: Floats | None, tails: Sequence[Floats], *, draws: int, seed: int
) -> Ratios:
    sample, test, reference = comparison.sample, comparison.test, comparison.reference

    def interval(own: Floats, *, exact: bool) -> Interval:
        found = np.empty((3, len(own)))
        for tail in np.unique(own):
            rates = sample.rate(test, Level(2 * tail, exact))
            found[:, own == tail] = np.array(ratio(rates, at_reference(rates, reference)))[:, own == tail]
        return Interval(*found)

    rates, p_values = sample.rate(test).value if counts is None else estimate(counts), None
    if draws and reference is not None:
        source = sample.audited if isinstance(sample, WithCaseload) else sample
        assert isinstance(source, Audited | TwoSamples)
        drawn = source.resample(np.random.default_rng(seed), draws)[test]
        p_values = bootstrap_p_values(test, rates, drawn, reference)
    plain, wide, clear = (
        interval(tails[0], exact=False),
        interval(tails[1], exact=True),
        interval(tails[2], exact=False),
    )
    return Ratios(rates, plain, wide, clear, p_values)
