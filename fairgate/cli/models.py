"""Commands that train or submit a candidate, and settle which model serves."""

from typing import TYPE_CHECKING, Annotated

import typer

from fairgate.cli.common import Account, Files, Json, Reason, Version, finish, open_programme
from fairgate.cli.data import Replace, batches_json, finish_batches
from fairgate.core.errors import ExitCode

if TYPE_CHECKING:
    from fairgate.api.decision import DecisionResult

commands = typer.Typer()

Year = Annotated[int | None, typer.Option(help="The test year. By default, the latest complete one.")]
Caseload = Annotated[str | None, typer.Option(metavar="FILE", help="Unaudited cases to set the cut-offs on.")]
Mitigate = Annotated[bool, typer.Option("--mitigate", help="Search for a less discriminatory candidate.")]
NoPromote = Annotated[
    bool, typer.Option("--no-promote", help="Leave even a passing candidate waiting for a signature.")
]


def _exit_code(decision: "DecisionResult") -> ExitCode:
    if decision.standing == "pending":
        return ExitCode.NEEDS_REVIEW
    return ExitCode.DONE if decision.promoted else ExitCode.FAILED


@commands.command(rich_help_panel="Models")
def run(
    context: typer.Context,
    files: Files,
    year: Year = None,
    caseload: Caseload = None,
    mitigate: Mitigate = False,
    no_promote: NoPromote = False,
    replace: Replace = False,
    as_json: Json = False,
) -> None:
    """The main job: ingest, then retrain."""
    programme = open_programme(context)
    batches = programme.ingest(files, replace=replace)
    if batches.refused:
        finish_batches(context, batches, as_json=as_json)
    typer.echo(str(batches), err=as_json)
    decision = programme.retrain(year=year, caseload=caseload, mitigate=mitigate, promote=not no_promote)
    facts = decision.model_dump(mode="json") | batches_json(batches)
    finish(context, facts, decision, as_json=as_json, code=_exit_code(decision))


@commands.command(rich_help_panel="Models")
def retrain(
    context: typer.Context,
    year: Year = None,
    caseload: Caseload = None,
    mitigate: Mitigate = False,
    no_promote: NoPromote = False,
    as_json: Json = False,
) -> None:
    """Train a candidate on the stored audits, gate it, register it and report."""
    decision = open_programme(context).retrain(
        year=year, caseload=caseload, mitigate=mitigate, promote=not no_promote
    )
    finish(context, decision, as_json=as_json, code=_exit_code(decision))


@commands.command(rich_help_panel="Models")
def submit(
    context: typer.Context,
    score: Annotated[str | None, typer.Option(metavar="COLUMN", help="A column of outside scores.")] = None,
    rules: Annotated[str | None, typer.Option(metavar="FILE", help="A YAML list of rules.")] = None,
    model: Annotated[
        str | None, typer.Option(metavar="FILE", help="A fitted scikit-learn classifier, saved by skops.")
    ] = None,
    class_: Annotated[
        str | None, typer.Option("--class", metavar="CLASS", help="The error class that the scores are for.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Flag scores at or above this. By default, fill the capacity.")
    ] = None,
    year: Year = None,
    caseload: Caseload = None,
    as_json: Json = False,
) -> None:
    """Gate a model that you already have, register it and report. It always needs a signature."""
    decision = open_programme(context).submit(
        score=score,
        rules=rules,
        model=model,
        class_=class_,
        threshold=threshold,
        year=year,
        caseload=caseload,
    )
    finish(context, decision, as_json=as_json, code=_exit_code(decision))


@commands.command(rich_help_panel="Models")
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
    """Sign for a candidate, accepting the open points in its report, and promote it."""
    signing = open_programme(context, account).approve(version, reason=reason, report_hash=report_hash)
    finish(context, signing, as_json=as_json)


@commands.command(rich_help_panel="Models")
def reject(
    context: typer.Context, version: Version, reason: Reason, account: Account = None, as_json: Json = False
) -> None:
    """Turn a candidate down."""
    service = open_programme(context, account).reject(version, reason=reason)
    finish(context, service, f"Version {version} is rejected.\n{service}", as_json=as_json)


@commands.command(rich_help_panel="Models")
def rollback(context: typer.Context, reason: Reason, account: Account = None, as_json: Json = False) -> None:
    """Restore the previous champion, once it has met the audits stored since."""
    finish(context, open_programme(context, account).rollback(reason=reason), as_json=as_json)


@commands.command(rich_help_panel="Models")
def suspend(context: typer.Context, reason: Reason, account: Account = None, as_json: Json = False) -> None:
    """Stop scoring at once, by any version, until a reviewer resumes."""
    finish(context, open_programme(context, account).suspend(reason=reason), as_json=as_json)


@commands.command(rich_help_panel="Models")
def resume(
    context: typer.Context,
    reason: Reason,
    suspensions: Annotated[
        list[int] | None,
        typer.Option("--suspension", help="Lift only this one, as `status` numbers it. May be repeated."),
    ] = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Lift the suspensions."""
    signing = open_programme(context, account).resume(reason=reason, suspensions=suspensions or None)
    finish(context, signing, as_json=as_json)


@commands.command(rich_help_panel="Models")
def retest(context: typer.Context, as_json: Json = False) -> None:
    """Test the champion and the waiting versions on any stored audits that they have yet to meet."""
    service = open_programme(context).retest()
    finish(context, service, as_json=as_json, code=ExitCode.FAILED if service.untested else ExitCode.DONE)
