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
    scores: Annotated[
        str | None, typer.Option(help="A second file with the flags or scores, joined by the cases' id.")
    ] = None,
    prediction: Annotated[str | None, typer.Option(help="The column of flags.")] = None,
    score: Annotated[str | None, typer.Option(help="The column of scores.")] = None,
    threshold: Annotated[float | None, typer.Option(help="Flag scores at or above this.")] = None,
    capacity: Annotated[float | None, typer.Option(help="Flag this top share, such as 0.1.")] = None,
    class_: Annotated[
        str | None, typer.Option("--class", help="The one error class that the model looks for.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the report. By default, reports in the workspace.")
    ] = None,
    public: Annotated[
        bool, typer.Option("--public", help="Hide small counts in the report and spreadsheet.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Put a vendor's or another team's model through the gate, or test a process stage by stage."""
    from fairgate.api.standalone import write_audit_report

    root = invocation(context).root
    options = {
        "prediction": prediction,
        "score": score,
        "threshold": threshold,
        "capacity": capacity,
        "class": class_,
    }
    flags = {name: value for name, value in options.items() if value is not None}
    written = write_audit_report(
        file,
        config or root / "fairgate.yaml",
        out or root / "reports",
        public=public,
        scores=scores,
        flags=flags,
    )
    result = written.assessment
    lines = [
        f"{written.name}: {result.verdict.upper()}",
        *(f"- [{each.leads_to}] {each.title}. {each.message}" for each in result.findings),
        *(
            f"{name}: the flags reach {each.money_found:.1%} of the money in error."
            for name, each in getattr(result, "classes", {}).items()
            if each.money_found is not None
        ),
        *result.notes,
        f"Report: {written.report}",
    ]
    facts = result.model_dump(mode="json") | {"report": str(written.report)}
    finish(context, facts, "\n".join(lines), as_json=as_json, code=_EXIT_CODES[result.verdict])
