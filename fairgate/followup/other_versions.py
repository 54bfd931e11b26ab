"""Test a model on the evidence that was gathered for other versions.

A failure of the same trees is judged again by this version's limits. Another model's follow-up sample is
recounted with this model's flags. A model must clear a check on its own evidence if it fails on such a
sample, or if it repeats most of the false positives on which another model failed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairgate.config.codes import code_key
from fairgate.core.clock import today
from fairgate.evaluation.predictions import StoredModel
from fairgate.followup.matching import CASE
from fairgate.followup.samples import (
    drawn_cases,
    features_of,
    findings_for,
    flag_names,
    recount_sample,
    results_of_sample,
    samples_for,
    versions_of_model,
)
from fairgate.followup.sent_flags import VersionFlags
from fairgate.gate.alpha_spending import allocate_look
from fairgate.gate.disparity import sort_by_harm
from fairgate.gate.follow_up import FLAG, OUTCOME
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment, Check
from fairgate.gate.verdict import GateInputs
from fairgate.gate.wording import describe_check, display_name
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.promotion import rules
from fairgate.promotion.evidence_tests import EvidenceTest, SharedTests
from fairgate.promotion.gating import GatedCandidate
from fairgate.promotion.reassess import reassess, record_reassessment
from fairgate.promotion.shared_evidence import (
    FailedEvidence,
    SharedEvidence,
    evidence_for,
    evidence_for_model,
)
from fairgate.promotion.signed_model import SignedModel
from fairgate.promotion.terms import signed_terms
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import CasesScored, Entry, SampleDrawn
from fairgate.storage.workspace import Snapshot, Workspace

_MOST = 0.5
_SOURCES = {"sample": "a follow-up sample", "investigators": "investigators' findings"}
_CASE_TYPES = {ID: "str", YEAR: "float", PERIOD: "datetime64[s]"}


@dataclass(frozen=True, repr=False)
class OwnEvidence:
    """A model's own checks, and how recent their cases are."""

    assessment: Assessment
    year: float
    drawn_at: int | None = None
    """The ledger entry of its latest follow-up sample. None for the random audits of its test year."""

    def clears(self, checks: Sequence[Check], *, entry: Entry, year: float) -> bool:
        """Return whether the model passes these checks on cases newer than that ledger entry and year."""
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


def with_shared_tests(gated: GatedCandidate) -> GatedCandidate:
    """Add the evidence of other versions to a candidate, unless it has failed the gate."""
    if gated.assessment.verdict == "fail":
        return gated
    evidence = evidence_for_model(gated.snapshot.state, gated.model_hash, gated.same_trees)
    own = [OwnEvidence(gated.assessment, gated.plan.test_year)]
    return replace(gated, shared=shared_tests(gated.as_signed, gated.inputs, evidence, own))


def share_evidence(workspace: Workspace) -> None:
    """Test each version that serves or could serve on any new evidence from other versions."""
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
            record_reassessment(ledger, event)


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

    A champion that is `in_service` is suspended if it fails on another model's sample. Any other version can
    still clear the check, since the sample may predate the repair of a faulty form.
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
        if test := _retest_failure(model, failure):
            result.tests.append(test)
    for failure in evidence.other_trees:
        if (test := _retest_failure(model, failure)) and (
            checks := _failed_false_positive_checks(test.assessment)
        ):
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
                _main_checks(test.assessment.failed_blocks),
                f"It fails on {name}. {test.failures[0]}",
                entry=snapshot.state.drawn_at[sample.sample],
                year=_last_year(drawn_cases(snapshot, sample)),
            )
        result.tests.append(replace(test, decisive=in_service and not cleared))
    return result


def _retest_failure(model: SignedModel, failure: FailedEvidence) -> EvidenceTest | None:
    """Judge a failure's counts by this model's limits, roles and waivers. Return None if they pass."""
    files = model.snapshot.files
    policy = files.get_record(failure.policy, Policy)
    # Random audits are counted again for every version, and flags at another capacity are other flags.
    if not failure.is_on_results and _capacities(policy) != _capacities(model.policy):
        return None
    inputs = files.get_record(failure.inputs, GateInputs).model_copy(update={"today": today()})
    on = _SOURCES.get(str(failure.source), "random audits")
    test = EvidenceTest(
        "other_versions",
        f"{model.label} has the same trees as version {failure.version}, which failed on {on}",
        inputs,
        policy.model_copy(update={"gate": model.policy.gate}),
        failure.files,
    )
    return test if test.failures else None


def _capacities(policy: Policy) -> list[tuple[float, float]]:
    return sorted((each.capacity or 0, each.cases_per_month or 0) for each in policy.classes.values())


