"""Check each connection, and that the champion is tested and still scores as it did."""

import secrets
from collections.abc import Callable, Sequence
from functools import partial

from fairgate.alerts.delivery import new_channel, required_destinations
from fairgate.alerts.store import AlertStore
from fairgate.core.errors import FairgateError, RecordError
from fairgate.core.records import Displayable, Record
from fairgate.ops.engine import known_server
from fairgate.promotion import rules
from fairgate.promotion.version import ModelVersion
from fairgate.storage.workspace import Workspace


class Check(Record):
    part: str
    ok: bool
    detail: str


class Diagnosis(Displayable, Record):
    ok: bool
    checks: tuple[Check, ...]

    def lines(self) -> list[str]:
        return [f"{'ok    ' if each.ok else 'FAILED'} {each.part}: {each.detail}" for each in self.checks]


def diagnose(workspace: Workspace, *, repair: bool = False) -> Diagnosis:
    """Run every check, whichever others fail. With `repair`, first free the deployments that are stuck."""
    prefect = partial(_prefect, repair=repair)
    checks = (
        _run("config", _config, workspace, "fairgate.yaml"),
        _run("database", _database, workspace, "FAIRGATE_DATABASE_URL"),
        _run("files", _files, workspace, "FAIRGATE_FILES_URL and the AWS_* variables"),
        _run("ledger", _ledger, workspace, "the database and the files"),
        _run("mlflow", _mlflow, workspace, "FAIRGATE_MLFLOW_URL and the MLFLOW_TRACKING_* variables"),
        _run("prefect", prefect, workspace, "PREFECT_API_URL and PREFECT_API_AUTH_STRING"),
        _run("dask", _dask, workspace, "FAIRGATE_DASK_ADDRESS, and that the `production` extra is installed"),
        _run("inbox", _inbox, workspace, "FAIRGATE_INBOX"),
        *(
            [_run("queries", _queries, workspace, "FAIRGATE_SOURCE_URL")]
            if workspace.settings.source_url
            else []
        ),
        _run("alerts", _alerts, workspace, "FAIRGATE_ALERT_URLS"),
        _run("champion", _champion, workspace, "that this machine has the libraries that its report names"),
        _run("evidence", _evidence, workspace, "the database and the files"),
    )
    return Diagnosis(ok=all(check.ok for check in checks), checks=_each_fault_once(checks))


def _each_fault_once(checks: Sequence[Check]) -> tuple[Check, ...]:
    """Where one fault has stopped several checks, the later ones point to the first."""
    first_part: dict[str, str] = {}
    shown = []
    for check in checks:
        first = check.part if check.ok else first_part.setdefault(check.detail, check.part)
        detail = check.detail if first == check.part else f"Stopped by the fault under `{first}`."
        shown.append(Check(part=check.part, ok=check.ok, detail=detail))
    return tuple(shown)


def _run(part: str, check: Callable[[Workspace], str], workspace: Workspace, suspect: str) -> Check:
    try:
        return Check(part=part, ok=True, detail=check(workspace))
    except FairgateError as error:
        return Check(part=part, ok=False, detail=str(error))
    except Exception as error:  # Each client has errors of its own, and their text can hold a password.
        return Check(part=part, ok=False, detail=f"{type(error).__name__}. Check {suspect}.")


def _config(workspace: Workspace) -> str:
    return workspace.config.name


def _ledger(workspace: Workspace) -> str:
    return f"{len(workspace.ledger.state().entries)} entries"


def _database(workspace: Workspace) -> str:
    return f"{'shared' if workspace.shared else 'local'}, format {workspace.database.check(upgrade=False)}"


def _files(workspace: Workspace) -> str:
    if workspace.shared and not workspace.settings.files_url:
        raise FairgateError("The database is shared but the files are not. Set FAIRGATE_FILES_URL.")
    workspace.files.get(workspace.files.put("probe", secrets.token_bytes(8), ""))
    workspace.files.keep_only("probe", ())
    return "can be written, read and erased"


