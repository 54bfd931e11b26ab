"""Commands for running with real services."""

from typing import Annotated

import typer

from fairgate.cli.common import Json, finish, open_programme
from fairgate.core.errors import ExitCode

commands = typer.Typer()


@commands.command(rich_help_panel="Services")
def up(context: typer.Context) -> None:
    """Start Prefect, a worker, the MLflow and Evidently UIs and the review site, until Ctrl-C."""
    open_programme(context).operations.up()


@commands.command(rich_help_panel="Services")
def deploy(context: typer.Context) -> None:
    """Register the deployments with the Prefect server at PREFECT_API_URL."""
    programme = open_programme(context)
    programme.operations.deploy()
    name = programme.record.config().name
    typer.echo(f"The flows of {name} are deployed. They need a worker of the pool `fairgate`.")


@commands.command(rich_help_panel="Services")
def migrate(
    context: typer.Context,
    copy: Annotated[
        bool, typer.Option("--copy", help="Move the local record, files, accounts and models there.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Create or upgrade the tables of a shared database, and the bucket if it is missing."""
    operations = open_programme(context).operations
    copied = operations.copy_to_services() if copy else None
    current = operations.migrate()
    facts = {"format": current, **({"copied": copied.model_dump()} if copied else {})}
    finish(context, facts, copied or f"The records have format {current}.", as_json=as_json)


@commands.command(rich_help_panel="Services")
def doctor(
    context: typer.Context,
    repair: Annotated[
        bool, typer.Option("--repair", help="First end scheduled runs that have died, and free their slots.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check each connection, and that the champion is tested and gives its recorded scores."""
    diagnosis = open_programme(context).operations.doctor(repair=repair)
    finish(context, diagnosis, as_json=as_json, code=ExitCode.DONE if diagnosis.ok else ExitCode.FAILED)
