import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from fairgate.core.runtime import NO_TELEMETRY
from tests.run import SharedRun, Templates

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

RUN = pytest.StashKey[SharedRun]()


def pytest_configure(config):
    """Libraries read their settings at import, which happens during collection."""
    run = SharedRun(**getattr(config, "workerinput", {}).get("run", {}))
    config.stash[RUN] = run
    config.add_cleanup(run.end)
    # Tests must never reach a developer's own services.
    for name in [name for name in os.environ if name.startswith(("FAIRGATE_", "PREFECT_", "AWS_"))]:
        if name not in NO_TELEMETRY:
            del os.environ[name]
    os.environ.update(
        PREFECT_API_URL=run.url,
        PREFECT_HOME=str(run.folder / f"client-{os.getpid()}"),
        PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
        MKL_NUM_THREADS="1",
        OMP_NUM_THREADS="1",
        OPENBLAS_NUM_THREADS="1",
    )


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    run = node.config.stash[RUN]
    node.workerinput["run"] = {"folder": str(run.folder), "port": run.port}


@pytest.fixture(scope="session")
def prefect_server(pytestconfig):
    """One real Prefect server for every test that runs a flow. Gives its API address.

    Set TEST_PREFECT_API_URL to use one that you keep running: see `tests.prefect_server`.
    """
    run = pytestconfig.stash[RUN]
    run.start_server()
    return run.url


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
    assert outside == []
    assert errors == []


@pytest.fixture(scope="session")
def templates(prefect_server, pytestconfig):
    """One programme at four moments, by name. Tests get copies.

    Set TEST_TEMPLATES to a folder to keep them between runs, and empty it when the way they are made changes.
    """
    kept = os.environ.get("TEST_TEMPLATES")
    return Templates(Path(kept).resolve() if kept else pytestconfig.stash[RUN].folder / "templates")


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


@pytest.fixture(scope="session")
def programme_at(templates, tmp_path_factory):
    """For a module's fixtures. `programme_at("promoted", **changes)` gives a copy with that config."""
    from tests.workspaces import configure, copy_of

    def copied(stage, **changes):
        root = tmp_path_factory.mktemp(stage) / "programme"
        return configure(root if stage == "empty" else copy_of(templates[stage], root), **changes)

    return copied
