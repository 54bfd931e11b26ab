"""Find the wrong flags on which a version failed, and how many of them another model would repeat."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairgate.config.codes import code_key
from fairgate.evaluation.predictions import StoredModel
from fairgate.followup.matching import CASE
from fairgate.followup.samples import (
    features_of,
    flag_names,
    results_of_sample,
    samples_for,
    versions_of_model,
)
from fairgate.followup.sent_flags import VersionFlags
from fairgate.gate.follow_up import FLAG, OUTCOME
from fairgate.gate.results import Assessment, Check
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.promotion.signed_model import SignedModel
from fairgate.promotion.terms import signed_terms
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import CasesScored

_CASE_TYPES = {ID: "str", YEAR: "float", PERIOD: "datetime64[s]"}


class WrongFlags:
    """The flags without the error that a version gave to the groups which had too many of them."""

    def __init__(
        self, version: ModelVersion, assessment: Assessment, checks: Sequence[Check], *, sampled: bool
    ) -> None:
        self._version = version
        self._sampled = sampled
        self._effects = {assessment.effects[check.class_] for check in checks}
        self.cases = pd.DataFrame(columns=CASE).astype(_CASE_TYPES)
        if parts := self._judged_flags():
            flags = pd.concat(parts, ignore_index=True).dropna(subset=OUTCOME)
            chosen = np.any([_are_behind(check, assessment, flags) for check in checks], axis=0)
            self.cases = flags.loc[chosen, CASE].astype(_CASE_TYPES).drop_duplicates()

    def share_repeated_by(self, model: SignedModel) -> float | None:
        """Return the share of them that this model flags too, or None if the stored rows cannot show it."""
        manifest, repeated = model.bundle.manifest, []
        # By effect and not by name, as a class may have been renamed.
        alike = [name for name, each in model.terms.classes.items() if each.effect in self._effects]
        for rows in self._kept_rows():
            features = features_of(manifest.recipe, rows) if self._sampled else rows
            if features is None or not all(
                name in features and (features[name].dtype.kind == "f") != (name in manifest.encoding.levels)
                for name in manifest.encoding.names
            ):
                return None
            flags = flag_names(StoredModel(model.bundle, model.terms), rows, features)
            repeated.append(rows[CASE].assign(repeated=flags.isin(alike)))
        if not repeated:
            return None
        return float(pd.concat(repeated).drop_duplicates(CASE, keep="last")["repeated"].mean())

    def _judged_flags(self) -> list[pd.DataFrame]:
        version = self._version
        if not self._sampled:
            return [run.flags for run in VersionFlags(version).runs]
        snapshot = version.snapshot
        terms = signed_terms(version.signed_config, snapshot.config)
        results = (
            results_of_sample(snapshot, each, snapshot.state.findings, terms) for each in samples_for(version)
        )
        return [rows for rows in results if len(rows)]

    def _kept_rows(self) -> list[pd.DataFrame]:
        """The cases' rows: as a sample's caseload had them, or else the features that scoring kept."""
        version, snapshot = self._version, self._version.snapshot
        files = [sample.caseload for sample in samples_for(version)]
        if not self._sampled:
            events = (entry.event for entry in snapshot.state.runs)
            numbers = [each.number for each in versions_of_model(version)]
            runs = (each for each in events if isinstance(each, CasesScored) and each.version in numbers)
            files = [stored for run in runs for stored in run.flag_values]
        kept = (rows for stored in files if (rows := snapshot.rows(stored)) is not None and ID in rows)
        matched = (rows.astype(_CASE_TYPES).merge(self.cases, on=CASE) for rows in kept)
        return [rows for rows in matched if len(rows)]


def _are_behind(check: Check, assessment: Assessment, flags: pd.DataFrame) -> pd.Series:
    """Whether each flag is a wrong one of the check's class, in whichever of its two groups has more."""
    attribute = next(each for each in assessment.attributes if each.attribute == check.attribute)
    label = check.group if (check.rate or 0) > (check.reference_rate or 0) else check.reference
    group = next(each for each in attribute.groups if each.group == label)
    chosen = (flags[FLAG] == check.class_) & (flags[OUTCOME] != check.class_)
    for name, part in zip(attribute.parts, group.parts, strict=True):
        chosen &= flags[name].astype("str").map(code_key, na_action="ignore") == code_key(part)
    return chosen
