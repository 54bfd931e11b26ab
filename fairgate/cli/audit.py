"""The command that tests someone else's model."""

from pathlib import Path
from typing import Annotated

import typer

from fairgate.cli.common import File, Json, describe_findings, finish, workspace_root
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
    from fairgate.config import CONFIG_FILE, load_config
    from fairgate.config.audit import AuditConfig
    from fairgate.core.hashes import digest
    from fairgate.evaluation.outside import audit as run_audit
    from fairgate.intake.sources import file_name, one_source, sha256_of
    from fairgate.reports.pages import audit_report
    from fairgate.reports.public import public_assessment
    from fairgate.reports.workbook import checks_workbook
    from fairgate.storage.files import write_whole

    settings, source = (
        load_config(config or workspace_root(context) / CONFIG_FILE, AuditConfig),
        one_source(file),
    )
    result = run_audit(source, settings)
    page = audit_report(
        result, settings, subject=f"{file_name(source)}, SHA-256 {sha256_of(source)[:16]}", public=public
    )
    path = (out or workspace_root(context) / "reports").resolve() / f"audit-{digest(page)[:12]}.html"
    shown = public_assessment(result) if public else result
    write_whole(path, page.encode())
    write_whole(path.with_suffix(".json"), shown.model_dump_json(indent=1).encode())
    write_whole(path.with_suffix(".xlsx"), checks_workbook(shown))
    facts = result.model_dump(mode="json") | {"report": str(path)}
    lines = [
        f"{settings.name}: {result.verdict.upper()}",
        *describe_findings(facts),
        *result.notes,
        f"Report: {path}",
    ]
    finish(facts, lambda: "\n".join(lines), as_json=as_json, code=_EXIT_CODES[result.verdict])
