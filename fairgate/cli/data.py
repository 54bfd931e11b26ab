"""Commands that take audits in, and take them out again."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from fairgate.cli.common import Account, Files, Json, Reason, finish, open_programme
from fairgate.core.errors import ExitCode, UsageError

if TYPE_CHECKING:
    from fairgate.api.results import Batches

commands = typer.Typer()

Replace = Annotated[bool, typer.Option("--replace", help="Supersede stored rows that have the same id.")]
Ids = Annotated[list[str] | None, typer.Option("--id", help="A case's id. May be repeated.")]
People = Annotated[
    list[str] | None, typer.Option("--person", help="All of a person's cases. May be repeated.")
]
IdFile = Annotated[
    Path | None, typer.Option("--ids", exists=True, dir_okay=False, help="A file with one id to a line.")
]


def batches_json(batches: "Batches") -> dict[str, Any]:
    return {"batches": [batch.model_dump(mode="json") for batch in batches]}


def finish_batches(context: typer.Context, batches: "Batches", *, as_json: bool) -> NoReturn:
    if batches.refused and as_json:
        typer.echo(str(batches.refused), err=True)
    code = ExitCode.DATA_REFUSED if batches.refused else ExitCode.DONE
    finish(context, batches_json(batches), batches, as_json=as_json, code=code)


@commands.command(rich_help_panel="Audits")
def validate(context: typer.Context, files: Files, replace: Replace = False, as_json: Json = False) -> None:
    """Check audit files and store nothing."""
    finish_batches(context, open_programme(context).validate(files, replace=replace), as_json=as_json)


@commands.command(rich_help_panel="Audits")
def ingest(context: typer.Context, files: Files, replace: Replace = False, as_json: Json = False) -> None:
    """Validate audit files, store them, and test the champion on them."""
    finish_batches(context, open_programme(context).ingest(files, replace=replace), as_json=as_json)


@commands.command(rich_help_panel="Audits")
def withdraw(
    context: typer.Context,
    reason: Reason,
    batch: Annotated[int | None, typer.Argument(help="A batch's number, as `status` lists it.")] = None,
    number: Annotated[
        int | None, typer.Option("--list", metavar="N", help="Take this worklist back instead.")
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="With --list: write the cases to drop, as .csv or .xlsx."),
    ] = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Stop using a batch of audits, or take a worklist back. Both stay on the record."""
    programme = open_programme(context, account)
    if number is not None and batch is None:
        finish(context, programme.withdraw(list=number, reason=reason, out=out), as_json=as_json)
    if batch is None or number is not None or out:
        raise UsageError("Give either a batch's number, or --list N with or without --out FILE.")
    service = programme.withdraw(batch, reason=reason)
    facts = {"withdrawn": batch, "champion": service.champion, "suspended": service.suspended}
    finish(context, facts, f"Batch {batch} is withdrawn.", as_json=as_json)


@commands.command("close-year", rich_help_panel="Audits")
def close_year(
    context: typer.Context,
    year: int,
    reason: Reason = "Closed by hand.",
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Declare a year's audits complete, so that unattended retraining may use it."""
    finish(context, open_programme(context, account).close_year(year, reason=reason), as_json=as_json)


def _listed_ids(ids: list[str] | None, path: Path | None) -> list[str]:
    try:
        return [*(ids or []), *(path.read_text(encoding="utf-8-sig").splitlines() if path else [])]
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as that, with one id to a line.") from None


@commands.command(rich_help_panel="Audits")
def purge(
    context: typer.Context,
    reason: Reason,
    before: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Cases from before this day.")
    ] = None,
    ids: Ids = None,
    id_file: IdFile = None,
    people: People = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and erase nothing.")] = False,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Erase rows, quarantined values and scores, by age, id or person."""
    erasure = open_programme(context, account).purge(
        reason=reason,
        before=before.date() if before else None,
        ids=_listed_ids(ids, id_file),
        people=people or (),
        dry_run=dry_run,
    )
    finish(context, erasure, as_json=as_json)


@commands.command(rich_help_panel="Audits")
def readmit(
    context: typer.Context,
    reason: Reason,
    since: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Move the age limit back to this day.")
    ] = None,
    ids: Ids = None,
    id_file: IdFile = None,
    people: People = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Let later files bring in cases that a purge erased."""
    open_programme(context, account).readmit(
        reason=reason,
        since=since.date() if since else None,
        ids=_listed_ids(ids, id_file),
        people=people or (),
    )
    text = "Those cases are no longer left out. Send their files again to store them."
    finish(context, {"readmitted": True}, text, as_json=as_json)


@commands.command(rich_help_panel="Audits")
def hold(
    context: typer.Context,
    reason: Reason,
    ids: Ids = None,
    id_file: IdFile = None,
    people: People = None,
    years: Annotated[list[int] | None, typer.Option("--year", help="A whole year. May be repeated.")] = None,
    release: Annotated[int | None, typer.Option(help="Lift the hold with this number instead.")] = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Place a legal hold, which keeps cases from being purged."""
    programme = open_programme(context, account)
    if release is not None:
        programme.release_hold(release, reason=reason)
        finish(context, {"released": release}, f"Hold {release} is lifted.", as_json=as_json)
    placed = programme.hold(
        reason=reason, ids=_listed_ids(ids, id_file), people=people or (), years=years or ()
    )
    finish(context, placed, as_json=as_json)
