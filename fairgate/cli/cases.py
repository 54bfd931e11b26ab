"""Commands for unaudited cases."""

from typing import Annotated

import typer

from fairgate.cli.common import Account, File, Json, finish, open_programme
from fairgate.core.errors import ExitCode, UsageError

commands = typer.Typer()


@commands.command(rich_help_panel="In service")
def score(
    context: typer.Context,
    file: File,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write every row's score: .csv or .parquet.")
    ] = None,
    worklist: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Send the flagged cases, ranked: .csv, .xlsx, .parquet or sql:TABLE."
        ),
    ] = None,
    control: Annotated[
        float | None, typer.Option(min=0, max=1, help="Share to mark as a random control sample.")
    ] = None,
    control_list: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the control sample without flags or scores.")
    ] = None,
    reasons: Annotated[bool, typer.Option(help="Give each flag its three main reasons.")] = True,
    release: Annotated[
        bool, typer.Option("--release", help="Let a held file through, on the record. Needs --reason.")
    ] = False,
    reason: Annotated[str | None, typer.Option("--reason", help="Why it is released.")] = None,
    trial: Annotated[bool, typer.Option("--trial", help="Only count flags. Send and keep nothing.")] = False,
    version: Annotated[
        int | None, typer.Option(help="With --trial: a version to run beside the champion.")
    ] = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Apply the champion to unaudited cases. A file that looks broken is held."""
    if trial and (out or worklist or control_list or control or release or reason):
        raise UsageError(
            "A trial gives counts, and no case's flag. Use --trial with only --version and --json."
        )
    if trial:
        finish(context, open_programme(context, account).trial(file, version=version), as_json=as_json)
    if version is not None:
        raise UsageError("Only the champion scores cases. To count another version's flags, add --trial.")
    if not (out or worklist or control_list or release):
        raise UsageError("Say what to write, with --out FILE or --worklist FILE.")
    programme = open_programme(context, account)
    if not (out or worklist or control_list):
        finish(context, programme.release_file(file, reason=reason or ""), as_json=as_json)
    result = programme.score(
        file,
        out=out,
        worklist=worklist,
        control_list=control_list,
        reasons=reasons,
        control=control,
        release=release,
        reason=reason,
    )
    finish(context, result, as_json=as_json)


@commands.command(rich_help_panel="In service")
def explain(
    context: typer.Context,
    case: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The parts of an id are joined by |.")
    ] = None,
    person: Annotated[
        str | None, typer.Option(help="All of this person's cases, in place of one id.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write a printable notice for the claimant: .html.")
    ] = None,
    period: Annotated[
        str | None, typer.Option(help="Which flag the notice is for, as in 2024-01. By default the latest.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say why a case or a person was flagged, and what became of each flag."""
    if period and not out:
        raise UsageError("--period chooses the flag for a notice. Add --out FILE.")
    programme = open_programme(context)
    found = programme.explain(case, person=person)
    if not found:
        raise UsageError("No score is kept for that id. It was never scored, or has been purged.")
    scores = [
        {"scored_at": each.scored_at.isoformat(timespec="seconds"), "file": each.file}
        | {"period": each.period, "list": each.list, "flag_state": each.state}
        | each.columns
        for each in found
    ]
    lines = list(map(str, found))
    notice = programme.notice(case, person=person, out=out, period=period) if out else None
    if notice:
        lines.append(f"Notice: {notice}")
    finish(context, {"scores": scores, "notice": notice}, "\n".join(lines), as_json=as_json)


@commands.command(rich_help_panel="In service")
def monitor(
    context: typer.Context,
    file: File,
    reference: Annotated[
        str | None, typer.Option(metavar="FILE", help="Test drift alone, against this file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Look for drift, disparity and a fall in recall in a window of cases."""
    result = open_programme(context).monitor(file, reference=reference)
    finish(context, result, as_json=as_json, code=ExitCode.FAILED if result.alerts else ExitCode.DONE)
