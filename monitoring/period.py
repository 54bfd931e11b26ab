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
from fairgate.monitoring.months import CountedFile, FileResults, Monitor, Month
from fairgate.promotion.version import ModelVersion
from fairgate.reports.hiding import MIN_COUNT
from fairgate.scoring.groups import CaseGroups
from fairgate.scoring.histograms import FLAG, Counts, person_hashes
from fairgate.scoring.holding import note_places
from fairgate.scoring.reference import CaseValues, Reference, layout_key, profile, reference_of
from fairgate.scoring.scope import add_up
from fairgate.storage.database import Documents
from fairgate.storage.workspace import Snapshot, Workspace

_REFERENCE_ROWS = 100_000
"""A larger `--reference` file is sampled."""
_CODES_CHARTED = 12
_DRAW = "@draw"


@dataclass(repr=False)
class _Tally:
    """The totals of one pass over a file."""

    counts: Counts | None = None
    groups: dict[str, Floats] = field(default_factory=dict)
    errors: dict[str, Floats] = field(default_factory=dict)
    codes: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    audited: LazyFrame | None = None
    """Every case with its FLAG, if the file has the outcome column."""


@dataclass(frozen=True, repr=False)
class MonitoredPeriod:
    """A counted file of cases and its reference. `champion` is None if the reference is another file."""

    snapshot: Snapshot
    config: Config
    champion: ModelVersion | None
    name: str
    file: CountedFile
    codes: dict[str, Counter[str]]
    """The commonest codes of each categorical feature, so that new ones can be charted."""
    outcomes: pd.DataFrame | None
    """If the file has outcomes: the columns that say which cases are random audits, and what was found."""
    notes: tuple[str, ...]
    reference: Reference
    reference_name: str
    reference_hash: str | None
    """The hash of the reference, if it is another file."""

    @property
    def key(self) -> str:
        """Identifies this file against this reference, so that a repeated run does not count twice."""
        return digest([self.file.sha256, self.reference_hash, self.champion and self.champion.number])[:32]


def read_period(snapshot: Snapshot, source: str, reference: str | None) -> MonitoredPeriod:
    """Read and count a file of cases, against the `reference` file or else the champion's reference."""
    if reference is None and snapshot.state.champion is None:
        raise UsageError("There is no champion to monitor. For drift alone, give --reference FILE.")
    say(f"Monitoring {file_name(source)}")
    if reference:
        champion, config, against = None, snapshot.config, file_name(reference)
        recipe = Recipe.of(config, snapshot.workspace.root)
        known = _profile_of_file(_reader(snapshot, reference, config, recipe), recipe)
    else:
        champion = ModelVersion.champion(snapshot)
        config, recipe = champion.config_in_service, champion.bundle.manifest.recipe
        known, version = reference_of(champion), f"version {champion.number}"
        against = f"the caseload on which {version} was cut"
        if known.of_audits:
            against = f"the audits of {champion.recorded.test_year}, on which {version} was tested"

    reader = _reader(snapshot, source, config, recipe)
    with errors_naming_file(reader.name), refuse_if_changed(source):
        sha256 = sha256_of(source)
        tally = reader.read_cases(lambda parts: _count(parts, snapshot, config, recipe, known, champion))
    absent = [name for name in recipe.features.columns if name in reader.absent]
    if len(absent) == len(recipe.features.columns):
        raise DataError(f"{reader.name} has none of the features. Check that it is the right file.")
    if lacking := ", ".join(name for name in absent if name not in recipe.features.optional):
        reader.notes.append(
            f"Scoring: the file lacks {lacking}, so `score` refuses it. Here that counts as blank."
        )
    outcomes = None
    if tally.audited is not None:
        outcomes = tally.audited.load([ROW, ID, PERSON, YEAR, PERIOD, FLAG, *_audit_kinds(config)])
        origin = config.source_of(reader.name)
        check_file_is_random(snapshot, outcomes, config, source=origin, file=tally.audited)
    assert tally.counts
    file = CountedFile(sha256=sha256, counts=tally.counts, groups=tally.groups, errors=tally.errors)
    notes, hashed = tuple(reader.notes), sha256_of(reference) if reference else None
    return MonitoredPeriod(
        snapshot, config, champion, reader.name, file, tally.codes, outcomes, notes, known, against, hashed
    )


