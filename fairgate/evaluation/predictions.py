"""Score cases, apply cut-offs, count the flags and judge them. Every test of a model on audits does this."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.caseload import assumed_repeats, audited_population
from fairgate.audits.cases import Cases
from fairgate.audits.stored import StoredAudits, groups_or_unknown
from fairgate.config import Config
from fairgate.config.classes import correct_class
from fairgate.core.clock import today
from fairgate.fairness.rates import Pooling
from fairgate.gate.alpha_spending import Look
from fairgate.gate.evidence import Evidence, count_cases
from fairgate.gate.periods import pooling_for
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment
from fairgate.gate.verdict import judge
from fairgate.intake.people import people_of
from fairgate.intake.prepare import id_array
from fairgate.intake.read import YEAR
from fairgate.intake.recipe import Recipe
from fairgate.intake.weights import case_weights, effective_weights
from fairgate.model.bundle import Bundle
from fairgate.model.cutoffs import Cutoffs
from fairgate.model.ranking import Scores


class Scorer(Protocol):
    """Anything that can score cases."""

    def scores(self, features: pd.DataFrame) -> Scores:
        """Return each case's class probabilities and ranking scores."""


@dataclass(frozen=True, repr=False)
class FlaggedAudits:
    """Audited cases with their flags, and optionally a caseload with its flags. Flags are class indices."""

    config: Config
    cases: Cases
    flags: NDArray[np.intp]
    caseload: pd.DataFrame | None = None
    caseload_flags: NDArray[np.intp] | None = None

    def take(self, among: NDArray[np.bool_]) -> "FlaggedAudits":
        """Return a subset of the audited cases."""
        return replace(self, cases=self.cases.take(among), flags=self.flags[among])

    def only_served(self) -> "FlaggedAudits":
        return self.take(self.cases.served)

    def only_attributes(self, names: Collection[str]) -> "FlaggedAudits":
        """Return the same cases, grouped by these attributes only."""
        groups = self.cases.groups[[name for name in self.cases.groups if name in names]]
        return replace(self, cases=replace(self.cases, groups=groups))

    def count(self, *, champion: "FlaggedAudits | None" = None, pooling: Pooling | None = None) -> Evidence:
        """Return the count tables. The caseload is included only if it has every attribute's column.

        The caseload's period decides the `pooling`, unless a replay passes the recorded one.
        """
        caseload = weights = people = None
        repeats = 1.0
        if self.caseload is not None and self.caseload_flags is not None:
            rows, flags = self.caseload, self.caseload_flags
            pooling = pooling or pooling_for(rows[YEAR], np.unique(self.cases.years).tolist())
            if pooling == "all" and (audited := self._are_audited(rows)).any():
                # Audited cases that are also in the caseload must not count twice.
                if audited.all():
                    pooling = "none"
                else:
                    rows, flags = rows[~audited], flags[~audited]
            attributes = {str(name): self.config.groups[str(name)] for name in self.cases.groups}
            groups = groups_or_unknown(rows, attributes)
            if groups.shape[1] == len(attributes):
                caseload, weights = (flags, groups), effective_weights(rows)
                people, repeats = people_of(rows), assumed_repeats(self.caseload)
                people = id_array(rows) if people is None else people
        evidence = count_cases(
            actual=self.cases.labels,
            flagged=self.flags,
            groups=self.cases.groups,
            classes=self.config.classes,
            weights=self.cases.weights,
            champion_flagged=champion.flags if champion else None,
            caseload=caseload,
            caseload_weights=weights,
            pooling=pooling or "all",
            people=self.cases.people,
            caseload_people=people,
            caseload_repeats=repeats,
        )
        population = audited_population(self.cases, self.caseload)
        return evidence.drawn_from(*population) if population else evidence

    def _are_audited(self, caseload: pd.DataFrame) -> NDArray[np.bool_]:
        ids = id_array(caseload)
        if ids is None or self.cases.ids is None:
            return np.zeros(len(caseload), dtype=bool)
        return pd.Index(ids).isin(self.cases.ids) & pd.notna(ids)

    def assess(self, references: Mapping[str, str] | None = None) -> Assessment:
        """Run the gate's checks under the config's own policy."""
        return assess(self.count(), Policy.of(self.config), references)


