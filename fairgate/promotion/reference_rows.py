"""The cases that a version's later files are compared with. `case_weights` gives their weights."""

from collections.abc import Sequence

import pandas as pd

from fairgate.audits.stored import StoredAudits
from fairgate.intake.codes import matches
from fairgate.intake.columns import group_kinds
from fairgate.intake.weights import weights_or_ones, with_case_weights
from fairgate.promotion.version import ModelVersion


def reference_rows(version: ModelVersion, places: Sequence[str] = ()) -> pd.DataFrame | None:
    """The caseload on which it was cut, or else the audits on which it was tested. None once purged."""
    caseload = version.snapshot.rows(version.recorded.caseload)
    return _rows_of_test_year(version, places) if caseload is None else caseload


def _rows_of_test_year(version: ModelVersion, places: Sequence[str]) -> pd.DataFrame | None:
    """The served audits that a version was tested on, unless they were purged."""
    signed, test_year = version.signed_config, version.recorded.test_year
    audits = StoredAudits(version.snapshot, config=signed, batches=version.recorded.batches)
    if not audits.year(test_year).rows.served:
        return None
    features = version.bundle.manifest.recipe.features
    columns = [*features.columns, *group_kinds(signed.groups), *signed.serves]
    if signed.data.weight:
        columns.append(signed.data.weight)
    more = [name for name in places if name not in columns]
    frame = audits.frame([test_year], [*columns, *more], [*features.optional, *more])
    frame = frame.drop(columns=[name for name in more if not frame[name].count()])
    served = frame[matches(frame, signed.serves)].reset_index(drop=True)
    return with_case_weights(served, weights_or_ones(served, signed.data.weight))
