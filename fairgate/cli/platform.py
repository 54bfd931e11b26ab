"""The platform team's commands: run the services, monitor cases and manage accounts."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from fairgate.cli.common import (
    File,
    Json,
    finish,
    open_programme,
    read_password,
)
from fairgate.core.errors import ExitCode

commands = typer.Typer()
accounts = typer.Typer(no_args_is_help=True, help="Add, list or remove accounts for the review site.")

PANEL = "For the platform team"

AccountName = Annotated[str, typer.Argument(metavar="NAME", help="The account's name.")]


class Role(StrEnum):
    viewer = "viewer"
    reviewer = "reviewer"


@commands.command(rich_help_panel=PANEL)
def up(context: typer.Context) -> None:
    """Run every service on this machine, until Ctrl-C.

    This starts Prefect, a worker, the MLflow and Evidently UIs, and the review site.
    """
    open_programme(context).operations.up()


@commands.command(rich_help_panel=PANEL)
def serve(
    context: typer.Context,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Other than loopback, use a TLS proxy.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="The port to listen on.")] = 8080,
) -> None:
    """Run the review site alone."""
    import uvicorn

    from fairgate.site import create_site

    programme = open_programme(context)
    site = create_site(programme.root)
    if not (programme.accounts.all() or programme.operations.settings().oidc_issuer):
        typer.echo("Nobody can sign in yet. Run `fairgate account add NAME --role reviewer`.", err=True)
    typer.echo(f"The review site for {programme.record.config().name} is at http://{host}:{port}", err=True)
    uvicorn.run(site, host=host, port=port, log_level="warning", server_header=False)


@commands.command(rich_help_panel=PANEL)
def deploy(context: typer.Context) -> None:
    """Register the scheduled flows with a Prefect server.

    The server is the one at PREFECT_API_URL.
    """
    programme = open_programme(context)
    programme.operations.deploy()
    name = programme.record.config().name
    typer.echo(f"The flows of {name} are deployed. They need a worker of the pool `fairgate`.")


@commands.command(rich_help_panel=PANEL)
def migrate(
    context: typer.Context,
    copy: Annotated[
        bool, typer.Option("--copy", help="Also move the local record, files, accounts and models to them.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Create or upgrade the shared database and the bucket."""
    operations = open_programme(context).operations
    copied = operations.copy_to_services() if copy else None
    current = operations.migrate()
    facts = {"format": current, **({"copied": copied.model_dump()} if copied else {})}
    finish(context, facts, copied or f"The records have format {current}.", as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def doctor(
    context: typer.Context,
    repair: Annotated[
        bool, typer.Option("--repair", help="First end scheduled runs that have died, and free their slots.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check every connection, and the champion.

    The champion must have been tested on all stored audits, and must still give its recorded scores.
    """
    diagnosis = open_programme(context).operations.doctor(repair=repair)
    finish(context, diagnosis, as_json=as_json, code=ExitCode.DONE if diagnosis.ok else ExitCode.FAILED)


@commands.command(rich_help_panel=PANEL)
def monitor(
    context: typer.Context,
    file: File,
    reference: Annotated[
        str | None, typer.Option(metavar="FILE", help="Test only for drift, against this file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check a file of cases for drift and unequal flag rates."""
    result = open_programme(context).monitor(file, reference=reference)
    finish(context, result, as_json=as_json, code=ExitCode.FAILED if result.alerts else ExitCode.DONE)


@commands.command(rich_help_panel=PANEL)
def retest(context: typer.Context, as_json: Json = False) -> None:
    """Test models on stored evidence that they have not seen.

    This covers the champion, and the versions that await a signature.
    """
    service = open_programme(context).retest()
    finish(context, service, as_json=as_json, code=ExitCode.FAILED if service.untested else ExitCode.DONE)


@commands.command(rich_help_panel=PANEL)
def schema(
    audit: Annotated[
        bool, typer.Option("--audit", help="Print the schema of the config for `audit` instead.")
    ] = False,
) -> None:
    """Print the config's JSON Schema, for editors."""
    from fairgate.api.standalone import config_schema

    typer.echo(json.dumps(config_schema(audit=audit), indent=1))


@commands.command(rich_help_panel=PANEL)
def suite(context: typer.Context, _as_json: Json = False) -> None:
    """Print the Great Expectations suite that audits must pass."""
    typer.echo(open_programme(context).operations.suite())


commands.add_typer(accounts, name="account", rich_help_panel=PANEL)


@accounts.command()
def add(
    context: typer.Context,
    name: AccountName,
    role: Annotated[
        Role | None, typer.Option(help="By default, an account keeps its role and a new one is a viewer.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Add an account, or reset its password.

    The password is read from the terminal, or from standard input.
    """
    known = open_programme(context).accounts
    known.set(name, role.value if role else None, read_password("New password", twice=True))
    held = next(account.role for account in known.all() if account.name == name)
    finish(context, {"account": name, "role": held}, f"{name} is a {held}.", as_json=as_json)


@accounts.command("list")
def list_accounts(context: typer.Context, as_json: Json = False) -> None:
    """List the accounts."""
    roles = {account.name: account.role for account in open_programme(context).accounts.all()}
    text = "\n".join(f"{name}: {role}" for name, role in roles.items())
    finish(context, {"accounts": roles}, text, as_json=as_json)


@accounts.command()
def remove(context: typer.Context, name: AccountName, as_json: Json = False) -> None:
    """Remove an account, and end its sessions.

    Its signatures stay on the record.
    """
    open_programme(context).accounts.remove(name)
    finish(context, {"removed": name}, f"{name} is removed.", as_json=as_json)