@dataclass(frozen=True, repr=False)
class Predictions:
    """A model's scores for audited cases, whether served or not, and optionally for a caseload."""

    config: Config
    cases: Cases
    scores: Scores
    caseload: pd.DataFrame | None = None
    caseload_scores: Scores | None = None

    def cutoffs(self, capacities: Mapping[str, float]) -> Cutoffs:
        """Return the cut-offs that fill these capacities on the caseload, or else on the served audits."""
        if self.caseload is not None and self.caseload_scores is not None:
            ranking = self.caseload_scores.ranking
            weights = case_weights(self.caseload)
            ids = id_array(self.caseload)
        else:
            served = self.cases.only_served()
            ranking = self.scores.ranking[self.cases.served]
            weights = served.weights
            ids = served.ids
        return Cutoffs.fill(
            ranking,
            weights,
            ids,
            classes=list(self.config.classes),
            capacities=capacities,
            seed=self.config.training.seed,
        )

    def cut(self, cutoffs: Cutoffs) -> FlaggedAudits:
        """Flag each case using these cut-offs."""
        flagged = FlaggedAudits(self.config, self.cases, cutoffs.flags(self.scores.ranking, self.cases.ids))
        if self.caseload is None or self.caseload_scores is None:
            return flagged
        caseload_flags = cutoffs.flags(self.caseload_scores.ranking, id_array(self.caseload))
        return replace(flagged, caseload=self.caseload, caseload_flags=caseload_flags)

    def at_capacity(self, capacities: Mapping[str, float]) -> FlaggedAudits:
        """Flag as many cases as these capacities allow."""
        return self.cut(self.cutoffs(capacities))


def predict(model: Scorer, cases: Cases, config: Config) -> Predictions:
    return Predictions(config, cases, model.scores(cases.features))


def predict_with_caseload(
    model: Scorer, recipe: Recipe, cases: Cases, config: Config, caseload: pd.DataFrame | None
) -> Predictions:
    """Score the cases, and also the caseload if it has the columns that the model needs."""
    return _with_caseload(predict(model, cases, config), model, recipe, caseload)


def _with_caseload(
    predictions: Predictions, model: Scorer, recipe: Recipe, caseload: pd.DataFrame | None
) -> Predictions:
    if caseload is None or not set(recipe.features.columns) <= set(caseload):
        return predictions
    return replace(predictions, caseload=caseload, caseload_scores=model.scores(recipe.build(caseload)))


def assess(
    evidence: Evidence, policy: Policy, references: Mapping[str, str] | None, *, look: Look | None = None
) -> Assessment:
    """Judge count tables as of today. It skips the p-values, which only a promotion report shows."""
    return judge(evidence, policy, today=today(), references=references, draws=0, look=look)


@dataclass(frozen=True, repr=False)
class StoredModel:
    """A model bundle, with its classes rearranged into a config's order."""

    bundle: Bundle
    config: Config

    @property
    def fits_config(self) -> bool:
        """Whether the config has the bundle's classes, in any order."""
        manifest, classes = self.bundle.manifest, self.config.classes
        same_correct = manifest.classes[manifest.cutoffs.unflagged] == correct_class(classes)
        return same_correct and set(classes) == set(manifest.classes)

    def scores(self, features: pd.DataFrame) -> Scores:
        return self.bundle.scores(features).in_class_order(self._order)

    def predict(self, cases: Cases, caseload: pd.DataFrame | None = None) -> Predictions:
        return predict_with_caseload(self, self.bundle.manifest.recipe, cases, self.config, caseload)

    def flag(self, cases: Cases, caseload: pd.DataFrame | None = None) -> FlaggedAudits:
        """Flag cases as the model would in service."""
        return self.predict(cases, caseload).cut(self.cutoffs)

    def flag_in_parts(
        self, audits: StoredAudits, cases: Cases, caseload: pd.DataFrame | None = None
    ) -> FlaggedAudits:
        """Flag cases as `flag` does, but read their features from disk in parts to keep memory low."""
        recipe = self.bundle.manifest.recipe
        probabilities, ranking = np.empty((2, len(cases), len(self.config.classes)))
        for places, features in audits.feature_parts(cases, recipe):
            scores = self.scores(features)
            probabilities[places], ranking[places] = scores.probabilities, scores.ranking
        predictions = Predictions(self.config, cases, Scores(probabilities, ranking))
        return _with_caseload(predictions, self, recipe, caseload).cut(self.cutoffs)

    @property
    def cutoffs(self) -> Cutoffs:
        own, order = self.bundle.manifest.cutoffs, self._order
        kept = (each for each in own.cutoffs if each.label in order)
        moved = tuple(each.model_copy(update={"label": order.index(each.label)}) for each in kept)
        return Cutoffs(cutoffs=moved, unflagged=order.index(own.unflagged), seed=own.seed)

    @property
    def _order(self) -> list[int]:
        own = self.bundle.manifest.classes
        return [own.index(name) if name in own else -1 for name in self.config.classes]
