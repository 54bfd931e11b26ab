"""Commands that take audits in, and take them out again."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairgate.cli.common import Account, Files, Json, Reason, finish, open_workspace, signer
from fairgate.core.errors import ExitCode, UsageError
from fairgate.ops.engine import prefect_engine

if TYPE_CHECKING:
    from fairgate.intake.results import BatchResult

commands = typer.Typer()

_ROW_KINDS = {
    "rows": "audits, with repeats and earlier versions",
    "quarantine": "quarantine files",
    "caseloads": "caseloads",
    "scores": "kept scores",
}

Replace = Annotated[bool, typer.Option("--replace", help="Supersede stored rows that have the same id.")]
Ids = Annotated[list[str] | None, typer.Option("--id", help="A case's id. May be repeated.")]
IdFile = Annotated[
    Path | None, typer.Option("--ids", exists=True, dir_okay=False, help="A file with one id to a line.")
]


def describe_batches(batches: Sequence["BatchResult"], *, stored: bool = True) -> str:
    lines = []
    for batch in batches:
        counts = {
            "rows stored" if stored else "rows are sound": batch.rows,
            "quarantined": batch.quarantined,
            "stored before": batch.repeated,
            "replace earlier rows": batch.replaced,
            "pending": batch.pending,
            "not random": batch.not_random,
        }
        details = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
        number = f" (batch {batch.batch})" if batch.batch else ""
        source = f" (source {batch.source})" if batch.source else ""
        lines.append(f"{batch.file}{source}: {batch.status}{number}{'; ' * bool(details)}{details}")
        places = [f"Quarantine: {batch.quarantine_file}"] * bool(batch.quarantine_file)
        places += [f"Report: {batch.report}"] * bool(batch.report)
        lines += [f"  {line}" for line in (*batch.problems, *batch.notes, *places)]
    return "\n".join(lines)


def finish_batches(batches: Sequence["BatchResult"], *, as_json: bool, stored: bool = True) -> None:
    refused = [batch for batch in batches if batch.status == "refused"]
    if refused and as_json:
        typer.echo(describe_batches(refused), err=True)
    finish(
        {"batches": [batch.model_dump(mode="json") for batch in batches]},
        lambda: describe_batches(batches, stored=stored),
        as_json=as_json,
        code=ExitCode.DATA_REFUSED if refused else ExitCode.DONE,
    )


@commands.command(rich_help_panel="Audits")
def validate(context: typer.Context, files: Files, replace: Replace = False, as_json: Json = False) -> None:
    """Check audit files and store nothing."""
    from fairgate.audits.ingest import ingest_file
    from fairgate.intake.sources import list_sources

    workspace = open_workspace(context)
    batches = [ingest_file(workspace, source, replace=replace, store=False) for source in list_sources(files)]
    finish_batches(batches, as_json=as_json, stored=False)


@commands.command(rich_help_panel="Audits")
def ingest(context: typer.Context, files: Files, replace: Replace = False, as_json: Json = False) -> None:
    """Validate audit files and store them."""
    from fairgate.intake.sources import list_sources

    workspace, sources = open_workspace(context), list_sources(files)
    with prefect_engine(workspace):
        from fairgate.flows.ingest import ingest as ingest_flow

        batches = ingest_flow(str(workspace.root), sources, replace)
    finish_batches(batches, as_json=as_json)


@commands.command(rich_help_panel="Audits")
def withdraw(
    context: typer.Context,
    batch: Annotated[int, typer.Argument(help="A batch's number, as `status` lists it.")],
    reason: Reason,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Stop using a batch. Earlier decisions still point at its rows."""
    from fairgate.ops.due import follow_up
    from fairgate.ops.publish import catch_up
    from fairgate.promotion.retest import withdraw as withdraw_batch

    workspace = open_workspace(context)
    withdraw_batch(workspace, batch, reason=reason, actor=signer(workspace, account))
    follow_up(workspace)
    catch_up(workspace)
    state = workspace.state()
    result = {"withdrawn": batch, "champion": state.champion, "suspended": state.suspended}
    finish(
        result,
        lambda: f"Batch {batch} is withdrawn." + " The champion is suspended." * state.suspended,
        as_json=as_json,
    )


@commands.command("close-year", rich_help_panel="Audits")
def close_year(
    context: typer.Context,
    year: int,
    reason: Reason = "Closed by hand.",
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Declare a year's audits complete, so that unattended retraining may use it."""
    from fairgate.audits import years

    workspace = open_workspace(context)
    lacked = years.close_year(workspace, year, reason=reason, actor=signer(workspace, account))
    warning = f" Note: {'; '.join(lacked)}." if lacked else ""
    finish({"closed": year, "lacks": lacked}, lambda: f"{year} is closed.{warning}", as_json=as_json)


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
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and erase nothing.")] = False,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Erase rows, quarantined values and scores, by age or by id."""
    from fairgate.audits import retention

    workspace = open_workspace(context)
    done = retention.purge(
        workspace,
        before=before.date() if before else None,
        ids=_listed_ids(ids, id_file),
        reason=reason,
        actor=signer(workspace, account),
        dry_run=dry_run,
    )
    lines = [
        f"Rows {'that would be ' * dry_run}erased: {done.erased:,}",
        *(f"  {count:,} of {_ROW_KINDS[folder]}" for folder, count in done.erased_from.items()),
        f"Rows kept under a hold: {done.kept_under_hold:,}",
        *["No stored row matches. Check the id or the date."] * (not done.erased + done.kept_under_hold),
    ]
    facts = done.model_dump(include={"erased", "erased_from", "kept_under_hold"})
    finish(facts, lambda: "\n".join(lines), as_json=as_json)


@commands.command(rich_help_panel="Audits")
def hold(
    context: typer.Context,
    reason: Reason,
    ids: Ids = None,
    id_file: IdFile = None,
    years: Annotated[list[int] | None, typer.Option("--year", help="A whole year. May be repeated.")] = None,
    release: Annotated[int | None, typer.Option(help="Lift the hold with this number instead.")] = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Place a legal hold, which keeps cases from being purged."""
    from fairgate.audits import retention

    workspace = open_workspace(context)
    actor = signer(workspace, account)
    if release is not None:
        retention.release_hold(workspace, release, reason=reason, actor=actor)
        finish({"released": release}, lambda: f"Hold {release} is lifted.", as_json=as_json)
    number = retention.place_hold(
        workspace, ids=_listed_ids(ids, id_file), years=years or [], reason=reason, actor=actor
    )
    rows = retention.rows_held(workspace, number)
    covers = (
        f"Stored rows that it covers: {rows:,}."
        if rows
        else "It covers no stored row yet: check the id or year."
    )
    finish({"hold": number, "rows": rows}, lambda: f"Hold {number} is in force. {covers}", as_json=as_json)
