"""Plan and draw a follow-up sample, record its design in the ledger, and write the auditors' sheet."""

import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.caseload import assumed_repeats, read_unaudited, unnamed_people_note
from fairgate.audits.erasures import Erasures
from fairgate.audits.randomness import are_among
from fairgate.audits.stored import groups_or_unknown
from fairgate.config.groups import UNKNOWN
from fairgate.core.errors import DataError, FairgateError, UsageError
from fairgate.core.records import digest
from fairgate.evaluation.predictions import StoredModel, assess
from fairgate.fairness.design_effects import recurring_people
from fairgate.fairness.intervals import Floats, tally_cells
from fairgate.followup.results import SampleResult
from fairgate.followup.samples import drawn_cases, flag_names, samples_for
from fairgate.gate.follow_up import CASES, FLAG, SQUARES, WEIGHT, CellCounts, with_caseload
from fairgate.gate.groups import are_small
from fairgate.gate.periods import pooling_for
from fairgate.gate.policy import Policy
from fairgate.gate.power import SIZES, Outlook, followed_classes
from fairgate.gate.results import Assessment
from fairgate.intake.columns import Kind, case_request, feature_kinds, group_kinds, place_kinds, weight_kinds
from fairgate.intake.people import people_of
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR
from fairgate.intake.weights import case_weights, effective_weights
from fairgate.promotion.follow_ups import results_of
from fairgate.promotion.version import ModelVersion
from fairgate.scoring import holding, targets
from fairgate.scoring.check import Checker
from fairgate.scoring.columns import CaseColumns
from fairgate.scoring.output import published, write_table
from fairgate.scoring.reading import case_keys, control_draws
from fairgate.storage.events import Actor
from fairgate.storage.follow_up_events import SampleDrawn
from fairgate.storage.rows import put_rows
from fairgate.storage.snapshot import Snapshot, Transaction
from fairgate.storage.workspace import Workspace

MIN_AUDITS = 20
_SEED_DIGITS = 8


@dataclass(frozen=True, repr=False)
class FlaggedCaseload:
    """The caseload that a sample is drawn from, with each case's flag and groups."""

    name: str
    sha256: str
    cases: pd.DataFrame
    """ROW, ID, PERSON, YEAR, PERIOD, FLAG, CASES and the signed attributes, of one case for each person."""
    rows: pd.DataFrame
    """The same cases as they were read, with CASES. Another model can be tested on them."""
    sheet: pd.DataFrame
    """The columns that an auditor sees for each row of the file, indexed by ROW."""
    notes: tuple[str, ...]
    repeats: float
    """How many of the cases each person is assumed to have, where the people are not named."""

    def counts(self, attributes: Sequence[str]) -> CellCounts:
        return CellCounts.of(
            self.cases.assign(**{SQUARES: self.cases[CASES] ** 2}), attributes, repeats=self.repeats
        )


def plan_sample(snapshot: Snapshot, number: int, source: str) -> SampleResult:
    """Estimate what samples of several sizes would settle. Nothing is drawn or recorded."""
    version = version_to_sample(snapshot, number)
    caseload = flag_caseload(version, source)
    others = snapshot.config.follow_up.others
    flagged = int(caseload.cases[FLAG].isin(followed_classes(version.policy)).sum())
    largest = int(flagged / (1 - others))
    earlier = samples_for(version)
    assessment = version.latest_assessment("sample") or version.decision
    known_years = (
        drawn_cases(snapshot, earlier[-1])[YEAR].dropna() if earlier else [version.recorded.test_year]
    )
    pooled = pooling_for(caseload.cases[YEAR], set(known_years)) == "all"
    if pooled and not earlier:
        assessment = _with_flag_rates(version, assessment, caseload)
    outlook = Outlook(
        assessment,
        version.policy,
        others,
        caseload=round(caseload.cases[CASES].sum() / caseload.repeats),
        earlier_samples=[each.cases for each in earlier],
        small_groups=_small_groups(caseload.cases, version.policy),
        pooled=pooled,
    )
    sizes = [size for size in SIZES if size < largest]
    if MIN_AUDITS <= largest <= SIZES[-1]:
        sizes.append(largest)
    return SampleResult(
        version=number,
        caseload=len(caseload.cases),
        flagged=flagged,
        open_checks=len(outlook.open_checks),
        sizes=tuple(map(outlook.at_size, sizes)) if outlook.open_checks else (),
        notes=(*caseload.notes, *outlook.notes(max(sizes, default=0))),
    )


