"""Put a password in front of a web app that has none of its own."""

import base64
import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose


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
