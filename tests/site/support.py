import re

from fastapi.testclient import TestClient

from fairgate.site import create_site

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
