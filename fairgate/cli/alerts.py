"""Commands for alerts."""

from typing import Annotated

import typer

from fairgate.cli.common import Account, Json, Reason, finish, open_programme
from fairgate.core.errors import ExitCode

commands = typer.Typer()
alerts = typer.Typer()
commands.add_typer(alerts, name="alerts", rich_help_panel="In service")


@alerts.callback(invoke_without_command=True)
def show(
    context: typer.Context,
    everything: Annotated[
        bool, typer.Option("--all", help="Also those that have cleared or worsened since.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List open alerts; acknowledge, close or send them."""
    if context.invoked_subcommand:
        return
    own = open_programme(context).alerts
    listed = own.all() if everything else own.open()
    lines = list(map(str, listed)) or ["No alerts."]
    if waiting := own.undelivered():
        lines.append(f"Not yet delivered, in all: {waiting}. Run `fairgate alerts send`.")
    facts = {"alerts": [alert.model_dump(mode="json") for alert in listed]}
    finish(context, facts, "\n".join(lines), as_json=as_json)


@alerts.command()
def ack(context: typer.Context, number: int, account: Account = None, as_json: Json = False) -> None:
    """Record that someone is dealing with an alert."""
    open_programme(context, account).alerts.acknowledge(number)
    finish(context, {"acknowledged": number}, f"Alert {number} is acknowledged.", as_json=as_json)


@alerts.command()
def close(
    context: typer.Context, number: int, reason: Reason, account: Account = None, as_json: Json = False
) -> None:
    """Clear an alert whose cause is gone, where no later file has shown that."""
    open_programme(context, account).alerts.close(number, reason=reason)
    finish(context, {"closed": number}, f"Alert {number} is closed.", as_json=as_json)


@alerts.command()
def send(context: typer.Context, as_json: Json = False) -> None:
    """Check for stale data and an ending promotion, and deliver whatever waits."""
    own = open_programme(context).alerts
    waiting = own.send()
    if not own.has_destination():
        text = "There is no destination, so nothing was sent. Put Apprise URLs in FAIRGATE_ALERT_URLS."
    elif waiting:
        text = f"Not yet delivered: {waiting}. Try `fairgate alerts test`."
    else:
        text = "Every open alert is delivered."
    code = ExitCode.UNEXPECTED if waiting else ExitCode.DONE
    finish(context, {"undelivered": waiting}, text, as_json=as_json, code=code)


@alerts.command("test")
def try_out(context: typer.Context, as_json: Json = False) -> None:
    """Send a test message to each destination."""
    sent = open_programme(context).alerts.test()
    text = "\n".join(
        f"URL {place} ({name}): " + ("delivered" if ok else "FAILED. Check it, and that its receiver is up.")
        for place, (name, ok) in enumerate(sent.items(), start=1)
    )
    code = ExitCode.DONE if all(sent.values()) else ExitCode.UNEXPECTED
    finish(context, {"delivered": sent}, text, as_json=as_json, code=code)
