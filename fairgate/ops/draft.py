"""Draft a commented config from audit files, or from a preset."""

import json
import re
import string
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2
import numpy as np
import pandas as pd

from fairgate.config import CONFIG_FILE
from fairgate.config.classes import Effect
from fairgate.config.codes import code_key, column_key, column_words
from fairgate.config.data import Reading
from fairgate.config.groups import UNKNOWN
from fairgate.core.errors import DataError
from fairgate.intake.codes import look_up
from fairgate.intake.guess import Guess, guess_columns, sample_files
from fairgate.ops.presets import columns_lacking, likely_preset, preset_config, preset_files
from fairgate.training.leakage import find_leaks

_WIDTH = 108
_MIN_CASES_A_YEAR = 5
_NO_ERROR = r"\b(?:no errors?|correct|proper|none|ok)\b"


@dataclass(frozen=True)
class Draft:
    """A drafted workspace."""

    files: dict[str, str]
    """Contents by path within the workspace."""
    advice: str | None

    @property
    def text(self) -> str:
        return self.files[CONFIG_FILE]


@dataclass(frozen=True)
class _DraftClass:
    name: str
    codes: list[str]
    share: float
    effect: Effect | None
    capacity: float


@dataclass(frozen=True)
class _DraftGroup:
    name: str
    column: str
    banded: bool
    reference: str | None


def draft_config(name: str, sources: Sequence[str], reading: Reading, chosen: dict[str, str]) -> Draft:
    """Draft a config from audit files: a preset if they have its layout, and otherwise a guess.

    `chosen` has the columns that the user has named, by role.
    """
    sample = sample_files(sources, reading)
    advice = None
    if preset := likely_preset(sample.shared):
        obstacle = _obstacle_to(preset, sample.shared, chosen)
        if obstacle is None:
            return _from_preset(preset, reading)
        advice = (
            f"These look like files for `fairgate init --preset {preset}`, which was not used: {obstacle}."
        )
    guess = guess_columns(sample, reading, chosen)
    codes = _codes_by_class(guess)
    leaks = _drop_leaks(guess, codes)
    text = _template().render(
        name=re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:100] or "audits",
        advice=advice,
        guess=guess,
        reading=reading.model_dump(exclude_defaults=True),
        leaks=leaks,
        classes=[_draft_class(guess, each, codes) for each in codes],
        groups=[_draft_group(guess, each) for each in guess.groups],
        not_compared=[each for each in guess.protected if each not in guess.groups.values()],
    )
    return Draft({CONFIG_FILE: text}, advice)


def _obstacle_to(preset: str, columns: Sequence[str], chosen: dict[str, str]) -> str | None:
    """Return why a preset does not suit these files, or None if it does."""
    data = preset_config(preset).data
    for role, column in chosen.items():
        if column_key(column) != column_key(getattr(data, role)):
            return f"--{role} names another column"
    if lacking := columns_lacking(preset, columns):
        return f"it needs {textwrap.shorten(', '.join(lacking), 60, placeholder=' ...')} in every file"
    return None


def _from_preset(preset: str, reading: Reading) -> Draft:
    """Return a preset's files, with the user's reading settings added."""
    files = preset_files(preset)
    settings = reading.model_dump(exclude_defaults=True)
    lines = "".join(f"  {setting}: {_quoted(value)}\n" for setting, value in settings.items())
    files[CONFIG_FILE] = files[CONFIG_FILE].replace("\ndata:\n", f"\ndata:\n{lines}", 1)
    return Draft(files, f"These files have a known layout, so the preset `{preset}` was used.")


def _template() -> jinja2.Template:
    # This is YAML, so the filters do the quoting that autoescape does for a page.
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fairgate.ops"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(quoted=_quoted, listed=_listed, wrapped=_wrapped, comment=_comment)
    return environment.get_template("fairgate.yaml.jinja")


def _quoted(text: str) -> str:
    """Write text as a YAML scalar. Anything but a plain word is quoted as JSON, which YAML reads too."""
    if re.fullmatch(r"[A-Za-z_]\w*", text) and text != "null":
        return text
    return json.dumps(text, ensure_ascii=False)


def _listed(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(_quoted, texts))}]"


