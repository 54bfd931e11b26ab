"""The compliance officer's commands: sign for models, give evidence, erase records and handle alerts."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from fairgate.cli.common import Account, Json, Reason, Version, finish, open_programme
from fairgate.core.errors import ExitCode, UsageError

commands = typer.Typer()
alerts = typer.Typer()

PANEL = "For the compliance officer"

Ids = Annotated[list[str] | None, typer.Option("--id", help="A case's id. May be repeated.")]

People = Annotated[
    list[str] | None, typer.Option("--person", help="A person's id, for all their cases. May be repeated.")
]

AlertNumber = Annotated[int, typer.Argument(metavar="NUMBER", help="As `fairgate alerts` lists it.")]
IdFile = Annotated[
    Path | None,
    typer.Option("--ids", exists=True, dir_okay=False, help="A text file with one case id on each line."),
]


@commands.command(rich_help_panel=PANEL)
def status(context: typer.Context, as_json: Json = False) -> None:
    """Show which model is in service, and what awaits review."""
    finish(context, open_programme(context).status(), as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def report(
    context: typer.Context,
    version: Version,
    out: Annotated[
        Path | None, typer.Option(help="An .html or .xlsx file. By default, report-vVERSION.html.")
    ] = None,
    public: Annotated[bool, typer.Option("--public", help="Hide small counts, for publication.")] = False,
    as_json: Json = False,
) -> None:
    """Save a version's report as a page or a spreadsheet."""
    from fairgate.api.standalone import save

    path = out or Path(f"report-v{version}-public.html" if public else f"report-v{version}.html")
    programme = open_programme(context)
    formats = {".html": programme.record.report, ".xlsx": programme.record.workbook}
    if path.suffix.lower() not in formats:
        raise UsageError("--out must end in .html or .xlsx.")
    written = save(programme, path, formats[path.suffix.lower()](version, public=public))
    finish(context, {"report": str(written)}, f"Wrote {path}", as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def sample(
    context: typer.Context,
    version: Version,
    caseload: Annotated[
        str, typer.Argument(metavar="CASELOAD", help="A file of unaudited cases, with ids and groups.")
    ],
    audits: Annotated[
        int | None, typer.Option(metavar="N", help="How many cases to draw. Leave it out to compare sizes.")
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write the auditors' sheet, as .csv, .xlsx or .parquet."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Draw a follow-up sample to settle an open fairness check.

    Most of its cases are ones that the version would flag. The auditors' sheet does not show which.
    """
    finish(
        context, open_programme(context).sample(version, caseload, audits=audits, out=out), as_json=as_json
    )


@commands.command(rich_help_panel=PANEL)
def approve(
    context: typer.Context,
    version: Version,
    reason: Reason,
    report_hash: Annotated[
        str | None, typer.Option(help="Refuse unless the report has this SHA-256.")
    ] = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Sign for a version, and put it into service.

    Your signature accepts every open point in its report.
    """
    signing = open_programme(context, account).approve(version, reason=reason, report_hash=report_hash)
    finish(context, signing, as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def reject(
    context: typer.Context, version: Version, reason: Reason, account: Account = None, as_json: Json = False
) -> None:
    """Turn a version down for good."""
    service = open_programme(context, account).reject(version, reason=reason)
    finish(context, service, f"Version {version} is rejected.\n{service}", as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def suspend(context: typer.Context, reason: Reason, account: Account = None, as_json: Json = False) -> None:
    """Stop all scoring until a reviewer resumes it."""
    finish(context, open_programme(context, account).suspend(reason=reason), as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def resume(
    context: typer.Context,
    reason: Reason,
    suspensions: Annotated[
        list[int] | None,
        typer.Option(
            "--suspension", help="Lift only this suspension, as `status` numbers it. May be repeated."
        ),
    ] = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Lift suspensions, so that scoring starts again."""
    signing = open_programme(context, account).resume(reason=reason, suspensions=suspensions or None)
    finish(context, signing, as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def rollback(context: typer.Context, reason: Reason, account: Account = None, as_json: Json = False) -> None:
    """Retire the champion, and restore the one before it.

    The earlier model is first tested on the audits that have been stored since.
    """
    finish(context, open_programme(context, account).rollback(reason=reason), as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def export(
    context: typer.Context,
    version: Version,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The file to write. By default, evidence-vVERSION.zip or assessment-vVERSION.docx."
        ),
    ] = None,
    assessment: Annotated[
        bool, typer.Option("--assessment", help="Draft an assessment for a regulator instead.")
    ] = False,
    framework: Annotated[
        Literal["eu", "us"] | None,
        typer.Option(help="The draft's headings: eu (the AI Act, and the default) or us (OMB M-25-21)."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write an evidence pack, or a draft for a regulator.

    Neither holds any claimant's row.
    """
    from fairgate.api.standalone import save

    programme = open_programme(context)
    if assessment:
        path = out or Path(f"assessment-v{version}.docx")
        if path.suffix.lower() != ".docx":
            raise UsageError("With --assessment, --out must end in .docx.")
        if path.exists():
            raise UsageError(f"{path} exists, and may have been edited. Move it, or give another --out.")
        draft = programme.record.assessment(version, framework=framework or "eu")
        facts = {"assessment": str(save(programme, path, draft))}
    elif framework:
        raise UsageError("--framework goes with --assessment.")
    else:
        path = out or Path(f"evidence-v{version}.zip")
        facts = {"pack": str(save(programme, path, programme.record.evidence_pack(version)))}
    finish(context, facts, f"Wrote {path}", as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def verify(
    context: typer.Context,
    replay: Annotated[
        int | None,
        typer.Option(metavar="VERSION", help="Also recompute this version's verdict from the audits."),
    ] = None,
    head: Annotated[
        str | None, typer.Option(help="Also check the ledger against this head, copied from a report.")
    ] = None,
    pack: Annotated[
        Path | None, typer.Option(help="Check an evidence pack instead. Needs no workspace.")
    ] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="First rebuild MLflow's entries and the index of scores.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check that the record has not been altered.

    This covers the ledger, the files that it names, and the champion's alias in MLflow.
    """
    from fairgate.api.standalone import verify_pack

    if pack:
        result = verify_pack(pack)
    else:
        result = open_programme(context).verify(replay=replay, head=head, repair=repair)
    code = ExitCode.DONE if result.ok else ExitCode.FAILED
    finish(context, {"ok": result.ok, **vars(result)}, result, as_json=as_json, code=code)


@commands.command(rich_help_panel=PANEL)
def purge(
    context: typer.Context,
    reason: Reason,
    before: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Erase the cases from before this day.")
    ] = None,
    ids: Ids = None,
    id_file: IdFile = None,
    people: People = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would be erased.")] = False,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Erase claimants' data by age, case or person."""
    erasure = open_programme(context, account).purge(
        reason=reason,
        before=before.date() if before else None,
        ids=_listed_ids(ids, id_file),
        people=people or (),
        dry_run=dry_run,
    )
    finish(context, erasure, as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def readmit(
    context: typer.Context,
    reason: Reason,
    since: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Accept cases from this day on again.")
    ] = None,
    ids: Ids = None,
    id_file: IdFile = None,
    people: People = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Let erased cases be ingested and scored again."""
    open_programme(context, account).readmit(
        reason=reason,
        since=since.date() if since else None,
        ids=_listed_ids(ids, id_file),
        people=people or (),
    )
    text = "Those cases are no longer left out. Send their files again to store them."
    finish(context, {"readmitted": True}, text, as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def hold(
    context: typer.Context,
    reason: Reason,
    ids: Ids = None,
    id_file: IdFile = None,
    people: People = None,
    years: Annotated[
        list[int] | None, typer.Option("--year", help="Hold every case of this year. May be repeated.")
    ] = None,
    release: Annotated[int | None, typer.Option(help="Lift the hold with this number instead.")] = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Place or lift a legal hold, which blocks erasure."""
    programme = open_programme(context, account)
    if release is not None:
        programme.release_hold(release, reason=reason)
        finish(context, {"released": release}, f"Hold {release} is lifted.", as_json=as_json)
    placed = programme.hold(
        reason=reason, ids=_listed_ids(ids, id_file), people=people or (), years=years or ()
    )
    finish(context, placed, as_json=as_json)


def _listed_ids(ids: list[str] | None, path: Path | None) -> list[str]:
    """Return the ids from --id, followed by those in the --ids file."""
    try:
        return [*(ids or []), *(path.read_text(encoding="utf-8-sig").splitlines() if path else [])]
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as that, with one id to a line.") from None


commands.add_typer(alerts, name="alerts", rich_help_panel=PANEL)


@alerts.callback(invoke_without_command=True)
def list_alerts(
    context: typer.Context,
    everything: Annotated[
        bool, typer.Option("--all", help="Also list the alerts that are no longer open.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List, acknowledge, close or send alerts."""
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
def ack(context: typer.Context, number: AlertNumber, account: Account = None, as_json: Json = False) -> None:
    """Record that you are dealing with an alert."""
    open_programme(context, account).alerts.acknowledge(number)
    finish(context, {"acknowledged": number}, f"Alert {number} is acknowledged.", as_json=as_json)


@alerts.command()
def close(
    context: typer.Context,
    number: AlertNumber,
    reason: Reason,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Close an alert whose cause is gone."""
    open_programme(context, account).alerts.close(number, reason=reason)
    finish(context, {"closed": number}, f"Alert {number} is closed.", as_json=as_json)


@alerts.command()
def send(context: typer.Context, as_json: Json = False) -> None:
    """Raise any alerts that are due, and deliver all that wait."""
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
def send_test(context: typer.Context, as_json: Json = False) -> None:
    """Send a test message to each destination."""
    sent = open_programme(context).alerts.test()
    text = "\n".join(
        f"URL {place} ({name}): " + ("delivered" if ok else "FAILED. Check it, and that its receiver is up.")
        for place, (name, ok) in enumerate(sent.items(), start=1)
    )
    code = ExitCode.DONE if all(sent.values()) else ExitCode.UNEXPECTED
    finish(context, {"delivered": sent}, text, as_json=as_json, code=code)
