"""Reword the advice in a message for someone at the site, who has no terminal.

Messages are written for the command line, and an alert keeps its own for good. So this is done as they are
shown. What an officer can do here is named by its page. Any other command or setting is addressed
to the platform team.
"""

import re

_ON_THE_SITE = {
    r"a reviewer can add `--release --reason`": "a reviewer can release it under Files and lists",
    r"run `fairgate withdraw --list (\d+)[^`]*`": r"withdraw list \1 under Files and lists",
    r"(?:with|to) `fairgate findings FILE --sample (\d+)`": r"as the results of sample \1, on its page",
    r" For its sheet, ask again for .*": " Its sheet is on the same page.",
    r"See `fairgate sample (\d+) CASELOAD`": r"Choose Follow-up samples on the page of version \1",
    r"Those drawn with `fairgate sample`": "Those drawn",
    r" Without --audits, sizes are compared\.": "",
    r": `fairgate approve \d+ --reason \.\.\.`, or `reject`": "",
    r"consider `fairgate suspend`": "consider suspending the champion on the front page",
    r"`fairgate status` (says why|lists the versions)": r"The front page \1",
    r"(See|which) `fairgate status`": r"\1 the front page",
    r" `fairgate status` (?:shows|lists) [^.]*\.": "",
    r"`fairgate alerts` lists": "The Alerts page lists",
    r"Use `ack`": "Acknowledge it instead",
    r"try `fairgate retrain --mitigate`": "ask the platform team to look for a fairer model",
    r"set new cut-offs with `retrain --caseload`": "ask the platform team to set new cut-offs",
    r"give it to `fairgate retrain --caseload` first": "ask the platform team to set cut-offs on it",
    r"Run `fairgate \w+` with --caseload": "Ask the platform team to test it again with a caseload",
    r"Run `fairgate verify --repair`": "Ask the platform team to repair it",
    r"`verify --repair`": "a repair by the platform team",
    r"give the results with `fairgate findings FILE`": "give the results to the platform team",
}
_SENTENCE_END = re.compile(r"(?<=[.?!] )(?=[A-Z`])")
_COMMAND = re.compile(r"`fairgate [a-z]|[ `]--[a-z]|\b(?:[Ss]et|under) `\w+\.\w+`")


def for_the_site(message: str) -> str:
    for pattern, words in _ON_THE_SITE.items():
        message = re.sub(pattern, words, message)
    return "".join(
        f"For the platform team: {each}" if _COMMAND.search(each) and "platform team" not in each else each
        for each in _SENTENCE_END.split(message)
    )
