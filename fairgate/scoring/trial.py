"""Count the flags that a version would give a file, beside the champion's. No case's flag leaves here."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.caseload import CaseloadFile, assumed_repeats, read_caseload, unnamed_people_note
from fairgate.audits.erasures import Erasures
from fairgate.audits.stored import groups_or_unknown
from fairgate.core.clock import now, today
from fairgate.core.errors import DataError, UsageError
from fairgate.core.records import digest
from fairgate.fairness.design_effects import PersonClusters, recurring_people
from fairgate.fairness.distributions import MIN_CASES
from fairgate.fairness.intervals import Floats, Interval, proportion, ratio, tally_cells
from fairgate.fairness.rates import with_design_effects
from fairgate.gate.wording import display_name
from fairgate.intake.codes import matches
from fairgate.intake.people import people_of
from fairgate.intake.prepare import id_array
from fairgate.intake.sources import file_name
from fairgate.intake.weights import case_weights
from fairgate.promotion import rules
from fairgate.promotion.version import ModelVersion
from fairgate.reports.hiding import MIN_COUNT
from fairgate.scoring.trial_results import Figure, GroupFlags, Overlap, Trial, kept_trials
from fairgate.storage.snapshot import Snapshot

Mask = NDArray[np.bool_]


def run_trial(snapshot: Snapshot, source: str, number: int | None = None) -> Trial:
    """Try a version, by default the champion, on a file. This writes nothing."""
    version = ModelVersion.champion(snapshot) if number is None else ModelVersion(snapshot, number)
    champion = (
        ModelVersion.champion(snapshot) if snapshot.state.champion not in (None, version.number) else None
    )
    file = read_caseload(
        source,
        version.config_in_service,
        Erasures(snapshot),
        needed=version.bundle.manifest.recipe.features,
        wanted=[champion.bundle.manifest.recipe.features] if champion else [],
    )
    if len(file.frame) < MIN_CASES:
        raise DataError(
            f"{file.name} has {len(file.frame)} cases that the model serves. A trial needs {MIN_CASES}, "
            "since fewer would say little and could show one person's flag."
        )
    population = _Population.of(file, version)
    own, notes = _flags(version, file.frame), [*file.notes, *population.notes]
    rival: dict[str, Mask] = {}
    if champion:
        try:
            rival = _flags(champion, file.frame)
        except (DataError, UsageError) as error:
            notes.append(f"The champion, version {champion.number}, could not be set beside it. {error}")
            champion = None
    nobody = np.zeros(len(file.frame), dtype=bool)
    return Trial(
        file=file.name,
        at=now(),
        version=version.number,
        champion=champion.number if champion else None,
        cases=len(file.frame),
        flagged={name: int(flags.sum()) for name, flags in own.items()},
        rates={name: population.rate(flags) for name, flags in own.items()},
        champion_flagged={name: int(flags.sum()) for name, flags in rival.items()},
        champion_rates={name: population.rate(flags) for name, flags in rival.items()},
        groups=(
            *population.by_group(version, own),
            *(population.by_group(champion, rival) if champion else ()),
        ),
        overlap={
            name: _overlap(own.get(name, nobody), rival.get(name, nobody)) for name in own | rival if champion
        },
        notes=(*notes, *_blank_notes(version, file.frame)),
    )


def try_waiting_versions(snapshot: Snapshot, source: str) -> None:
    """Try each version that awaits a signature on a new file, and keep the result for its signer.

    A mended file takes the place of the earlier one with its name.
    """
    name = file_name(source)
    for number in rules.waiting(snapshot.state, today()):
        try:
            trial = run_trial(snapshot, source, number)
        except (DataError, UsageError) as error:
            trial = Trial(file=name, at=now(), version=number, problem=str(error))
        with kept_trials(snapshot.workspace, number).write() as transaction:
            transaction.put(digest(name), trial)


def _flags(version: ModelVersion, cases: pd.DataFrame) -> dict[str, Mask]:
    """Return the cases that a version flags, for each class that it looks for."""
    bundle, manifest = version.bundle, version.bundle.manifest
    features = manifest.recipe.features
    if lacking := [name for name in features.columns if name not in cases and name not in features.optional]:
        raise DataError(f"The file lacks {', '.join(lacking)}.")
    cases = cases.assign(**{name: np.nan for name in features.optional if name not in cases})
    flags = bundle.flags(bundle.scores(manifest.recipe.build(cases)), id_array(cases))
    serves = {name: codes for name, codes in version.config_in_service.serves.items() if name in cases}
    served = matches(cases, serves)
    return {name: served & (flags == manifest.classes.index(name)) for name in manifest.capacities}


def _overlap(own: Mask, rival: Mask) -> Overlap:
    return Overlap(
        both=int((own & rival).sum()),
        only_version=int((own & ~rival).sum()),
        only_champion=int((rival & ~own).sum()),
    )


def _blank_notes(version: ModelVersion, cases: pd.DataFrame) -> list[str]:
    """A trial does not hold a broken file, so it names the commonest fault."""
    features = version.bundle.manifest.recipe.features
    required = [name for name in features.columns if name not in features.optional]
    shares = cases[required].isna().mean()
    return [f"'{name}' is blank in {share:.0%} of cases." for name, share in shares[shares > 0.5].items()]


@dataclass(frozen=True, repr=False)
class _Population:
    """A file's cases, with their weights, people and groups."""

    weights: Floats
    people: NDArray[np.intp] | None
    repeats: float
    """How many cases each person is assumed to have, where people are not named."""
    groups: pd.DataFrame
    references: dict[str, str]
    notes: list[str]

    @classmethod
    def of(cls, file: CaseloadFile, version: ModelVersion) -> "_Population":
        frame, attributes = file.frame, version.config_in_service.groups
        groups, repeats = groups_or_unknown(frame, attributes), assumed_repeats(frame)
        notes = [
            f"The file lacks '{each.column}', so flags were not counted by {display_name(name)}."
            for name, each in attributes.items()
            if name not in groups
        ]
        if any(column.value_counts().between(1, MIN_COUNT - 1).any() for _, column in groups.items()):
            notes.append(f"Groups with fewer than {MIN_COUNT} cases are not shown.")
        if repeats > 1:
            notes.append(unnamed_people_note(file.name, repeats))
        references = {name: each.reference for name, each in attributes.items() if each.reference}
        people = recurring_people(people_of(frame))
        return cls(
            case_weights(frame), people, repeats, groups, references | version.recorded.references, notes
        )

    def rate(self, flags: Mask) -> Figure:
        figure = _figure(self._rates(flags, np.zeros(len(flags), np.intp), 1).at(0))
        assert figure is not None
        return figure

    def by_group(self, version: ModelVersion, flags_by_class: dict[str, Mask]) -> Iterator[GroupFlags]:
        audited = {
            (check.class_, check.attribute, check.group, check.reference): check.value
            for check in version.decision.checks
            if check.test == "selection_rate"
        }
        for name, flags in flags_by_class.items():
            for attribute in map(str, self.groups):
                column = self.groups[attribute].cat
                labels, codes = list(map(str, column.categories)), np.asarray(column.codes, np.intp)
                rates = self._rates(flags, codes, len(labels))
                sizes = np.bincount(codes, minlength=len(labels))
                shown = {label: at for at, label in enumerate(labels) if sizes[at] >= MIN_COUNT}
                reference = self.references.get(attribute)
                for label, at in shown.items():
                    relative = None
                    if reference in shown and label != reference:
                        relative = _figure(ratio(rates.at(at), rates.at(shown[reference])))
                    yield GroupFlags.model_validate(
                        {
                            "version": version.number,
                            "class": name,
                            "attribute": attribute,
                            "group": label,
                            "reference": reference,
                            "cases": sizes[at],
                            "flagged": flags[codes == at].sum(),
                            "rate": _figure(rates.at(at)),
                            "ratio": relative,
                            "audited_ratio": audited.get((name, attribute, label, reference)),
                        }
                    )

    def _rates(self, flags: Mask, groups: NDArray[np.intp], size: int) -> Interval:
        """Return each group's share flagged. Its interval counts a person with several cases once."""
        tallies = tally_cells(2 * groups + flags, self.weights, (size, 2))
        effects = np.full(size, float(self.repeats))
        if self.people is not None:
            effects = np.maximum(
                effects, PersonClusters(self.people, self.weights, groups, size).effects(flags)
            )
        tallies = with_design_effects(tallies, effects[:, None])
        return proportion(tallies[:, 1], tallies[:, 0])


def _figure(interval: Interval) -> Figure | None:
    value, low, high = map(float, interval)
    if not np.isfinite([value, low]).all():
        return None
    return Figure(value=value, low=low, high=high if np.isfinite(high) else None)