def _audit_kinds(config: Config) -> dict[str, Kind]:
    """Return the columns that make a case usable as an audit."""
    data = config.data
    kinds: dict[str, Kind] = {data.outcome: "code"}
    if data.selection:
        kinds[data.selection.column] = "code"
    kinds |= {name: "number" for name in (data.weight, data.amount) if name}
    return kinds | group_kinds(config.groups)


def _reader(snapshot: Snapshot, source: str, config: Config, recipe: Recipe) -> CaseReader:
    """Return a reader that requires no column, since a missing feature should raise an alert."""
    data, features = config.data, recipe.features
    extra = place_kinds(config, features) | _audit_kinds(config)
    lenient = [*features.columns, *data.id, data.period]
    request = case_request(data, config.serves, features, extra=extra, lenient=lenient)
    return CaseReader(source, config, request, Erasures(snapshot))


def _count(
    parts: Iterator[pd.DataFrame],
    snapshot: Snapshot,
    config: Config,
    recipe: Recipe,
    reference: Reference,
    champion: ModelVersion | None,
) -> _Tally:
    tally, layout, places = _Tally(), reference.layout, config.places(recipe.features)
    groups = CaseGroups.of(config.groups, champion.gate_inputs.evidence) if champion else None

    def audited_parts() -> Iterator[pd.DataFrame]:
        nonlocal groups
        for cases in (part for part in parts if len(part)):
            check_group_codes(cases, snapshot.config)
            values = CaseValues.of(cases, recipe, champion.bundle if champion else None, config.groups)
            weights, flags = weights_or_ones(cases, config.data.weight), values.flags
            counts = layout.count(cases, values.columns, weights, layout.places_of(cases, places))
            tally.counts = Counts.total([tally.counts, counts]) if tally.counts else counts
            for name, column in values.features.select_dtypes("category").items():
                commonest = column.value_counts().nlargest(_CODES_CHARTED)
                tally.codes[str(name)].update({str(code): count for code, count in commonest.items()})
            advance(len(cases))
            if groups is None or flags is None:
                continue
            # Groups that the version's report lacks are tested too, if they are not rare.
            groups = groups.with_labels(groups_or_unknown(cases, config.groups))
            assigned = groups.assign(cases).groups.set_axis(list(config.groups), axis=1)
            by_group = count_groups(assigned[values.groups.columns], flags, weights, person_hashes(cases))
            tally.groups = add_up([tally.groups, by_group])
            errors = {str(name): weights * own.to_numpy() for name, own in values.scores.items()}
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
            both = concat_frames([*kept, pd.concat([part, draws], axis=1)])
            kept = [both.nsmallest(_REFERENCE_ROWS, _DRAW)]
        return kept[0].reset_index(drop=True)

    with errors_naming_file(reader.name), refuse_if_changed(reader.source):
        cases, config = reader.read_cases(sample), reader.config
    return profile(
        cases,
        CaseValues.of(cases, recipe, None, config.groups),
        weights_or_ones(cases, config.data.weight),
        places=config.places(recipe.features),
        year_starts=config.data.year_starts,
    )


def measure_file(period: MonitoredPeriod) -> FileResults:
    """Test a file, and store its counts with those of its month."""
    champion, config, file = period.champion, period.config, period.file
    if champion is None:
        return Monitor(period.reference, config.monitoring).measure(file, Month(), alone=True)
    manifest, workspace = champion.bundle.manifest, period.snapshot.workspace
    disparity = DisparityTest(
        # Compare with the reference's own flag rates, even if the gate pooled them with others.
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
    prefix, months = layout_key(champion, period.reference), _months(workspace)
    earlier = []
    if span.month:
        before = pd.period_range(end=span.month, periods=config.monitoring.windows, freq="M")[:-1]
        earlier = [month for each in before if (month := months.get(f"{prefix}-{each}"))]
    with months.write() as transaction:
        found = monitor.measure(file, transaction.get(f"{prefix}-{span.period}") or Month(), earlier)
        transaction.put(f"{prefix}-{span.period}", found.month)
    return found


def drop_tiny_files_from_months(workspace: Workspace) -> None:
    """Drop the kept counts of files with so few cases that they describe individuals. A purge calls this."""
    with _months(workspace).write() as months:
        for key, month in months.items():
            files = tuple(file for file in month.files if file.counts.rows >= MIN_COUNT)
            if not files:
                months.remove(key)
            elif len(files) < len(month.files):
                months.put(key, Month(files=files, has_disparity=month.has_disparity))


def _months(workspace: Workspace) -> Documents[Month]:
    return Documents(workspace.database, "month", Month)
