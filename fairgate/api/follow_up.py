"""Draw a follow-up sample and take in findings. `Programme` says what each call does."""

import os

from fairgate.api.inputs import PathLike, Table, inputs
from fairgate.api.session import Session
from fairgate.core.errors import UsageError
from fairgate.followup import draw
from fairgate.followup.results import FindingsResult, SampleResult
from fairgate.intake.sources import file_system


def sample(
    session: Session, version: int, caseload: Table, *, audits: int | None, out: PathLike | None
) -> SampleResult:
    if (audits is None) != (out is None):
        raise UsageError("To draw a sample, give both --audits and --out. To compare sizes, give neither.")
    with inputs() as given:
        source = given.one(caseload)
        if audits is None or out is None:
            return draw.plan_sample(session.snapshot(), version, source)
        target = file_system(os.fspath(out))[1]
        with session.acting() as workspace:
            return draw.draw_sample(
                workspace, version, source, audits=audits, out=target, actor=session.actor
            )


def findings(session: Session, results: Table, sample: int) -> FindingsResult:
    session.snapshot().state.sample(sample)  # Refuse before Prefect has to start.
    with inputs() as given:
        source = given.one(results)
        with session.running_a_flow():
            from fairgate.flows.findings import findings

            return findings(str(session.root), source, sample)
