"""A printable notice of why a case was picked, made from what was kept when it was scored."""

import math
from dataclasses import dataclass

import numpy as np

from fairgate.config.codes import unpadded_key
from fairgate.core.clock import today
from fairgate.core.errors import UsageError
from fairgate.intake.codes import as_codes
from fairgate.intake.read import ROW
from fairgate.model.submitted import RULE_NUMBER, plain_number
from fairgate.promotion.version import ModelVersion
from fairgate.reports.pages import render
from fairgate.scoring.explain import NO_SCORE, HistoryItem, score_history
from fairgate.scoring.flags import STATE_PRIORITY, run_of
from fairgate.scoring.reasons import Wording
from fairgate.scoring.results import KeptScore
from fairgate.storage.events import CasesScored
from fairgate.storage.rows import get_rows
from fairgate.storage.workspace import Snapshot

_NEGLIGIBLE = math.log(1.01)


@dataclass(frozen=True, repr=False)
class Factor:
    """One feature's value, and its effect on the score."""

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


def notice_page(
    snapshot: Snapshot, case: str | None, *, person: str | None = None, period: str | None = None
) -> str:
    """Return the notice for the latest flag of a case or person, or the latest in a `period` like 2024-01."""
    history = [item for item in score_history(snapshot, case, person) if not item.score.problem]
    score, entry, withdrawal = _choose_flag(history, period)
    assert score.flag is not None
    state, run = snapshot.state, run_of(entry)
    # Only a list can take a flag back, so other runs are not mentioned.
    latest = [
        each
        for each, its_entry, _ in history
        if (unpadded_key(each.case or ""), each.period) == (unpadded_key(score.case or ""), score.period)
        if each.list or its_entry is entry
    ][-1]

    version = ModelVersion(snapshot, run.version)
    manifest = version.bundle.manifest
    submitted, label = manifest.submitted, manifest.classes.index(score.flag)
    if run.wording:
        wording = snapshot.files.get_record(run.wording, Wording)
    else:
        wording = Wording(about=version.signed_config.about)
    factors = _factors(version, run, score, wording, label)
    cutoff = next(each.probability for each in manifest.cutoffs.cutoffs if each.label == label)
    if submitted and submitted.threshold is not None:
        cutoff = submitted.threshold
    rule_number = int(score.columns.get(RULE_NUMBER) or 0)
    prefixes = {"probability": "p", "outside_score": "score", "expected_amount": "expected"}
    figures = {name: score.columns.get(f"{prefix}_{score.flag}") for name, prefix in prefixes.items()}
    return render(
        "notice.html",
        name=version.recorded.name,
        about=wording.about,
        appeal_today=snapshot.workspace.last_good_config.about.appeal,
        case=case or score.case,
        score=dict(score, entry=entry, run=run, rule_number=rule_number, **figures),
        effect=version.signed_config.classes[score.flag].effect,
        submitted=submitted,
        rule=wording.rule(submitted.rules[rule_number - 1]) if submitted and rule_number else None,
        number=plain_number,
        cutoff=cutoff,
        capacity=manifest.capacities[score.flag],
        factors=factors,
        raising=[each for each in factors if each.log_factor >= _NEGLIGIBLE],
        lowering=[each for each in factors if each.log_factor <= -_NEGLIGIBLE],
        neutral=[each for each in factors if abs(each.log_factor) < _NEGLIGIBLE],
        unflagged_at=latest.scored_at if score.period and not latest.flag else None,
        withdrawn_at=withdrawal.at if withdrawal else None,
        release=state.entries[run.release - 1] if run.release else None,
        decided=state.entry_of(version.number),
        signature=state.signature_of(version.number),
        today=today(),
    )


def _choose_flag(history: list[HistoryItem], period: str | None) -> HistoryItem:
    """Return the latest of the flags that went furthest, since that is the one a claimant asks about."""
    if not history:
        raise UsageError(NO_SCORE)
    flags = [item for item in history if item.score.flag]
    if not flags:
        raise UsageError("That case was not flagged, so there is no notice to give.")
    in_period = [item for item in flags if (item.score.period or "").startswith(period or "")]
    if not in_period:
        periods = sorted({item.score.period for item in flags if item.score.period})
        hint = f" Its flags are for: {', '.join(periods)}." if periods else ""
        raise UsageError(f"That case has no flag in that period, so there is no notice to give.{hint}")

    def order(item: HistoryItem) -> tuple[int, bool, int, str]:
        state = item.score.state or "flagged"
        was_acted_on = state not in ("flagged", "not_worked")
        return STATE_PRIORITY.get(state, 1), was_acted_on, item.entry.number, item.score.period or ""

    return max(in_period, key=order)


def _factors(
    version: ModelVersion, run: CasesScored, score: KeptScore, wording: Wording, label: int
) -> list[Factor]:
    """Return each feature's effect, largest first. A run of format 1 kept no values, so it has none."""
    bundle, snapshot = version.bundle, version.snapshot
    for stored in filter(None, map(snapshot.state.after_purges, run.flag_values)):
        rows = get_rows(snapshot.files, stored)
        values = rows[rows[ROW] == score.columns["row"]]
        if values.empty:
            continue
        # Parquet gives a category back as text if it is blank throughout.
        values = values.assign(**{name: as_codes(values[name]) for name in bundle.manifest.encoding.levels})
        effects = bundle.effects(values, np.array([label])).iloc[0]
        factors = [
            Factor(
                label=wording.label(name),
                value=wording.value(name, values[name].iloc[0]),
                against_usual=wording.against_usual(name, values[name].iloc[0]),
                log_factor=float(effects[name]),
                score="expected amount" if score.flag in bundle.manifest.by_money else "odds",
            )
            for name in bundle.manifest.encoding.names
        ]
        return sorted(factors, key=lambda factor: -abs(factor.log_factor))
    return []
