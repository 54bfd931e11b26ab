"""Check each connection, and that the champion still scores as it did."""

import secrets
from collections.abc import Callable

from fairgate.alerts.delivery import destinations, new_channel
from fairgate.alerts.store import Alerts
from fairgate.core.errors import FairgateError, RecordError
from fairgate.core.records import Record
from fairgate.ops.engine import known_server
from fairgate.storage.workspace import Workspace


class Diagnosis(Record):
    part: str
    ok: bool
    detail: str


def diagnose(workspace: Workspace) -> list[Diagnosis]:
    checks: dict[str, tuple[Callable[[Workspace], str], str]] = {
        "config": (lambda workspace: workspace.config.name, "fairgate.yaml"),
        "database": (_database, "FAIRGATE_DATABASE_URL"),
        "files": (_files, "FAIRGATE_FILES_URL and the AWS_* variables"),
        "ledger": (
            lambda workspace: f"{len(workspace.ledger.state().entries)} entries",
            "the database and the files",
        ),
        "mlflow": (_mlflow, "FAIRGATE_MLFLOW_URL and the MLFLOW_TRACKING_* variables"),
        "prefect": (_prefect, "PREFECT_API_URL and PREFECT_API_AUTH_STRING"),
        "dask": (_dask, "FAIRGATE_DASK_ADDRESS, and that the `production` extra is installed"),
        "inbox": (_inbox, "FAIRGATE_INBOX"),
        "alerts": (_alerts, "FAIRGATE_ALERT_URLS"),
        "champion": (_champion, "that this machine has the library versions that its report names"),
    }
    found = []
    for part, (check, suspect) in checks.items():
        try:
            found.append(Diagnosis(part=part, ok=True, detail=check(workspace)))
        except FairgateError as error:
            found.append(Diagnosis(part=part, ok=False, detail=str(error)))
        except Exception as error:  # Each client has errors of its own, and their text can hold a password.
            found.append(Diagnosis(part=part, ok=False, detail=f"{type(error).__name__}. Check {suspect}."))
    return found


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

    return f"it answers; the alias `champion` names {read_registry(workspace).aliased or 'no version'}"


def _prefect(workspace: Workspace) -> str:
    with known_server(workspace) as found:
        if not found:
            return "no server is set, so each command starts a temporary one"
        return _deployments(workspace)


def _deployments(workspace: Workspace) -> str:
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.objects import WorkerStatus

    with get_client(sync_client=True) as client:
        own = [each for each in client.read_deployments() if each.name == workspace.config.name]
        for pool in {each.work_pool_name for each in own if each.work_pool_name}:
            if not any(
                each.status == WorkerStatus.ONLINE for each in client.read_workers_for_work_pool(pool)
            ):
                raise FairgateError(f"No worker of the pool '{pool}' is online, so nothing runs. Start one.")
    return (
        f"{len(own)} deployments, and a worker" if own else "no deployments; `fairgate deploy` registers them"
    )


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

    audits, cases = (len(arrivals(workspace, job)) for job in ("ingest", "score"))
    return f"{inbox_folder(workspace, '')} has new files of audits: {audits}; of cases: {cases}"


def _alerts(workspace: Workspace) -> str:
    known = destinations(workspace)
    if wrong := [name for name, url in known.items() if not new_channel().add(url)]:
        raise FairgateError(f"Apprise does not understand {', '.join(wrong)}. Correct FAIRGATE_ALERT_URLS.")
    if known and (waiting := Alerts(workspace.database).undelivered()):
        raise FairgateError(f"Not yet delivered: {waiting}. Run `fairgate alerts test`, then `alerts send`.")
    return (
        f"set to go to {', '.join(known)}; try them with `fairgate alerts test`"
        if known
        else "stored, and sent nowhere"
    )


def _champion(workspace: Workspace) -> str:
    import numpy as np

    from fairgate.promotion.version import load_bundle

    state = workspace.ledger.state()
    if state.champion is None:
        return "there is none"
    bundle = load_bundle(workspace, state, state.champion)
    if not np.allclose(bundle.probe(), bundle.manifest.probe_scores, rtol=0, atol=1e-9):
        raise RecordError(
            "It no longer gives its recorded scores. Install the library versions that its report names."
        )
    return f"version {state.champion} ({state.standing(state.champion)}) gives its recorded scores"