def _with_flag_rates(version: ModelVersion, assessment: Assessment, caseload: FlaggedCaseload) -> Assessment:
    """Recompute the checks' figures with each group's flag rate in the caseload."""
    inputs, counts = version.random_inputs, caseload.counts(list(version.signed_config.groups))
    evidence = with_caseload(inputs.evidence, counts.to_frame(), repeats=counts.repeats)
    newer = {
        each.name: each.model_dump(include={"value", "low", "high"})
        for each in assess(evidence, version.policy, assessment.references).checks
    }
    checks = tuple(each.model_copy(update=newer.get(each.name)) for each in assessment.checks)
    return assessment.model_copy(update={"checks": checks})


def draw_sample(
    workspace: Workspace, number: int, source: str, *, audits: int, out: str, actor: Actor
) -> SampleResult:
    """Draw and record a sample. Repeating the request before its results come writes the same sheet."""
    if audits < MIN_AUDITS:
        raise UsageError(f"Ask for at least {MIN_AUDITS} audits. Without --audits, sizes are compared.")
    version = version_to_sample(workspace.snapshot(), number)
    targets.check_suffix("--out", out, targets.LISTS)
    targets.check_targets(version.snapshot, {"--out": out}, source=source)
    caseload = flag_caseload(version, source)
    with workspace.transaction() as ledger:
        if ledger.state.purged_at != version.snapshot.state.purged_at:
            raise FairgateError("Cases were purged after the caseload was read. Run it again.")
        version = version_to_sample(ledger, number)
        repeated = _pending_sample(version, caseload.sha256, audits)
        sample = repeated or _record_draw(ledger, version, caseload, audits, actor)
        drawn = ledger.rows(sample.drawn, [ROW])
    rows = caseload.sheet.index.isin([] if drawn is None else drawn[ROW])
    with published({out: _sheet_file(version, caseload.sheet[rows], out)}):
        pass
    notes = list(caseload.notes)
    if repeated:
        notes.append("This sample was drawn before. Its sheet has been written again.")
    if sample.cases < audits:
        notes.append(
            f"The caseload has too few cases for {audits:,} audits. A longer period would give more."
        )
    return SampleResult(
        version=number,
        sample=sample.sample,
        cases=sample.cases,
        flagged=sample.flagged,
        caseload=sample.caseload_cases,
        out=out,
        notes=tuple(notes),
    )


def version_to_sample(snapshot: Snapshot, number: int) -> ModelVersion:
    """Return the version, or raise if no sample can be drawn for it."""
    version = ModelVersion(snapshot, number)
    if version.standing != "pending" and number != snapshot.state.champion:
        raise UsageError(
            f"Version {number} is {version.standing}. A sample is drawn for the champion or for a version "
            "that awaits a signature, which `fairgate status` lists."
        )
    if not followed_classes(version.policy):
        raise UsageError(f"No test of wrong flags can hold version {number} up, so a sample settles nothing.")
    return version


def _small_groups(cases: pd.DataFrame, policy: Policy) -> set[tuple[str, str]]:
    small: set[tuple[str, str]] = set()
    for attribute in policy.groups:
        places, groups = pd.factorize(cases[attribute])
        is_small = are_small(tally_cells(places, cases[CASES].to_numpy(), groups.shape), policy)
        small |= {(attribute, str(group)) for group in groups[is_small]}
    return small


