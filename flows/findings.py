"""retest -> read -> store and judge -> retest -> publish"""

from prefect import flow

from fairgate.followup.results import FindingsResult
from fairgate.intake.sources import file_name
from fairgate.tasks import follow_up, service
from fairgate.tasks.run import open_run


@flow(name="fairgate-findings", persist_result=False)
def findings(workspace: str, file: str, sample: int) -> FindingsResult:
    """Take in the results of a follow-up sample, and judge the model again."""
    opened = open_run(workspace, "findings", file_name(file))
    with service.published_afterwards(opened) as finished:
        snapshot = service.retest(opened)
        result = follow_up.settle_sample(
            opened, follow_up.read_sample_results(snapshot, file, sample), sample
        )
        finished.append(service.retest(opened, wait_for=[result]))
    return result
