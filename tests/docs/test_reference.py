"""The reference pages name all that the product has."""

import re
import tomllib
from importlib import import_module
from typing import get_args

import pytest
import typer

import fairgate
from fairgate.cli.app import app
from fairgate.core.runtime import NO_TELEMETRY
from fairgate.promotion.rules import Standing
from tests.api_reference import as_called
from tests.docs.pages import DOCS
from tests.support import ROOT


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def first_column(page):
    """Whatever is in backticks in the first column of a page's tables."""
    rows = re.findall(r"^\| (.*?) \|", (DOCS / page).read_text(encoding="utf-8"), re.MULTILINE)
    return [name for row in rows for name in quoted(row)]


def test_the_commands_page_names_every_command():
    commands = typer.main.get_command(app).commands
    assert {usage.split()[0] for usage in first_column("commands.md")} >= set(commands)


@pytest.mark.parametrize("group", ["alerts", "account"])
def test_the_commands_page_names_every_subcommand(group):
    (usage,) = [each for each in first_column("commands.md") if each.split()[0] == group]
    assert set(re.findall(r"[a-z]+", usage)) == {group, *typer.main.get_command(app).commands[group].commands}


@pytest.mark.parametrize("name", ["ingest", "retrain", "submit", "score", "monitor", "findings"])
def test_the_api_page_gives_a_flows_parameters(name):
    flow = getattr(import_module(f"fairgate.flows.{name}"), name)
    row = f"| `fairgate.flows.{name}.{name}` | `{as_called('', flow.fn)[1:-1]}` |"
    assert row in (DOCS / "api.md").read_text(encoding="utf-8")


def test_the_api_page_names_every_error():
    assert set(fairgate.errors.__all__) - set(first_column("api.md")) == set()


def test_the_api_page_names_every_variable_that_importing_sets():
    assert set(NO_TELEMETRY) - set(re.findall(r"\w+", (DOCS / "api.md").read_text(encoding="utf-8"))) == set()


def test_the_glossary_explains_every_standing():
    assert set(get_args(Standing)) - set(first_column("glossary.md")) == set()


def test_the_architecture_page_lists_the_packages_in_their_order():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    packages = [name for layer in contract["layers"] for name in layer.split(" | ")]
    listed = [name.removesuffix("/") for name in first_column("architecture.md")]
    assert listed[: len(packages)] == packages
