"""Commands that show and check the record."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fairgate.cli.common import Json, Version, finish, open_programme
from fairgate.core.errors import ExitCode, UsageError

commands = typer.Typer()


@commands.command(rich_help_panel="The record")
def status(context: typer.Context, as_json: Json = False) -> None:
    """Show the champion, what awaits review, and what each open year lacks."""
    finish(context, open_programme(context).status(), as_json=as_json)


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
    repair: Annotated[bool, typer.Option("--repair", help="Mend MLflow and the index first.")] = False,
    as_json: Json = False,
) -> None:
    """Check the ledger, the files that it names, and MLflow's alias."""
    from fairgate.api.standalone import verify_pack

    if pack:
        result = verify_pack(pack)
    else:
        result = open_programme(context).verify(replay=replay, head=head, repair=repair)
    code = ExitCode.DONE if result.ok else ExitCode.FAILED
    finish(context, {"ok": result.ok, **vars(result)}, result, as_json=as_json, code=code)


@commands.command(rich_help_panel="The record")
def export(
    context: typer.Context,
    version: Version,
    out: Annotated[
        Path | None, typer.Option(help="By default, evidence-vVERSION.zip or assessment-vVERSION.docx.")
    ] = None,
    assessment: Annotated[
        bool, typer.Option("--assessment", help="Draft an assessment for a regulator instead.")
    ] = False,
    framework: Annotated[
        Literal["eu", "us"] | None,
        typer.Option(help="Its headings: the EU AI Act's (the default), or those of OMB M-25-21."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write an evidence pack for an outside auditor, without claimants' rows."""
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


@commands.command(rich_help_panel="The record")
def report(
    context: typer.Context,
    version: Version,
    out: Annotated[Path | None, typer.Option(help="An .html page, or an .xlsx of the checks.")] = None,
    public: Annotated[bool, typer.Option("--public", help="Hide small counts, for publication.")] = False,
    as_json: Json = False,
) -> None:
    """Write a copy of a version's report, or its checks as a spreadsheet."""
    from fairgate.api.standalone import save

    path = out or Path(f"report-v{version}-public.html" if public else f"report-v{version}.html")
    programme = open_programme(context)
    formats = {".html": programme.record.report, ".xlsx": programme.record.workbook}
    if path.suffix.lower() not in formats:
        raise UsageError("--out must end in .html or .xlsx.")
    written = save(programme, path, formats[path.suffix.lower()](version, public=public))
    finish(context, {"report": str(written)}, f"Wrote {path}", as_json=as_json)