def _mlflow(workspace: Workspace) -> str:
    from fairgate.registry.sync import read_registry

    registered = read_registry(workspace)
    if registered.incomplete:
        versions = ", ".join(map(str, registered.incomplete))
        raise FairgateError(f"It cannot load version {versions} yet. Run `fairgate verify --repair`.")
    return f"it answers; the alias `champion` names {registered.aliased or 'no version'}"


def _prefect(workspace: Workspace, *, repair: bool) -> str:
    with known_server(workspace) as is_known:
        if not is_known:
            return "no server is set, so each command starts a temporary one"
        if repair:
            from fairgate.ops.recovery import recover

            recover(workspace)
        return _deployments(workspace)


def _deployments(workspace: Workspace) -> str:
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.objects import WorkerStatus

    from fairgate.ops.deployed import deployed_flows

    with get_client(sync_client=True) as client:
        own = deployed_flows(client, workspace.name)
        if stuck := [flow.name for flow in own if flow.stuck]:
            raise FairgateError(
                f"Stuck on a run that has died: {', '.join(stuck)}. New runs are cancelled while it has the "
                "slot. Run `fairgate doctor --repair`."
            )
        for pool in {flow.deployment.work_pool_name for flow in own if flow.deployment.work_pool_name}:
            workers = client.read_workers_for_work_pool(pool)
            if not any(worker.status == WorkerStatus.ONLINE for worker in workers):
                raise FairgateError(f"No worker of the pool '{pool}' is online, so nothing runs. Start one.")
    if not own:
        return "no deployments; `fairgate deploy` registers them"
    return f"{len(own)} deployments, and a worker"


def _dask(workspace: Workspace) -> str:
    if not workspace.settings.dask_address:
        return "not in use"
    from distributed import Client

    with Client(workspace.settings.dask_address, timeout=10) as client:
        workers = len(client.nthreads())
    if not workers:
        raise FairgateError("The Dask scheduler has no worker. Start one.")
    return f"{workers} workers"


def _inbox(workspace: Workspace) -> str:
    from fairgate.ops.inbox import arrivals, inbox_folder

    audits = len(arrivals(workspace, "ingest"))
    cases = len(arrivals(workspace, "score"))
    return f"{inbox_folder(workspace, '')} has new files of audits: {audits}; of cases: {cases}"


def _queries(workspace: Workspace) -> str:
    from fairgate.storage.source_database import connect

    with connect("The connection") as connection:
        return (
            f"the {connection.dialect.name} database answers; the config has {len(workspace.config.queries)}"
        )


def _alerts(workspace: Workspace) -> str:
    known = required_destinations(workspace)
    if wrong := [name for name, url in known.items() if not new_channel().add(url)]:
        raise FairgateError(f"Apprise does not understand {', '.join(wrong)}. Correct FAIRGATE_ALERT_URLS.")
    if known and (waiting := AlertStore(workspace.database).undelivered()):
        raise FairgateError(f"Not yet delivered: {waiting}. Run `fairgate alerts test`, then `alerts send`.")
    return (
        f"set to go to {', '.join(known)}; try them with `fairgate alerts test`"
        if known
        else "stored, and sent nowhere"
    )


def _champion(workspace: Workspace) -> str:
    import numpy as np

    snapshot = workspace.snapshot()
    if snapshot.state.champion is None:
        return "there is none"
    champion = ModelVersion.champion(snapshot)
    if not np.allclose(champion.bundle.probe(), champion.bundle.manifest.probe_scores, rtol=0, atol=1e-9):
        raise RecordError(
            "It no longer gives its recorded scores. Install the library versions that its report names."
        )
    return f"version {champion.number} ({champion.standing}) gives its recorded scores"


def _evidence(workspace: Workspace) -> str:
    state = workspace.state()
    if state.champion is None:
        return "there is no champion to test"
    if causes := rules.why_untested(state, state.champion):
        raise FairgateError(f"The champion is not tested on all stored audits. {' '.join(causes)}")
    return "the champion has met all stored audits later than its test year"
