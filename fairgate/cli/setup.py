"""Commands that set a workspace up."""

import json
from typing import Annotated

import typer

from fairgate.cli.common import Json, finish, invocation, open_programme
from fairgate.core.errors import UsageError

commands = typer.Typer()

Text = str | None


@commands.command(rich_help_panel="Start")
def init(
    context: typer.Context,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE...", help="Audit files or folders.")
    ] = None,
    preset: Annotated[
        Text, typer.Option(help="Start from `snap-qc`, `bam` or `demo` instead of guessing.")
    ] = None,
    outcome: Annotated[Text, typer.Option(help="The outcome's column, if the guess is wrong.")] = None,
    period: Annotated[Text, typer.Option(help="The period's column, if the guess is wrong.")] = None,
    sheet: Annotated[Text, typer.Option(help="The sheet of a workbook.")] = None,
    encoding: Annotated[Text, typer.Option(help="If the files are not UTF-8.")] = None,
    decimal: Annotated[Text, typer.Option(help="point or comma.")] = None,
    date_order: Annotated[Text, typer.Option(help="day-first or month-first.")] = None,
    repeated_headers: Annotated[Text, typer.Option(help="first or last.")] = None,
    as_json: Json = False,
) -> None:
    """Draft fairgate.yaml from audit files."""
    from fairgate.api.standalone import init_from_files, init_from_preset

    root = invocation(context).root.resolve()
    if preset:
        drafted = init_from_preset(root, preset)
    elif files:
        reading = {
            "sheet": sheet,
            "encoding": encoding,
            "decimal": decimal,
            "date_order": date_order,
            "repeated_headers": repeated_headers,
        }
        columns = {role: name for role, name in {"outcome": outcome, "period": period}.items() if name}
        drafted = init_from_files(root, files, reading=reading, columns=columns)
    else:
        raise UsageError("Give some audit files, or --preset.")
    text = f"Wrote {drafted.config}. Confirm the lines marked CHECK, then use `fairgate run`."
    if drafted.advice:
        text += f"\n{drafted.advice}"
    finish(context, {"config": str(drafted.config)}, text, as_json=as_json)


@commands.command(rich_help_panel="Start")
def schema(
    audit: Annotated[bool, typer.Option("--audit", help="Of the config for `audit`.")] = False,
) -> None:
    """Print the config's JSON Schema, for editors."""
    from fairgate.api.standalone import config_schema

    typer.echo(json.dumps(config_schema(audit=audit), indent=1))


@commands.command(rich_help_panel="Start")
def suite(context: typer.Context, as_json: Json = False) -> None:
    """Print the Great Expectations suite that a batch must meet."""
    typer.echo(open_programme(context).operations.suite())
