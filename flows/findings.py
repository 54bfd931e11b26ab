"""The findings flow: store results, test the model on them, and report."""

from prefect import flow

from fairgate.followup.results import FindingsResult
from fairgate.intake.sources import file_name
from fairgate.tasks import follow_up, service
from fairgate.tasks.base import open_run, reads_queries, unsearched


@flow(name="fairgate-findings", persist_result=False)
@reads_queries("file")
def findings(workspace: str, file: str, sample: int | None = None) -> FindingsResult:
    """Take in investigators' findings, or the results of a follow-up `sample`, and test the model again."""
    opened = open_run(workspace, "findings", file_name(file))
    with service.published_afterwards(opened) as finished:
        snapshot = service.retest(opened)
        if sample is None:
            taken = follow_up.take_findings(opened, follow_up.read_investigators_results(snapshot, file))
            result = follow_up.report_findings(opened, unsearched(taken))
        else:
            results = follow_up.read_sample_results(snapshot, file, sample)
            result = follow_up.settle_sample(opened, results, sample)
            follow_up.compare_with_investigators(opened, sample, wait_for=[unsearched(result)])
        finished.append(service.retest(opened, wait_for=[unsearched(result)]))
    return result
