"""The stored data that versions need: the columns to keep with audits, and each version's reference rows."""

from collections.abc import Sequence

import pandas as pd

from fairgate.audits.stored import StoredAudits
from fairgate.config.codes import column_key
from fairgate.intake.codes import matches
from fairgate.intake.columns import Kind, audit_request, baseline_kinds, feature_kinds, group_kinds
from fairgate.intake.weights import weights_or_ones, with_case_weights
from fairgate.promotion.version import ModelVersion, could_serve
from fairgate.storage.workspace import Snapshot


def columns_to_keep(snapshot: Snapshot) -> dict[str, Kind]:
    """Return the extra columns to store: `data.keep`, places, the baseline's, and live versions' inputs."""
    columns = baseline_kinds(snapshot.config)
    # The champion comes last, so that its way of reading a column wins.
    for version in reversed(could_serve(snapshot)):
        config = version.signed_config
        kinds = feature_kinds(version.features) | dict(audit_request(config).kinds)
        columns |= {name: kind for name, kind in kinds.items() if name not in config.data.id}
    config = snapshot.config
    named = {column_key(name) for name in (*columns, *audit_request(config).names, *config.person)}
    return columns | {
        name: "code"
        for name in (*config.data.kept, *config.places(config.features))
        if column_key(name) not in named
    }


def reference_rows(version: ModelVersion, places: Sequence[str] = ()) -> pd.DataFrame | None:
    """Return the cases that a version's later files are compared with, or None if they were purged.

    They are the caseload that set its cut-offs, or else its test audits. `case_weights` gives their weights.
    """
    caseload = version.snapshot.rows(version.recorded.caseload)
    return _rows_of_test_year(version, places) if caseload is None else caseload


def _rows_of_test_year(version: ModelVersion, places: Sequence[str]) -> pd.DataFrame | None:
    """Return the served audits that a version was tested on, or None if they were purged."""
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
