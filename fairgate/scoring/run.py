"""Apply the champion to a file of unaudited cases, in parts, so that memory stays flat."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from fairgate.core.errors import DataError, FairgateError
from fairgate.core.hashes import digest
from fairgate.core.progress import bar, say
from fairgate.intake.pinned import unchanged
from fairgate.intake.read import Fault, Table, merge_faults, read_chunks
from fairgate.intake.requests import case_request
from fairgate.intake.sources import PARQUET, file_name, sha256_of
from fairgate.model.scores import NOT_SERVED
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.output import check_output, published, table_writer
from fairgate.scoring.parts import Mapper, PartScorer, in_threads, open_bundle
from fairgate.scoring.results import ScoreResult
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Actor
from fairgate.storage.files import StoredFile
from fairgate.storage.rows import put_rows
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace


@dataclass
class ScoreTotals:
    rows: int = 0
    control: int = 0
    not_served: int = 0
    unreadable: int = 0
    flagged: Counter[str] = field(default_factory=Counter)

    def add(self, scores: pd.DataFrame) -> None:
        not_served = int((scores["problem"] == NOT_SERVED).sum())
        self.rows += len(scores)
        self.control += int(scores["control"].sum()) if "control" in scores else 0
        self.not_served += not_served
        self.unreadable += int(scores["problem"].count()) - not_served
        self.flagged.update({str(name): int(count) for name, count in scores["flag"].value_counts().items()})


def score_file(
    workspace: Workspace,
    source: str,
    out: str,
    *,
    actor: Actor,
    reasons: bool = True,
    control: float | None = None,
    mapper: Mapper = in_threads,
) -> ScoreResult:
    """Score a file into `out`, which appears only once the run has been recorded."""
    champion = ModelVersion.serving(workspace.snapshot())
    check_output(source, out)
    say(f"Scoring {file_name(source)} with version {champion.number}")
    try:
        with published(out) as path:
            with unchanged(source):
                run = _Run(champion, source, reasons=reasons, control=control)
                run.write_scores(path, mapper, parquet=out.lower().endswith(PARQUET))
            run.check_unreadable_rows()
            run.record(actor)
    except DataError as error:
        raise DataError(f"{file_name(source)} was not scored. {error}") from None
    return run.result(out)


class _Run:
    """One file being scored by one version."""

    def __init__(self, champion: ModelVersion, source: str, *, reasons: bool, control: float | None) -> None:
        self.champion = champion
        self.workspace = champion.snapshot.workspace
        self.source = source
        self.config = config = champion.config_in_service
        model = self.workspace.files.get(champion.recorded.model)
        self.features = open_bundle(model).manifest.recipe.features
        file_hash = sha256_of(source)
        share = config.scoring.control if control is None else control
        seed = int(digest([file_hash, config.training.seed])[:15], 16)
        self.scorer = PartScorer(model, champion.number, config, reasons, share, seed)
        reading = config.model_dump(mode="json", include={"data", "sources", "serves"})
        self.run_hash = digest([file_hash, champion.number, reasons, share, reading])

        self.totals = ScoreTotals()
        self.faults: list[Fault] = []
        self.kept_parts: list[StoredFile] = []
        self.blank = [column for column in self.features.columns if column not in self.features.optional]

    def write_scores(self, path: Path, mapper: Mapper, *, parquet: bool) -> None:
        """Write every part's scores to `path`, and keep them in the store unless this run is a repeat."""
        is_repeat = self._is_recorded(self.champion.snapshot.state)
        with table_writer(path, parquet=parquet) as write, bar("Scoring", unit="rows") as advance:
            for scores in mapper(self.scorer, self._parts()):
                write(scores[[column for column in scores if not str(column).startswith("@")]])
                if not is_repeat:
                    self.kept_parts.append(put_rows(self.workspace.files, "scores", scores))
                self.totals.add(scores)
                advance(len(scores))

    def check_unreadable_rows(self) -> None:
        totals = self.totals
        if totals.unreadable > self.config.data.max_quarantine * totals.rows:
            causes = " ".join(map(str, merge_faults(self.faults)[:3]))
            raise DataError(f"{totals.unreadable:,} of {totals.rows:,} rows are bad. {causes}")

    def record(self, actor: Actor) -> None:
        """Put the run in the ledger, unless the champion was stopped or replaced meanwhile."""
        with self.workspace.transaction() as ledger:
            present = set(ledger.files.names("scores"))
            swept_away = any(file_name(part.key) not in present for part in self.kept_parts)
            if ModelVersion.serving(ledger).number != self.champion.number or swept_away:
                raise FairgateError(
                    "The champion changed, or a purge ran, while this file was scored. Score it again."
                )
            if not self._is_recorded(ledger.state):
                event = Scored(
                    version=self.champion.number,
                    file=file_name(self.source),
                    run_hash=self.run_hash,
                    rows=self.totals.rows,
                    flagged=self.totals.flagged.total(),
                    parts=tuple(self.kept_parts),
                )
                ledger.append(event, actor)

    def result(self, out: str) -> ScoreResult:
        totals = self.totals
        return ScoreResult(
            rows=totals.rows,
            version=self.champion.number,
            flagged=dict(sorted(totals.flagged.items())),
            control=totals.control,
            not_served=totals.not_served,
            unreadable=totals.unreadable,
            blank=tuple(self.blank),
            out=out,
        )

    def _parts(self) -> Iterator[Table]:
        config = self.config
        request = case_request(config.data, config.serves, self.features)
        reading = config.reading(config.source_of(file_name(self.source)))
        for table in read_chunks(self.source, request, reading):
            self.faults += [replace(fault, values=()) for fault in table.all_faults]
            self.blank = [column for column in self.blank if not table.frame[column].count()]
            yield table

    def _is_recorded(self, state: State) -> bool:
        runs = (entry.event for entry in state.entries if isinstance(entry.event, Scored))
        return any(run.run_hash == self.run_hash for run in runs)
