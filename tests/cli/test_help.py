"""`--help` groups the commands by who uses them, and explains every option."""

import typer

from fairgate.cli.app import app

COMMANDS = typer.main.get_command(app).commands


def test_the_groups_come_in_the_order_of_the_work():
    assert list(dict.fromkeys(each.rich_help_panel for each in COMMANDS.values())) == [
        "To start",
        "For the analyst",
        "For the investigators' manager",
        "For the compliance officer",
        "For the platform team",
    ]


def test_each_command_has_a_summary_that_fits_on_one_line():
    summaries = {name: each.help.split("\n\n")[0] for name, each in COMMANDS.items()}
    assert {name: text for name, text in summaries.items() if not 0 < len(text) <= 64} == {}


def test_every_option_and_argument_has_help():
    commands = [
        *COMMANDS.values(),
        *COMMANDS["alerts"].commands.values(),
        *COMMANDS["account"].commands.values(),
    ]
    assert [(each.name, param.name) for each in commands for param in each.params if not param.help] == []
