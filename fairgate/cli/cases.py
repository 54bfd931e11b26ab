"""Commands for unaudited cases."""

from typing import Annotated

import typer

from fairgate.cli.common import File, Json, finish, open_programme
from fairgate.core.errors import ExitCode, UsageError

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
    result = open_programme(context).score(file, out=out, reasons=reasons, control=control)
    finish(context, result, as_json=as_json)


@commands.command(rich_help_panel="In service")
def explain(
    context: typer.Context,
    case: Annotated[str, typer.Argument(metavar="ID", help="The parts of an id are joined by |.")],
    as_json: Json = False,
) -> None:
    """Say why a case was flagged, from the kept scores."""
    found = open_programme(context).explain(case)
    if not found:
        raise UsageError("No score is kept for that id. It was never scored, or has been purged.")
    scores = [
        {"scored_at": each.scored_at.isoformat(timespec="seconds"), "file": each.file} | each.columns
        for each in found
    ]
    finish(context, {"scores": scores}, "\n".join(map(str, found)), as_json=as_json)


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
    result = open_programme(context).monitor(file, reference=reference)
    finish(context, result, as_json=as_json, code=ExitCode.FAILED if result.alerts else ExitCode.DONE)
