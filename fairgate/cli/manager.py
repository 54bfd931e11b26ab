"""The commands of the investigators' manager: send flags out, and take their results in."""

from typing import Annotated

import typer

from fairgate.cli.common import Account, File, Json, Reason, finish, open_programme
from fairgate.core.errors import ExitCode, UsageError

commands = typer.Typer()

PANEL = "For the investigators' manager"


@commands.command(rich_help_panel=PANEL)
def score(
    context: typer.Context,
    file: File,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write every case's score, as .csv or .parquet.")
    ] = None,
    worklist: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Send the ranked flags to investigators, as .csv, .xlsx, .parquet or sql:TABLE.",
        ),
    ] = None,
    control: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Mark this share of cases, at random, as a control sample to audit."),
    ] = None,
    control_list: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the control sample without flags or scores.")
    ] = None,
    reasons: Annotated[bool, typer.Option(help="Give each flag its three main reasons.")] = True,
    release: Annotated[
        bool, typer.Option("--release", help="Score a held file anyway. Needs --reason.")
    ] = False,
    reason: Annotated[
        str | None, typer.Option("--reason", help="Why the file is released, for the record.")
    ] = None,
    trial: Annotated[
        bool, typer.Option("--trial", help="Only count the flags. Nothing is sent or kept.")
    ] = False,
    version: Annotated[
        int | None, typer.Option(help="With --trial: a version to compare with the champion.")
    ] = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Flag cases with the champion, and write a worklist.

    Give --worklist, --out or both. A file that looks broken is held until a reviewer releases it.
    """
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


@commands.command(rich_help_panel=PANEL)
def findings(
    context: typer.Context,
    file: File,
    sample: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The number of the follow-up sample. Leave it out for investigators' findings.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Take in the results of investigations or of a sample.

    The file holds ids and outcomes. The model is then tested again on all the evidence.
    """
    programme = open_programme(context)
    result = programme.findings(file, sample=sample)
    code = ExitCode.DONE
    if result.verdict == "fail":
        code = ExitCode.FAILED
    elif result.version and programme.decision(result.version).standing == "pending":
        code = ExitCode.NEEDS_REVIEW
    finish(context, result, as_json=as_json, code=code)


@commands.command(rich_help_panel=PANEL)
def explain(
    context: typer.Context,
    case: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="A case's id. Join the parts of a compound id with |."),
    ] = None,
    person: Annotated[str | None, typer.Option(help="Show all of this person's cases instead.")] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write a printable notice for the claimant, as .html.")
    ] = None,
    period: Annotated[
        str | None,
        typer.Option(help="The period of the notice's flag, such as 2024-01. By default, the latest."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show why a case was flagged, or write a notice."""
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


@commands.command(rich_help_panel=PANEL)
def withdraw(
    context: typer.Context,
    reason: Reason,
    batch: Annotated[
        int | None, typer.Argument(help="The number of a batch of audits, as `status` lists it.")
    ] = None,
    number: Annotated[
        int | None, typer.Option("--list", metavar="N", help="The number of a worklist to take back.")
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="With --list: write the cases to drop, as .csv or .xlsx."),
    ] = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Take back a worklist, or stop using a batch of audits.

    What is withdrawn stays on the record.
    """
    programme = open_programme(context, account)
    if number is not None and batch is None:
        finish(context, programme.withdraw(list=number, reason=reason, out=out), as_json=as_json)
    if batch is None or number is not None or out:
        raise UsageError("Give either a batch's number, or --list N with or without --out FILE.")
    service = programme.withdraw(batch, reason=reason)
    facts = {"withdrawn": batch, "champion": service.champion, "suspended": service.suspended}
    finish(context, facts, f"Batch {batch} is withdrawn.", as_json=as_json)
