"""Serve a library's own web app, never without a password.

    python -m fairgate.ops.servers APP PORT [ARGUMENT...]

The password comes from the environment, which other users of the machine cannot read.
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
    """Another port counts too, because anyone on the machine can serve a page on one."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")


def _follows_a_link(scope: Scope, headers: Headers) -> bool:
    """Opening a whole page changes nothing, and the page that links to it cannot read it."""
    return scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"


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
