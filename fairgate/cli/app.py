"""The list of commands, and how errors and progress reach the terminal."""

import io
import json
import logging
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from fairgate.cli import (
    alerts,
    analysis,
    audit,
    cases,
    data,
    demo,
    follow_up,
    models,
    record,
    services,
    setup,
    site,
)
from fairgate.cli.common import Invocation, changes_json, invocation
from fairgate.core.errors import FairgateError, redact_errors
from fairgate.ops.engine import prepare_command_line

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (demo, setup, data, models, follow_up, audit, site, cases, alerts, analysis, record, services):
    app.add_typer(module.commands)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"fairgate {version('fairgate')}")
        raise typer.Exit


@app.callback()
def choose_workspace(
    context: typer.Context,
    workspace: Annotated[
        Path, typer.Option("-C", "--workspace", metavar="WORKSPACE", help="The folder with fairgate.yaml.")
    ] = Path(),
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show Fairgate's release."),
    ] = False,
) -> None:
    """Train, gate and monitor the models that pick benefit cases for review."""
    invocation(context).root = workspace
    prepare_command_line(workspace)


def main() -> None:
    _set_up_terminal()
    run = Invocation()
    try:
        with redact_errors():
            app(prog_name="fairgate", obj=run)
    except FairgateError as error:
        _fail(error, run)
    except SystemExit as ended:
        # Typer shows a call that it cannot parse, and exits while it handles that error.
        if "--json" in sys.argv and (describe := getattr(ended.__context__, "format_message", None)):
            typer.echo(json.dumps({"error": describe()}))
        raise


class _ProgressLines(logging.Handler):
    """Looks standard error up for each line, since a progress bar takes it over while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def _set_up_terminal() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    if not os.environ.get("FAIRGATE_DEBUG"):
        # Libraries' warnings are for developers, and can quote cell values.
        warnings.showwarning = lambda *_, **__: None
        logging.getLogger("py.warnings").disabled = True
    progress = logging.getLogger("fairgate")
    progress.addHandler(_ProgressLines())
    progress.setLevel(logging.INFO)
    progress.propagate = False
    # A change of service is printed with the command's result instead.
    logging.getLogger("fairgate.service").disabled = True


def _fail(error: FairgateError, run: Invocation) -> NoReturn:
    for change in run.service_changes:
        typer.echo(change.message, err=True)
    typer.echo(f"Error: {error}", err=True)
    if "--json" in sys.argv:
        typer.echo(json.dumps({"error": str(error)} | changes_json(run)))
    sys.exit(run.exit_code(error.exit_code))
