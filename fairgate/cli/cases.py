"""Commands for unaudited cases."""

from typing import Annotated

import typer

from fairgate.cli.common import File, Json, finish, open_workspace
from fairgate.core.errors import ExitCode, UsageError
from fairgate.ops.engine import prefect_engine

commands = typer.Typer()


@commands.command(rich_help_panel="In service")
def score(
    context: typer.Context,
    file: File,
    out: Annotated[str, typer.Option(metavar="FILE", help="A .csv or .parquet file to write.")],
    control: Annotated[
        float | None, typer.Option(min=0, max=1, help="Share to mark as a random control sample.")
    ] = None,
    reasons: Annotated[bool, typer.Option(help="Give each flag its three main reasons.")] = True,
    as_json: Json = False,
) -> None:
    """Apply the champion to unaudited cases."""
    from fairgate.intake.sources import file_system, one_source
    from fairgate.promotion.service import serving_version

    workspace, source = open_workspace(context), one_source(file)
    serving_version(workspace.state())
    with prefect_engine(workspace):
        from fairgate.flows.cases import score as score_flow

        result = score_flow(str(workspace.root), source, file_system(out)[1], reasons, control)
    counts = {f"flagged for {name}": count for name, count in result.flagged.items()}
    counts |= {
        "in the control sample": result.control,
        "not served": result.not_served,
        "unreadable": result.unreadable,
    }
    details = "".join(f"\n  {count:,} {label}" for label, count in counts.items() if count)
    if result.blank:
        details += (
            f"\nBlank in every row: {', '.join(result.blank)}. Check the export before you use the flags."
        )
    finish(
        result.model_dump(),
        lambda: f"Version {result.version} scored {result.rows:,} rows into {result.out}{details}",
        as_json=as_json,
    )


@commands.command(rich_help_panel="In service")
def explain(
    context: typer.Context,
    case: Annotated[str, typer.Argument(metavar="ID", help="The parts of an id are joined by |.")],
    as_json: Json = False,
) -> None:
    """Say why a case was flagged, from the kept scores."""
    from fairgate.scoring.run import explain as kept_scores

    found = kept_scores(open_workspace(context), case)
    if not found:
        raise UsageError("No score is kept for that id. It was never scored, or has been purged.")
    lines = [
        f"{each['scored_at']}, {each['file']}, version {each['version']}: "
        + (f"flagged for {each['flag']}" if each["flag"] else str(each["problem"] or "not flagged"))
        + "".join(f"\n  {value}" for key, value in each.items() if key.startswith("reason_") and value)
        for each in found
    ]
    finish({"scores": found}, lambda: "\n".join(lines), as_json=as_json)


@commands.command(rich_help_panel="In service")
def monitor(
    context: typer.Context,
    file: File,
    reference: Annotated[
        str | None, typer.Option(metavar="FILE", help="Test drift alone, against this file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Look for drift, disparity and a fall in recall in a window of cases."""
    from fairgate.alerts.delivery import alert_json
    from fairgate.intake.sources import one_source

    workspace, source, against = (
        open_workspace(context),
        one_source(file),
        reference and one_source(reference),
    )
    with prefect_engine(workspace):
        from fairgate.flows.cases import monitor as monitor_flow

        result = monitor_flow(str(workspace.root), source, against)
    window = result.window
    raised = [alert for alert in result.alerts if alert.change != "cleared"]
    cleared = [alert for alert in result.alerts if alert.change == "cleared"]
    pages = {
        "Summary": window.report,
        "Charts": window.evidently,
        "Audits of this time": window.audits_report,
    }
    reports = {title: workspace.files.locate(page) for title, page in pages.items() if page}
    lines = [
        f"{window.label}: {window.cases:,} cases, new alerts: {len(raised)}",
        *(f"{alert.number}. [{alert.severity}] {alert.kind}: {alert.message}" for alert in raised),
        *(f"{alert.number}. [still open] {alert.kind}: {alert.subject}" for alert in result.ongoing),
        *(f"{alert.number}. [cleared] {alert.kind}: {alert.subject}" for alert in cleared),
        *["An alert is open until enough cases show that its cause is gone, or until `alerts close`."]
        * bool(result.ongoing),
        *(f"Not tested. {each}" for each in result.untested),
        *(f"{title}: {place}" for title, place in reports.items()),
    ]
    facts = {
        **{
            key: [alert_json(workspace, each) for each in alerts]
            for key, alerts in [("alerts", raised), ("ongoing", result.ongoing), ("cleared", cleared)]
        },
        "reports": list(reports.values()),
        "untested": result.untested,
        **window.model_dump(
            include={"cases", "version", "flag_rates", "expected_recall", "realised_recall", "ratios"}
        ),
    }
    finish(
        facts, lambda: "\n".join(lines), as_json=as_json, code=ExitCode.FAILED if raised else ExitCode.DONE
    )
