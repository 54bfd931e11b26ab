"""Validate a file of audits and store it."""

import logging
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fairgate.alerts.delivery import raise_alerts
from fairgate.alerts.store import Problem
from fairgate.audits.stored import StoredAudits, id_space, keys_hash
from fairgate.core.errors import DataError
from fairgate.core.hashes import digest
from fairgate.expectations.suite import build_suite, columns_needed, own_expectations, suite_json
from fairgate.expectations.validate import validate
from fairgate.intake import prepare
from fairgate.intake.overlap import Overlap, compare_by_id, looks_re_exported, shared_columns
from fairgate.intake.prepare import HASH
from fairgate.intake.quarantine import quarantine_csv
from fairgate.intake.read import ID, ROW, YEAR, Fault, Table, merge_faults, read_table
from fairgate.intake.requests import audit_request, feature_kinds
from fairgate.intake.results import BatchResult
from fairgate.intake.sources import file_name, revision_of, sha256_of
from fairgate.promotion.version import load_config_of
from fairgate.reports.pages import batch_report
from fairgate.storage.data_events import BatchStored
from fairgate.storage.events import Actor
from fairgate.storage.rows import put_rows
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace

log = logging.getLogger(__name__)


def ingest_file(
    workspace: Workspace,
    source: str,
    *,
    replace: bool = False,
    store: bool = True,
    actor: Actor | None = None,
) -> BatchResult:
    """Never raises for bad data: the result says that the file was refused, and why."""
    log.info("Validating %s", file_name(source))
    batch = _Batch(workspace, source, replace)
    try:
        result = batch.ingest(store=store, actor=actor or Actor.system_user())
    except DataError as error:
        result = batch.result("refused", problems=[str(error)])
    if not store:
        return result
    topic = ("data_refused", result.file)
    if result.status != "refused":
        raise_alerts(workspace, [], sound=[topic])
        return result
    report = workspace.files.put("reports", batch_report(workspace.config, result).encode(), ".html")
    message = f"{result.file} was refused, and nothing from it was stored. {' '.join(result.problems[:3])}"
    problem = Problem(kind="data_refused", subject=result.file, severity="critical", message=message)
    raise_alerts(workspace, [problem], report=report)
    return result.model_copy(update={"report": workspace.files.locate(report)})


