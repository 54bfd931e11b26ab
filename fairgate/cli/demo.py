"""The whole story, on simulated audits."""

import logging
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from fairgate.cli.common import Json, finish, workspace_root
from fairgate.cli.models import describe_decision
from fairgate.core.errors import UsageError
from fairgate.ops.engine import prefect_engine, prepare_command_line

log = logging.getLogger(__name__)
commands = typer.Typer()

_AUDITS_A_YEAR = 20_000


@commands.command(rich_help_panel="Start")
def demo(
    context: typer.Context,
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="A new folder. By default that of -C, or fairgate-demo."),
    ] = None,
    as_json: Json = False,
) -> None:
    """See the whole story on simulated audits."""
    root = (folder or _default_folder(workspace_root(context))).resolve()
    if root.exists() and (root.is_file() or any(root.iterdir())):
        raise UsageError(f"{root} is not empty. Give the demo a new folder.")
    # Simulated audits must reach no real database, registry or pager, whatever this shell is set up for.
    for name in [
        name
        for name in os.environ
        if name.startswith(("FAIRGATE_", "PREFECT_API_")) and name != "FAIRGATE_DEBUG"
    ]:
        del os.environ[name]
    prepare_command_line(root)
    story = _play(root)
    lines = [
        "\nAll of this was simulated. The reports:",
        *(
            f"  version {each['version']} ({each['verdict']}, {each['standing']}): {each['report']}"
            for each in story["decisions"]
        ),
        f"  monitoring: {story['monitoring']}",
        f"  scores: {story['scores']}",
        f"Next, look for a fairer model: fairgate -C {os.path.relpath(root)} retrain --mitigate",
    ]
    finish(story, lambda: "\n".join(lines), as_json=as_json)


def _default_folder(workspace: Path) -> Path:
    if workspace != Path():
        return workspace
    names = ("fairgate-demo" + f"-{number}" * (number > 1) for number in range(1, 10_000))
    return next(Path(name) for name in names if not Path(name).exists())


def _play(root: Path) -> dict[str, Any]:
    from fairgate.config import CONFIG_FILE
    from fairgate.ops.publish import catch_up
    from fairgate.ops.simulate import CONFIG, simulate_audits
    from fairgate.promotion.signatures import approve
    from fairgate.promotion.version import decision_json
    from fairgate.storage.events import Actor
    from fairgate.storage.workspace import Workspace

    (root / "audits").mkdir(parents=True)
    (root / CONFIG_FILE).write_text(CONFIG, encoding="utf-8")
    workspace, home = Workspace(root), str(root)
    log.info("Every audit in this demo is simulated. No row describes a real person.")
    with prefect_engine(workspace):
        from fairgate.flows import cases, ingest, retrain

        def learn(years: range, *, proxy: bool) -> int:
            files = [root / "audits" / f"simulated_{year}.csv" for year in years]
            for year, file in zip(years, files, strict=True):
                simulate_audits(year, _AUDITS_A_YEAR, proxy=proxy).to_csv(file, index=False)
            ingest.ingest(home, [str(file) for file in files])
            version = retrain.retrain(home)
            log.info("%s", describe_decision(decision_json(workspace, version)))
            return version

        log.info("\n1. Four years of audits arrive, and a first candidate is trained.")
        first = learn(range(2020, 2024), proxy=False)
        reason = "Demo signature: no person read this report. The open questions concern simulated cases."
        approve(workspace, first, reason=reason, actor=Actor(name="demo", identified_by="demo"))
        catch_up(workspace)
        log.info("A demo signature is recorded, and version %s is the champion.", first)

        log.info(
            "\n2. In 2024 the website starts to turn away Hispanic claimants, who file by phone instead."
        )
        log.info("January's export also has a fault: it gives the weekly benefit in cents.")
        month = simulate_audits(2024, 60_000, seed=1, proxy=True).query("key_week < '2024-02'")
        month["weekly_benefit"] *= 100
        month.drop(columns=["finding", "amount"]).to_csv(root / "simulated_cases.csv", index=False)
        month_of_cases = str(root / "simulated_cases.csv")
        scored = cases.score(home, month_of_cases, str(root / "scores.csv"), control=0.01)
        log.info(
            "Scored %s of January's cases, and flagged %s.", f"{scored.rows:,}", sum(scored.flagged.values())
        )
        watched = cases.monitor(home, month_of_cases)
        for alert in watched.alerts:
            log.info("Alert (%s): %s", alert.kind, alert.message)

        log.info(
            "\n3. Two more years arrive. Phone claims go wrong more often, and a new candidate learns that."
        )
        second = learn(range(2024, 2026), proxy=True)
    return {
        "workspace": home,
        "decisions": [decision_json(workspace, version) for version in (first, second)],
        "alerts": [alert.model_dump(include={"kind", "subject", "message"}) for alert in watched.alerts],
        "monitoring": workspace.files.locate(watched.window.report),
        "scores": scored.out,
    }
