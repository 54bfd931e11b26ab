"""Name the settings that a run could not follow."""

from collections.abc import Iterator

from fairgate.config.codes import column_key
from fairgate.core.errors import did_you_mean
from fairgate.scoring.reading import CaseFile
from fairgate.scoring.targets import Outputs


def unmet_settings(file: CaseFile, outputs: Outputs, *, has_control: bool) -> Iterator[str]:
    """A label is not checked with the config, as the champion may have a feature that the config has lost."""
    config, columns = file.config, file.columns
    known = [name for each in (file.features, config.features) for name in (*each.names, *each.columns)]
    keys = set(map(column_key, known))
    settings = {"labels": tuple(config.labels), "scoring.split_by": config.scoring.split_by or ()}
    for setting, names in settings.items():
        for name in names:
            if column_key(name) not in keys:
                yield f"`{setting}` has '{name}', which is not a feature.{did_you_mean(name, known)}"
    if outputs.worklist or outputs.control_list:
        for name in dict.fromkeys([*columns.shown, *columns.person]):
            if name in file.absent:
                yield f"The file lacks '{name}', which the config has under `worklist`."
    if outputs.worklist and not (columns.ids or columns.person):
        yield "Without `data.id`, nobody can be marked as flagged before, or held back."
    if has_control and columns.ids and not file.has_periods:
        yield "The file has no period, so every such file draws the same ids for the control sample."
