"""The demo: a model's life from training to monitoring, on simulated data."""

import csv
import os
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fairgate
from fairgate.cli.common import Json, finish, invocation
from fairgate.core.errors import HeldError
from fairgate.core.progress import say
from fairgate.ops.engine import prepare_command_line

if TYPE_CHECKING:
    import pandas as pd

    from fairgate.api import Programme
    from fairgate.api.results import Monitoring

commands = typer.Typer()

_AUDITS_A_YEAR = 20_000
_CASELOAD = 100_000
_HOUSEHOLDS = 3_000
_FOLLOW_UP_AUDITS = 2_000
_SIGNATURE = "Demo signature: no person read this report. The open questions concern simulated cases."


@commands.command(rich_help_panel="To start")
def demo(
    context: typer.Context,
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DIR]", help="A new folder for the demo. By default, the -C folder or fairgate-demo."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Run a whole example on simulated audits and claims."""
    from fairgate.api.standalone import init_demo

    _forget_real_services()
    root = (folder or _default_folder(invocation(context).root)).resolve()
    programme = init_demo(root)
    prepare_command_line(root)
    say("Every audit and claim in this demo is simulated. No row describes a real person.")

    say("\n1. Four years of audits arrive, and a first candidate is trained.")
    candidate = _ingest_and_retrain(programme, range(2020, 2024), proxy=False)

    say("\n2. Its wrong flags are not yet shown to be fair, so auditors check cases that it would flag.")
    first = _follow_up(programme, candidate)
    programme.approve(first, reason=_SIGNATURE)
    say(f"A demo signature is recorded, and version {first} is the champion.")

    say("\n3. In 2024 the website starts to turn away Hispanic claimants, who file by phone instead.")
    files = {"scores": root / "scores.csv", "worklist": root / "worklist.csv", "notice": root / "notice.html"}
    monitoring = _serve_january(programme, files)

    say("\n4. In February the same households claim again, under new case ids.")
    files["february_worklist"] = root / "worklist_february.csv"
    held_back = _serve_february(programme, files)

    say("\n5. Two more years arrive. Phone claims go wrong more often, and a new candidate learns that.")
    second = _ingest_and_retrain(programme, range(2024, 2026), proxy=True)

    decisions = [programme.decision(first), programme.decision(second)]
    lines = [
        "\nAll of this was simulated. The reports:",
        *(f"  version {each.version} ({each.verdict}, {each.standing}): {each.report}" for each in decisions),
        f"  monitoring: {monitoring.reports[0]}",
        *(f"  {name.replace('_', ' ')}: {path}" for name, path in files.items()),
        f"Next, look for a fairer model: fairgate -C {os.path.relpath(root)} retrain --mitigate",
    ]
    facts = {
        "workspace": str(root),
        "decisions": [each.model_dump(mode="json") for each in decisions],
        "alerts": [alert.model_dump(include={"kind", "subject", "message"}) for alert in monitoring.alerts],
        "monitoring": monitoring.reports[0],
        "held_back": held_back,
        **{name: str(path) for name, path in files.items()},
    }
    finish(context, facts, "\n".join(lines), as_json=as_json)


def _forget_real_services() -> None:
    """Unset the variables that name services, so that simulated data reaches no real one."""
    for name in list(os.environ):
        if name.startswith(("FAIRGATE_", "PREFECT_API_")) and name != "FAIRGATE_DEBUG":
            del os.environ[name]