def _pending_sample(version: ModelVersion, sha256: str, audits: int) -> SampleDrawn | None:
    """Return the last sample if most of its results are still missing, or else None.

    Raise if that sample was drawn for a different request.
    """
    earlier = samples_for(version)
    if not earlier:
        return None
    last = earlier[-1]
    results = results_of(version.snapshot.state, last.sample)
    if 2 * results > last.cases:
        return None
    if (last.file_hash, last.audits_asked) == (sha256, audits):
        return last
    raise UsageError(
        f"Sample {last.sample} was drawn for this model, and has {results:,} of its {last.cases:,} results. "
        f"It cannot be dropped or drawn again. Give most of them with `fairgate findings FILE --sample "
        f"{last.sample}` first. For its sheet, ask again for {last.audits_asked} audits from {last.file}."
    )


def _record_draw(
    ledger: Transaction, version: ModelVersion, caseload: FlaggedCaseload, audits: int, actor: Actor
) -> SampleDrawn:
    settings, followed = ledger.config.follow_up, followed_classes(version.policy)
    attributes, earlier = list(version.signed_config.groups), samples_for(version)
    seed = int(digest([version.recorded.model.sha256, len(earlier)])[:_SEED_DIGITS], 16)
    cases = caseload.cases[~_audited_already(ledger, caseload.cases, earlier)]
    if not cases[FLAG].isin(followed).any():
        raise DataError(f"{caseload.name} has no flagged case that is yet to be audited. Give a newer one.")
    priorities = None
    if settings.more_from_small_groups:
        priorities = small_groups_first(cases, attributes, smallest=version.policy.gate.small_group)
    drawn = choose_cases(
        cases,
        control_draws(case_keys(cases), seed),
        audits=audits,
        followed=followed,
        others=settings.others,
        priorities=priorities,
    )
    event = SampleDrawn(
        sample=len(ledger.state.samples) + 1,
        version=version.number,
        file=caseload.name,
        file_hash=caseload.sha256,
        audits_asked=audits,
        cases=len(drawn),
        flagged=int(drawn[FLAG].isin(followed).sum()),
        seed=seed,
        small_groups_reason=settings.more_from_small_groups,
        drawn=put_rows(ledger.files, "samples", drawn),
        drawn_counts=ledger.files.put_record("evidence", CellCounts.of(drawn, attributes)),
        caseload_counts=ledger.files.put_record("evidence", caseload.counts(attributes)),
        caseload_cases=len(caseload.cases),
        caseload=put_rows(ledger.files, "caseloads", caseload.rows),
    )
    ledger.append(event, actor)
    return event


def _audited_already(
    snapshot: Snapshot, cases: pd.DataFrame, earlier: Sequence[SampleDrawn]
) -> NDArray[np.bool_]:
    """Return whether each case is a stored audit or is in an earlier sample."""
    state = snapshot.state
    files = [*(state.batches[number].stored for number in state.active), *(each.drawn for each in earlier)]
    kept = (snapshot.rows(stored, [ID, YEAR]) for stored in files)
    audited = [rows for rows in kept if rows is not None and ID in rows]
    if not audited:
        return np.zeros(len(cases), dtype=bool)
    return are_among(cases, pd.concat(audited, ignore_index=True))


def stored_sheet(snapshot: Snapshot, number: int, name: str) -> bytes:
    """Rebuild a sample's sheet in the file format of `name`, without any erased cases."""
    sample = snapshot.state.sample(number)
    rows = snapshot.rows(sample.caseload)
    if rows is None:
        raise UsageError(f"The cases of sample {number} are not kept. Use the sheet from when it was drawn.")
    version, drawn = ModelVersion(snapshot, sample.version), snapshot.rows(sample.drawn, [ROW])
    rows = rows[rows[ROW].isin([] if drawn is None else drawn[ROW])].sort_values(ROW)
    columns = CaseColumns.of(version.config_in_service, version.bundle.manifest.recipe.features)
    return _sheet_file(version, sheet_of(columns, rows), name).getvalue()


