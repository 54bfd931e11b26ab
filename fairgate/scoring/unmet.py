"""Name the settings that a run could not follow, or that it lacks."""

from collections.abc import Iterator

from fairgate.alerts.raising import clear_alerts, raise_alerts
from fairgate.alerts.store import AlertStore, Problem
from fairgate.config.codes import column_key
from fairgate.core.errors import did_you_mean
from fairgate.core.progress import say
from fairgate.intake.people import named_like_a_person, unnamed_person_warning
from fairgate.scoring.histograms import Counts
from fairgate.scoring.reading import CaseFile
from fairgate.scoring.targets import Outputs
from fairgate.storage.workspace import Workspace


def unmet_settings(
    file: CaseFile, counts: Counts | None, outputs: Outputs, *, has_control: bool
) -> Iterator[str]:
    """A label is not checked with the config, as the champion may have a feature that the config has lost."""
    config, columns = file.config, file.columns
    known = [name for each in (file.features, config.features) for name in (*each.names, *each.columns)]
    keys = set(map(column_key, known))
    for name in config.labels:
        if column_key(name) not in keys:
            yield f"`labels` has '{name}', which is not a feature.{did_you_mean(name, known)}"
    for name in config.scoring.split_by or ():
        if name in file.absent:
            yield f"`scoring.split_by` has '{name}', which the file lacks.{did_you_mean(name, known)}"
    if outputs.worklist or outputs.control_list:
        for name in dict.fromkeys([*columns.shown, *columns.rests]):
            if name in file.absent:
                yield f"The file lacks '{name}', which the config has under `worklist`."
    blank_person = config.data.person and counts and not counts.named
    if outputs.worklist and blank_person and set(config.data.person).isdisjoint(file.reading.constants):
        yield "`data.person` is blank in every row, so people are known only by their case ids."
    if outputs.worklist and not (columns.ids or columns.rests):
        yield "Without `data.id`, nobody can be marked as flagged before, or held back."
    if has_control and columns.ids and counts and not counts.dated:
        yield "The file has no period, so every such file draws the same ids for the control sample."


def ask_for_person(workspace: Workspace, file: CaseFile) -> list[str]:
    """Warn if the file identifies people and the config does not, and return the warning.

    It is an alert too, since nobody reads a scheduled run's output. Naming the person clears it.
    """
    if file.columns.person:
        if asked := [
            each.topic for each in AlertStore(workspace.database).open() if each.kind == "no_person"
        ]:
            clear_alerts(workspace, asked, because="The config now names the person.")
        return []
    shown = [name for name in file.columns.shown if name not in file.absent]
    columns = named_like_a_person([*file.ignored, *shown], but=file.config.data.not_person)
    if not (columns and file.config.worklist.rest_days):
        return []
    warning = unnamed_person_warning(columns[0])
    say(f"Warning: {warning}")
    raise_alerts(
        workspace, [Problem(kind="no_person", subject=columns[0], severity="warning", message=warning)]
    )
    return [warning]
