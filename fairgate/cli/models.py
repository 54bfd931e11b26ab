"""Commands that train a candidate and settle which model serves."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairgate.cli.common import (
    Account,
    Files,
    Json,
    Reason,
    Version,
    describe_findings,
    finish,
    open_workspace,
    signer,
)
from fairgate.cli.data import Replace, describe_batches, finish_batches
from fairgate.core.errors import ExitCode
from fairgate.ops.engine import prefect_engine

if TYPE_CHECKING:
    from fairgate.storage.workspace import Workspace

commands = typer.Typer()

Year = Annotated[int | None, typer.Option(help="The test year. By default, the latest complete one.")]
Caseload = Annotated[str | None, typer.Option(metavar="FILE", help="Unaudited cases to set the cut-offs on.")]
Mitigate = Annotated[bool, typer.Option("--mitigate", help="Search for a less discriminatory candidate.")]

_EXIT_CODES = {"pending": ExitCode.NEEDS_REVIEW, "failed": ExitCode.FAILED, "rejected": ExitCode.FAILED}


def describe_decision(decision: Mapping[str, Any]) -> str:
    version = decision["version"]
    outcomes = {
        "pending": f"It needs a signature: `fairgate approve {version} --reason ...`, or `reject`.",
        "failed": "It was not promoted, and cannot be approved.",
        "champion": "It is the champion.",
    }
    lines = [
        f"Version {version}: {decision['verdict'].upper()} (trained on "
        f"{', '.join(map(str, decision['train_years']))}, "
        f"tested on {decision['test_year']})",
        *describe_findings(decision),
        *(f"- {line}" for line in (*decision["signature_reasons"], *decision["notes"])),
        *(
            f"- The gap for “{gap['group']}” comes mainly from {next(iter(gap['drivers']))}."
            for gap in decision["gaps"]
        ),
        *([f"- {decision['mitigation']['summary']}"] if decision["mitigation"] else []),
        *(
            ["- The champion is suspended."]
            if decision["champion"] and decision["champion"]["suspended"]
            else []
        ),
        *(
            f"  {name}: {each['flagged']:.1%} flagged, {each['recall']:.1%} of these errors found, "
            f"AUC {each['auc']:.3f}"
            for name, each in decision["classes"].items()
        ),
        outcomes.get(decision["standing"], f"It is {decision['standing']}."),
        f"Report: {decision['report']}",
    ]
    return "\n".join(lines)


def _retrain(
    workspace: "Workspace",
    year: int | None,
    caseload: str | None,
    mitigate: bool,
    extra: dict[str, Any],
    as_json: bool,
) -> None:
    from fairgate.flows.retrain import retrain as retrain_flow
    from fairgate.promotion.version import decision_json

    decision = decision_json(workspace, retrain_flow(str(workspace.root), year, caseload, mitigate))
    code = _EXIT_CODES.get(str(decision["standing"]), ExitCode.DONE)
    finish(decision | extra, lambda: describe_decision(decision), as_json=as_json, code=code)


@commands.command(rich_help_panel="Models")
def run(
    context: typer.Context,
    files: Files,
    year: Year = None,
    caseload: Caseload = None,
    mitigate: Mitigate = False,
    replace: Replace = False,
    as_json: Json = False,
) -> None:
    """The main job: ingest, then retrain."""
    from fairgate.intake.sources import list_sources, one_source

    workspace, sources, unaudited = (
        open_workspace(context),
        list_sources(files),
        caseload and one_source(caseload),
    )
    with prefect_engine(workspace):
        from fairgate.flows.ingest import ingest

        batches = ingest(str(workspace.root), sources, replace)
        if any(batch.status == "refused" for batch in batches):
            finish_batches(batches, as_json=as_json)
        typer.echo(describe_batches(batches), err=as_json)
        _retrain(
            workspace,
            year,
            unaudited,
            mitigate,
            {"batches": [each.model_dump(mode="json") for each in batches]},
            as_json,
        )


@commands.command(rich_help_panel="Models")
def retrain(
    context: typer.Context,
    year: Year = None,
    caseload: Caseload = None,
    mitigate: Mitigate = False,
    as_json: Json = False,
) -> None:
    """Train a candidate on the stored audits, gate it, register it and report."""
    from fairgate.intake.sources import one_source

    workspace, unaudited = open_workspace(context), caseload and one_source(caseload)
    with prefect_engine(workspace):
        _retrain(workspace, year, unaudited, mitigate, {}, as_json)


def _settled(workspace: "Workspace", as_json: bool, *lines: str) -> None:
    from fairgate.ops.publish import catch_up

    catch_up(workspace)
    state = workspace.state()
    standing = f"Version {state.champion} is the champion" if state.champion else "There is no champion"
    text = "\n".join([*lines, standing + (", and is suspended." if state.suspended else ".")])
    finish({"champion": state.champion, "suspended": state.suspended}, lambda: text, as_json=as_json)


@commands.command(rich_help_panel="Models")
def approve(
    context: typer.Context,
    version: Version,
    reason: Reason,
    report_hash: Annotated[
        str | None, typer.Option(help="Refuse unless the report has this SHA-256.")
    ] = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Sign for a candidate, accepting the open points in its report, and promote it."""
    from fairgate.promotion import signatures as review

    workspace = open_workspace(context)
    review.approve(
        workspace, version, reason=reason, actor=signer(workspace, account), report_hash=report_hash
    )
    accepted = workspace.state().signatures[version].acknowledged
    _settled(workspace, as_json, "Your signature accepts:", *(f"- {point}" for point in accepted))


@commands.command(rich_help_panel="Models")
def reject(
    context: typer.Context, version: Version, reason: Reason, account: Account = None, as_json: Json = False
) -> None:
    """Turn a candidate down."""
    from fairgate.promotion import signatures as review

    workspace = open_workspace(context)
    review.reject(workspace, version, reason=reason, actor=signer(workspace, account))
    _settled(workspace, as_json, f"Version {version} is rejected.")


def _add_service_command(name: str, summary: str) -> None:
    @commands.command(name, help=summary, rich_help_panel="Models")
    def command(
        context: typer.Context, reason: Reason, account: Account = None, as_json: Json = False
    ) -> None:
        from fairgate.promotion.service import ACTIONS

        workspace = open_workspace(context)
        ACTIONS[name](workspace, reason=reason, actor=signer(workspace, account))
        _settled(workspace, as_json)


_add_service_command("rollback", "Restore the previous champion.")
_add_service_command("suspend", "Stop scoring at once.")
_add_service_command("resume", "Lift a suspension.")
