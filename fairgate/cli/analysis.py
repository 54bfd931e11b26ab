"""Commands for the analyst's questions."""

from typing import Annotated

import typer

from fairgate.cli.common import Json, finish, open_programme

commands = typer.Typer()

_MODELS = "catboost, logistic, forest, stack, cart, chaid, screen, tabnet, deepfm, wide_deep, deep_cross"


def _split(given: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for each in given or [] for name in each.split(","))


@commands.command(rich_help_panel="Analysis")
def backtest(
    context: typer.Context,
    models: Annotated[list[str] | None, typer.Option("--model", help=f"Any of: {_MODELS}.")] = None,
    imbalances: Annotated[
        list[str] | None,
        typer.Option("--imbalance", help="Any of: none, balanced, undersample, oversample, smotenc."),
    ] = None,
    years: Annotated[list[int] | None, typer.Option("--year", help="Only these test years.")] = None,
    split: Annotated[bool, typer.Option("--split", help="Also try a stratified 80/20 split.")] = False,
    eliminate: Annotated[
        bool, typer.Option("--eliminate", help="Drop features that are not missed.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Replay every year to compare windows, models and treatments of imbalance."""
    result = open_programme(context).backtest(
        models=_split(models),
        imbalances=_split(imbalances),
        years=years or (),
        split=split,
        eliminate=eliminate,
    )
    finish(context, result, as_json=as_json)


@commands.command(rich_help_panel="Analysis")
def explore(
    context: typer.Context,
    by: Annotated[
        list[str] | None, typer.Option(help="A categorical feature to break rates down by.")
    ] = None,
    served: Annotated[bool, typer.Option("--served", help="Only the cases that `serves` names.")] = False,
    as_json: Json = False,
) -> None:
    """Describe where the errors are in the stored audits."""
    result = open_programme(context).explore(by=by or (), served=served)
    lines = [*(result.auditors.sentences() if result.auditors else ()), f"Report: {result.report}"]
    finish(context, result, "\n".join(lines), as_json=as_json)
