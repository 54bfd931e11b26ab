"""Draft a commented config from audit files, or from a preset."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from importlib.resources import files

import numpy as np
import pandas as pd

from fairgate.config.codes import code_key
from fairgate.config.data import Reading
from fairgate.core.errors import DataError, UsageError
from fairgate.intake.codes import look_up
from fairgate.intake.guess import Guess, guess_columns, words
from fairgate.training.leakage import find_leaks

PRESETS = ("snap-qc", "bam")
SNAP_ADVICE = (
    "These look like SNAP Quality Control files: `fairgate init --preset snap-qc` knows them better."
)
_NO_ERROR = r"\b(?:no errors?|correct|proper|none|ok)\b"


def preset_files(name: str) -> dict[str, str]:
    """Contents by path within the workspace."""
    if name not in PRESETS:
        raise UsageError(f"There is no preset '{name}'. The presets are: {', '.join(PRESETS)}.")
    found = {"fairgate.yaml": (files("fairgate") / "presets" / f"{name}.yaml").read_text(encoding="utf-8")}
    suite = files("fairgate.expectations") / f"{name}.json"
    return found | (
        {f"expectations/{name}.json": suite.read_text(encoding="utf-8")} if suite.is_file() else {}
    )


def draft_config(name: str, sources: Sequence[str], reading: Reading, chosen: dict[str, str]) -> str:
    guess = guess_columns(sources, reading, chosen)
    classes = _classes(guess)
    leaks = _drop_leaks(guess, classes)
    lines = [
        "# Drafted from your files. Confirm each line marked CHECK, then use `fairgate run`.",
        *[f"# {SNAP_ADVICE}"] * ({"HHLDNO", "YRMONTH"} <= set(guess.frame)),
        "# For help in an editor: fairgate schema > fairgate.schema.json",
        "# yaml-language-server: $schema=fairgate.schema.json",
        f"name: {_quoted(re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')[:100] or 'audits')}",
        "about:",
        "  purpose:   # what the model is used for",
        "  owner:     # the office that answers for it",
        "  appeal:    # how a claimant can contest a review",
        *_data_lines(guess, reading),
        "# CHECK: keep only what is known before the audit. A field that the audit corrects looks "
        "useful and is not.",
        "features:",
        *_wrapped(f"numeric: {_listed(guess.numeric)}"),
        *_wrapped(f"categorical: {_listed(guess.categorical)}"),
        *(_comment(f"Left out, as it gives the outcome away: {leak}") for leak in leaks),
        *(_comment(f"Left out ({reason}): {', '.join(names)}") for reason, names in guess.left_out.items()),
        "# CHECK: the class without error has no effect. A flag is adverse (an investigation), "
        "helpful (money",
        "# owed) or neutral. Capacity is the share of the caseload that reviewers have time for.",
        "classes:",
        *_class_lines(guess, classes),
        "# CHECK: the groups that must be treated alike. Gather codes with `values: {name: [codes]}`.",
        "groups:",
        *_group_lines(guess),
    ]
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    return (
        text
        if re.fullmatch(r"[A-Za-z_]\w*", text) and text != "null"
        else json.dumps(text, ensure_ascii=False)
    )


def _listed(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(_quoted, texts))}]"


def _wrapped(line: str) -> list[str]:
    """YAML reads a line break, inside quotes or between items, as one space."""
    return textwrap.wrap(
        line,
        108,
        initial_indent="  ",
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _comment(text: str) -> str:
    return textwrap.fill(
        text, 108, initial_indent="  # ", subsequent_indent="  #   ", max_lines=4, placeholder=" ..."
    )


def _data_lines(guess: Guess, reading: Reading) -> Iterator[str]:
    yield "data:"
    for role in ("id", "period", "outcome", "weight"):
        found = guess.roles[role]
        others = f"; it could also be {', '.join(found[1:4])}" if found[1:] else ""
        doubt = f"   # CHECK: a guess{others}" if others or role == "outcome" else ""
        yield (
            f"  {role}: {_quoted(found[0])}{doubt}"
            if found
            else f"  {role}:   # CHECK: none was found; name it if there is one"
        )
    if guess.year_starts > 1:
        yield f"  year_starts: {guess.year_starts}   # CHECK: the files seem to start in this month"
    if guess.missing:
        yield f"  missing: {_listed(guess.missing)}   # CHECK: read as blank"
    yield from (
        f"  {key}: {_quoted(value)}" for key, value in reading.model_dump(exclude_defaults=True).items()
    )


def _classes(guess: Guess) -> dict[str, list[str]]:
    """The class without error comes first. Outcomes too rare to learn in some year are put together."""
    outcomes = guess.frame[guess.roles["outcome"][0]]
    spelling: dict[str, object] = {}
    for code in outcomes.value_counts().index:
        spelling.setdefault(code_key(code), code)
    by_year = pd.crosstab(
        look_up(outcomes, {key: code for key, code in spelling.items() if key != "pending"}), guess.years
    )
    by_year = by_year.loc[:, by_year.sum() >= by_year.sum().max() / 10]
    ranked = sorted(
        by_year.index, key=lambda code: (not re.search(_NO_ERROR, words(code)), -by_year.loc[code].sum())
    )
    if len(ranked) < 2:
        raise DataError(
            f"'{guess.roles['outcome'][0]}' has only one outcome. Name the right column with --outcome."
        )
    classes = {"correct": [ranked[0]]}
    rare = [code for code in ranked[1:] if by_year.loc[code].min() < 5]
    for number, code in enumerate((code for code in ranked[1:] if code not in rare), start=1):
        name = words(code).replace(" ", "_")[:40]
        classes[name if name and name not in classes else f"error_{number}"] = [code]
    if rare:
        too_few = by_year.loc[rare].sum().min() < 5 and len(classes) > 1
        classes.setdefault([*classes][-1] if too_few else "other_error", []).extend(rare)
    return classes


def _class_lines(guess: Guess, classes: dict[str, list[str]]) -> Iterator[str]:
    outcomes = guess.frame[guess.roles["outcome"][0]]
    for name, codes in classes.items():
        share = outcomes.isin(codes).mean()
        effect = "helpful" if "under" in name else "neutral" if "issue" in name else "adverse"
        capacity = max(0.005, round(min(0.8 * share, 0.1, 0.8 / len(classes)), 3))
        settings = "" if name == "correct" else f", effect: {effect}, capacity: {capacity}"
        yield f"  {name}: {{values: {_listed(codes)}{settings}}}   # {share:.1%} of rows"


def _group_lines(guess: Guess) -> Iterator[str]:
    for attribute, column in guess.groups.items():
        if attribute == "age" and column in guess.numbers and guess.frame[column].nunique() > 12:
            yield f'  age: {{column: {_quoted(column)}, bands: [25, 55], reference: "25-54"}}'
        else:
            known = [code for code in guess.frame[column].value_counts().index if code_key(code) != "unknown"]
            reference = f", reference: {_quoted(known[0])}" if known else ""
            yield (
                f"  {attribute}: {{column: {_quoted(column)}{reference}}}   # the reference is the "
                "largest group"
            )
    if not guess.groups:
        yield "  # None was found. Name at least one, as in: sex: {column: sex, reference: M}"


def _drop_leaks(guess: Guess, classes: dict[str, list[str]]) -> list[str]:
    places = {code_key(code): at for at, codes in enumerate(classes.values()) for code in codes}
    labels = look_up(guess.frame[guess.roles["outcome"][0]], places, -1).astype(np.intp)
    columns = {name: guess.numbers[name] for name in guess.numeric} | {
        name: guess.frame[name] for name in guess.categorical
    }
    features, years, found = pd.DataFrame(columns), guess.years, []
    for year in np.unique(years[~np.isnan(years)]):
        own = (years == year) & (labels >= 0)
        for leak in find_leaks(features[own], labels[own], list(classes), int(year)) if own.any() else ():
            found.append(leak.description)
            # AMOUNT2 was written by the same hand as AMOUNT1.
            stems = {name.rstrip("0123456789") for name in leak.features if name[-1].isdigit()}
            siblings = [str(name) for name in features if str(name).rstrip("0123456789") in stems]
            for name in (name for name in siblings if name not in leak.features):
                guess.leave_out(name, "numbered like a column that gives the outcome away")
            features = features.drop(columns=[*leak.features, *siblings], errors="ignore")
    guess.numeric, guess.categorical = (
        [name for name in names if name in features] for names in (guess.numeric, guess.categorical)
    )
    return found
