"""Commands that show and check the record."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from fairgate.cli.common import Json, Version, finish, open_workspace
from fairgate.core.errors import ExitCode

commands = typer.Typer()

_LATEST = 10


@commands.command(rich_help_panel="The record")
def status(context: typer.Context, as_json: Json = False) -> None:
    """Show the champion, what awaits review, and what each open year lacks."""
    from fairgate.ops.status import status as current

    facts = current(open_workspace(context))
    finish(facts, lambda: "\n".join(_describe_status(facts)), as_json=as_json)


def _describe_status(facts: dict[str, Any]) -> Iterator[str]:
    condition = (
        "SUSPENDED"
        if facts["suspended"]
        else f"{'until' if facts['serving'] else 'ENDED on'} {facts['ends']}"
    )
    yield f"{facts['name']}: " + (
        f"the champion is version {facts['champion']} ({condition})" if facts["champion"] else "no champion"
    )
    if suspension := facts["suspension"]:
        yield f"Suspended by {suspension['by']}: {suspension['reason']}"
    if facts["pending"]:
        yield f"Awaiting a signature: version {', '.join(map(str, facts['pending']))}"
    if facts["open_alerts"] or facts["undelivered_alerts"]:
        yield (
            f"Alerts: {facts['open_alerts']} open, {facts['undelivered_alerts']} not yet delivered. "
            "See `fairgate alerts`."
        )
    yield from facts["problems"]
    for each in facts["versions"][-_LATEST:]:
        yield (
            f"Version {each['version']}: {each['verdict']} on {each['test_year']}, {each['standing']}. "
            f"{each['report']}"
        )
    for each in facts["years"]:
        standing = "closed" if each["closed"] else "; ".join(each["lacks"]) or "complete, not closed"
        yield f"Year {each['year']}: {each['rows']:,} audits, {each['pending']:,} pending; {standing}"
    if not all(each["closed"] for each in facts["years"]):
        yield "Unattended retraining waits for a closed year: see `fairgate close-year`."
    for each in facts["batches"][-_LATEST:]:
        yield (
            f"Batch {each['batch']}: {each['file']}, {each['rows']:,} rows, "
            f"{each['quarantined']:,} quarantined"
        )
    if max(len(facts["batches"]), len(facts["versions"])) > _LATEST:
        yield "Earlier ones are listed with --json."
    for each in facts["holds"]:
        held = [*map(str, each["years"]), *[f"cases by id: {each['cases']:,}"] * bool(each["cases"])]
        yield f"Hold {each['hold']} ({', '.join(held)}): {each['reason']}"


@commands.command(rich_help_panel="The record")
def verify(
    context: typer.Context,
    replay: Annotated[
        int | None, typer.Option(metavar="VERSION", help="Also recompute this verdict from the rows.")
    ] = None,
    head: Annotated[
        str | None, typer.Option(help="A ledger head that you wrote down, as a report prints it.")
    ] = None,
    pack: Annotated[
        Path | None, typer.Option(help="Check an evidence pack instead. Needs no workspace.")
    ] = None,
    repair: Annotated[bool, typer.Option("--repair", help="First set MLflow by the ledger.")] = False,
    as_json: Json = False,
) -> None:
    """Check the ledger, the files that it names, and MLflow's alias."""
    from fairgate.record.export import verify_pack
    from fairgate.record.verify import verify as verify_workspace

    result = (
        verify_pack(pack)
        if pack
        else verify_workspace(open_workspace(context), replay_version=replay, head=head, repair=repair)
    )
    lines = [
        *result.problems,
        *result.notes,
        "The record is BROKEN." if result.problems else f"The record holds. Head: {result.head}",
    ]
    code = ExitCode.FAILED if result.problems else ExitCode.DONE
    finish({"ok": not result.problems, **vars(result)}, lambda: "\n".join(lines), as_json=as_json, code=code)


def _write(path: Path, content: bytes, key: str, as_json: bool) -> None:
    from fairgate.storage.files import write_whole

    write_whole(path.resolve(), content)
    finish({key: str(path.resolve())}, lambda: f"Wrote {path}", as_json=as_json)


@commands.command(rich_help_panel="The record")
def export(
    context: typer.Context,
    version: Version,
    out: Annotated[Path | None, typer.Option(help="By default, evidence-vVERSION.zip.")] = None,
    as_json: Json = False,
) -> None:
    """Write an evidence pack for an outside auditor, without claimants' rows."""
    from fairgate.record.export import evidence_pack

    _write(
        out or Path(f"evidence-v{version}.zip"),
        evidence_pack(open_workspace(context), version),
        "pack",
        as_json,
    )


@commands.command(rich_help_panel="The record")
def report(
    context: typer.Context,
    version: Version,
    out: Annotated[Path | None, typer.Option(help="An .html page, or an .xlsx of the checks.")] = None,
    public: Annotated[bool, typer.Option("--public", help="Hide small counts, for publication.")] = False,
    as_json: Json = False,
) -> None:
    """Write a copy of a version's report, or its checks as a spreadsheet."""
    from fairgate.record.export import report_copy

    path = out or Path(f"report-v{version}{'-public' * public}.html")
    _write(
        path,
        report_copy(open_workspace(context), version, path.suffix.lower(), public=public),
        "report",
        as_json,
    )
