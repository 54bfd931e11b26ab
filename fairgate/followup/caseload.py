"""The caseload that a follow-up sample is drawn from, with each case's flag and groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairgate.audits.caseload import assumed_repeats, read_unaudited, unnamed_people_note
from fairgate.audits.erasures import Erasures
from fairgate.audits.stored import groups_or_unknown
from fairgate.core.errors import DataError, UsageError
from fairgate.evaluation.predictions import StoredModel
from fairgate.fairness.design_effects import recurring_people
from fairgate.followup.samples import flag_names
from fairgate.gate.follow_up import CASES, SQUARES, CellCounts
from fairgate.intake.columns import Kind, case_request, feature_kinds, group_kinds, place_kinds, weight_kinds
from fairgate.intake.people import people_of
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR
from fairgate.intake.weights import case_weights, effective_weights
from fairgate.promotion.version import ModelVersion
from fairgate.scoring import holding
from fairgate.scoring.check import Checker
from fairgate.scoring.reading import CaseColumns, case_keys, control_draws


@dataclass(frozen=True, repr=False)
class FlaggedCaseload:
    name: str
    sha256: str
    cases: pd.DataFrame
    """ROW, ID, PERSON, YEAR, PERIOD, FLAG, CASES and the signed attributes, of one case for each person."""
    rows: pd.DataFrame
    """The same cases as they were read, with CASES. Another model can be tested on them."""
    sheet: pd.DataFrame
    """What an auditor is told of each row of the file, by ROW."""
    notes: tuple[str, ...]
    repeats: float
    """How many of the cases each person is assumed to have, where the people are not named."""

    def counts(self, attributes: Sequence[str]) -> CellCounts:
        return CellCounts.of(
            self.cases.assign(**{SQUARES: self.cases[CASES] ** 2}), attributes, repeats=self.repeats
        )


def flag_caseload(version: ModelVersion, source: str) -> FlaggedCaseload:
    """Read a caseload and flag it as the version would in service. One that looks broken is refused."""
    config, groups = version.config_in_service, version.signed_config.groups
    recipe = version.bundle.manifest.recipe
    if not config.data.id:
        raise UsageError("Results are matched to a sample by id, and the config has no `data.id`.")
    columns = CaseColumns.of(config, recipe.features)
    shown: dict[str, Kind] = dict.fromkeys(columns.shown, "id")
    for_other_models = feature_kinds(config.features) | group_kinds(config.groups)
    extra = (
        place_kinds(config, recipe.features)
        | for_other_models
        | shown
        | weight_kinds(config.data)
        | group_kinds(groups)
    )
    request = case_request(config.data, config.serves, recipe.features, extra=extra)
    file = read_unaudited(source, config, request, Erasures(version.snapshot))
    if lacking := sorted({each.column for each in groups.values()} - set(file.frame)):
        raise DataError(
            f"{file.name} lacks {', '.join(lacking)}. Add the groups' columns: the results are compared by "
            "them, although the draw does not look at them."
        )
    frame = file.frame
    if (frame[YEAR] < (test_year := version.recorded.test_year)).mean() > 0.5:
        raise DataError(
            f"Most cases of {file.name} are from before {test_year}, the version's test year, so their "
            f"results could not clear it. Give a caseload of {test_year} or later."
        )
    flags = flag_names(StoredModel(version.bundle, config), frame, recipe.build(frame))
    _refuse_if_broken(version, file.name, file.sha256, frame, flags)
    cases = pd.concat(
        [frame.filter([ROW, ID, PERSON, YEAR, PERIOD]), flags, groups_or_unknown(frame, groups)], axis=1
    )
    cases[CASES] = effective_weights(frame)
    sheet = sheet_of(columns, frame)
    cases = _one_for_each_person(cases)
    # Ids that recur have been reduced to one case already.
    repeats = max(assumed_repeats(frame) * len(cases) / len(frame), 1)
    notes = (*file.notes, unnamed_people_note(file.name, repeats)) if repeats > 1 else file.notes
    # A column that the file lacks is blank in the frame, and would pass for one that another model can use.
    lacks = set(file.absent) - {*recipe.features.columns, *config.features.optional}
    rows = frame[[name for name in frame if name not in lacks]].merge(cases[[ROW, CASES]], on=ROW)
    return FlaggedCaseload(file.name, file.sha256, cases, rows, sheet, notes, repeats)


def sheet_of(columns: CaseColumns, frame: pd.DataFrame) -> pd.DataFrame:
    """Return what an auditor is told of each case, by ROW."""
    absent = {name: pd.Series(None, frame.index, dtype="str") for name in columns.shown if name not in frame}
    return columns.for_lists(frame.assign(**absent)).set_index("row")


def _refuse_if_broken(
    version: ModelVersion, name: str, sha256: str, frame: pd.DataFrame, flags: pd.Series
) -> None:
    checker = Checker.of(version, name)
    is_flag = flags.isin(list(checker.manifest.capacities))
    causes = checker.check(
        checker.count(frame, flags.astype("str").where(is_flag), case_weights(frame))
    ).causes
    file = holding.CheckedFile(name=name, sha256=sha256, version=version.number, causes=causes)
    if causes and not holding.release_of(version.snapshot.state, file):
        symptoms = " ".join(each.message for each in causes[:3])
        raise DataError(
            f"{name} looks broken, so nobody was drawn from it. {symptoms} "
            "Mend the export. If it is right, give it to `fairgate retrain --caseload` first."
        )


def _one_for_each_person(cases: pd.DataFrame) -> pd.DataFrame:
    """Keep one case of each person at random, as two would not be independent evidence.

    It stands for all of that person's cases. Without a named person, an id and year are taken for one.
    """
    shuffled = cases.iloc[np.argsort(control_draws(case_keys(cases), seed=2**32), kind="stable")]
    shuffled = shuffled.drop_duplicates([ID, YEAR])
    if (people := recurring_people(people_of(shuffled))) is not None:
        sizes = shuffled[CASES].groupby(people).transform("sum")
        shuffled = shuffled.assign(**{CASES: sizes})[~pd.Index(people).duplicated()]
        shuffled[CASES] *= shuffled[CASES].sum() / (shuffled[CASES] ** 2).sum()
    return shuffled.sort_index().reset_index(drop=True)
