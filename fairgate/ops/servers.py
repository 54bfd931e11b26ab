"""Serve a library's own web app, never without a password.

    python -m fairgate.ops.servers APP PORT [ARGUMENT...]

The password comes from the environment, which other users of the machine cannot read.
"""

import gc
import os
import sys
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from fairgate.ops.children import HOST
from fairgate.ops.password import RequirePassword

AUTH_VARIABLE = "FAIRGATE_UI_AUTH_STRING"


def _temporary_prefect() -> ASGIApp:
    """Prefect's API without its UI or scheduler."""
    from prefect.server.api.server import create_app

    return create_app(ephemeral=True)


def _mlflow(tracking_uri: str, artifact_root: str) -> ASGIApp:
    """The app that `mlflow server` runs, set up through the variables that it would pass."""
    from mlflow.server import constants
    from mlflow.server.fastapi_app import create_fastapi_app

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = tracking_uri
    os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = tracking_uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifact_root
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    app: ASGIApp = create_fastapi_app()
    return app


def _evidently(folder: str) -> ASGIApp:
    """The app that `evidently ui` runs."""
    from evidently.ui.service.app import create_app, get_config

    app: ASGIApp = create_app(get_config(workspace=folder))
    return app


_APPS: dict[str, Callable[..., ASGIApp]] = {
    "temporary-prefect": _temporary_prefect,
    "mlflow": _mlflow,
    "evidently": _evidently,
}


def main(name: str, port: str, *arguments: str) -> None:
    auth_string = os.environ.pop(AUTH_VARIABLE)
    # All that is imported lasts, so looking for garbage in it only takes a quarter of the time to start.
    gc.disable()
    app = RequirePassword(_APPS[name](*arguments), auth_string)
    gc.freeze()
    gc.enable()
    uvicorn.run(app, host=HOST, port=int(port), log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
