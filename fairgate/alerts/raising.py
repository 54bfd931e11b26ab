"""Raise and clear alerts. They are stored first, so a failed delivery loses nothing."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from fairgate.alerts.delivery import Channel, Message, deliver_alerts, destinations
from fairgate.alerts.store import Alert, AlertStore, Problem, Topic
from fairgate.core.errors import FairgateError, redact_errors
from fairgate.storage.files import StoredFile
from fairgate.storage.workspace import Workspace

if TYPE_CHECKING:
    from fairgate.intake.results import BatchResult

SCORING = "scoring"
"""Keeps scoring's refusal of a file apart, so that monitoring the same file does not clear it."""


def raise_alerts(
    workspace: Workspace, problems: Iterable[Problem], *, report: StoredFile | None = None
) -> list[Alert]:
    """Alert on each problem that is new or worse, and return those alerts."""
    return update_alerts(workspace, problems, (), report=report)


def clear_alerts(
    workspace: Workspace,
    resolved: Collection[Topic],
    *,
    because: str = "Its cause is gone.",
    against: str | None = None,
) -> list[Alert]:
    """Clear the open alerts on these topics, and return the records of their clearing."""
    return update_alerts(workspace, (), resolved, because=because, against=against)


def update_alerts(
    workspace: Workspace,
    problems: Iterable[Problem],
    resolved: Collection[Topic],
    *,
    because: str = "Its cause is gone.",
    report: StoredFile | None = None,
    against: str | None = None,
    place: str = "",
    afresh: Collection[Topic] = (),
) -> list[Alert]:
    """Raise and clear in one step, as `AlertStore.record` describes."""
    return AlertStore(workspace.database).record(
        problems,
        resolved=resolved,
        because=because,
        report=report,
        destinations=destinations(workspace),
        against=against,
        place=place,
        afresh=afresh,
    )


def report_refusal(
    workspace: Workspace,
    file: str,
    message: str,
    report: StoredFile | None = None,
    *,
    against: str | None = None,
) -> None:
    problem = Problem(kind="data_refused", subject=file, severity="critical", message=message)
    update_alerts(workspace, [problem], (), report=report, against=against)


def clear_refusal(workspace: Workspace, file: str, *, against: str | None = None) -> list[Alert]:
    return clear_alerts(workspace, [("data_refused", file)], against=against)


def alert_on_batch(workspace: Workspace, result: "BatchResult") -> "BatchResult":
    """Raise or clear the alert on a file of audits. A refused file gets a report, which the result names."""
    from fairgate.reports.pages import batch_report

    if result.status != "refused":
        _alert_on_conflicts(workspace, result)
        return result
    report = workspace.files.put("reports", batch_report(workspace.config, result).encode(), ".html")
    message = f"{result.file} was refused, and nothing from it was stored. {' '.join(result.problems[:3])}"
    report_refusal(workspace, result.file, message, report)
    return result.model_copy(update={"report": workspace.files.locate(report)})


def _alert_on_conflicts(workspace: Workspace, result: "BatchResult") -> None:
    """Clear a file's refusal, and warn of corrections that were set aside. A schedule never applies them."""
    topic: Topic = ("data_refused", result.file)
    was_warned = any(
        each.topic == topic and each.severity == "warning" for each in AlertStore(workspace.database).open()
    )
    if result.conflicts:
        message = (
            f"{result.file} was stored, except for {result.conflicts:,} rows that differ from the stored "
            "audits with their ids. If they are corrections, give the file to `fairgate ingest --replace`."
        )
        problem = Problem(kind="data_refused", subject=result.file, severity="warning", message=message)
        update_alerts(workspace, [problem], (), afresh=[] if was_warned else [topic])
    elif not (was_warned and result.status == "duplicate" and result.batch):  # The same file mends nothing.
        clear_refusal(workspace, result.file)


def report_flow_failure(workspace: Workspace, flow: str, message: str) -> None:
    """Raise and deliver an alert at once, since a failed flow never reaches its last step."""
    try:
        with redact_errors():
            raise_alerts(
                workspace, [Problem(kind="flow_failed", subject=flow, severity="critical", message=message)]
            )
            deliver_alerts(workspace)
    except FairgateError:
        # The database itself may be down, so this alert is sent without being stored.
        for url in destinations(workspace).values():
            Channel(url).send(Message(f"[critical] flow_failed: {flow}", message, "failure"))


def clear_flow_failure(workspace: Workspace, flow: str) -> None:
    if clear_alerts(workspace, [("flow_failed", flow)]):
        deliver_alerts(workspace)
