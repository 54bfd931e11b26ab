"""Draw a follow-up sample and take in findings. `Programme` says what each call does."""

import os

from fairgate.api.session import Session
from fairgate.core.errors import UsageError
from fairgate.followup import draw
from fairgate.followup.results import FindingsResult, SampleResult
from fairgate.intake.sources import file_system
from fairgate.promotion.signatures import why_sample_is_wasted
from fairgate.promotion.version import ModelVersion
from fairgate.storage.data_events import Scored
from fairgate.storage.inputs import PathLike, Table


def sample(
    session: Session, version: int, caseload: Table, *, audits: int | None, out: PathLike | None
) -> SampleResult:
    if (audits is None) != (out is None):
        raise UsageError("To draw a sample, give both --audits and --out. To compare sizes, give neither.")
    sampled = ModelVersion(session.snapshot(), version)
    if sampled.standing == "pending" and (obstacle := why_sample_is_wasted(sampled)):
        raise UsageError(
            f"Version {version} cannot be approved, so audits for it would be wasted. {obstacle}"
        )
    with session.inputs() as given:
        source = given.one(caseload)
        if audits is None or out is None:
            return draw.plan_sample(session.snapshot(), version, source)
        target = file_system(os.fspath(out))[1]
        with session.acting() as workspace:
            return draw.draw_sample(
                workspace, version, source, audits=audits, out=target, actor=session.actor
            )


def findings(session: Session, results: Table, sample: int | None) -> FindingsResult:
    # Refuse before Prefect has to start.
    state = session.snapshot().state
    if sample is not None:
        state.sample(sample)
    elif not any(isinstance(entry.event, Scored) for entry in state.entries):
        raise UsageError(
            "No case has been scored, so there is no flag that these findings could be about. "
            "For the results of a follow-up sample, add --sample N."
        )
    with session.inputs() as given:
        source = given.one(results)
        with session.running_a_flow("findings"):
            from fairgate.flows.findings import findings

            return findings(str(session.root), source, sample)
