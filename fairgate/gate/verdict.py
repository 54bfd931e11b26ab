"""Run every check on a model's count tables, and reach a verdict under a policy."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, Protocol

import numpy as np

from fairgate.config.fairness_tests import GROUP_TESTS, GroupTest
from fairgate.config.gate import Waiver
from fairgate.core.errors import UsageError
from fairgate.core.records import Record
from fairgate.fairness.intervals import CASES
from fairgate.fairness.rates import CaseloadSample
from fairgate.gate import method_1, method_2
from fairgate.gate.alpha_spending import Look
from fairgate.gate.between import Comparison, Ratios, agency_checks, group_checks, waives
from fairgate.gate.disparity import disparity_lower_bound
from fairgate.gate.evidence import CountTable, Evidence, check_two_samples, rebuilt_confusion
from fairgate.gate.findings import coverage_findings, findings_from_checks, repeats_notes
from fairgate.gate.groups import SMALL_GROUP_LEVEL, choose_references, describe_attribute
from fairgate.gate.performance import ChampionComparison, describe_class, performance_checks
from fairgate.gate.periods import check_flag_rates
from fairgate.gate.policy import Policy
from fairgate.gate.power import adjust_for_design_effect
from fairgate.gate.results import SEVERITY, Assessment, AttributeResult, Check, Finding
from fairgate.gate.wording import describe_check

BOOTSTRAP_REPLICATES = 10_000


class Method(Protocol):
    """The statistical method of the between-group checks.

    A released method never changes, because old judgements are replayed with it. If a change could give
    another status from the same tables and policy, add a new method.
    """

    def __call__(
        self, comparisons: Sequence[Comparison], policy: Policy, look: Look | None, *, draws: int, seed: int
    ) -> list[Ratios]: ...


METHODS: dict[str, tuple[tuple[GroupTest, ...], Method]] = {
    "1": (method_1.TESTS, method_1.measure),
    "2": (GROUP_TESTS, method_2.measure),
}
"""Each method's tests, and the function that estimates their ratios."""
METHOD = "2"
"""The method used for new judgements."""


def judge(
    evidence: Evidence,
    policy: Policy,
    *,
    today: date,
    references: Mapping[str, str] | None = None,
    champion: ChampionComparison = "none",
    seed: int = 0,
    draws: int = BOOTSTRAP_REPLICATES,
    look: Look | None = None,
    method: str | None = None,
) -> Assessment:
    """Run every check, and return the assessment.

    `references` are the reference groups recorded earlier. `draws` is the number of bootstrap replicates, and
    0 skips the p-values. `look` gives a repeated test its share of alpha.
    """
    method = method or METHOD
    if method not in METHODS:
        raise UsageError(f"Gate method {method} is from a newer Fairgate. Upgrade Fairgate.")
    tests, measure = METHODS[method]
    small_level = SMALL_GROUP_LEVEL
    if method == "1":
        evidence, small_level = method_1.without_people(evidence), method_1.SMALL_GROUP_LEVEL
    evidence, disagreements = check_flag_rates(evidence, policy.effects)
    notes = (
        check_two_samples(evidence, evidence.population) if evidence.population else repeats_notes(evidence)
    )
    counts = np.asarray(evidence.everyone.audited)[0, ..., CASES]
    cases = int(counts.sum())
    chosen = choose_references(evidence, policy, references or {})
    attributes = [
        describe_attribute(evidence, table, policy, chosen, small_level) for table in evidence.tables
    ]
    in_force = policy.waivers_on(today)
    comparisons = [
        comparison
        for name in policy.effects
        for table, attribute in zip(evidence.tables, attributes, strict=True)
        for comparison in _comparisons(evidence, table, attribute, policy, name, tests)
    ]
    between: dict[tuple[str, str], dict[tuple[str, str | None], Check]] = defaultdict(dict)
    measured = measure(comparisons, policy, look, draws=draws, seed=seed)
    for comparison, ratios in zip(comparisons, measured, strict=True):
        by_test = between[comparison.class_name, comparison.attribute.attribute]
        for check in group_checks(comparison, ratios, in_force, cases=cases):
            earlier = by_test.setdefault((check.test, check.group), check)
            if SEVERITY[check.leads_to] > SEVERITY[earlier.leads_to]:
                by_test[check.test, check.group] = check

    checks: list[Check] = []
    for name in policy.effects:
        checks += performance_checks(evidence, policy, name, champion=champion, cases=cases)
    for name, effect in policy.effects.items():
        for attribute in attributes:
            checks += between[name, attribute.attribute].values()
            if effect == "adverse" and not attribute.intersection:
                checks += agency_checks(attribute, name, policy.gate.agency)

    if evidence.audit_repeats > 1:
        checks = [_adjust_more_audits(check, cases, evidence.audit_repeats) for check in checks]

    used = [waiver for waiver in in_force if _applies_to_any(waiver, checks)]
    confusion = rebuilt_confusion(evidence, evidence.population) if evidence.population else counts
    return Assessment(
        verdict="pass",
        findings=(),
        cases=cases,
        classes={name: describe_class(evidence, policy, name) for name in policy.effects},
        attributes=tuple(attributes),
        checks=tuple(checks),
        confusion={
            actual: dict(zip(evidence.classes, row.tolist(), strict=True))
            for actual, row in zip(evidence.classes, confusion, strict=True)
        },
        waivers=tuple(used),
        unused_waivers=tuple(waiver for waiver in policy.gate.waivers if waiver not in used),
        notes=tuple(notes),
        two_sample=bool(evidence.population),
        method=method,
    ).with_findings(
        [
            *findings_from_checks(checks, attributes, policy.effects),
            *coverage_findings(checks, attributes, min_completion=policy.gate.min_completion),
            *disagreements,
        ]
    )


