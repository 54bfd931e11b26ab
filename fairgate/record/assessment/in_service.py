"""Describe a version's time in service for publication: its failures, monitoring, alerts and history."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import pandas as pd

from fairgate.alerts.store import AlertStore
from fairgate.gate.disparity import disadvantaged_group
from fairgate.gate.policy import Policy
from fairgate.gate.results import Check
from fairgate.gate.verdict import GateInputs
from fairgate.gate.wording import TEST_NAMES, display_name
from fairgate.promotion.evidence_tests import failed_checks
from fairgate.promotion.version import ModelVersion
from fairgate.reports.public import public_assessment
from fairgate.storage.events import (
    ChampionRolledBack,
    DecisionMade,
    Event,
    Judgement,
    Reassessment,
    ScoringResumed,
    ScoringSuspended,
    Source,
    VersionSigned,
)
from fairgate.storage.state import State
from fairgate.storage.windows import Window

SOURCES: dict[Source, str] = {
    "later_audits": "later audits",
    "corrected_audits": "corrected audits",
    "candidate_year": "later audits",
    "monitored_file": "the audits of a monitored period",
    "monitored_window": "the audits of a monitored period",
    "other_versions": "the evidence of other versions",
    "unrecorded": "later evidence",
    "sample": "follow-up audits",
    "investigators": "investigators' findings",
}


@dataclass(frozen=True)
class LaterFailure:
    """One test that a version failed after its decision."""

    name: str
    """The `Check.name` of the test. Empty if it is not known or cannot be published."""
    subject: str
    evidence: str
    check: Check | None = None
    """The public copy of the check, if the counts were kept."""
    harm: str = ""

    @property
    def sentence(self) -> str:
        return f"Failed on {self.evidence}: {self.subject}. {self.harm}".strip()


def later_failures(version: ModelVersion) -> Iterator[LaterFailure]:
    """Yield each test that the version has failed since its decision, once, with the latest first."""
    seen = set()
    for entry in reversed(version.snapshot.state.entries):
        event = entry.event
        if not (isinstance(event, Reassessment) and event.version == version.number):
            continue
        evidence = f"{SOURCES[event.source]}, {entry.at:%Y-%m-%d}"
        for judgement in event.new_failures:
            for failure in list(
                _failures_from_counts(version, judgement, event.source, evidence)
            ) or _failures_from_names(version, judgement, evidence):
                if (key := failure.name or failure.subject) not in seen:
                    seen.add(key)
                    yield failure


def _failures_from_counts(
    version: ModelVersion, judgement: Judgement, source: Source, evidence: str
) -> Iterator[LaterFailure]:
    """Recompute the failures from the stored counts. The recorded sentences may reveal small counts."""
    if judgement.evidence is None:
        return
    files = version.snapshot.files
    policy = files.get_record(judgement.policy, Policy) if judgement.policy else version.policy
    assessment = files.get_record(judgement.evidence, GateInputs).judge(policy, draws=0)[0]
    public = {check.name: check for check in public_assessment(assessment).checks}
    for check in sorted(failed_checks(assessment, source), key=lambda check: check.name not in public):
        test = f"{TEST_NAMES[check.test].lower()} for {display_name(check.class_)}"
        if check.name not in public:
            yield LaterFailure("", f"{test}, in a combination of groups", evidence)
        elif not check.between_groups:
            yield LaterFailure(check.name, test, evidence, public[check.name])
        else:
            harmed = disadvantaged_group(check, assessment.effects[check.class_])
            yield LaterFailure(
                check.name,
                f"{test}, “{check.group}” against “{check.reference}”",
                evidence,
                public[check.name],
                f"People in “{harmed}” ({display_name(check.attribute or '')}) are worse off."
                if harmed
                else "",
            )


def _failures_from_names(version: ModelVersion, judgement: Judgement, evidence: str) -> list[LaterFailure]:
    """Describe the failures of a judgement that has no stored counts, only the names of its tests."""
    named = [
        LaterFailure(
            check.name,
            f"{TEST_NAMES[check.test].lower()} for {display_name(check.class_)}, “{check.group}” against "
            f"“{check.reference}”",
            evidence,
        )
        for check in version.decision.checks
        if check.name in judgement.failed_checks and check.attribute in version.policy.groups
    ]
    return named or [LaterFailure("", "a test that the full record names", evidence)]


def monitored_months(windows: Sequence[Window]) -> str:
    """Say how many months of cases were monitored, however many runs that took."""
    if not windows:
        return "This version has not been monitored."
    spans = [(each.first_day, each.last_day) for each in windows if each.first_day and each.last_day]
    months = sorted({month for first, last in spans for month in pd.period_range(first, last, freq="M")})
    sentences = []
    if months:
        stretch = f"{months[0]} to {months[-1]}" if len(months) > 1 else months[0]
        sentences.append(f"Months of cases monitored for this version: {len(months)} ({stretch}).")
    if undated := len(windows) - len(spans):
        sentences.append(f"Files without dates that were monitored: {undated}.")
    return " ".join(sentences)


def open_alerts(version: ModelVersion) -> Iterator[str]:
    """Count the open alerts that bear on the version, by kind. Their messages may hold small counts."""
    is_champion = version.number == version.snapshot.state.champion
    alerts = [
        each
        for each in AlertStore(version.snapshot.workspace.database).open()
        if is_champion or (each.seen and each.seen.version == version.number)
    ]
    for severity, opening in [("critical", "Critical alerts"), ("warning", "Warnings")]:
        kinds = Counter(display_name(each.kind) for each in alerts if each.severity == severity)
        if kinds:
            listed = ", ".join(f"{kind} ({count})" for kind, count in kinds.items())
            yield f"{opening} that are open: {listed}."


def service_history(state: State) -> Iterator[tuple[date, str]]:
    """Yield each change of model or service. Reasons are left out, since they may quote small counts."""
    for entry in state.entries:
        if sentence := _describe(entry.event):
            yield entry.at.date(), sentence


def _describe(event: Event) -> str | None:
    match event:
        case DecisionMade():
            promoted = " It was promoted." if event.promoted else ""
            return f"Version {event.version} was tested on {event.test_year}: {event.verdict}.{promoted}"
        case VersionSigned():
            return f"Version {event.version} was {'approved' if event.approved else 'rejected'}."
        case Reassessment() if event.new_failures:
            return f"Version {event.version} failed a test between groups on later evidence."
        case ScoringSuspended():
            return f"Version {event.version} was suspended."
        case ScoringResumed():
            return f"Version {event.version} was resumed."
        case ChampionRolledBack():
            return f"Version {event.restored} was restored in place of version {event.version}."
    return None