def _default_folder(workspace: Path) -> Path:
    if workspace != Path():
        return workspace
    folders = (Path(f"fairgate-demo-{number}" if number > 1 else "fairgate-demo") for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def _ingest_and_retrain(programme: "Programme", years: range, *, proxy: bool) -> int:
    """Simulate and ingest these years' audits, retrain, and return the new version."""
    (programme.root / "audits").mkdir(exist_ok=True)
    files = {year: programme.root / "audits" / f"simulated_{year}.csv" for year in years}
    for year, file in files.items():
        fairgate.simulate_audits(year, _AUDITS_A_YEAR, proxy=proxy).to_csv(file, index=False)
    programme.ingest(files.values())
    decision = programme.retrain()
    say(str(decision))
    return decision.version


def _follow_up(programme: "Programme", version: int) -> int:
    """Draw a sample, take in its simulated results, and return the version that includes them."""
    truth = fairgate.simulate_audits(2023, _CASELOAD, seed=2)
    truth["household_id"] = truth["case_id"]  # Each is a different household.
    caseload, sheet = programme.root / "simulated_caseload.csv", programme.root / "follow_up.csv"
    truth.drop(columns=["finding", "amount", "weight"]).to_csv(caseload, index=False)
    drawn = programme.sample(version, caseload, audits=_FOLLOW_UP_AUDITS, out=sheet)
    say(str(drawn))
    audited = truth.loc[truth["case_id"].isin(_case_ids(sheet)), ["case_id", "finding", "amount"]]
    audited.to_csv(sheet, index=False)
    result = programme.findings(sheet, sample=drawn.sample)
    say(str(result))
    assert result.version is not None
    return result.version


def _claims(month: int) -> "pd.DataFrame":
    """Simulate the households' claims in one month of 2024, as they look before any audit."""
    claims = fairgate.simulate_claims(2024, month, _HOUSEHOLDS, proxy=True)
    return claims.drop(columns=["finding", "amount"])


def _serve_january(programme: "Programme", files: dict[str, Path]) -> "Monitoring":
    """Score and monitor January's claims: first a broken export, then the mended one."""
    month = _claims(1)
    cases = programme.root / "simulated_cases.csv"
    score = partial(programme.score, cases, out=files["scores"], worklist=files["worklist"], control=0.01)

    say("January's export also has a fault: it gives the weekly benefit in cents.")
    month.assign(weekly_benefit=100 * month["weekly_benefit"]).to_csv(cases, index=False)
    try:
        score()
    except HeldError as held:
        say(str(held))
    monitoring = programme.monitor(cases)
    for alert in monitoring.alerts:
        say(f"Alert ({alert.kind}): {alert.message}")

    say("The export is mended, and scored again.")
    month.to_csv(cases, index=False)
    say(str(score()))
    for alert in programme.monitor(cases).cleared:
        say(f"Cleared ({alert.kind}): {alert.subject}")
    first_case = _case_ids(files["worklist"])[0]
    programme.notice(first_case, out=files["notice"])
    say(f"The claimant in case {first_case} asks why it was picked, and gets a notice.")

    return monitoring


def _serve_february(programme: "Programme", files: dict[str, Path]) -> int:
    """Write February's worklist, and return how many flags were held back because of January's."""
    claims = _claims(2)
    cases, scores = programme.root / "simulated_cases_february.csv", programme.root / "scores_february.csv"
    claims.to_csv(cases, index=False)
    result = programme.score(cases, out=scores, worklist=files["february_worklist"])
    say(str(result))

    # The run's own count also has the flags of households that were first sent earlier in February.
    sent_in_january = _claims(1).set_index("case_id").loc[_investigations(files["worklist"]), "household_id"]
    not_sent = set(_investigations(scores)) - set(_case_ids(files["february_worklist"]))
    held_back = int((claims["case_id"].isin(not_sent) & claims["household_id"].isin(sent_in_january)).sum())
    say(
        f"{held_back:,} flags were held back because the household was sent in January, "
        f"and {result.held_back - held_back:,} because it was sent for another claim in February."
    )
    return held_back


def _investigations(path: Path) -> list[str]:
    """Return the ids of the cases flagged for investigation. An underpayment flag holds no later one back."""
    return [row["case_id"] for row in _rows(path) if row["flag"] not in ("", "underpayment")]


def _case_ids(path: Path) -> list[str]:
    return [row["case_id"] for row in _rows(path)]


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))