@dataclass(repr=False)
class _Batch:
    workspace: Workspace
    source: str
    replace: bool
    table: Table = field(default_factory=lambda: Table(pd.DataFrame()))
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    met: int = 0

    def __post_init__(self) -> None:
        self.config, self.name = self.workspace.config, file_name(self.source)
        self.sender = self.config.source_of(self.name)

    def ingest(self, *, store: bool, actor: Actor) -> BatchResult:
        config, state = self.config, self.workspace.state()
        if self.sender is None and any(source.repeats for source in config.sources.values()):
            patterns = "; ".join(f"{name}: {', '.join(each.files)}" for name, each in config.sources.items())
            raise DataError(
                f"Its name fits no source ({patterns}). One source repeats another's audits, so its rows "
                "could count twice. Rename it, or add a pattern under `sources`."
            )
        own = own_expectations(self.workspace.root)
        # The champion must be testable on new audits, even after the config has dropped one of its features.
        kept = (
            feature_kinds(load_config_of(self.workspace, state, state.champion).features)
            if state.champion
            else {}
        )
        self.request = audit_request(config, source=self.sender, extra=columns_needed(own) | kept)
        self.columns = list(audit_request(config, source=self.sender).kinds)
        settings = config.model_dump(mode="json", include={"data", "sources", "classes", "groups"})
        self.settings_hash = digest([settings, dict(self.request.kinds), suite_json("own", own)])
        revision, self.file_hash = revision_of(self.source), sha256_of(self.source)
        if self._is_unchanged(state):
            return self.result("duplicate", batch=self._earlier(state))

        self.table = read_table(self.source, self.request, config.reading(self.sender))
        if revision_of(self.source) != revision:
            raise DataError("It changed while it was being read. Wait until it is complete.")
        self._note_columns()
        rows = self._prepared()
        built = build_suite(config, self.request, rows=len(rows))
        validation = validate(
            rows.drop(columns=[n for n in self.table.absent if n not in self.columns]), built, own
        )
        self.faults += validation.faults
        self.notes += validation.warnings
        self.met, self.suite = validation.met, suite_json(config.name, built + own)
        self._check_share()
        if validation.refusals:
            raise DataError(" ".join(validation.refusals))
        stored = [name for name in kept if name not in self.table.absent]
        rows = self._sound(rows)[
            [name for name in rows if str(name).startswith("@") or name in (*self.columns, *stored)]
        ]
        rows = rows.astype({YEAR: np.int64})
        prepare.group_frame(rows, config.groups)
        prepare.outcomes_of(rows, config)
        if not store:
            return self._settle(state, rows)[0]
        with self.workspace.ledger.write() as writer:
            result, rows = self._settle(writer.state, rows)
            if result.status == "accepted":
                result, event = self._store(writer.state, result, rows)
                writer.append(event, actor)
        return result

    def result(
        self,
        status: str,
        *,
        problems: list[str] | None = None,
        batch: BatchStored | None = None,
        **counts: object,
    ) -> BatchResult:
        faults = [str(fault) for fault in merge_faults(self.faults)] if status != "duplicate" else []
        return BatchResult.model_validate(
            {
                "file": self.name,
                "source": self.sender,
                "status": status,
                "batch": batch.batch if batch else None,
                "rows_read": self._rows_read if status != "duplicate" else 0,
                "problems": [*(problems or []), *faults],
                "notes": self.notes,
                "expectations_met": self.met,
                **counts,
            }
        )

    @property
    def _rows_read(self) -> int:
        return len(self.table.frame) + len(self.table.broken)

    @property
    def _bad_rows(self) -> np.ndarray:
        return np.unique(np.concatenate([np.empty(0, np.int64), *(fault.rows for fault in self.faults)]))

    def _sound(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[~rows[ROW].isin(self._bad_rows)] if self.faults else rows

    def _earlier(self, state: State) -> BatchStored | None:
        batches = (state.batches[number] for number in state.active)
        return next((batch for batch in batches if batch.file_hash == self.file_hash), None)

    def _is_unchanged(self, state: State) -> bool:
        earlier = self._earlier(state)
        if earlier and earlier.stored.key in state.purged:
            self.notes.append("Rows of this file were purged, so it is not read again.")
            return True
        return bool(
            earlier and earlier.settings_hash == self.settings_hash and earlier.replace >= self.replace
        )

    def _note_columns(self) -> None:
        if ignored := self.table.ignored:
            more = f" and {len(ignored) - 12:,} more" if len(ignored) > 12 else ""
            self.notes.append(
                f"Columns that the config does not use were ignored: {', '.join(ignored[:12])}{more}."
            )
        if absent := [name for name in self.table.absent if name in self.columns]:
            self.notes.append(f"Optional columns are absent, and stored as blank: {', '.join(absent)}.")

    def _prepared(self) -> pd.DataFrame:
        config = self.config
        frame = self.table.frame = prepare.with_ids(self.table.frame, config.data.id)
        self.faults = [*self.table.all_faults]
        rows = prepare.respell(self._sound(frame), config)
        hashes = prepare.row_hashes(rows, self.columns)
        rows = pd.concat([rows, pd.Series(hashes, rows.index, name=HASH)], axis=1)
        self.faults += prepare.amount_faults(rows, config)
        if config.data.id and (copies := rows.duplicated([HASH, ID]) & rows[ID].notna()).any():
            self.faults.append(
                Fault(None, "is a copy of an earlier row: remove it", rows[ROW][copies].to_numpy())
            )
        return self._sound(rows).reset_index(drop=True)

    def _check_share(self) -> None:
        bad, limit = len(self._bad_rows), self.config.data.max_quarantine
        if bad > limit * self._rows_read or bad == self._rows_read:
            raise DataError(
                f"{bad:,} of its {self._rows_read:,} rows are bad, and `data.max_quarantine` allows "
                f"{limit * 100:g}%. Correct them and send it again."
            )

    def _overlap(self, state: State, rows: pd.DataFrame) -> Overlap:
        config, earlier = self.config, self._earlier(state)
        others = [number for number in state.active if state.batches[number].keys_hash == keys_hash(config)]
        if earlier:
            # Batches stored since were compared with this file when they came.
            since = state.active[state.active.index(earlier.batch) :]
            others = [
                n for n in others if n != earlier.batch and (self.replace > earlier.replace or n not in since)
            ]
        audits = StoredAudits(self.workspace, state, batches=others)
        stored = audits.current_rows(
            rows[YEAR].unique().tolist(), id_space(config, self.sender), rows.get(ID)
        )
        if stored is None:
            return Overlap()
        if config.data.id:
            return compare_by_id(rows, stored, config, replace=self.replace)
        columns = shared_columns(rows, stored)
        new, old = (prepare.row_hashes(frame, columns) for frame in (rows, stored))
        if prepare.fingerprint(new) == prepare.fingerprint(old):
            return Overlap(repeated=len(rows))
        if looks_re_exported(new, old):
            raise DataError(
                "It seems to repeat stored rows, and without ids they would count twice. "
                "Set `data.id`, or withdraw the earlier batch first."
            )
        return Overlap()

    def _settle(self, state: State, rows: pd.DataFrame) -> tuple[BatchResult, pd.DataFrame]:
        earlier = self._earlier(state)
        self.replace |= bool(earlier and earlier.replace)
        overlap = self._overlap(state, rows)
        self.faults += overlap.conflicts
        self._check_share()
        rows = self._sound(rows)
        self.content_hash = digest(
            [prepare.fingerprint(rows[HASH].to_numpy()), sorted(rows), keys_hash(self.config)]
        )
        if earlier and earlier.content_hash == self.content_hash and earlier.source == self.sender:
            return self.result("duplicate", batch=earlier), rows
        # With ids, a repeat that brings a newly configured column is worth storing.
        adds_columns = self.config.data.id and not set(self.columns) <= set(overlap.columns)
        if not earlier and overlap.repeated == self._rows_read and not adds_columns:
            self.notes.append("Every row in it is stored already.")
            return self.result("duplicate"), rows
        blank = rows[self.config.features.columns].isna().mean().sort_values(ascending=False)
        return self.result(
            "accepted",
            rows=len(rows),
            quarantined=len(self._bad_rows),
            repeated=overlap.repeated,
            replaced=overlap.replaced,
            pending=int(prepare.is_pending(rows, self.config).sum()),
            not_random=int((~prepare.is_random(rows, self.config)).sum()),
            years=rows[YEAR].value_counts().sort_index().to_dict(),
            blank_shares=blank[blank > 0].round(4).to_dict(),
        ), rows

    def _store(
        self, state: State, result: BatchResult, rows: pd.DataFrame
    ) -> tuple[BatchResult, BatchStored]:
        files, earlier = self.workspace.files, self._earlier(state)
        quarantine = None
        if self.faults:
            content = quarantine_csv(self.table.frame, merge_faults(self.faults), self.table.broken)
            quarantine = files.put("quarantine", content, ".csv")
        result = result.model_copy(update={"batch": len(state.batches) + 1})
        event = BatchStored(
            batch=len(state.batches) + 1,
            file=self.name,
            file_hash=self.file_hash,
            source=self.sender,
            settings_hash=self.settings_hash,
            keys_hash=keys_hash(self.config),
            content_hash=self.content_hash,
            rows=result.rows,
            quarantined=result.quarantined,
            years=result.years,
            replace=self.replace,
            stored=put_rows(files, "rows", rows),
            quarantine=quarantine,
            suite=files.put("suites", self.suite.encode(), ".json"),
            report=files.put("reports", batch_report(self.config, result).encode(), ".html"),
            rereads=earlier.batch if earlier else None,
        )
        places = {
            "report": files.locate(event.report),
            "quarantine_file": quarantine and files.locate(quarantine),
        }
        return result.model_copy(update=places), event
