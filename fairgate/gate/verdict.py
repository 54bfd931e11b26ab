"""From count tables and a policy to a verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from fairgate.config.gate import GroupTest, Waiver
from fairgate.core.errors import UsageError
from fairgate.core.records import Record
from fairgate.fairness.intervals import CASES
from fairgate.fairness.looks import Look
from fairgate.gate.agency import agency_checks
from fairgate.gate.between import BetweenGroups, Levels, levels_by_test, waives
from fairgate.gate.coverage import coverage_findings
from fairgate.gate.describe import choose_references, describe_attribute
from fairgate.gate.evidence import Evidence, Table
from fairgate.gate.findings import findings_from_checks
from fairgate.gate.harm import least_shown
from fairgate.gate.performance import ChampionComparison, describe_class, performance_checks
from fairgate.gate.periods import check_flag_rates
from fairgate.gate.policy import Policy
from fairgate.gate.results import SEVERITY, Assessment, AttributeResult, Check, Finding
from fairgate.gate.two_samples import check_two_samples, rebuilt_confusion
from fairgate.gate.wording import describe_check

DRAWS = 10_000


@dataclass(frozen=True)
class Method:
    """The statistics of the between-group checks.

    A released method never changes, because old judgements are replayed by it. If the same tables and policy
    could give another status, add a method.
    """

    tests: tuple[GroupTest, ...]
    levels: Callable[..., Mapping[GroupTest, Levels]]
    """Divides the error rate among the checks."""
    checks: type[BetweenGroups]


METHODS = {
    "1": Method(
        tests=("false_positive_rate", "burden", "recall", "selection_rate", "precision"),
        levels=levels_by_test,
        checks=BetweenGroups,
    )
}
METHOD = "1"
"""The method of new judgements."""


def judge(
    evidence: Evidence,
    policy: Policy,
    *,
    today: date,
    references: Mapping[str, str] | None = None,
    champion: ChampionComparison = "none",
    seed: int = 0,
    draws: int = DRAWS,
    look: Look | None = None,
    method: str | None = None,
) -> Assessment:
    """Run every check. `references` are those recorded earlier; `draws=0` skips the p-values."""
    method = method or METHOD
    if method not in METHODS:
        raise UsageError(f"Gate method {method} is from a newer Fairgate. Upgrade Fairgate.")
    statistics = METHODS[method]
    evidence, disagreements = check_flag_rates(evidence, policy.effects)
    notes = check_two_samples(evidence, evidence.population) if evidence.population else []
    counts = np.asarray(evidence.everyone.audited)[0, ..., CASES]
    cases = int(counts.sum())
    chosen = choose_references(evidence, policy, references or {})
    attributes = [describe_attribute(evidence, table, policy, chosen) for table in evidence.tables]
    in_force = policy.waivers_on(today)
    between = statistics.checks(
        policy=policy,
        waivers=in_force,
        levels=statistics.levels(
            statistics.tests, attributes, policy, look, followed=bool(evidence.everyone.followed)
        ),
        cases=cases,
        draws=draws,
        seed=seed,
    )

    checks: list[Check] = []
    for name in policy.effects:
        checks += performance_checks(evidence, policy, name, champion=champion, cases=cases)
    for name, effect in policy.effects.items():
        for table, attribute in zip(evidence.tables, attributes, strict=True):
            checks += _between_groups(between, evidence, table, attribute, name)
            if effect == "adverse" and not attribute.intersection:
                checks += agency_checks(attribute, name, policy.gate.agency)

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


def _between_groups(
    between: BetweenGroups, evidence: Evidence, table: Table, attribute: AttributeResult, name: str
) -> list[Check]:
    """A caseload that is not pooled shows its own selection rates, unless that would hide the audits' gap."""
    checks = list(between.checks(evidence.sample(table, name), attribute, name))
    if evidence.pooling != "none":
        return checks
    audits = evidence.sample(table.model_copy(update={"caseload": None}), name)
    selection = replace(between, levels={"selection_rate": between.levels["selection_rate"]})
    audited = {check.name: check for check in selection.checks(audits, attribute, name)}
    return [
        max(check, audited.get(check.name, check), key=lambda each: SEVERITY[each.leads_to])
        for check in checks
    ]


def _applies_to_any(waiver: Waiver, checks: Sequence[Check]) -> bool:
    return any(waives(waiver, check.test, check.class_, check.attribute, check.group) for check in checks)


def describe_failures(assessment: Assessment) -> list[str]:
    """A sentence for each block check that fails: whole groups before intersections, then worst first."""
    failed = sorted(assessment.failed_blocks, key=lambda check: (not check.must_pass, -least_shown(check)))
    return [describe_check(check, assessment.classes[check.class_].effect) for check in failed]


class GateInputs(Record):
    """All that a verdict is computed from, beside the policy. An outside auditor can be given it."""

    evidence: Evidence
    all_stored: Evidence | None = None
    """The same model on every stored case of the test year, where it serves only some."""
    unlike_caseload: tuple[str, ...] = ()
    """Features whose audited values look corrected by the audit."""
    references: dict[str, str] = {}
    champion: ChampionComparison = "none"
    today: date
    seed: int
    look: Look | None = None
    """Its share of the error rate. A first decision has the whole."""
    method: str = "1"
    """The default is that of the inputs that were stored without one."""

    @classmethod
    def of(cls, evidence: Evidence, **facts: Any) -> "GateInputs":
        """Create the inputs of a new judgement, which uses the current method."""
        return cls(evidence=evidence, method=METHOD, **facts)

    def with_evidence(self, evidence: Evidence, look: Look, today: date) -> "GateInputs":
        """Create the inputs of a new judgement of the same model."""
        return self.model_copy(update={"evidence": evidence, "look": look, "today": today, "method": METHOD})

    def judge(self, policy: Policy, *, draws: int = DRAWS) -> tuple[Assessment, Assessment | None]:
        """The assessment that decides, and the one on all stored cases."""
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
        wider = None
        if self.all_stored:
            wider = judge(
                self.all_stored,
                policy,
                today=self.today,
                references=served.references,
                draws=0,
                # Results of flagged cases add nothing to these tables, so they are not a new look at them.
                look=None if self.evidence.everyone.followed else self.look,
                method=self.method,
            )
            extra += all_stored_findings(wider)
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
        return served.with_findings(extra), wider


def all_stored_findings(wider: Assessment) -> list[Finding]:
    """Give one finding, on the worst failure, if the model fails a block check among all stored cases."""
    failures = describe_failures(wider)
    if not failures:
        return []
    title = "Unequal treatment among all stored cases, beyond those served"
    return [Finding(leads_to="fail", kind="all_stored", title=title, message=failures[0])]
