"""Options and helpers that the commands share. The API is imported lazily, so that `--help` stays quick."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from fairgate.core.errors import ExitCode, UsageError

if TYPE_CHECKING:
    from pydantic import BaseModel

    from fairgate.api import Programme
    from fairgate.promotion.service import ServiceChange

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
Reason = Annotated[str, typer.Option("--reason", help="Your reason, for the record. Name no claimant.")]
Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Files, folders, s3:// URLs or sql:NAME.")
]
Account = Annotated[
    str | None, typer.Option("--as", metavar="NAME", help="Act under this account. Asks for its password.")
]
File = Annotated[str, typer.Argument(metavar="FILE", help="A file, an s3:// URL or sql:NAME.")]
Version = Annotated[int, typer.Argument(metavar="VERSION", help="A model's version number.")]


@dataclass
class Invocation:
    """One run of the command line."""

    root: Path = Path()
    """The folder given with -C. Other paths are relative to the current folder."""
    programme: "Programme | None" = None

    @property
    def service_changes(self) -> "list[ServiceChange]":
        return self.programme.service_changes if self.programme else []

    def exit_code(self, own: ExitCode) -> ExitCode:
        """Return the command's own exit code, or 5 if the champion has just failed or could not be tested."""
        changes = self.service_changes
        return ExitCode.FAILED if changes and changes[-1].fault else own


def invocation(context: typer.Context) -> Invocation:
    return context.ensure_object(Invocation)


def open_programme(context: typer.Context, account: str | None = None) -> "Programme":
    """Open the workspace, and sign in to `account` if one is named."""
    from fairgate.api import Programme

    programme = Programme(invocation(context).root)
    if account is not None:
        programme = programme.sign_in(account, read_password(f"Password for {account}"))
    invocation(context).programme = programme
    return programme


def finish(
    context: typer.Context,
    facts: "BaseModel | Mapping[str, Any]",
    text: object = None,
    *,
    as_json: bool,
    code: ExitCode = ExitCode.DONE,
) -> NoReturn:
    """Print the result as text or JSON, then any change to the model in service, and exit."""
    run = invocation(context)
    if as_json:
        shown = dict(facts) if isinstance(facts, Mapping) else facts.model_dump(mode="json")
        typer.echo(json.dumps(shown | changes_json(run), indent=2, allow_nan=False))
    else:
        typer.echo(str(facts if text is None else text))
    for change in run.service_changes:
        typer.echo(change.message, err=as_json)
    raise typer.Exit(run.exit_code(code))


def changes_json(run: Invocation) -> dict[str, Any]:
    changes = [change.model_dump(mode="json") for change in run.service_changes]
    return {"service_changes": changes} if changes else {}


def read_password(prompt: str, *, twice: bool = False) -> str:
    """Read a password from the terminal, or from standard input where a script pipes it in."""
    if sys.stdin.isatty():
        return str(typer.prompt(prompt, hide_input=True, confirmation_prompt=twice, err=True))
    if password := sys.stdin.readline().rstrip("\r\n"):
        return password
    raise UsageError("No password was given. Run this in a terminal, or pipe the password in.")
