"""Store investigators' findings, and reassess the versions that sent those flags."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from fairgate.core.clock import today
from fairgate.core.errors import DataError
from fairgate.followup.basis import add_findings
from fairgate.followup.matching import CASE, PRIORITY
from fairgate.followup.outcomes import FindingsFile, MatchSummary, findings_of, store_results
from fairgate.followup.samples import drawn_cases
from fairgate.followup.sent_flags import VersionFlags
from fairgate.gate.results import Assessment
from fairgate.intake.ids import is_known, is_known_unpadded
from fairgate.intake.read import ID, PERSON
from fairgate.promotion.reassess import Test, reassess, record
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.explain import scored_rows
from fairgate.scoring.flag_records import Twins, load_flags, with_days
from fairgate.scoring.flags import (
    CASE_KEY,
    CLOSED_AS,
    CODE,
    RUN,
    STATE,
    WORKED,
    flag_states,
    rows_among,
    starts_rest,
)
from fairgate.storage.events import Actor
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.workspace import Workspace

_PRIORITIES = dict.fromkeys(["sent", "not_worked", *WORKED], 3) | {"withdrawn": 2}


@dataclass(frozen=True, repr=False)
class VersionFindings:
    """A version's flags with their findings, and the gate's assessment if those count as evidence."""

    flags: VersionFlags
    assessment: Assessment | None


@dataclass(frozen=True, repr=False)
class FindingsIntake:
    file: str
    received: MatchSummary
    versions: dict[int, VersionFindings]
    """Each version that sent one of the file's cases."""


def take_findings(workspace: Workspace, file: FindingsFile, actor: Actor) -> FindingsIntake:
    """Store a file's results and judge the versions. If that is interrupted, the next run judges them."""
    with workspace.transaction() as ledger:
        records, twins = load_flags(ledger)
        flags = flag_states(records)
        matched = file.match(_candidates(ledger, file, flags, twins), twins.ids)
        _refuse_a_sample(ledger, file, len(matched))
        if matched.empty:
            raise DataError(
                f"No row of {file.name} is a case that was flagged. Check that the ids and periods are those "
                "of the worklist. Random audits go to `fairgate ingest`."
            )
        # Staff may close a withdrawn flag as not worked. That must not keep its case off the corrected list.
        is_off_list = matched[PRIORITY] < _PRIORITIES["sent"]
        matched.loc[is_off_list & (matched[CLOSED_AS] == "not_worked"), [CODE, CLOSED_AS]] = None
        received = store_results(
            ledger, file, matched, records.results, on=CASE_KEY, sample=None, actor=actor
        )
        own = flags[
            rows_among(flags, matched, CASE_KEY) & (flags[RUN].isin(matched[RUN]) | starts_rest(flags))
        ]
        versions = sorted(map(int, own["version"].unique()))
    return FindingsIntake(file.name, received, judge_findings(workspace, versions))


def _candidates(snapshot: Snapshot, file: FindingsFile, flags: pd.DataFrame, twins: Twins) -> pd.DataFrame:
    """Return the cases that a file's rows could match. A flag that is still sent takes priority."""
    columns = [*CASE, PERSON, *CASE_KEY, RUN]
    priorities = flags[STATE].map(_PRIORITIES).fillna(1).astype(int)
    cases = flags[columns].assign(**{PRIORITY: priorities})
    # A row whose spelling or date is in doubt could also be about a case that was scored and not flagged.
    ids = file.rows[ID].dropna()
    ids = ids[is_known_unpadded(ids, flags[ID])]
    doubtful = ids if len(file.readings) > 1 else ids[~is_known(ids, flags[ID])]
    if doubtful.empty:
        return cases
    scored = (
        twins.keyed(with_days(rows, snapshot.state.entries[rows[RUN].iloc[0] - 1].at.date()))
        for rows in scored_rows(snapshot, doubtful, columns=CASE)
    )
    return pd.concat([cases, *(rows.assign(**{PRIORITY: 0}) for rows in scored)], ignore_index=True)


def _refuse_a_sample(snapshot: Snapshot, file: FindingsFile, sent: int) -> None:
    """Raise if the file matches a follow-up sample better than the worklists, as its results would."""
    for sample in snapshot.state.samples.values():
        if (drawn := len(file.match(drawn_cases(snapshot, sample)))) > sent:
            raise DataError(
                f"{file.name} was not used. {drawn:,} of its rows are cases of follow-up sample "
                f"{sample.sample}, and {sent:,} are flags that were sent. Give blind auditors' results with "
                f"`fairgate findings FILE --sample {sample.sample}`."
            )


def judge_findings(workspace: Workspace, versions: Sequence[int]) -> dict[int, VersionFindings]:
    """Reassess these versions on all the stored findings."""
    snapshot, events, judged = workspace.snapshot(), [], {}
    files = findings_of(snapshot, None)
    unjudged = tuple(each.findings for each in files if each.findings in snapshot.state.unjudged)
    for number in versions:
        flags = VersionFlags(ModelVersion(snapshot, number))
        version, tests = flags.version, []
        if flags.basis:
            evidence, look = add_findings(version.random_inputs.evidence, flags.runs, flags.basis)
            results = f"{evidence.followed_results:,} investigators' findings"
            inputs = version.random_inputs.with_evidence(evidence, look, today())
            subject = f"Version {number}, on {results} and its random audits"
            tests.append(Test("investigators", subject, inputs, version.policy, [f.file_hash for f in files]))
        terms = snapshot.files.put_record("configs", flags.terms)
        events.append(
            reassess(snapshot, number, "investigators", tests, findings=unjudged, outcome_terms=terms)
        )
        judged[number] = VersionFindings(flags, tests[0].assessment if tests else None)
    with workspace.transaction() as ledger:
        for event in events:
            record(ledger, event, unless_repeated=True)
    return judged