def _wrapped(line: str) -> str:
    """Indent and wrap a setting. YAML reads a line break, inside quotes or between items, as one space."""
    return textwrap.fill(
        line,
        _WIDTH,
        initial_indent="  ",
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _comment(text: str) -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent="  # ", subsequent_indent="  #   ", max_lines=4, placeholder=" ..."
    )


def _codes_by_class(guess: Guess) -> dict[str, list[str]]:
    """Group the outcomes into classes, starting with the one without error. Rare ones are combined."""
    by_year = _outcomes_by_year(guess)
    ranked = sorted(
        by_year.index,
        key=lambda code: (not re.search(_NO_ERROR, column_words(code)), -by_year.loc[code].sum()),
    )
    if len(ranked) < 2:
        raise DataError(
            f"'{guess.outcomes.name}' has only one outcome. Name the right column with --outcome."
        )
    correct, *errors = ranked
    rare = [code for code in errors if by_year.loc[code].min() < _MIN_CASES_A_YEAR]
    common = [code for code in errors if code not in rare]
    classes = {"correct": [correct]}
    for number, code in enumerate(common, start=1):
        name = column_words(code).replace(" ", "_")[:40]
        if not name or name in classes:
            name = f"error_{number}"
        classes[name] = [code]
    if rare:
        rare_even_together = by_year.loc[rare].sum().min() < _MIN_CASES_A_YEAR
        name = list(classes)[-1] if rare_even_together and common else "other_error"
        classes.setdefault(name, []).extend(rare)
    return classes


def _outcomes_by_year(guess: Guess) -> pd.DataFrame:
    """Count each outcome, under its commonest spelling, in each year that has more than stray rows."""
    spelling: dict[str, object] = {}
    for code in guess.outcomes.value_counts().index:
        spelling.setdefault(code_key(code), code)
    spelling.pop("pending", None)
    counts = pd.crosstab(look_up(guess.outcomes, spelling), guess.years)
    sizes = counts.sum()
    return counts.drop(columns=sizes.index[sizes < sizes.max() / 10])


def _draft_class(guess: Guess, name: str, codes_by_class: dict[str, list[str]]) -> _DraftClass:
    codes = codes_by_class[name]
    share = guess.outcomes.isin(codes).mean()
    capacity = max(0.005, round(min(0.8 * share, 0.1, 0.8 / len(codes_by_class)), 3))
    return _DraftClass(name, codes, share, _likely_effect(name), capacity)


def _likely_effect(name: str) -> Effect | None:
    if name == "correct":
        return None
    if "under" in name:
        return "helpful"
    return "neutral" if "issue" in name else "adverse"


def _draft_group(guess: Guess, name: str) -> _DraftGroup:
    column = guess.groups[name]
    values = guess.frame[column]
    banded = name == "age" and column in guess.numbers and values.nunique() > 12
    largest = next((code for code in values.value_counts().index if code_key(code) != UNKNOWN), None)
    return _DraftGroup(name, column, banded, largest)


def _drop_leaks(guess: Guess, codes_by_class: dict[str, list[str]]) -> list[str]:
    """Remove the guessed features that leak the outcome, and return a description of each leak."""
    label_of = {
        code_key(code): label for label, codes in enumerate(codes_by_class.values()) for code in codes
    }
    labels = look_up(guess.outcomes, label_of, -1).astype(np.intp)
    numbers = {name: guess.numbers[name] for name in guess.numeric}
    features = pd.DataFrame(numbers | {name: guess.frame[name] for name in guess.categorical})
    years = guess.years
    descriptions = []
    for year in np.unique(years[~np.isnan(years) & (labels >= 0)]):
        rows = (years == year) & (labels >= 0)
        for leak in find_leaks(features[rows], labels[rows], list(codes_by_class), int(year)):
            descriptions.append(leak.description)
            siblings = _numbered_alike(leak.features, list(features.columns))
            for name in siblings:
                guess.leave_out(name, "numbered like a column that gives the outcome away")
            features = features.drop(columns=[*leak.features, *siblings], errors="ignore")
    guess.numeric = [name for name in guess.numeric if name in features]
    guess.categorical = [name for name in guess.categorical if name in features]
    return descriptions


def _numbered_alike(leaking: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Find the other columns of a numbered series: if AMOUNT1 leaks, AMOUNT2 most likely does too."""
    stems = {name.rstrip(string.digits) for name in leaking if name[-1].isdigit()}
    return [name for name in columns if name.rstrip(string.digits) in stems and name not in leaking]
