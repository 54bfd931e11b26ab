"""Read a monitored file in parts, count its cases, and add them to the other files of their month."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fairgate.audits.case_file import CaseReader, errors_naming_file
from fairgate.audits.caseload import check_group_codes
from fairgate.audits.erasures import Erasures
from fairgate.audits.randomness import check_file_is_random
from fairgate.audits.stored import groups_or_unknown
from fairgate.config import Config
from fairgate.core.errors import DataError, UsageError
from fairgate.core.progress import bar, say
from fairgate.core.records import digest
from fairgate.fairness.intervals import Floats
from fairgate.intake.columns import Kind, case_request, group_kinds, place_kinds
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, concat_frames
from fairgate.intake.recipe import Recipe
from fairgate.intake.sources import file_name, refuse_if_changed, sha256_of
from fairgate.intake.spill import Spill
from fairgate.intake.weights import weights_or_ones
from fairgate.monitoring.disparity import DisparityTest, count_groups
from fairgate.monitoring.months import CountedFile, Findings, Monitor, Month
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.groups import CaseGroups
from fairgate.scoring.histograms import FLAG, Counts, person_hashes
from fairgate.scoring.holding import note_places
from fairgate.scoring.reference import Described, Reference, layout_key, profile, reference_of
from fairgate.scoring.scope import add_up
from fairgate.storage.documents import Documents
from fairgate.storage.snapshot import Snapshot

_REFERENCE_ROWS = 100_000
"""A larger `--reference` file is sampled."""
_CODES_CHARTED = 12
_DRAW = "@draw"


@dataclass(repr=False)
class Tally:
    """What one pass over a file gathers."""

    counts: Counts | None = None
    groups: dict[str, Floats] = field(default_factory=dict)
    errors: dict[str, Floats] = field(default_factory=dict)
    codes: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """The commonest codes of each category, so that new ones can be charted."""
    audited: LazyFrame | None = None
    """Every case with its FLAG, if the file has the outcome's column."""


@dataclass(frozen=True, repr=False)
class MonitoredPeriod:
    """A file of cases beside its reference. `champion` is None when the reference is another file."""

    snapshot: Snapshot
    config: Config
    champion: ModelVersion | None
    name: str
    file: CountedFile
    tally: Tally
    notes: tuple[str, ...]
    reference: Reference
    reference_name: str
    reference_hash: str | None = None
    """Of the reference, if it is another file."""

    @property
    def key(self) -> str:
        """Equal for the same file against the same reference, so that it does not count twice."""
        return digest([self.file.sha256, self.reference_hash, self.champion and self.champion.number])[:32]

    def audit_columns(self) -> pd.DataFrame | None:
        """Return the few columns that say whether a case is a random audit, and what was found."""
        data, cases = self.config.data, self.tally.audited
        about_audits = [
            data.outcome,
            data.selection.column if data.selection else None,
            data.amount,
            data.weight,
        ]
        keys = [ROW, ID, PERSON, YEAR, PERIOD, FLAG, *group_kinds(self.config.groups)]
        return None if cases is None else cases.load([*keys, *about_audits])


def read_period(snapshot: Snapshot, source: str, reference: str | None) -> MonitoredPeriod:
    """Read a file of cases, with the `reference` file or else the champion's own reference."""
    if reference is None and snapshot.state.champion is None:
        raise UsageError("There is no champion to monitor. For drift alone, give --reference FILE.")
    say(f"Monitoring {file_name(source)}")
    champion = None if reference else ModelVersion.champion(snapshot)
    config = champion.config_in_service if champion else snapshot.config
    recipe = champion.bundle.manifest.recipe if champion else Recipe.of(config, snapshot.workspace.root)
    if champion:
        known, reference_hash = reference_of(champion), None
        against = (
            f"the audits of {champion.recorded.test_year}, on which version {champion.number} was tested"
        )
        if not known.of_audits:
            against = f"the caseload on which version {champion.number} was cut"
    else:
        assert reference
        known, against = (
            _profile_of_file(_reader(snapshot, reference, config, recipe), recipe),
            file_name(reference),
        )
        reference_hash = sha256_of(reference)

    reader = _reader(snapshot, source, config, recipe)
    with errors_naming_file(reader.name), refuse_if_changed(source):
        sha256 = sha256_of(source)
        tally = reader.read_cases(lambda parts: _count(parts, snapshot, config, recipe, known, champion))
    features = recipe.features
    if set(features.columns) <= set(reader.absent):
        raise DataError(f"{reader.name} has none of the features. Check that it is the right file.")
    if lacking := [
        each for each in features.columns if each in reader.absent and each not in features.optional
    ]:
        reader.notes.append(
            f"Scoring: the file lacks {', '.join(lacking)}, so `score` refuses it. Here that counts as blank."
        )
    assert tally.counts
    file = CountedFile(sha256=sha256, counts=tally.counts, groups=tally.groups, errors=tally.errors)
    period = MonitoredPeriod(
        snapshot,
        config,
        champion,
        reader.name,
        file,
        tally,
        tuple(reader.notes),
        known,
        against,
        reference_hash,
    )
    if tally.audited is not None and (audits := period.audit_columns()) is not None:
        check_file_is_random(
            snapshot, audits, config, source=config.source_of(reader.name), file=tally.audited
        )
    return period


