"""Apply a model to a test year and count what happens. Gating, regating and replay all come through here."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.caseload import known_groups, unlike_audits
from fairgate.audits.cases import Cases
from fairgate.audits.stored import MissingColumns, StoredAudits
from fairgate.config import Config
from fairgate.config.classes import correct_class
from fairgate.fairness.intervals import Floats
from fairgate.gate.evidence import Evidence, count_cases
from fairgate.gate.performance import ChampionComparison
from fairgate.gate.results import Assessment, Check
from fairgate.gate.verdict import GateInputs
from fairgate.intake.prepare import id_array
from fairgate.model.booster import Booster
from fairgate.model.bundle import Bundle
from fairgate.model.cutoffs import Cutoffs
from fairgate.model.results import Gap
from fairgate.training.fit import Fitted
from fairgate.training.gaps import find_drivers, members_of


@dataclass(frozen=True, repr=False)
class Predictions:
    """A model on a year's audits, served or not, and on the caseload. Labels follow the config's classes."""

    config: Config
    cases: Cases
    probabilities: Floats
    caseload: pd.DataFrame | None = None
    caseload_probabilities: Floats | None = None

    def fill(self, capacities: dict[str, float], seed: int) -> Cutoffs:
        """Cut-offs from the caseload if there is one, or else from the served audits."""
        classes = list(self.config.classes)
        if self.caseload is not None and self.caseload_probabilities is not None:
            ones, ids = np.ones(len(self.caseload)), id_array(self.caseload)
            return Cutoffs.fill(
                self.caseload_probabilities, ones, ids, classes=classes, capacities=capacities, seed=seed
            )
        served, chances = self.cases.only_served(), self.probabilities[self.cases.served]
        return Cutoffs.fill(
            chances, served.weights, served.ids, classes=classes, capacities=capacities, seed=seed
        )

    def flags(self, cutoffs: Cutoffs) -> NDArray[np.intp]:
        return cutoffs.flags(self.probabilities, self.cases.ids)

    def caseload_flags(self, cutoffs: Cutoffs) -> NDArray[np.intp] | None:
        if self.caseload is None or self.caseload_probabilities is None:
            return None
        return cutoffs.flags(self.caseload_probabilities, id_array(self.caseload))

    def count(self, cutoffs: Cutoffs, *, champion_flags: NDArray[np.intp] | None = None) -> Evidence:
        """The served cases."""
        served, unaudited = self.cases.served, self.caseload_flags(cutoffs)
        groups = known_groups(self.caseload, self.config) if self.caseload is not None else pd.DataFrame()
        usable = unaudited is not None and groups.shape[1] == len(self.config.groups)
        return count_cases(
            actual=self.cases.labels[served],
            flagged=self.flags(cutoffs)[served],
            groups=self.cases.groups[served],
            classes=self.config.classes,
            weights=self.cases.weights[served],
            champion_flagged=None if champion_flags is None else champion_flags[served],
            caseload=(unaudited, groups) if usable and unaudited is not None else None,
        )


def count_flags(cases: Cases, flags: NDArray[np.intp], config: Config) -> Evidence:
    return count_cases(
        actual=cases.labels, flagged=flags, groups=cases.groups, classes=config.classes, weights=cases.weights
    )


def apply_bundle(
    bundle: Bundle, audits: StoredAudits, years: list[int], caseload: pd.DataFrame | None = None
) -> tuple[Predictions, Cutoffs] | None:
    """The model on these years, with its own cut-offs. None if it has other classes, or lacks columns."""
    config, manifest = audits.config, bundle.manifest
    classes = list(config.classes)
    if set(classes) != set(manifest.classes) or manifest.classes[manifest.cutoffs.unflagged] != correct_class(
        config.classes
    ):
        return None
    try:
        cases = audits.cases(years, manifest.recipe)
    except MissingColumns:
        return None
    order = [manifest.classes.index(name) for name in classes]
    cutoffs = Cutoffs(
        cutoffs=tuple(
            each.model_copy(update={"label": order.index(each.label)}) for each in manifest.cutoffs.cutoffs
        ),
        unflagged=order.index(manifest.cutoffs.unflagged),
        seed=manifest.cutoffs.seed,
    )
    chances = bundle.probabilities(cases.features)[:, order]
    if caseload is None or not set(manifest.recipe.features.columns) <= set(caseload):
        return Predictions(config, cases, chances), cutoffs
    unaudited = bundle.probabilities(manifest.recipe.build(caseload))[:, order]
    return Predictions(config, cases, chances, caseload, unaudited), cutoffs


def compile_dossier(
    bundle: Bundle,
    applied: Predictions,
    cutoffs: Cutoffs,
    *,
    rival: Predictions | None = None,
    champion: ChampionComparison = "none",
    references: dict[str, str],
    today: date,
) -> GateInputs:
    """`rival` is the champion, which is cut afresh at the candidate's capacities."""
    manifest, cases = bundle.manifest, applied.cases
    unlike = []
    if applied.caseload is not None:
        unlike = unlike_audits(cases.only_served(), manifest.recipe.build(applied.caseload), applied.config)
    rival_flags = rival.flags(rival.fill(manifest.capacities, cutoffs.seed)) if rival else None
    return GateInputs(
        evidence=applied.count(cutoffs, champion_flags=rival_flags),
        all_stored=None if cases.served.all() else count_flags(cases, applied.flags(cutoffs), applied.config),
        unlike_caseload=tuple(unlike),
        references=references,
        champion=champion,
        today=today,
        seed=cutoffs.seed,
    )


def explain_gap(
    fitted: Fitted[Booster], cases: Cases, assessment: Assessment, check: Check, config: Config
) -> Gap:
    attribute = next(each for each in assessment.attributes if each.attribute == check.attribute)
    parts = {group.group: dict(zip(attribute.parts, group.parts, strict=True)) for group in attribute.groups}
    classes = list(config.classes)
    errors = cases.labels == classes.index(check.class_)
    among = {"false_positive_rate": ~errors, "recall": errors}.get(
        check.test, np.ones(len(cases), dtype=bool)
    )
    higher = (check.rate or 0) > (check.reference_rate or 0)
    return Gap(
        class_name=check.class_,
        attribute=attribute.attribute,
        group=check.group or "",
        reference=check.reference or "",
        drivers=find_drivers(
            fitted.learner,
            fitted.encoding,
            cases,
            [members_of(cases, parts[label or ""]) & among for label in (check.group, check.reference)],
            label=classes.index(check.class_),
            correct=classes.index(correct_class(config.classes)),
            # Flags are right less often in the group that is flagged too readily.
            higher=higher != (check.test == "precision"),
        ),
    )