def _comparisons(
    evidence: Evidence,
    table: CountTable,
    attribute: AttributeResult,
    policy: Policy,
    name: str,
    tests: Sequence[GroupTest],
) -> Iterator[Comparison]:
    effect, sample = policy.effects[name], evidence.sample(table, name)
    for test in tests:
        rule = policy.gate.rule(name, effect, test)
        comparison = Comparison(test, name, effect == "adverse", rule, attribute, sample)
        yield comparison
        # A caseload that is not pooled gives the selection rates. Test the audits' own too, so that it cannot
        # hide a disparity in them.
        if test == "selection_rate" and evidence.pooling == "none" and isinstance(sample, CaseloadSample):
            yield replace(comparison, sample=sample.audited, repeat=True)


def _adjust_more_audits(check: Check, cases: int, repeats: float) -> Check:
    more = adjust_for_design_effect(check.more_audits, cases, repeats) if check.more_audits else None
    return check.model_copy(update={"more_audits": more})


def _applies_to_any(waiver: Waiver, checks: Sequence[Check]) -> bool:
    return any(waives(waiver, check.test, check.class_, check.attribute, check.group) for check in checks)


def describe_failures(assessment: Assessment) -> list[str]:
    """Return a sentence for each failed block check: whole groups before intersections, then worst first."""
    failed = sorted(
        assessment.failed_blocks, key=lambda check: (not check.must_pass, -disparity_lower_bound(check))
    )
    return [describe_check(check, assessment.classes[check.class_].effect) for check in failed]


class GateInputs(Record):
    """Everything that a verdict is computed from, except the policy. It is safe to give to an auditor."""

    evidence: Evidence
    all_stored: Evidence | None = None
    """The counts on every stored case of the test year, if the model serves only some."""
    unlike_caseload: tuple[str, ...] = ()
    """The features whose values appear to have been corrected by the audit."""
    references: dict[str, str] = {}
    champion: ChampionComparison = "none"
    today: date
    seed: int
    look: Look | None = None
    """This judgement's share of alpha. None for a first decision, which has all of it."""
    method: str = "1"
    """The gate method. The default applies to inputs that were stored without this field."""

    @classmethod
    def of(cls, evidence: Evidence, **facts: Any) -> "GateInputs":
        """Create the inputs of a new judgement, which uses the current method."""
        return cls(evidence=evidence, method=METHOD, **facts)

    def with_evidence(self, evidence: Evidence, look: Look, today: date) -> "GateInputs":
        """Create the inputs of a new judgement of the same model."""
        return self.model_copy(update={"evidence": evidence, "look": look, "today": today, "method": METHOD})

    def judge(
        self, policy: Policy, *, draws: int = BOOTSTRAP_REPLICATES
    ) -> tuple[Assessment, Assessment | None]:
        """Return the deciding assessment, and the assessment on all stored cases if there is one."""
        served = judge(
            self.evidence,
            policy,
            today=self.today,
            references=self.references,
            champion=self.champion,
            seed=self.seed,
            draws=draws,
            look=self.look,
            method=self.method,
        )
        extra = []
        on_all_stored = None
        if self.all_stored:
            on_all_stored = judge(
                self.all_stored,
                policy,
                today=self.today,
                references=served.references,
                draws=0,
                # Follow-up results do not change these tables, so this is not a new look at them.
                look=None if self.evidence.everyone.followed else self.look,
                method=self.method,
            )
            extra += all_stored_findings(on_all_stored)
        if self.unlike_caseload:
            extra.append(
                Finding(
                    leads_to="review",
                    kind="caseload",
                    title="Some features may have been corrected by the audit",
                    message=f"Audited cases differ from the caseload in: {', '.join(self.unlike_caseload)}.",
                    detail="If the audit changed these values, the model will do worse in service than here.",
                )
            )
        return served.with_findings(extra), on_all_stored


def all_stored_findings(assessment: Assessment) -> list[Finding]:
    """Return one finding, on the worst failure, if the model fails a block check among all stored cases."""
    failures = describe_failures(assessment)
    if not failures:
        return []
    title = "Unequal treatment among all stored cases, beyond those served"
    return [Finding(leads_to="fail", kind="all_stored", title=title, message=failures[0])]