def _sheet_file(version: ModelVersion, sheet: pd.DataFrame, name: str) -> io.BytesIO:
    """Write a sheet in the caseload's order, which reveals nothing about the flags."""
    data = version.config_in_service.data
    blank = pd.Series(None, sheet.index, dtype="str")
    draft = io.BytesIO()
    write_table(draft, name, sheet.assign(**dict.fromkeys(filter(None, [data.outcome, data.amount]), blank)))
    return draft


def choose_cases(
    cases: pd.DataFrame,
    draws: Floats,
    *,
    audits: int,
    followed: Collection[str],
    others: float,
    priorities: Floats | None = None,
) -> pd.DataFrame:
    """Return the sampled rows in their original order, each with its sampling WEIGHT.

    `draws` are uniform from 0 to 1. Cases with a `followed` FLAG fill all of the sample but the share
    `others`, and if there are too few the sample is smaller. A case's inclusion probability is proportional
    to its CASES and, among the followed flags, to its priority.
    """
    is_flagged = cases[FLAG].isin(followed).to_numpy()
    flagged = round(audits * (1 - others))
    unflagged = audits - flagged
    if is_flagged.sum() < flagged:
        unflagged = int(np.ceil(unflagged * is_flagged.sum() / flagged))
    sizes = _sizes(cases)
    priorities = sizes if priorities is None else sizes * priorities
    chances = np.zeros(len(cases))
    chances[is_flagged] = _priority_sample(draws[is_flagged], priorities[is_flagged], flagged)
    chances[~is_flagged] = _priority_sample(draws[~is_flagged], sizes[~is_flagged], unflagged)
    chosen = chances > 0
    # Weights average about 1 in every sample, so that samples of any size can be added up.
    weights = chosen.mean() / chances[chosen] * (sizes[chosen] / sizes.mean())
    return cases[chosen].drop(columns=CASES, errors="ignore").assign(**{WEIGHT: weights})


def small_groups_first(cases: pd.DataFrame, attributes: Sequence[str], *, smallest: float) -> Floats:
    """Return each case's priority: one over the square root of the share of its smallest group.

    A group below the share `smallest` need not pass the gate, so it is treated as having that share.
    """
    priorities, sizes = np.ones(len(cases)), pd.Series(_sizes(cases), cases.index)
    for name in attributes:
        groups = cases[name].astype("str")
        shares = groups.map(sizes.groupby(groups).sum() / sizes.sum()).mask(groups == UNKNOWN, 1)
        priorities = np.maximum(priorities, shares.clip(lower=smallest).to_numpy(float) ** -0.5)
    return priorities


def _sizes(cases: pd.DataFrame) -> Floats:
    return cases[CASES].to_numpy(float) if CASES in cases else np.ones(len(cases))


def _priority_sample(draws: Floats, priorities: Floats, size: int) -> Floats:
    """Return each chosen case's inclusion probability, and 0 for others (Duffield, Lund and Thorup, 2007)."""
    if size >= len(draws):
        return np.ones(len(draws))
    keys = draws / priorities
    bar = np.partition(keys, size)[size]
    chosen: NDArray[np.bool_] = keys < bar
    return np.where(chosen, np.minimum(1, priorities * bar), 0)


