"""Household features for SNAP, with the values that the agency had before the audit."""

from fairgate.builders.snap.features import COLUMNS, FEATURES, REVISION, build, notes

__all__ = ["COLUMNS", "FEATURES", "REVISION", "build", "notes"]
