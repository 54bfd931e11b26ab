"""Make each version's summary of its reference once, and keep it for when the rows are gone."""

from contextlib import suppress

import numpy as np

from fairgate.core.errors import FairgateError
from fairgate.fairness.distributions import MIN_CASES
from fairgate.intake.prepare import id_array
from fairgate.promotion.reference_rows import reference_rows
from fairgate.promotion.version import ModelVersion, could_serve
from fairgate.scoring.check import Checker
from fairgate.scoring.places import place_columns
from fairgate.scoring.reference import Reference, summarise
from fairgate.storage.documents import Documents
from fairgate.storage.snapshot import Snapshot


def checker_of(version: ModelVersion) -> Checker:
    """The check that a version's files must pass."""
    config, manifest = version.config_in_service, version.bundle.manifest
    return Checker(
        manifest,
        reference_of(version),
        adverse=[name for name, outcome in config.classes.items() if outcome.effect == "adverse"],
        places=place_columns(config, manifest.recipe.features),
    )


def reference_of(version: ModelVersion) -> Reference | None:
    """A version's summary. None if too few of the reference's rows were left when it was first needed."""
    summaries = Documents(version.snapshot.workspace.database, "reference", Reference)
    key = f"{version.number}-{version.recorded.model.sha256[:16]}"
    places = place_columns(version.config_in_service, version.bundle.manifest.recipe.features)
    kept = summaries.get(key)
    if kept and set(places) <= set(kept.places):
        return kept
    made = _summarise(version, places, at_least=kept.cases if kept else MIN_CASES)
    if made is None:
        return kept
    with summaries.write() as transaction:
        transaction.put(key, made)
    return made


def keep_references(snapshot: Snapshot) -> None:
    """Summarise the reference of each version that could serve. A purge does so before it erases."""
    for version in could_serve(snapshot):
        # A damaged version must not stand in the way of an erasure. `score` says what it cannot check.
        with suppress(FairgateError):
            reference_of(version)


def _summarise(version: ModelVersion, places: list[str], *, at_least: int) -> Reference | None:
    rows = reference_rows(version)
    if rows is None or len(rows) < at_least:
        return None
    bundle = version.bundle
    manifest = bundle.manifest
    weight = manifest.data.weight
    weights = rows[weight].to_numpy(float) if weight and weight in rows else np.ones(len(rows))
    features = manifest.recipe.build(rows)
    flags = bundle.flags(bundle.scores(features), id_array(rows))
    counted = weights > 0
    return summarise(
        rows[counted],
        features[counted],
        flags={name: flags[counted] == manifest.classes.index(name) for name in manifest.capacities},
        weights=weights[counted],
        encoding=manifest.encoding,
        places=places,
    )
