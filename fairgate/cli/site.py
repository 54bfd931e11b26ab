"""The review site, and its accounts."""

from enum import StrEnum
from typing import Annotated

import typer

from fairgate.cli.common import Json, finish, open_workspace, read_password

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
    from fairgate.storage.accounts import Accounts

    workspace = open_workspace(context)
    if not Accounts(workspace.database).all():
        typer.echo("Nobody can sign in yet. Run `fairgate account add NAME --role reviewer`.", err=True)
    typer.echo(f"The review site for {workspace.config.name} is at http://{host}:{port}", err=True)
    uvicorn.run(create_site(workspace.root), host=host, port=port, log_level="warning", server_header=False)


@accounts.command()
def add(context: typer.Context, name: str, role: Role = Role.viewer, as_json: Json = False) -> None:
    """Add an account, or give one a new password and role. Asks for the password."""
    from fairgate.storage.accounts import Accounts

    workspace = open_workspace(context)
    Accounts(workspace.database).set(
        name, "reviewer" if role is Role.reviewer else "viewer", read_password("New password", twice=True)
    )
    finish({"account": name, "role": role}, lambda: f"{name} is a {role}.", as_json=as_json)


@accounts.command("list")
def show(context: typer.Context, as_json: Json = False) -> None:
    """List the accounts."""
    from fairgate.storage.accounts import Accounts

    roles = {account.name: account.role for account in Accounts(open_workspace(context).database).all()}
    finish(
        {"accounts": roles},
        lambda: "\n".join(f"{name}: {role}" for name, role in roles.items()),
        as_json=as_json,
    )


@accounts.command()
def remove(context: typer.Context, name: str, as_json: Json = False) -> None:
    """Remove an account and end its sessions. Its signatures stay on the record."""
    from fairgate.storage.accounts import Accounts

    Accounts(open_workspace(context).database).remove(name)
    finish({"removed": name}, lambda: f"{name} is removed.", as_json=as_json)
