"""What every command shares. Commands import their work inside the function, so that `--help` stays quick."""

import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairgate.core.errors import ExitCode, UsageError

if TYPE_CHECKING:
    from fairgate.storage.events import Actor
    from fairgate.storage.workspace import Workspace

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
Reason = Annotated[str, typer.Option("--reason", help="Why, for the record.")]
Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="Files, folders or s3:// URLs.")]
Account = Annotated[
    str | None, typer.Option("--as", metavar="NAME", help="Sign with this account. Asks for its password.")
]
File = Annotated[str, typer.Argument(metavar="FILE", help="A file or an s3:// URL.")]
Version = Annotated[int, typer.Argument(metavar="VERSION", help="A model version.")]


def workspace_root(context: typer.Context) -> Path:
    """The folder given with -C. Other paths stay relative to where the command was typed."""
    return Path(context.obj)


def open_workspace(context: typer.Context) -> "Workspace":
    from fairgate.storage.workspace import Workspace

    return Workspace(workspace_root(context))


def finish(
    result: dict[str, Any], describe: Callable[[], str], *, as_json: bool, code: ExitCode = ExitCode.DONE
) -> None:
    """Print a command's result, as JSON or as plain text, and exit."""
    typer.echo(json.dumps(result, indent=2, allow_nan=False) if as_json else describe())
    raise typer.Exit(code)


def signer(workspace: "Workspace", account: str | None) -> "Actor":
    from fairgate.storage.events import Actor

    if account is None:
        return Actor.system_user()
    from fairgate.storage.accounts import Accounts

    return Accounts(workspace.database).authenticate(account, read_password(f"Password for {account}")).actor


def read_password(prompt: str, *, twice: bool = False) -> str:
    """From the terminal, or from standard input where a script pipes it in."""
    if sys.stdin.isatty():
        return str(typer.prompt(prompt, hide_input=True, confirmation_prompt=twice, err=True))
    if password := sys.stdin.readline().rstrip("\r\n"):
        return password
    raise UsageError("No password was given. Run this in a terminal, or pipe the password in.")


def describe_findings(assessment: Mapping[str, Any]) -> list[str]:
    return [f"- [{each['leads_to']}] {each['title']}. {each['message']}" for each in assessment["findings"]]
