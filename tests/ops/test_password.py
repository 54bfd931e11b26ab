import pytest
from fastapi import FastAPI, WebSocket
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from fairgate.ops.servers import RequirePassword

LOGIN = ("fairgate", "secret")


@pytest.fixture
def client():
    app = FastAPI()

    @app.api_route("/", methods=["GET", "POST", "OPTIONS"])
    def page():
        return "private"

    @app.websocket("/")
    async def socket(websocket: WebSocket):
        await websocket.accept()
        await websocket.send_text("private")

    with TestClient(RequirePassword(app, ":".join(LOGIN)), base_url="http://127.0.0.1:5000") as client:
        yield client


def test_the_password_lets_a_request_through(client):
    assert client.get("/", auth=LOGIN).json() == "private"


@pytest.mark.parametrize("method", ["GET", "POST", "OPTIONS"])
@pytest.mark.parametrize("login", [None, ("fairgate", ""), ("fairgate", "secre"), ("other", "secret")])
def test_anything_else_is_refused(client, method, login):
    assert client.request(method, "/", auth=login).status_code == 401


def test_a_header_that_is_not_ascii_is_refused(client):
    assert client.get("/", headers={"Authorization": "Basic é".encode()}).status_code == 401


def test_a_websocket_without_the_password_is_refused(client):
    with pytest.raises(WebSocketDisconnect), client.websocket_connect("/"):
        pass


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("POST", {"Sec-Fetch-Site": "same-origin"}, 200),
        ("POST", {"Origin": "http://127.0.0.1:5000"}, 200),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ("POST", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "empty"}, 403),
        ("POST", {"Origin": "http://127.0.0.1:5001"}, 403),
        ("POST", {"Origin": "null"}, 403),
    ],
)
def test_another_origin_may_only_link_to_a_page(client, method, headers, status):
    assert client.request(method, "/", auth=LOGIN, headers=headers).status_code == status
