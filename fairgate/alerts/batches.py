"""Alert on a file of audits that was refused."""

from fairgate.alerts.raising import clear_refusal, report_refusal
from fairgate.intake.results import BatchResult
from fairgate.reports.pages import batch_report
from fairgate.storage.workspace import Workspace


def alert_on_batch(workspace: Workspace, result: BatchResult) -> BatchResult:
    """Raise or clear the file's alert. A refused file gets a report, which the result then points to."""
    if result.status != "refused":
        clear_refusal(workspace, result.file)
        return result
    report = workspace.files.put("reports", batch_report(workspace.config, result).encode(), ".html")
    message = f"{result.file} was refused, and nothing from it was stored. {' '.join(result.problems[:3])}"
    report_refusal(workspace, result.file, message, report)
    return result.model_copy(update={"report": workspace.files.locate(report)})