def flag_caseload(version: ModelVersion, source: str) -> FlaggedCaseload:
    """Read a caseload and flag it as the version would in service. Raise if the file looks broken."""
    config, groups = version.config_in_service, version.signed_config.groups
    recipe = version.bundle.manifest.recipe
    if not config.data.id:
        raise UsageError("Results are matched to a sample by id, and the config has no `data.id`.")
    columns = CaseColumns.of(config, recipe.features)
    shown: dict[str, Kind] = dict.fromkeys(columns.shown, "id")
    for_other_models = feature_kinds(config.features) | group_kinds(config.groups)
    extra = (
        place_kinds(config, recipe.features)
        | for_other_models
        | shown
        | weight_kinds(config.data)
        | group_kinds(groups)
    )
    request = case_request(config.data, config.serves, recipe.features, extra=extra)
    file = read_unaudited(source, config, request, Erasures(version.snapshot))
    if lacking := sorted({each.column for each in groups.values()} - set(file.frame)):
        raise DataError(
            f"{file.name} lacks {', '.join(lacking)}. Add the groups' columns: the results are compared by "
            "them, although the draw does not look at them."
        )
    frame = file.frame
    if (frame[YEAR] < (test_year := version.recorded.test_year)).mean() > 0.5:
        raise DataError(
            f"Most cases of {file.name} are from before {test_year}, the version's test year, so their "
            f"results could not clear it. Give a caseload of {test_year} or later."
        )
    flags = flag_names(StoredModel(version.bundle, config), frame, recipe.build(frame))
    _refuse_if_broken(version, file.name, file.sha256, frame, flags)
    cases = pd.concat(
        [frame.filter([ROW, ID, PERSON, YEAR, PERIOD]), flags, groups_or_unknown(frame, groups)], axis=1
    )
    cases[CASES] = effective_weights(frame)
    sheet = sheet_of(columns, frame)
    cases = _one_for_each_person(cases)
    # Ids that recur have been reduced to one case already.
    repeats = max(assumed_repeats(frame) * len(cases) / len(frame), 1)
    notes = (*file.notes, unnamed_people_note(file.name, repeats)) if repeats > 1 else file.notes
    # A column that the file lacks is blank in the frame. Drop it, or another model would seem able to use it.
    lacks = set(file.absent) - {*recipe.features.columns, *config.features.optional}
    rows = frame[[name for name in frame if name not in lacks]].merge(cases[[ROW, CASES]], on=ROW)
    return FlaggedCaseload(file.name, file.sha256, cases, rows, sheet, notes, repeats)


def sheet_of(columns: CaseColumns, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that an auditor sees for each case, indexed by ROW."""
    absent = {name: pd.Series(None, frame.index, dtype="str") for name in columns.shown if name not in frame}
    return columns.for_lists(frame.assign(**absent)).set_index("row")


def _refuse_if_broken(
    version: ModelVersion, name: str, sha256: str, frame: pd.DataFrame, flags: pd.Series
) -> None:
    checker = Checker.of(version, name)
    is_flag = flags.isin(list(checker.manifest.capacities))
    causes = checker.check(
        checker.count(frame, flags.astype("str").where(is_flag), case_weights(frame))
    ).causes
    file = holding.CheckedFile(name=name, sha256=sha256, version=version.number, causes=causes)
    if causes and not holding.release_of(version.snapshot.state, file):
        symptoms = " ".join(each.message for each in causes[:3])
        raise DataError(
            f"{name} looks broken, so nobody was drawn from it. {symptoms} "
            "Mend the export. If it is right, give it to `fairgate retrain --caseload` first."
        )


def _one_for_each_person(cases: pd.DataFrame) -> pd.DataFrame:
    """Keep one random case of each person, since two would not be independent evidence.

    That case is weighted for all of the person's cases. Without a named person, each id and year counts as
    one.
    """
    shuffled = cases.iloc[np.argsort(control_draws(case_keys(cases), seed=2**32), kind="stable")]
    shuffled = shuffled.drop_duplicates([ID, YEAR])
    if (people := recurring_people(people_of(shuffled))) is not None:
        sizes = shuffled[CASES].groupby(people).transform("sum")
        shuffled = shuffled.assign(**{CASES: sizes})[~pd.Index(people).duplicated()]
        shuffled[CASES] *= shuffled[CASES].sum() / (shuffled[CASES] ** 2).sum()
    return shuffled.sort_index().reset_index(drop=True)
