"""The configs that ship with Fairgate, and the files that they fit."""

from collections.abc import Collection
from importlib.resources import as_file, files

from fairgate.config import CONFIG_FILE, Config, load_config
from fairgate.config.codes import column_key
from fairgate.core.errors import UsageError
from fairgate.intake.columns import audit_request

PRESETS = ("snap-qc", "bam", "demo")
_PUBLISHED_LAYOUTS = ("snap-qc",)
"""Presets whose columns and codes a publisher fixes, so that the header alone identifies the files."""
_DEMO_HOUSEHOLDS = """\
  person: household_id
  constants: {household_id: ""}   # a file may leave households out, as the simulated audits do
"""


def preset_files(name: str) -> dict[str, str]:
    """Give a preset's files: their contents by path within the workspace."""
    if name not in PRESETS:
        raise UsageError(f"There is no preset '{name}'. The presets are: {', '.join(PRESETS)}.")
    config = files("fairgate") / "presets" / f"{name}.yaml"
    contents = {CONFIG_FILE: config.read_text(encoding="utf-8")}
    suite = files("fairgate.expectations") / f"{name}.json"
    if suite.is_file():
        contents[f"expectations/{name}.json"] = suite.read_text(encoding="utf-8")
    return contents


def demo_files() -> dict[str, str]:
    """Give the files of the workspace that `fairgate demo` makes: the `demo` preset, with households."""
    contents = preset_files("demo")
    contents[CONFIG_FILE] = contents[CONFIG_FILE].replace("\nfeatures:", f"\n{_DEMO_HOUSEHOLDS}features:", 1)
    return contents


def preset_config(name: str) -> Config:
    with as_file(files("fairgate") / "presets" / f"{name}.yaml") as path:
        return load_config(path, Config)


def likely_preset(columns: Collection[str]) -> str | None:
    """Name the published layout whose id and period are among these columns."""
    given = set(map(column_key, columns))
    for name in _PUBLISHED_LAYOUTS:
        data = preset_config(name).data
        if set(map(column_key, [*data.id, data.period])) <= given:
            return name
    return None


def columns_lacking(name: str, columns: Collection[str]) -> list[str]:
    """The columns that a preset requires, and that are not among these."""
    given = set(map(column_key, columns))
    request = audit_request(preset_config(name))
    return [each for each in request.names if each not in request.optional and column_key(each) not in given]
