import os
import shutil
import subprocess
import sys
import tempfile

import pytest
from hypothesis import settings

import fairgate  # noqa: F401 - switches telemetry off before a test imports any library
from tests.support import answers, free_port, wait_until

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

# Tests must never reach a developer's own services.
for name in [name for name in os.environ if name.startswith(("FAIRGATE_", "PREFECT_", "AWS_"))]:
    del os.environ[name]

# Prefect reads its settings at import, which happens during collection.
PREFECT_HOME = tempfile.TemporaryDirectory(prefix="prefect-")
PREFECT_PORT = free_port()
os.environ.update(PREFECT_HOME=PREFECT_HOME.name, PREFECT_API_URL=f"http://127.0.0.1:{PREFECT_PORT}/api")


@pytest.fixture(scope="session")
def prefect_server():
    """One real Prefect server for every test that runs a flow. Gives its API address."""
    url = os.environ["PREFECT_API_URL"]
    command = [sys.executable, "-m", "prefect", "server", "start", "--no-ui", "--port", str(PREFECT_PORT)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: answers(f"{url}/health"))
            yield url
        finally:
            server.terminate()


@pytest.fixture
def browser():
    """Chromium. Playwright holds an event loop, so it must not outlive the test."""
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A page that may load files and loopback addresses, and nothing else."""
    outside, errors = [], []

    def guard(route):
        local = route.request.url.startswith(("file:", "http://127.0.0.1:"))
        (route.continue_ if local else route.abort)()
        outside.extend([] if local else [route.request.url])

    page = browser.new_page()
    page.route("**/*", guard)
    page.on("pageerror", lambda error: errors.append(error))
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and errors.append(message.text)
    )
    yield page
    assert (outside, errors) == ([], [])


@pytest.fixture(scope="session")
def templates(prefect_server, tmp_path_factory):
    """One programme at four moments, by name. Tests get copies."""
    from tests.workspaces import add_years, configure, copy_of, sign

    root = tmp_path_factory.mktemp("templates")
    programme = add_years(configure(root / "growing"), 2020, 2021, 2022)
    stages = {"stored": copy_of(programme, root / "stored")}
    programme.retrain()
    stages["pending"] = copy_of(programme, root / "pending")
    sign(programme, 1)
    stages["promoted"] = copy_of(programme, root / "promoted")
    add_years(programme, 2023).retrain()
    return stages | {"succeeded": programme}


def _stage(name):
    @pytest.fixture(name=name)
    def copied(templates, tmp_path):
        from tests.workspaces import copy_of

        return copy_of(templates[name], tmp_path / name)

    return copied


stored = _stage("stored")
"""Audits of 2020 to 2022, and no model."""
pending = _stage("pending")
"""Version 1 has passed on 2022, and awaits a signature."""
promoted = _stage("promoted")
"""Version 1 is the champion."""
succeeded = _stage("succeeded")
"""Version 2 has passed on 2023, and has taken version 1's place."""


@pytest.fixture
def empty(prefect_server, tmp_path):
    """A config, and nothing stored."""
    from tests.workspaces import configure

    return configure(tmp_path / "empty")
