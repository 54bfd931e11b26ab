"""Draw a follow-up sample and take in findings. `Programme` says what each call does."""

import os

from fairgate.api.results import FollowUpProgress, SampleProgress
from fairgate.api.session import Session
from fairgate.core.errors import UsageError
from fairgate.followup import draw
from fairgate.followup.results import FindingsResult, SampleResult
from fairgate.followup.samples import versions_of_model
from fairgate.intake.sources import file_system
from fairgate.promotion.shared_evidence import results_of
from fairgate.promotion.signatures import why_sample_is_wasted
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import CasesScored
from fairgate.storage.inputs import PathLike, Table


def sample(
    session: Session, version: int, caseload: Table, *, audits: int | None, out: PathLike | None
) -> SampleResult:
    if (audits is None) != (out is None):
        raise UsageError("To draw a sample, give both --audits and --out. To compare sizes, give neither.")
    _refuse_waste(ModelVersion(session.snapshot(), version))
    with session.inputs() as given:
        source = given.one(caseload)
        if audits is None or out is None:
            return draw.plan_sample(session.snapshot(), version, source)
        target = file_system(os.fspath(out))[1]
        with session.acting() as workspace:
            return draw.draw_sample(
                workspace, version, source, audits=audits, out=target, actor=session.actor
            )


def _refuse_waste(version: ModelVersion) -> None:
    if version.standing == "pending" and (obstacle := why_sample_is_wasted(version)):
        raise UsageError(
            f"Version {version.number} cannot be approved, so audits for it would be wasted. {obstacle}"
        )


def progress(session: Session, number: int) -> FollowUpProgress:
    snapshot = session.snapshot()
    state, version, obstacle = snapshot.state, ModelVersion(snapshot, number), None
    versions = tuple(each.number for each in versions_of_model(version))
    try:
        _refuse_waste(version)
        draw.version_to_sample(snapshot, number)
    except UsageError as error:
        obstacle = str(error)
    samples = tuple(
        SampleProgress(
            sample=each.sample,
            version=each.version,
            file=each.file,
            drawn=state.entries[state.drawn_at[each.sample] - 1].at,
            cases=each.cases,
            results=results_of(state, each.sample),
        )
        for each in state.samples.values()
        if each.version in versions
    )
    return FollowUpProgress(versions=versions, samples=samples, obstacle=obstacle)


def findings(session: Session, results: Table, sample: int | None) -> FindingsResult:
    # Refuse before Prefect has to start.
    state = session.snapshot().state
    if sample is not None:
        state.sample(sample)
    elif not any(isinstance(entry.event, CasesScored) for entry in state.entries):
        raise UsageError(
            "No case has been scored, so there is no flag that these findings could be about. "
            "For the results of a follow-up sample, add --sample N."
        )
    with session.inputs() as given:
        source = given.one(results)
        with session.running_a_flow("findings"):
            from fairgate.flows.findings import findings
            from fairgate.tasks.follow_up import given_by

            with given_by(session.actor):
                return findings(str(session.root), source, sample)
