"""The commands and settings that the manual shows, but does not run, are ones that the product takes."""

import re
import shlex

import pytest
import typer
import yaml

from fairgate.cli.app import app
from fairgate.config import Config
from tests.docs.pages import DOCS, tokens_of


def blocks(page, language):
    return [token.content for token in tokens_of(page) if token.type == "fence" and token.info == language]


def unknown_words(line):
    """The commands and options of a `fairgate` command line that do not exist."""
    words = shlex.split(re.sub(r"^fairgate (-C \S+)?", "", line), comments=True)
    command = typer.main.get_command(app)
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        if words[0] not in command.commands:
            return words[:1]
        command = command.commands[words.pop(0)]
    options = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
    return [word for word in words if word.startswith("--") and word not in {*options, "--help"}]


def test_every_command_and_option_exists():
    text = "".join(block for page in DOCS.glob("*.md") for block in blocks(page, "sh"))
    lines = re.findall(r"^fairgate .*", text, re.MULTILINE)
    assert lines
    assert {line: words for line in lines if (words := unknown_words(line))} == {}


def test_an_unknown_command_or_option_is_found():
    assert unknown_words("fairgate -C here retain --year 2024") == ["retain"]
    assert unknown_words("fairgate alerts close 1 --reason x --force") == ["--force"]


def merged(config, addition):
    both = {key for key in addition if isinstance(config.get(key), dict)}
    return config | addition | {key: merged(config[key], addition[key]) for key in both}


@pytest.mark.parametrize("page", ["analyst.md", "investigators.md", "databases.md", "data.md", "analysis.md"])
def test_a_pages_settings_can_be_added_to_the_analysts_config(page):
    config = yaml.safe_load(blocks(DOCS / "analyst.md", "yaml")[0])
    for block in blocks(DOCS / page, "yaml"):
        config = merged(config, yaml.safe_load(block))
    Config.model_validate(config)
