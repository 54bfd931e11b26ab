"""Commands for alerts."""

from typing import Annotated

import typer

from fairgate.cli.common import Account, Json, Reason, finish, open_workspace, signer
from fairgate.core.errors import ExitCode, UsageError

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
    from fairgate.alerts.conditions import refresh_standing_alerts
    from fairgate.alerts.delivery import alert_json, link_to
    from fairgate.alerts.store import Alerts

    workspace = open_workspace(context)
    refresh_standing_alerts(workspace)
    listed = Alerts(workspace.database).all() if everything else Alerts(workspace.database).open()
    lines = [
        f"{each.number}. {each.at:%Y-%m-%d %H:%M} UTC [{each.severity}, {each.change}] "
        + f"{each.kind}: {each.subject}"
        + f" (acknowledged by {each.acknowledged_by})" * bool(each.acknowledged_by)
        + f" (NOT YET DELIVERED to {', '.join(each.waiting_for)})" * bool(each.waiting_for)
        + "".join(f"\n   {line}" for line in (each.message, link_to(workspace, each)) if line)
        for each in listed
    ] or ["No alerts."]
    if waiting := Alerts(workspace.database).undelivered():
        lines.append(f"Not yet delivered, in all: {waiting}. Run `fairgate alerts send`.")
    finish(
        {"alerts": [alert_json(workspace, each) for each in listed]},
        lambda: "\n".join(lines),
        as_json=as_json,
    )


@alerts.command()
def ack(context: typer.Context, number: int, account: Account = None, as_json: Json = False) -> None:
    """Record that someone is dealing with an alert."""
    from fairgate.alerts.store import Alerts

    workspace = open_workspace(context)
    Alerts(workspace.database).update(number, acknowledged_by=signer(workspace, account).name)
    finish({"acknowledged": number}, lambda: f"Alert {number} is acknowledged.", as_json=as_json)


@alerts.command()
def close(
    context: typer.Context, number: int, reason: Reason, account: Account = None, as_json: Json = False
) -> None:
    """Clear an alert whose cause is gone, where no later file has shown that."""
    from fairgate.alerts.conditions import close_alert
    from fairgate.alerts.delivery import deliver_alerts

    workspace = open_workspace(context)
    close_alert(workspace, number, reason=reason, actor=signer(workspace, account))
    deliver_alerts(workspace)
    finish({"closed": number}, lambda: f"Alert {number} is closed.", as_json=as_json)


@alerts.command()
def send(context: typer.Context, as_json: Json = False) -> None:
    """Check for stale data and an ending promotion, and deliver whatever waits."""
    from fairgate.alerts.conditions import refresh_standing_alerts
    from fairgate.alerts.delivery import deliver_alerts

    workspace = open_workspace(context)
    refresh_standing_alerts(workspace)
    waiting = deliver_alerts(workspace)
    code = ExitCode.UNEXPECTED if waiting else ExitCode.DONE
    finish(
        {"undelivered": waiting},
        lambda: (
            f"Not yet delivered: {waiting}. Try `fairgate alerts test`."
            if waiting
            else "Every alert is delivered."
        ),
        as_json=as_json,
        code=code,
    )


@alerts.command("test")
def try_out(context: typer.Context, as_json: Json = False) -> None:
    """Send a test message to each destination."""
    from fairgate.alerts.delivery import destinations, notify

    workspace = open_workspace(context)
    title = f"{workspace.config.name}: a test"
    sent = {
        name: notify(url, title, "Alerts from Fairgate will come this way.")
        for name, url in destinations(workspace).items()
    }
    if not sent:
        raise UsageError("There is no destination. Put Apprise URLs in FAIRGATE_ALERT_URLS.")
    text = "\n".join(
        f"URL {place} ({name}): " + ("delivered" if ok else "FAILED. Check it, and that its receiver is up.")
        for place, (name, ok) in enumerate(sent.items(), start=1)
    )
    finish(
        {"delivered": sent},
        lambda: text,
        as_json=as_json,
        code=ExitCode.DONE if all(sent.values()) else ExitCode.UNEXPECTED,
    )
