"""The reference pages name all that the product has."""

import inspect
import re
import tomllib
from importlib import import_module
from typing import get_args

import pytest
import typer

import fairgate
from fairgate.analysis.backtest import Backtest
from fairgate.analysis.explore import Exploration
from fairgate.api import results
from fairgate.api.alerts import Alerts, AlertView
from fairgate.api.decision import DecisionResult, Review
from fairgate.api.operations import Operations
from fairgate.api.record import ProgrammeRecord
from fairgate.cli.app import app
from fairgate.core.runtime import NO_TELEMETRY
from fairgate.intake.results import BatchResult
from fairgate.ops.doctor import Diagnosis
from fairgate.ops.service import Service
from fairgate.ops.status import Status
from fairgate.promotion.changes import ServiceChange
from fairgate.promotion.rules import Standing
from fairgate.record.verify import Verification
from fairgate.scoring.results import KeptScore, ScoreResult
from fairgate.scoring.trial_results import Trial
from tests.docs.pages import DOCS
from tests.support import ROOT

PARTS = {"alerts": Alerts, "record": ProgrammeRecord, "operations": Operations}
RESULTS = [
    AlertView,
    Backtest,
    BatchResult,
    DecisionResult,
    Diagnosis,
    Exploration,
    KeptScore,
    Review,
    ScoreResult,
    Service,
    ServiceChange,
    Status,
    Trial,
    Verification,
    results.Batches,
    results.ClosedYear,
    results.Erasure,
    results.Hold,
    results.Monitoring,
    results.Retest,
    results.Signing,
]


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def first_column(page):
    """Whatever is in backticks in the first column of a page's tables."""
    rows = re.findall(r"^\| (.*?) \|", (DOCS / page).read_text(encoding="utf-8"), re.MULTILINE)
    return [name for row in rows for name in quoted(row)]


def public_members(owner):
    return {name: member for name, member in vars(owner).items() if not name.startswith("_")}


def as_called(name, function):
    """A function's name with its parameters and their defaults, as the API page writes them."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    written = [
        each.name if each.default is each.empty else f"{each.name}={each.default!r}" for each in parameters
    ]
    return f"{name}({', '.join(written)})".replace("'", '"')


def test_the_commands_page_names_every_command():
    commands = typer.main.get_command(app).commands
    assert {usage.split()[0] for usage in first_column("commands.md")} >= set(commands)


@pytest.mark.parametrize("group", ["alerts", "account"])
def test_the_commands_page_names_every_subcommand(group):
    (usage,) = [each for each in first_column("commands.md") if each.split()[0] == group]
    assert set(re.findall(r"[a-z]+", usage)) == {group, *typer.main.get_command(app).commands[group].commands}


def test_the_api_page_gives_every_method_with_its_parameters():
    expected = {
        as_called(name, member) if callable(member) else name
        for name, member in public_members(fairgate.Programme).items()
        if name not in [*PARTS, "accounts"]
    }
    for part, owner in PARTS.items():
        expected |= {as_called(f"{part}.{name}", method) for name, method in public_members(owner).items()}
    assert expected - set(first_column("api.md")) == set()


@pytest.mark.parametrize("name", ["ingest", "retrain", "submit", "score", "monitor", "findings"])
def test_the_api_page_gives_a_flows_parameters(name):
    flow = getattr(import_module(f"fairgate.flows.{name}"), name)
    row = f"| `fairgate.flows.{name}.{name}` | `{as_called('', flow.fn)[1:-1]}` |"
    assert row in (DOCS / "api.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("result", RESULTS, ids=lambda result: result.__name__)
def test_a_result_has_the_fields_that_the_api_page_lists(result):
    page = (DOCS / "api.md").read_text(encoding="utf-8")
    (row,) = re.findall(rf"^\| `{result.__name__}` \|(.*)", page, re.MULTILINE)
    fields = getattr(result, "model_fields", None) or inspect.get_annotations(result)
    assert {name.removesuffix("()") for name in quoted(row)} - {*fields, *dir(result)} == set()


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
