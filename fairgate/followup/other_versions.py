"""Test a model on the evidence that was gathered for other versions.

A failure of the same trees is judged again by this version's limits. Another model's follow-up sample is
counted again by this model's flags. A model that fails on such a sample, or that repeats most of the wrong
flags on which another failed, must clear that check on evidence of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from fairgate.core.clock import today
from fairgate.followup.samples import drawn_cases, findings_for, recount_sample, samples_for
from fairgate.followup.wrong_flags import WrongFlags
from fairgate.gate.alpha_spending import allocate_look
from fairgate.gate.disparity import sort_by_harm
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment, Check
from fairgate.gate.verdict import GateInputs
from fairgate.gate.wording import describe_check, display_name
from fairgate.intake.read import YEAR
from fairgate.promotion import rules
from fairgate.promotion.gating import Gated
from fairgate.promotion.reassess import Test, reassess, record
from fairgate.promotion.shared_evidence import (
    FailedEvidence,
    SharedEvidence,
    evidence_for,
    evidence_for_model,
)
from fairgate.promotion.signed_model import SharedTests, SignedModel
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import Entry
from fairgate.storage.follow_up_events import SampleDrawn
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.workspace import Workspace

_MOST = 0.5
_SOURCES = {"sample": "a follow-up sample", "investigators": "investigators' findings"}


@dataclass(frozen=True, repr=False)
class OwnEvidence:
    """A model's own checks, and how recent the cases behind them are."""

    assessment: Assessment
    year: float
    drawn_at: int | None = None
    """The ledger entry of its latest follow-up sample. None for the random audits of its test year."""

    def clears(self, checks: Sequence[Check], *, entry: Entry, year: float) -> bool:
        """Whether it passes these checks, on cases that are newer than those of that entry and year."""
        if self.drawn_at is None:
            # Cases that are undated or purged are no later than their entry.
            is_newer = self.year > (entry.at.year if math.isnan(year) else year)
        else:
            is_newer = self.drawn_at > entry.number and not self.year < year
        passed = {check.name for check in self.assessment.checks if check.status == "pass"}
        return is_newer and all(check.name in passed for check in checks)

    @classmethod
    def of_samples(cls, snapshot: Snapshot, assessment: Assessment, latest: SampleDrawn) -> "OwnEvidence":
        return cls(
            assessment, _last_year(drawn_cases(snapshot, latest)), snapshot.state.drawn_at[latest.sample]
        )


def with_shared_tests(gated: Gated) -> Gated:
    """Add the evidence of other versions to a candidate, unless it has failed the gate."""
    if gated.assessment.verdict == "fail":
        return gated
    evidence = evidence_for_model(gated.snapshot.state, gated.model_hash, gated.same_trees)
    own = [OwnEvidence(gated.assessment, gated.plan.test_year)]
    return replace(gated, shared=shared_tests(gated.as_signed, gated.inputs, evidence, own))


def share_evidence(workspace: Workspace) -> None:
    """Test each version that serves, or could serve next, on any evidence of the others that is new to it."""
    for number in rules.due_for_shared_evidence(workspace.state(), today()):
        _test_version(workspace, number)


def _test_version(workspace: Workspace, number: int) -> None:
    version = ModelVersion(workspace.snapshot(), number)
    snapshot = version.snapshot
    shared = shared_tests(
        version.model,
        version.random_inputs,
        evidence_for(snapshot.state, number),
        own_evidence(version),
        in_service=number == snapshot.state.champion,
    )
    event = reassess(snapshot, number, "other_versions", shared.tests, **shared.facts)
    with workspace.transaction() as ledger:
        last = ledger.state.latest.get((number, "other_versions"))
        if last is None or last.entries_seen < event.entries_seen:
            record(ledger, event)


def own_evidence(version: ModelVersion) -> list[OwnEvidence]:
    """Return a version's checks on its test year and, if it has any, on its follow-up samples."""
    snapshot, recorded = version.snapshot, version.recorded
    first = ModelVersion(snapshot, recorded.follows or version.number)
    own = [OwnEvidence(first.decision, recorded.test_year)]
    if assessment := version.latest_assessment("sample"):
        *_, latest = (each for each in samples_for(version) if each.sample in snapshot.state.results_at)
        own.append(OwnEvidence.of_samples(snapshot, assessment, latest))
    if recorded.samples:
        latest = snapshot.state.samples[recorded.samples[-1]]
        own.append(OwnEvidence.of_samples(snapshot, version.decision, latest))
    return own


