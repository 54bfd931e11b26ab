"""Take in investigators' findings, and judge the versions whose flags they are about."""

from dataclasses import dataclass

import pandas as pd

from fairgate.core.errors import DataError
from fairgate.followup.basis import add_findings
from fairgate.followup.looks import Judged, record_look
from fairgate.followup.matching import CASE, match_cases
from fairgate.followup.outcomes import FindingsFile, Received, findings_of, store_findings
from fairgate.followup.samples import drawn_cases
from fairgate.followup.sent_flags import VersionFlags, sent_cases
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import Actor
from fairgate.storage.snapshot import Snapshot, Transaction
from fairgate.storage.workspace import Workspace


@dataclass(frozen=True, repr=False)
class Taken:
    file: str
    received: Received
    judged: dict[int, Judged | None]
    """By each version that sent one of the file's cases. None where its findings only describe."""


def take_findings(workspace: Workspace, file: FindingsFile, actor: Actor) -> Taken:
    """Store a file's results and judge the versions, in one transaction, so that none goes unjudged."""
    with workspace.transaction() as ledger:
        sent = sent_cases(ledger)
        matched = _matched(file, sent)
        _refuse_a_sample(ledger, file, len(matched))
        if matched.empty:
            raise DataError(
                f"No row of {file.name} is a flag that was sent. Check that the ids and periods are those of "
                "the worklist. Random audits go to `fairgate ingest`."
            )
        received = store_findings(ledger, file, sent, sample=None, actor=actor)
        versions = sorted(map(int, sent.merge(matched[CASE], on=CASE)["version"].unique()))
        return Taken(file.name, received, {number: _look(ledger, number) for number in versions})


def _matched(file: FindingsFile, cases: pd.DataFrame) -> pd.DataFrame:
    try:
        return match_cases(file.rows, cases)
    except DataError as error:
        raise DataError(f"{file.name} was not used. {error}") from None


def _refuse_a_sample(snapshot: Snapshot, file: FindingsFile, sent: int) -> None:
    """A sample holds cases that were never flagged, so its results fit it better than any worklist."""
    for sample in snapshot.state.samples.values():
        if (drawn := len(_matched(file, drawn_cases(snapshot, sample)))) > sent:
            raise DataError(
                f"{file.name} was not used. {drawn:,} of its rows are cases of follow-up sample "
                f"{sample.sample}, and {sent:,} are flags that were sent. Give blind auditors' results with "
                f"`fairgate findings FILE --sample {sample.sample}`."
            )


def _look(ledger: Transaction, number: int) -> Judged | None:
    flags = VersionFlags(ModelVersion(ledger, number))
    if flags.basis is None:
        return None
    evidence, look = add_findings(flags.version.random_inputs.evidence, flags.runs, flags.basis)
    files = [each.file_hash for each in findings_of(ledger, None)]
    return record_look(ledger, number, evidence, look, files=files)