def _reader(snapshot: Snapshot, source: str, config: Config, recipe: Recipe) -> CaseReader:
    """No column is required: a feature that has vanished is a thing to alert on."""
    data, features = config.data, recipe.features
    extra: dict[str, Kind] = place_kinds(config, features) | {data.outcome: "code"}
    if data.selection:
        extra[data.selection.column] = "code"
    extra |= {name: "number" for name in (data.weight, data.amount) if name}
    lenient = [*features.columns, *data.id, data.period]
    request = case_request(
        data, config.serves, features, extra=extra | group_kinds(config.groups), lenient=lenient
    )
    return CaseReader(source, config, request, Erasures(snapshot))


def _count(
    parts: Iterator[pd.DataFrame],
    snapshot: Snapshot,
    config: Config,
    recipe: Recipe,
    reference: Reference,
    champion: ModelVersion | None,
) -> Tally:
    tally, layout, places = Tally(), reference.layout, config.places(recipe.features)
    groups = CaseGroups.of(config.groups, champion.gate_inputs.evidence) if champion else None

    def audited_parts() -> Iterator[pd.DataFrame]:
        nonlocal groups
        for cases in (part for part in parts if len(part)):
            check_group_codes(cases, snapshot.config)
            described = Described.of(cases, recipe, champion.bundle if champion else None, config.groups)
            weights, flags = weights_or_ones(cases, config.data.weight), described.flags
            counts = layout.count(cases, described.columns, weights, layout.places_of(cases, places))
            tally.counts = Counts.total([tally.counts, counts]) if tally.counts else counts
            for name, column in described.features.select_dtypes("category").items():
                commonest = column.value_counts().nlargest(_CODES_CHARTED)
                tally.codes[str(name)].update({str(code): count for code, count in commonest.items()})
            advance(len(cases))
            if groups is None or flags is None:
                continue
            # Groups that the version's report lacks are tested too, if they are not rare.
            groups = groups.with_labels(groups_or_unknown(cases, config.groups))
            assigned = groups.assign(cases).groups.set_axis(list(config.groups), axis=1)[
                described.groups.columns
            ]
            tally.groups = add_up(
                [tally.groups, count_groups(assigned, flags, weights, person_hashes(cases))]
            )
            errors = {str(name): weights * own.to_numpy() for name, own in described.scores.items()}
            sums = {name: np.array([own[flags == name].sum(), own.sum()]) for name, own in errors.items()}
            tally.errors = add_up([tally.errors, sums])
            if config.data.outcome in cases:
                yield pd.concat([cases, flags.rename(FLAG)], axis=1)

    with bar("Reading", unit="cases") as advance:
        pieces = Spill(snapshot.workspace.scratch_file()).put_all(audited_parts())
    return replace(tally, audited=LazyFrame.over(pieces) if pieces else None)


def _profile_of_file(reader: CaseReader, recipe: Recipe) -> Reference:
    def sample(parts: Iterator[pd.DataFrame]) -> pd.DataFrame:
        kept: list[pd.DataFrame] = []
        for part in parts:
            draws = pd.Series(pd.util.hash_array(part[ROW].to_numpy()), name=_DRAW)
            kept = [
                concat_frames([*kept, pd.concat([part, draws], axis=1)]).nsmallest(_REFERENCE_ROWS, _DRAW)
            ]
        return kept[0].reset_index(drop=True)

    with errors_naming_file(reader.name), refuse_if_changed(reader.source):
        cases, config = reader.read_cases(sample), reader.config
    return profile(
        cases,
        Described.of(cases, recipe, None, config.groups),
        weights_or_ones(cases, config.data.weight),
        places=config.places(recipe.features),
        year_starts=config.data.year_starts,
    )


def measure_file(period: MonitoredPeriod) -> Findings:
    """Test a file, and store its counts with those of its month."""
    champion, config, file = period.champion, period.config, period.file
    if champion is None:
        return Monitor(period.reference, config.monitoring).measure(file, Month(), alone=True)
    manifest, workspace = champion.bundle.manifest, period.snapshot.workspace
    disparity = DisparityTest(
        # The reference's flag rates are its own, whatever the gate pooled them with.
        accepted=champion.gate_inputs.evidence.model_copy(update={"pooling": "none"}),
        policy=champion.policy.model_copy(update={"groups": config.groups}),
        references=champion.recorded.references,
        classes=list(manifest.capacities),
    )
    monitor = Monitor(
        period.reference, config.monitoring, manifest.importances, manifest.capacities, disparity
    )
    if (span := file.counts.scope.span) is None:
        return monitor.measure(file, Month())
    note_places(workspace, file.counts)
    prefix, months = layout_key(champion, period.reference), Documents(workspace.database, "month", Month)
    before = pd.period_range(
        end=span.period[-7:], periods=config.monitoring.windows if span.month else 1, freq="M"
    )[:-1]
    earlier = [month for each in before if (month := months.get(f"{prefix}-{each}"))]
    with months.write() as transaction:
        found = monitor.measure(file, transaction.get(f"{prefix}-{span.period}") or Month(), earlier)
        transaction.put(f"{prefix}-{span.period}", found.month)
    return found
