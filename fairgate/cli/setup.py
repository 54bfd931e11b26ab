"""Commands that set a workspace up."""

import json
from typing import Annotated

import typer

from fairgate.cli.common import Json, finish, open_workspace, workspace_root
from fairgate.core.errors import UsageError

commands = typer.Typer()

Text = str | None


@commands.command(rich_help_panel="Start")
def init(
    context: typer.Context,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE...", help="Audit files or folders.")
    ] = None,
    preset: Annotated[Text, typer.Option(help="Start from `snap-qc` or `bam` instead of guessing.")] = None,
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
    from fairgate.config import CONFIG_FILE, parse_config
    from fairgate.config.data import Reading
    from fairgate.intake.sources import list_sources
    from fairgate.ops.draft import SNAP_ADVICE, draft_config, preset_files

    root = workspace_root(context).resolve()
    if preset:
        contents = preset_files(preset)
    elif not files:
        raise UsageError("Give some audit files, or --preset.")
    else:
        contents = {CONFIG_FILE: ""}
    if existing := [name for name in contents if (root / name).exists()]:
        raise UsageError(
            f"{root / existing[0]} exists already. Move it away, or choose another folder with -C."
        )
    advice = ""
    if files and not preset:
        given = {
            "sheet": sheet,
            "encoding": encoding,
            "decimal": decimal,
            "date_order": date_order,
            "repeated_headers": repeated_headers,
        }
        chosen = {role: name for role, name in (("outcome", outcome), ("period", period)) if name}
        draft = draft_config(
            root.name, list_sources(files), parse_config(given, Reading, source="An option"), chosen
        )
        contents[CONFIG_FILE] = draft.text
        if draft.looks_like_snap:
            advice = f"\n{SNAP_ADVICE}"
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content, encoding="utf-8")
    path = root / CONFIG_FILE
    finish(
        {"config": str(path)},
        lambda: f"Wrote {path}. Confirm the lines marked CHECK, then use `fairgate run`.{advice}",
        as_json=as_json,
    )


@commands.command(rich_help_panel="Start")
def schema(
    audit: Annotated[bool, typer.Option("--audit", help="Of the config for `audit`.")] = False,
) -> None:
    """Print the config's JSON Schema, for editors."""
    from fairgate.config.schema import json_schema

    typer.echo(json.dumps(json_schema(audit=audit), indent=1))


@commands.command(rich_help_panel="Start")
def suite(context: typer.Context, as_json: Json = False) -> None:
    """Print the Great Expectations suite that a batch must meet."""
    from fairgate.expectations.suite import build_suite, own_expectations, suite_json
    from fairgate.intake.requests import audit_request

    workspace = open_workspace(context)
    built = build_suite(workspace.config, audit_request(workspace.config))
    typer.echo(suite_json(workspace.config.name, built + own_expectations(workspace.root)))
