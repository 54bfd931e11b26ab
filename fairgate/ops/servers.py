"""Serve Prefect's, MLflow's or Evidently's web app behind a password.

Run it as `python -m fairgate.ops.servers APP PORT [ARGUMENT...]`. The password comes from the environment,
which other users of the machine cannot read.
"""

import base64
import gc
import hmac
import os
import sys
from collections.abc import Callable
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from fairgate.ops.children import AUTH_VARIABLE, HOST


class RequirePassword:
    """HTTP basic authentication on every path. `auth_string` is `user:password`."""

    def __init__(self, app: ASGIApp, auth_string: str) -> None:
        self._app = app
        self._expected = b"Basic " + base64.b64encode(auth_string.encode())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        if refusal is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await refusal(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        # A browser that has been given the password adds it to requests that any other page makes.
        if _from_another_origin(headers) and not _follows_a_link(scope, headers):
            return PlainTextResponse("Requests from other sites are refused.\n", 403)
        if not hmac.compare_digest(headers.get("authorization", "").encode(), self._expected):
            return PlainTextResponse(
                "Sign in with the user and password that `fairgate up` printed.\n",
                401,
                {"WWW-Authenticate": 'Basic realm="Fairgate"'},
            )
        return None


def _from_another_origin(headers: Headers) -> bool:
    """Return whether a request is cross-origin. Another port counts, as any local user can open one."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")


def _follows_a_link(scope: Scope, headers: Headers) -> bool:
    """Return whether a request opens a whole page. That is safe, as the linking page cannot read it."""
    return scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"


def _temporary_prefect() -> ASGIApp:
    """Return Prefect's API without its UI or scheduler."""
    from prefect.server.api.server import create_app

    return create_app(ephemeral=True)


def _mlflow(tracking_uri: str, artifact_root: str) -> ASGIApp:
    """Return the app that `mlflow server` runs, configured through the variables that it would set."""
    from mlflow.server import constants
    from mlflow.server.fastapi_app import create_fastapi_app

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = tracking_uri
    os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = tracking_uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifact_root
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    app: ASGIApp = create_fastapi_app()
    return app


def _evidently(folder: str) -> ASGIApp:
    """Return the app that `evidently ui` runs."""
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
    # Imported objects are never garbage, and scanning them would take a quarter of the start-up time.
    gc.disable()
    app = RequirePassword(_APPS[name](*arguments), auth_string)
    gc.freeze()
    gc.enable()
    uvicorn.run(app, host=HOST, port=int(port), log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
