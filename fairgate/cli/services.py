"""Commands for running with real services."""

import typer

from fairgate.cli.common import Json, finish, open_workspace
from fairgate.core.errors import ExitCode

commands = typer.Typer()


@commands.command(rich_help_panel="Services")
def up(context: typer.Context) -> None:
    """Start Prefect, a worker, the MLflow and Evidently UIs and the review site, until Ctrl-C."""
    from fairgate.ops.stack import run_stack

    run_stack(open_workspace(context))


@commands.command(rich_help_panel="Services")
def deploy(context: typer.Context) -> None:
    """Register the deployments with the Prefect server at PREFECT_API_URL."""
    from fairgate.ops.stack import register_deployments

    workspace = open_workspace(context)
    register_deployments(workspace)
    typer.echo(
        f"The flows of {workspace.config.name} are deployed. They need a worker of the pool `fairgate`."
    )


@commands.command(rich_help_panel="Services")
def migrate(context: typer.Context, as_json: Json = False) -> None:
    """Create or upgrade the tables of a shared database, and the bucket if it is missing."""
    workspace = open_workspace(context)
    current = workspace.unchecked_database().check(upgrade=True)
    workspace.files.create()
    finish({"format": current}, lambda: f"The records have format {current}.", as_json=as_json)


@commands.command(rich_help_panel="Services")
def doctor(context: typer.Context, as_json: Json = False) -> None:
    """Check each connection, and that the champion gives its recorded scores."""
    from fairgate.ops.doctor import diagnose

    workspace = open_workspace(context)
    found = diagnose(workspace)
    ok = all(each.ok for each in found)
    text = "\n".join(f"{'ok    ' if each.ok else 'FAILED'} {each.part}: {each.detail}" for each in found)
    finish(
        {"ok": ok, "checks": [each.model_dump() for each in found]},
        lambda: text,
        as_json=as_json,
        code=ExitCode.DONE if ok else ExitCode.FAILED,
    )
