"""The review site, and its accounts."""

from enum import StrEnum
from typing import Annotated

import typer

from fairgate.cli.common import Json, finish, open_programme, read_password

commands = typer.Typer()
accounts = typer.Typer(no_args_is_help=True, help="Add, list and remove accounts for the review site.")
commands.add_typer(accounts, name="account", rich_help_panel="The record")


class Role(StrEnum):
    viewer = "viewer"
    reviewer = "reviewer"


@commands.command(rich_help_panel="The record")
def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="Beyond loopback, put it behind a proxy with TLS.")] = "127.0.0.1",
    port: int = 8080,
) -> None:
    """Serve the review site."""
    import uvicorn

    from fairgate.site import create_site

    programme = open_programme(context)
    site = create_site(programme.root)
    if not (programme.accounts.all() or programme.operations.settings().oidc_issuer):
        typer.echo("Nobody can sign in yet. Run `fairgate account add NAME --role reviewer`.", err=True)
    typer.echo(f"The review site for {programme.record.config().name} is at http://{host}:{port}", err=True)
    uvicorn.run(site, host=host, port=port, log_level="warning", server_header=False)


@accounts.command()
def add(
    context: typer.Context,
    name: str,
    role: Annotated[
        Role | None, typer.Option(help="Without this an account keeps its role, and a new one is a viewer.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Add an account, or reset its password. Asks for the password."""
    known = open_programme(context).accounts
    known.set(name, role.value if role else None, read_password("New password", twice=True))
    held = next(account.role for account in known.all() if account.name == name)
    finish(context, {"account": name, "role": held}, f"{name} is a {held}.", as_json=as_json)


@accounts.command("list")
def show(context: typer.Context, as_json: Json = False) -> None:
    """List the accounts."""
    roles = {account.name: account.role for account in open_programme(context).accounts.all()}
    text = "\n".join(f"{name}: {role}" for name, role in roles.items())
    finish(context, {"accounts": roles}, text, as_json=as_json)


@accounts.command()
def remove(context: typer.Context, name: str, as_json: Json = False) -> None:
    """Remove an account and end its sessions. Its signatures stay on the record."""
    open_programme(context).accounts.remove(name)
    finish(context, {"removed": name}, f"{name} is removed.", as_json=as_json)
