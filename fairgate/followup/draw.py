"""Draw a follow-up sample, fix its design in the ledger, and write the sheet for its auditors."""

import io
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.randomness import are_among
from fairgate.core.errors import DataError, FairgateError, UsageError
from fairgate.core.records import digest
from fairgate.evaluation.predictions import assess
from fairgate.fairness.intervals import tally_cells
from fairgate.followup import design
from fairgate.followup.caseload import FlaggedCaseload, flag_caseload, sheet_of
from fairgate.followup.results import SampleResult
from fairgate.followup.samples import drawn_cases, samples_for
from fairgate.gate.follow_up import CASES, FLAG, CellCounts, with_caseload
from fairgate.gate.groups import are_small
from fairgate.gate.periods import pooling_for
from fairgate.gate.policy import Policy
from fairgate.gate.power import SIZES, Outlook, followed_classes
from fairgate.gate.results import Assessment
from fairgate.intake.read import ID, ROW, YEAR
from fairgate.promotion.follow_ups import results_of
from fairgate.promotion.version import ModelVersion
from fairgate.scoring import output
from fairgate.scoring.output import publish_files, write_table
from fairgate.scoring.reading import CaseColumns, case_keys, control_draws
from fairgate.storage.events import Actor
from fairgate.storage.follow_up_events import SampleDrawn
from fairgate.storage.rows import put_rows
from fairgate.storage.snapshot import Snapshot, Transaction
from fairgate.storage.workspace import Workspace

MIN_AUDITS = 20
_SEED_DIGITS = 8


def plan_sample(snapshot: Snapshot, number: int, source: str) -> SampleResult:
    """Say what samples of several sizes would probably settle. Nothing is drawn or recorded."""
    version = open_to_sampling(snapshot, number)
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
    """Give the checks the figures that they have once the caseload shows how often each group is flagged."""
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
    """Draw and record a sample. The same request, while its results are awaited, writes the same sheet."""
    if audits < MIN_AUDITS:
        raise UsageError(f"Ask for at least {MIN_AUDITS} audits. Without --audits, sizes are compared.")
    version = open_to_sampling(workspace.snapshot(), number)
    output.check_suffix("--out", out, output.LISTS)
    output.check_targets(version.snapshot, {"--out": out}, source=source)
    caseload = flag_caseload(version, source)
    with workspace.transaction() as ledger:
        if ledger.state.purged_at != version.snapshot.state.purged_at:
            raise FairgateError("Cases were purged after the caseload was read. Run it again.")
        version = open_to_sampling(ledger, number)
        repeated = _awaited_sample(version, caseload.sha256, audits)
        sample = repeated or _record_draw(ledger, version, caseload, audits, actor)
        drawn = ledger.rows(sample.drawn, [ROW])
    rows = caseload.sheet.index.isin([] if drawn is None else drawn[ROW])
    with publish_files({out: _sheet_file(version, caseload.sheet[rows], out)}):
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


def open_to_sampling(snapshot: Snapshot, number: int) -> ModelVersion:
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


def _awaited_sample(version: ModelVersion, sha256: str, audits: int) -> SampleDrawn | None:
    """The last sample, if most of its results are still out and this is its very request. Raises if not."""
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
        priorities = design.small_groups_first(cases, attributes, smallest=version.policy.gate.small_group)
    drawn = design.choose_cases(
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
    """Whether each case is a stored audit or in an earlier sample."""
    state = snapshot.state
    files = [*(state.batches[number].stored for number in state.active), *(each.drawn for each in earlier)]
    kept = (snapshot.rows(stored, [ID, YEAR]) for stored in files)
    audited = [rows for rows in kept if rows is not None and ID in rows]
    if not audited:
        return np.zeros(len(cases), dtype=bool)
    return are_among(cases, pd.concat(audited, ignore_index=True))


def stored_sheet(snapshot: Snapshot, number: int, name: str) -> bytes:
    """Make a sample's sheet again from what was stored, in the format of `name`, without erased cases."""
    sample = snapshot.state.sample(number)
    rows = snapshot.rows(sample.caseload)
    if rows is None:
        raise UsageError(f"The cases of sample {number} are not kept. Use the sheet from when it was drawn.")
    version, drawn = ModelVersion(snapshot, sample.version), snapshot.rows(sample.drawn, [ROW])
    rows = rows[rows[ROW].isin([] if drawn is None else drawn[ROW])].sort_values(ROW)
    columns = CaseColumns.of(version.config_in_service, version.bundle.manifest.recipe.features)
    return _sheet_file(version, sheet_of(columns, rows), name).getvalue()


def _sheet_file(version: ModelVersion, sheet: pd.DataFrame, name: str) -> io.BytesIO:
    """The cases stand in the caseload's order, which says nothing of their flags."""
    data = version.config_in_service.data
    blank = pd.Series(None, sheet.index, dtype="str")
    draft = io.BytesIO()
    write_table(draft, name, sheet.assign(**dict.fromkeys(filter(None, [data.outcome, data.amount]), blank)))
    return draft
