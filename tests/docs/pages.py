"""Read the manual's pages, and run the code in them as a reader would."""

import doctest
import io
import os
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stderr
from unittest.mock import patch

from markdown_it import MarkdownIt

from tests.support import ROOT

DOCS = ROOT / "docs"

_HASH_OR_DATE = re.compile(r"\b[0-9a-f]{12,64}\b|\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?")
_COMMAND = re.compile(
    r"^\$ (?P<command>.*<<'EOF'\n(?s:.*?)^EOF|.*)\n(?P<output>(?:(?!\$ ).*\n)*)", re.MULTILINE
)


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


class Terminal:
    """Runs `fairgate` and `python` in this process, which saves their imports, and the rest in a shell."""

    def __init__(self):
        self.exit_code = 0

    def run(self, command):
        line, _, rest = command.partition("\n")
        match shlex.split(line):
            case ["echo", "$?"]:
                print(self.exit_code)
            case ["cd", folder]:
                os.chdir(folder)
            case ["python", "<<EOF"]:
                exec(rest.removesuffix("EOF"), {})
            case ["fairgate", *_] as arguments:
                self._fairgate(arguments)
            case _:
                done = subprocess.run(command, shell=True, check=True, capture_output=True, text=True)
                print(done.stdout.removeprefix("\ufeff"), end="")  # A terminal shows no byte-order mark.

    def _fairgate(self, arguments):
        """Show its output and any error, without the progress lines."""
        from fairgate.cli import main

        with patch.object(sys, "argv", arguments), redirect_stderr(io.StringIO()) as progress:
            try:
                main()
            except SystemExit as ended:
                self.exit_code = ended.code
        if error := re.search(r"^Error: .*", progress.getvalue(), re.MULTILINE):
            print(error[0])


class _AnyHashOrDate(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        return super().check_output(_HASH_OR_DATE.sub("*", want), _HASH_OR_DATE.sub("*", got), optionflags)


def examples_in(page):
    """Every code block of a page, as doctest examples. A block that cannot be run is an error."""
    for block in (token for token in tokens_of(page) if token.type == "fence"):
        for example in _examples(block.info, block.content):
            example.lineno += block.map[0] + 1
            yield example


def _examples(language, text):
    if language == "pycon":
        return doctest.DocTestParser().get_examples(text)
    if language == "python":
        return [doctest.Example(f"exec({text!r})", "")]
    assert language == "console" and text.startswith("$ "), f"This `{language}` block cannot be run:\n{text}"
    return [
        doctest.Example(
            f"terminal.run({each['command']!r})", each["output"], lineno=text.count("\n", 0, each.start())
        )
        for each in _COMMAND.finditer(text)
    ]


def differences(page):
    """Run a page in the current folder. Returns a report of each output that is not as the page shows it.

    `...` stands for any text. Hashes, dates and the breaks between lines may differ.
    """
    examples = list(examples_in(page))
    assert examples, f"{page.name} has no code"
    names = {"__name__": "__main__", "terminal": Terminal()}
    test = doctest.DocTest(examples, names, page.name, str(page), lineno=0, docstring=None)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    report = io.StringIO()
    doctest.DocTestRunner(_AnyHashOrDate(), verbose=False, optionflags=flags).run(test, out=report.write)
    return report.getvalue()