def shared_tests(
    model: SignedModel,
    random: GateInputs,
    evidence: SharedEvidence,
    own: Sequence[OwnEvidence],
    *,
    in_service: bool = False,
) -> SharedTests:
    """Test a model on the evidence of other versions. `random` are its gate inputs from random audits.

    Failing on another model's sample suspends a champion that is `in_service`. Any other version can still
    clear the check, since the sample may be older than the repair of a faulty form.
    """
    result = SharedTests(evidence.entries)

    def require(checks: Sequence[Check], why: str, *, entry: int, year: float) -> bool:
        """Hold the model back for these checks, and return whether its own evidence has cleared them."""
        recorded = model.snapshot.state.entries[entry - 1]
        if cleared := any(each.clears(checks, entry=recorded, year=year) for each in own):
            result.notices.append(f"{why} Its own later evidence clears that check.")
        else:
            groups = ", ".join(f"“{each.group}” ({display_name(each.attribute or '')})" for each in checks)
            result.obstacles.append(f"{why} It needs a follow-up sample of its own that clears {groups}.")
        return cleared

    for failure in evidence.same_trees:
        if test := _judged_again(model, failure):
            result.tests.append(test)
    for failure in evidence.other_trees:
        if (test := _judged_again(model, failure)) and (checks := _leading_wrong_flags(test.assessment)):
            failed = ModelVersion(model.snapshot, failure.version)
            wrong = WrongFlags(failed, test.assessment, checks, sampled=failure.source == "sample")
            share = wrong.share_repeated_by(model)
            result.versions_named.add(failure.version)
            opening = f"Version {failure.version} failed on {_SOURCES[str(failure.source)]}. {_worst(test)}"
            if share is not None and share <= _MOST:
                result.notices.append(f"{opening} This model would repeat {share:.0%} of those wrong flags.")
                continue
            why = "The stored cases cannot show whether this model would repeat those wrong flags."
            if share is not None:
                why = f"This model would repeat {share:.0%} of those wrong flags."
            require(checks, f"{opening} {why}", entry=failure.entry, year=_last_year(wrong.cases))
    for sample in evidence.samples:
        name = f"follow-up sample {sample.sample}, which was drawn for version {sample.version}"
        test = _on_sample(model, random, sample, name)
        if test is None:
            result.notices.append(f"It could not be tested on {name}: the stored cases lack what it needs.")
            continue
        cleared = False
        if test.failures:
            snapshot = model.snapshot
            cleared = require(
                _leading(test.assessment.failed_blocks),
                f"It fails on {name}. {test.failures[0]}",
                entry=snapshot.state.drawn_at[sample.sample],
                year=_last_year(drawn_cases(snapshot, sample)),
            )
        result.tests.append(replace(test, decisive=in_service and not cleared))
    return result


def _judged_again(model: SignedModel, failure: FailedEvidence) -> Test | None:
    """The failure's count tables, by this model's limits, roles and waivers. None if they do not fail."""
    files = model.snapshot.files
    policy = files.get_record(failure.policy, Policy)
    # Random audits are counted again for every version, and flags at another capacity are other flags.
    if not failure.is_on_results and _capacities(policy) != _capacities(model.policy):
        return None
    inputs = files.get_record(failure.inputs, GateInputs).model_copy(update={"today": today()})
    on = _SOURCES.get(str(failure.source), "random audits")
    test = Test(
        "other_versions",
        f"{model.label} has the same trees as version {failure.version}, which failed on {on}",
        inputs,
        policy.model_copy(update={"gate": model.policy.gate}),
        failure.files,
    )
    return test if test.failures else None


def _capacities(policy: Policy) -> list[tuple[float, float]]:
    return sorted((each.capacity or 0, each.cases_per_month or 0) for each in policy.classes.values())


def _on_sample(model: SignedModel, random: GateInputs, sample: SampleDrawn, name: str) -> Test | None:
    evidence = recount_sample(model, random.evidence, sample)
    if evidence is None:
        return None
    inputs = random.with_evidence(evidence, allocate_look("another model's sample", sample.sample), today())
    files = [each.file_hash for each in findings_for(model.snapshot, [sample])]
    return Test("other_versions", f"{model.label}, on {name}", inputs, model.policy, files)


def _leading(checks: Sequence[Check]) -> list[Check]:
    """Whole groups, if any failed. Their intersections are too small for a sample to clear."""
    return [check for check in checks if check.must_pass] or list(checks)


def _leading_wrong_flags(assessment: Assessment) -> list[Check]:
    return _leading([check for check in assessment.failed_blocks if check.test == "false_positive_rate"])


def _worst(test: Test) -> str:
    effects = test.assessment.effects
    check = sort_by_harm(_leading_wrong_flags(test.assessment), effects)[0]
    return describe_check(check, effects[check.class_])


def _last_year(cases: pd.DataFrame) -> float:
    """NaN if they are undated, or if purges have left none."""
    return float(cases[YEAR].max())
