import re
import threading
from contextlib import contextmanager

import uvicorn
from fastapi.testclient import TestClient

from fairgate.site import create_site
from tests.support import free_port, wait_until

PASSWORD = "correct horse battery"


def client_for(programme, role=None):
    """A visitor or, with a role, someone signed in to a new account of that name."""
    client = TestClient(create_site(programme.root), follow_redirects=False)
    if role:
        programme.accounts.set(role, role, PASSWORD)
        assert sign_in(client, role, PASSWORD).status_code == 303
    return client


def hidden_fields(client, path):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', client.get(path).text))


def sign_in(client, name, password, **more):
    form = hidden_fields(client, "/login") | {"name": name, "password": password} | more
    return client.post("/login", data=form)


def approval(client, programme):
    """A complete form that approves version 1."""
    decision = programme.decision(1)
    hashes = {"report_hash": decision.report_hash, "model_hash": decision.provenance.model_hash}
    return hidden_fields(client, "/") | hashes | {"reason": "Read.", "acknowledged": [0]}


@contextmanager
def served(programme):
    """The site on loopback, in this process, with a reviewer named `officer`. Gives its address."""
    programme.accounts.set("officer", "reviewer", PASSWORD)
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(create_site(programme.root), port=port, log_config=None))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_until(lambda: server.started)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.should_exit = True
        thread.join()


def type_password(page, password=PASSWORD, name="officer"):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()


def enter(page, address):
    """Go to an address in a browser, and sign in on the way."""
    page.goto(address)
    type_password(page)
    page.wait_for_url(lambda url: "/login" not in url)


def fill_decision(page, choice, reason):
    for box in page.get_by_role("checkbox").all():
        box.check()
    page.get_by_role("radio", name=choice).check()
    page.get_by_label("Your reason").fill(reason)


def approve(page, reason):
    """From a version's page, through the confirmation, to the front page."""
    fill_decision(page, "Approve", reason)
    page.get_by_role("button", name="Continue").click()
    page.get_by_role("button", name="Sign and approve").click()
    page.get_by_text("is in service").wait_for()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def press(page, name):
    page.get_by_role("button", name=name).click()


def send_twice(page, ending):
    """As in a double click, the form arrives twice and the browser shows the second answer."""

    def twice(route):
        route.fetch(max_redirects=0)
        route.continue_()

    page.route(f"**/{ending}", twice)
