"""From count tables and a policy to a verdict."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np

from fairgate.config.gate import Waiver
from fairgate.core.records import Record
from fairgate.fairness.intervals import CASES
from fairgate.fairness.looks import Look
from fairgate.gate.agency import agency_checks
from fairgate.gate.between import BetweenGroups, levels_by_test, waives
from fairgate.gate.coverage import coverage_findings
from fairgate.gate.describe import choose_references, describe_attribute
from fairgate.gate.evidence import Evidence
from fairgate.gate.findings import findings_from_checks
from fairgate.gate.harm import least_shown
from fairgate.gate.performance import ChampionComparison, describe_class, performance_checks
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment, Check, Finding
from fairgate.gate.two_samples import check_two_samples, rebuilt_confusion
from fairgate.gate.wording import describe_check

METHOD = "1"
"""Raised whenever the same tables and policy could give another status."""
DRAWS = 10_000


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
) -> Assessment:
    """Run every check. `references` are those recorded earlier; `draws=0` skips the p-values."""
    notes = check_two_samples(evidence, evidence.population) if evidence.population else []
    counts = np.asarray(evidence.everyone.audited)[0, ..., CASES]
    cases = int(counts.sum())
    chosen = choose_references(evidence, policy, references or {})
    attributes = [describe_attribute(evidence, table, policy, chosen) for table in evidence.tables]
    in_force = policy.waivers_on(today)
    between = BetweenGroups(
        policy=policy,
        waivers=in_force,
        levels=levels_by_test(attributes, policy, look, followed=bool(evidence.everyone.followed)),
        cases=cases,
        draws=draws,
        seed=seed,
    )

    checks: list[Check] = []
    for name in policy.effects:
        checks += performance_checks(evidence, policy, name, champion=champion, cases=cases)
    for name, effect in policy.effects.items():
        for table, attribute in zip(evidence.tables, attributes, strict=True):
            checks += between.checks(evidence.sample(table, name), attribute, name)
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
        method=METHOD,
    ).with_findings(
        [
            *findings_from_checks(checks, attributes, policy.effects),
            *coverage_findings(checks, attributes, min_completion=policy.gate.min_completion),
        ]
    )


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
    """Given where the evidence has results of flagged cases, which can be looked at more than once."""

    def judge(self, policy: Policy) -> tuple[Assessment, Assessment | None]:
        """The assessment that decides, and the one on all stored cases."""
        served = judge(
            self.evidence,
            policy,
            today=self.today,
            references=self.references,
            champion=self.champion,
            seed=self.seed,
            look=self.look,
        )
        extra = []
        wider = None
        if self.all_stored:
            wider = judge(self.all_stored, policy, today=self.today, references=served.references, draws=0)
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