def _on_sample(model: SignedModel, random: GateInputs, sample: SampleDrawn, name: str) -> EvidenceTest | None:
    evidence = recount_sample(model, random.evidence, sample)
    if evidence is None:
        return None
    inputs = random.with_evidence(evidence, allocate_look("another model's sample", sample.sample), today())
    files = [each.file_hash for each in findings_for(model.snapshot, [sample])]
    return EvidenceTest("other_versions", f"{model.label}, on {name}", inputs, model.policy, files)


def _main_checks(checks: Sequence[Check]) -> list[Check]:
    """Return the checks of whole groups, if there are any. A sample is too small to clear intersections."""
    return [check for check in checks if check.must_pass] or list(checks)


def _failed_false_positive_checks(assessment: Assessment) -> list[Check]:
    return _main_checks([check for check in assessment.failed_blocks if check.test == "false_positive_rate"])


def _worst(test: EvidenceTest) -> str:
    effects = test.assessment.effects
    check = sort_by_harm(_failed_false_positive_checks(test.assessment), effects)[0]
    return describe_check(check, effects[check.class_])


def _last_year(cases: pd.DataFrame) -> float:
    """Return the cases' latest year, or NaN if they are undated or all purged."""
    return float(cases[YEAR].max())


class WrongFlags:
    """The false positives that a version gave to the groups which had too many of them."""

    def __init__(
        self, version: ModelVersion, assessment: Assessment, checks: Sequence[Check], *, sampled: bool
    ) -> None:
        self._version = version
        self._sampled = sampled
        self._effects = {assessment.effects[check.class_] for check in checks}
        self.cases = pd.DataFrame(columns=CASE).astype(_CASE_TYPES)
        if parts := self._judged_flags():
            flags = pd.concat(parts, ignore_index=True).dropna(subset=OUTCOME)
            chosen = np.any([_wrong_flags_of(check, assessment, flags) for check in checks], axis=0)
            self.cases = flags.loc[chosen, CASE].astype(_CASE_TYPES).drop_duplicates()

    def share_repeated_by(self, model: SignedModel) -> float | None:
        """Return the share of them that this model flags too, or None if the stored rows cannot show it."""
        manifest, repeated = model.bundle.manifest, []
        # By effect and not by name, as a class may have been renamed.
        alike = [name for name, each in model.terms.classes.items() if each.effect in self._effects]
        for rows in self._kept_rows():
            features = features_of(manifest.recipe, rows) if self._sampled else rows
            if features is None or not all(
                name in features and (features[name].dtype.kind == "f") != (name in manifest.encoding.levels)
                for name in manifest.encoding.names
            ):
                return None
            flags = flag_names(StoredModel(model.bundle, model.terms), rows, features)
            repeated.append(rows[CASE].assign(repeated=flags.isin(alike)))
        if not repeated:
            return None
        return float(pd.concat(repeated).drop_duplicates(CASE, keep="last")["repeated"].mean())

    def _judged_flags(self) -> list[pd.DataFrame]:
        version = self._version
        if not self._sampled:
            return [run.flags for run in VersionFlags(version).runs]
        snapshot = version.snapshot
        terms = signed_terms(version.signed_config, snapshot.config)
        results = (
            results_of_sample(snapshot, each, snapshot.state.findings, terms) for each in samples_for(version)
        )
        return [rows for rows in results if len(rows)]

    def _kept_rows(self) -> list[pd.DataFrame]:
        """Return the cases' stored rows: from a sample's caseload, or else the features stored at scoring."""
        version, snapshot = self._version, self._version.snapshot
        files = [sample.caseload for sample in samples_for(version)]
        if not self._sampled:
            events = (entry.event for entry in snapshot.state.runs)
            numbers = [each.number for each in versions_of_model(version)]
            runs = (each for each in events if isinstance(each, CasesScored) and each.version in numbers)
            files = [stored for run in runs for stored in run.flag_values]
        kept = (rows for stored in files if (rows := snapshot.rows(stored)) is not None and ID in rows)
        matched = (rows.astype(_CASE_TYPES).merge(self.cases, on=CASE) for rows in kept)
        return [rows for rows in matched if len(rows)]


def _wrong_flags_of(check: Check, assessment: Assessment, flags: pd.DataFrame) -> pd.Series:
    """Return whether each flag is a false positive of the check's class, in its worse-off group."""
    attribute = next(each for each in assessment.attributes if each.attribute == check.attribute)
    label = check.group if (check.rate or 0) > (check.reference_rate or 0) else check.reference
    group = next(each for each in attribute.groups if each.group == label)
    chosen = (flags[FLAG] == check.class_) & (flags[OUTCOME] != check.class_)
    for name, part in zip(attribute.parts, group.parts, strict=True):
        chosen &= flags[name].astype("str").map(code_key, na_action="ignore") == code_key(part)
    return chosen
