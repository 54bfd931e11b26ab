"""The pages with examples show what the product really prints."""

import logging
import warnings

import pytest

from tests.docs.pages import DOCS, differences


@pytest.fixture(autouse=True)
def reader(tmp_path, monkeypatch):
    """An empty folder to type in. What the command line sets up for its process is put back afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)
    for name in ("fairgate", "fairgate.service", "py.warnings"):
        logger = logging.getLogger(name)
        monkeypatch.setattr(logger, "handlers", list(logger.handlers))
        monkeypatch.setattr(logger, "propagate", logger.propagate)
        monkeypatch.setattr(logger, "disabled", logger.disabled)
    level = logging.getLogger("fairgate").level
    yield
    logging.getLogger("fairgate").setLevel(level)


@pytest.mark.slow
@pytest.mark.usefixtures("prefect_server")
@pytest.mark.parametrize("page", ["tutorial.md", "api.md", "follow-up.md", "submit.md"])
def test_page_shows_the_real_output(page):
    if report := differences(DOCS / page):
        pytest.fail(report, pytrace=False)


@pytest.mark.parametrize(
    "block",
    [
        "pycon\n>>> 1 + 1\n3",
        "python\nraise ValueError",
        "console\n$ echo one\ntwo",
        "console\n$ fairgate status",
        "console\n$ fairgate status\nError: ...\n$ echo $?\n0",
    ],
)
def test_a_page_that_has_drifted_is_reported(block, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```{block}\n```\n")
    assert differences(page) != ""
