"""Make each version's summary of its reference once, and keep it for when the rows are gone."""

from contextlib import suppress

from fairgate.core.errors import FairgateError
from fairgate.fairness.distributions import MIN_CASES
from fairgate.intake.prepare import id_array
from fairgate.intake.weights import case_weights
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
    features = manifest.recipe.build(rows)
    flags = bundle.flags(bundle.scores(features), id_array(rows))
    return summarise(
        rows,
        features,
        flags={name: flags == manifest.classes.index(name) for name in manifest.capacities},
        weights=case_weights(rows),
        encoding=manifest.encoding,
        places=places,
    )
