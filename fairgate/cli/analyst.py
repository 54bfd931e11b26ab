"""The analyst's commands: set a workspace up, store audits, and train or test models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from fairgate.cli.common import Account, File, Files, Json, Reason, finish, invocation, open_programme
from fairgate.core.errors import ExitCode, UsageError

if TYPE_CHECKING:
    from fairgate.api.results import Batches, DecisionResult

commands = typer.Typer()

PANEL = "For the analyst"

Text = str | None


Replace = Annotated[bool, typer.Option("--replace", help="Replace stored audits that have the same id.")]


Year = Annotated[int | None, typer.Option(help="The year to test on. By default, the latest complete one.")]

Caseload = Annotated[
    str | None, typer.Option(metavar="FILE", help="Recent unaudited cases on which to set the cut-offs.")
]

Mitigate = Annotated[bool, typer.Option("--mitigate", help="Search for a fairer model, if a gap is found.")]

NoPromote = Annotated[
    bool, typer.Option("--no-promote", help="Wait for a signature even if the model passes.")
]


_MODELS = "catboost, logistic, forest, stack, cart, chaid, screen, tabnet, deepfm, wide_deep, deep_cross"


_AUDIT_EXIT_CODES = {"pass": ExitCode.DONE, "review": ExitCode.NEEDS_REVIEW, "fail": ExitCode.FAILED}


@commands.command(rich_help_panel=PANEL)
def init(
    context: typer.Context,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE...", help="Files or folders of audits.")
    ] = None,
    preset: Annotated[
        Text, typer.Option(help="Start from `snap-qc`, `bam` or `demo` instead of guessing.")
    ] = None,
    outcome: Annotated[
        Text, typer.Option(help="The column with each audit's result. By default, guessed.")
    ] = None,
    period: Annotated[
        Text, typer.Option(help="The column with each case's date. By default, guessed.")
    ] = None,
    sheet: Annotated[Text, typer.Option(help="The sheet to read from a workbook.")] = None,
    encoding: Annotated[
        Text, typer.Option(help="The text encoding, such as cp1252. By default, UTF-8.")
    ] = None,
    decimal: Annotated[Text, typer.Option(help="The decimal mark: point or comma.")] = None,
    date_order: Annotated[Text, typer.Option(help="The order of dates: day-first or month-first.")] = None,
    repeated_headers: Annotated[
        Text, typer.Option(help="Which of two columns with one name to read: first or last.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Draft fairgate.yaml from files of audits, or from a preset."""
    from fairgate.api.standalone import init_from_files, init_from_preset

    root = invocation(context).root.resolve()
    if preset:
        drafted = init_from_preset(root, preset)
    elif files:
        reading = {
            "sheet": sheet,
            "encoding": encoding,
            "decimal": decimal,
            "date_order": date_order,
            "repeated_headers": repeated_headers,
        }
        columns = {role: name for role, name in {"outcome": outcome, "period": period}.items() if name}
        drafted = init_from_files(root, files, reading=reading, columns=columns)
    else:
        raise UsageError("Give some audit files, or --preset.")
    text = f"Wrote {drafted.config}. Confirm the lines marked CHECK, then use `fairgate run`."
    if drafted.advice:
        text += f"\n{drafted.advice}"
    finish(context, {"config": str(drafted.config)}, text, as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def validate(context: typer.Context, files: Files, replace: Replace = False, as_json: Json = False) -> None:
    """Check files of audits without storing them."""
    _finish_batches(context, open_programme(context).validate(files, replace=replace), as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def ingest(context: typer.Context, files: Files, replace: Replace = False, as_json: Json = False) -> None:
    """Check files of audits, and store them.

    The champion is then tested on the new audits, and is suspended if it fails.
    """
    _finish_batches(context, open_programme(context).ingest(files, replace=replace), as_json=as_json)


@commands.command("close-year", rich_help_panel=PANEL)
def close_year(
    context: typer.Context,
    year: Annotated[int, typer.Argument(metavar="YEAR", help="The year to close.")],
    reason: Reason = "Closed by hand.",
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Mark a year's audits as complete.

    Scheduled retraining waits for a closed year.
    """
    finish(context, open_programme(context, account).close_year(year, reason=reason), as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def retrain(
    context: typer.Context,
    year: Year = None,
    caseload: Caseload = None,
    mitigate: Mitigate = False,
    no_promote: NoPromote = False,
    as_json: Json = False,
) -> None:
    """Train a new model, and test it for recall and fairness.

    It goes into service if it passes and the rules ask for no signature.
    """
    decision = open_programme(context).retrain(
        year=year, caseload=caseload, mitigate=mitigate, promote=not no_promote
    )
    finish(context, decision, as_json=as_json, code=_exit_code(decision))


@commands.command(rich_help_panel=PANEL)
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
    """Ingest files of audits, then retrain."""
    programme = open_programme(context)
    batches = programme.ingest(files, replace=replace)
    if batches.refused:
        _finish_batches(context, batches, as_json=as_json)
    typer.echo(str(batches), err=as_json)
    decision = programme.retrain(year=year, caseload=caseload, mitigate=mitigate, promote=not no_promote)
    facts = decision.model_dump(mode="json") | _batches_json(batches)
    finish(context, facts, decision, as_json=as_json, code=_exit_code(decision))


@commands.command(rich_help_panel=PANEL)
def submit(
    context: typer.Context,
    score: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that holds the model's scores.")
    ] = None,
    rules: Annotated[
        str | None, typer.Option(metavar="FILE", help="A YAML file of rules that flag cases.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="FILE", help="A fitted scikit-learn classifier, saved by skops.")
    ] = None,
    class_: Annotated[
        str | None, typer.Option("--class", metavar="CLASS", help="The error class that the scores are for.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(help="Flag scores at or above this. By default, flag as many as the class's capacity."),
    ] = None,
    year: Year = None,
    caseload: Caseload = None,
    as_json: Json = False,
) -> None:
    """Test an existing model, so that it can go into service.

    Give one of --score, --rules and --model. A submitted model always needs a signature.
    """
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


@commands.command(rich_help_panel=PANEL)
def audit(
    context: typer.Context,
    file: File,
    config: Annotated[
        Path | None, typer.Option(help="The audit's config. By default, the workspace's fairgate.yaml.")
    ] = None,
    scores: Annotated[
        str | None, typer.Option(help="A second file with the flags or scores, joined by the cases' id.")
    ] = None,
    prediction: Annotated[str | None, typer.Option(help="The column that holds the model's flags.")] = None,
    score: Annotated[str | None, typer.Option(help="The column that holds the model's scores.")] = None,
    threshold: Annotated[float | None, typer.Option(help="Flag scores at or above this.")] = None,
    capacity: Annotated[
        float | None, typer.Option(help="Flag this share of the highest scores, such as 0.1.")
    ] = None,
    class_: Annotated[
        str | None, typer.Option("--class", help="The one error class that the model looks for.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder for the report. By default, the workspace's `reports`.")
    ] = None,
    public: Annotated[
        bool, typer.Option("--public", help="Hide small counts in the report and spreadsheet.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Report on an outside model's flags, or on a process.

    This needs only a config and a file, and records nothing.
    """
    from fairgate.api.results import finding_lines
    from fairgate.api.standalone import write_audit_report

    root = invocation(context).root
    options = {
        "prediction": prediction,
        "score": score,
        "threshold": threshold,
        "capacity": capacity,
        "class": class_,
    }
    flags = {name: value for name, value in options.items() if value is not None}
    written = write_audit_report(
        file,
        config or root / "fairgate.yaml",
        out or root / "reports",
        public=public,
        scores=scores,
        flags=flags,
    )
    result = written.assessment
    lines = [
        f"{written.name}: {result.verdict.upper()}",
        *finding_lines(result),
        *(
            f"{name}: the flags reach {each.money_found:.1%} of the money in error."
            for name, each in getattr(result, "classes", {}).items()
            if each.money_found is not None
        ),
        *result.notes,
        f"Report: {written.report}",
    ]
    facts = result.model_dump(mode="json") | {"report": str(written.report)}
    finish(context, facts, "\n".join(lines), as_json=as_json, code=_AUDIT_EXIT_CODES[result.verdict])


@commands.command(rich_help_panel=PANEL)
def explore(
    context: typer.Context,
    by: Annotated[
        list[str] | None,
        typer.Option(help="Break error rates down by this categorical feature. May be repeated."),
    ] = None,
    served: Annotated[
        bool, typer.Option("--served", help="Use only the cases that the config's `serves` selects.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show where the errors are in the stored audits."""
    result = open_programme(context).explore(by=by or (), served=served)
    lines = [*(result.auditors.sentences() if result.auditors else ()), f"Report: {result.report}"]
    finish(context, result, "\n".join(lines), as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def backtest(
    context: typer.Context,
    models: Annotated[
        list[str] | None, typer.Option("--model", help=f"The models to compare: {_MODELS}.")
    ] = None,
    imbalances: Annotated[
        list[str] | None,
        typer.Option(
            "--imbalance",
            help="Ways to treat rare classes: none, balanced, undersample, oversample, smotenc.",
        ),
    ] = None,
    years: Annotated[
        list[int] | None, typer.Option("--year", help="Test on this year only. May be repeated.")
    ] = None,
    split: Annotated[bool, typer.Option("--split", help="Also try a stratified 80/20 split.")] = False,
    eliminate: Annotated[
        bool, typer.Option("--eliminate", help="Drop the features that the model does not need.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Compare models and training windows on past years."""
    result = open_programme(context).backtest(
        models=_split(models),
        imbalances=_split(imbalances),
        years=years or (),
        split=split,
        eliminate=eliminate,
    )
    finish(context, result, as_json=as_json)


def _batches_json(batches: "Batches") -> dict[str, Any]:
    return {"batches": [batch.model_dump(mode="json") for batch in batches]}


def _finish_batches(context: typer.Context, batches: "Batches", *, as_json: bool) -> NoReturn:
    if batches.refused and as_json:
        typer.echo(str(batches.refused), err=True)
    code = ExitCode.DATA_REFUSED if batches.refused else ExitCode.DONE
    finish(context, _batches_json(batches), batches, as_json=as_json, code=code)


def _exit_code(decision: "DecisionResult") -> ExitCode:
    """Return 4 if the version awaits a signature, 0 if it has been promoted, and otherwise 5."""
    if decision.standing == "pending":
        return ExitCode.NEEDS_REVIEW
    return ExitCode.DONE if decision.promoted else ExitCode.FAILED


def _split(given: list[str] | None) -> tuple[str, ...]:
    """Split the comma-separated values of a repeated option."""
    return tuple(name.strip() for each in given or [] for name in each.split(","))
