"""A printable notice of why a case was picked, made from what was kept when it was scored."""

import math
from dataclasses import dataclass

import numpy as np

from fairgate.core.clock import today
from fairgate.core.errors import UsageError
from fairgate.intake.codes import as_codes
from fairgate.intake.read import ROW
from fairgate.promotion.version import ModelVersion
from fairgate.reports.pages import render
from fairgate.scoring.columns import period_texts
from fairgate.scoring.explain import NO_SCORE, rows_of_case, scored_rows
from fairgate.scoring.reasons import REASON_COLUMNS, Wording
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Entry
from fairgate.storage.snapshot import Snapshot

_NEGLIGIBLE = math.log(1.01)


@dataclass(frozen=True, repr=False)
class Factor:
    """One value that the model used, and what it did to the score."""

    label: str
    value: str
    against_usual: str | None
    log_factor: float
    score: str
    """What it moved: "odds" or "expected amount"."""

    @property
    def size(self) -> str:
        factor = math.exp(self.log_factor)
        if factor >= 2:
            return f"made the {self.score} {factor:,.1f} times as high"
        return f"{'raised' if factor > 1 else 'lowered'} the {self.score} by {abs(factor - 1):.0%}"


@dataclass(frozen=True, repr=False)
class _KeptScore:
    """One of a case's rows in one run."""

    entry: Entry
    run: Scored
    row: int
    period: str | None
    flag: str | None
    probability: float | None
    expected_amount: float | None
    """Only where the class is ranked by money."""
    reasons: tuple[str, ...]
    sent: bool


def notice_page(snapshot: Snapshot, case: str, *, period: str | None = None) -> str:
    """The notice for a case's latest flag, or for its latest in a `period` such as 2024 or 2024-01."""
    scores = _kept(snapshot, case)
    if not scores:
        raise UsageError(NO_SCORE)
    if not any(each.flag for each in scores):
        raise UsageError("That case was not flagged, so there is no notice to give.")
    flags = [each for each in scores if each.flag and (each.period or "").startswith(period or "")]
    if not flags:
        periods = sorted({each.period for each in scores if each.flag and each.period})
        hint = f" Its flags are for: {', '.join(periods)}." if periods else ""
        raise UsageError(f"That case has no flag in that period, so there is no notice to give.{hint}")
    # A claimant asks about a flag that reached somebody.
    chosen = ([each for each in flags if each.sent] or flags)[-1]
    assert chosen.flag is not None
    latest = [each for each in scores if each.period == chosen.period][-1]

    version = ModelVersion(snapshot, chosen.run.version)
    manifest = version.bundle.manifest
    label = manifest.classes.index(chosen.flag)
    if chosen.run.wording:
        wording = snapshot.files.get_record(chosen.run.wording, Wording)
    else:
        wording = Wording(about=version.signed_config.about)
    factors = _factors(version, chosen, case, wording, label)
    state = snapshot.state
    return render(
        "notice.html",
        name=version.recorded.name,
        about=wording.about,
        appeal_today=snapshot.workspace.last_good_config.about.appeal,
        case=case,
        score=chosen,
        effect=version.signed_config.classes[chosen.flag].effect,
        cutoff=next(each.probability for each in manifest.cutoffs.cutoffs if each.label == label),
        capacity=manifest.capacities[chosen.flag],
        factors=factors,
        raising=[each for each in factors if each.log_factor >= _NEGLIGIBLE],
        lowering=[each for each in factors if each.log_factor <= -_NEGLIGIBLE],
        neutral=[each for each in factors if abs(each.log_factor) < _NEGLIGIBLE],
        unflagged_at=latest.entry.at if chosen.period and not latest.flag else None,
        release=state.entries[chosen.run.release - 1] if chosen.run.release else None,
        decided=state.entry_of(version.number),
        signature=state.signature_of(version.number),
        today=today(),
    )


def _kept(snapshot: Snapshot, case: str) -> list[_KeptScore]:
    """The rows in which a case was scored, oldest first."""
    kept = []
    for entry, run, rows in scored_rows(snapshot, case):
        held_back = [
            row for own in rows_of_case(snapshot, [run.referrals], case) for row in own["row"][~own["sent"]]
        ]
        cells = rows.assign(**{"@text": period_texts(rows)}).astype(object)
        for row in cells.where(cells.notna(), None).to_dict("records"):
            if row["problem"]:
                continue
            kept.append(
                _KeptScore(
                    entry=entry,
                    run=run,
                    row=row["row"],
                    period=row["@text"],
                    flag=row["flag"],
                    probability=row[f"p_{row['flag']}"] if row["flag"] else None,
                    expected_amount=row.get(f"expected_{row['flag']}"),
                    reasons=tuple(filter(None, map(row.get, REASON_COLUMNS))),
                    sent=row["row"] not in held_back,
                )
            )
    return kept


def _factors(
    version: ModelVersion, score: _KeptScore, case: str, wording: Wording, label: int
) -> list[Factor]:
    """Each value's effect, largest first. There are none for a run of format 1, which kept no values."""
    bundle = version.bundle
    for rows in rows_of_case(version.snapshot, score.run.flag_values, case):
        values = rows[rows[ROW] == score.row]
        if values.empty:
            continue
        # Parquet gives a category back as text if it is blank throughout.
        values = values.assign(**{name: as_codes(values[name]) for name in bundle.manifest.encoding.levels})
        shap_values = bundle.shap_values(values, np.array([label])).iloc[0]
        factors = [
            Factor(
                label=wording.label(name),
                value=wording.value(name, values[name].iloc[0]),
                against_usual=wording.against_usual(name, values[name].iloc[0]),
                log_factor=float(shap_values[name]),
                score="odds" if score.expected_amount is None else "expected amount",
            )
            for name in bundle.manifest.encoding.names
        ]
        return sorted(factors, key=lambda factor: -abs(factor.log_factor))
    return []
