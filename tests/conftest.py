import os
import shutil
import subprocess
import sys
import tempfile
import time

import httpx
import pytest
from hypothesis import settings

import fairgate  # noqa: F401 - switches telemetry off before a test imports any library
from tests.support import free_port

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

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
            while not _answers(f"{url}/health"):
                assert server.poll() is None, "the Prefect server did not start"
                time.sleep(0.5)
            yield url
        finally:
            server.terminate()


def _answers(url):
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False


@pytest.fixture
def browser():
    """Chromium. Playwright holds an event loop, so it must not outlive the test."""
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
