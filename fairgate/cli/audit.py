"""The command that tests someone else's model."""

from pathlib import Path
from typing import Annotated

import typer

from fairgate.cli.common import File, Json, finish, invocation
from fairgate.core.errors import ExitCode

commands = typer.Typer()

_EXIT_CODES = {"pass": ExitCode.DONE, "review": ExitCode.NEEDS_REVIEW, "fail": ExitCode.FAILED}


@commands.command(rich_help_panel="Models")
def audit(
    context: typer.Context,
    file: File,
    config: Annotated[Path | None, typer.Option(help="By default, fairgate.yaml in the workspace.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the report. By default, reports in the workspace.")
    ] = None,
    public: Annotated[
        bool, typer.Option("--public", help="Hide small counts in the report and spreadsheet.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Put a vendor's or another team's model through the gate."""
    from fairgate.api.standalone import write_audit_report

    root = invocation(context).root
    written = write_audit_report(
        file, config or root / "fairgate.yaml", out or root / "reports", public=public
    )
    result = written.assessment
    lines = [
        f"{written.name}: {result.verdict.upper()}",
        *(f"- [{each.leads_to}] {each.title}. {each.message}" for each in result.findings),
        *result.notes,
        f"Report: {written.report}",
    ]
    facts = result.model_dump(mode="json") | {"report": str(written.report)}
    finish(context, facts, "\n".join(lines), as_json=as_json, code=_EXIT_CODES[result.verdict])
