"""Commands that draw follow-up samples and take in findings."""

from typing import Annotated

import typer

from fairgate.cli.common import File, Json, Version, finish, open_programme
from fairgate.core.errors import ExitCode

commands = typer.Typer()


@commands.command(rich_help_panel="Follow-up")
def sample(
    context: typer.Context,
    version: Version,
    caseload: Annotated[
        str, typer.Argument(metavar="CASELOAD", help="Unaudited cases, with ids and groups.")
    ],
    audits: Annotated[
        int | None, typer.Option(metavar="N", help="How many cases to draw. Without it, sizes are compared.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the auditors' sheet: .csv, .xlsx or .parquet.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Draw cases for a blind audit, mostly ones that a version would flag."""
    finish(
        context, open_programme(context).sample(version, caseload, audits=audits, out=out), as_json=as_json
    )


@commands.command(rich_help_panel="Follow-up")
def findings(
    context: typer.Context,
    file: File,
    sample: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The follow-up sample that these results are of. Without it, they are investigators'.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Take in ids and outcomes, and judge the model again on all the evidence."""
    programme = open_programme(context)
    result = programme.findings(file, sample=sample)
    code = ExitCode.DONE
    if result.verdict == "fail":
        code = ExitCode.FAILED
    elif result.version and programme.decision(result.version).standing == "pending":
        code = ExitCode.NEEDS_REVIEW
    finish(context, result, as_json=as_json, code=code)
