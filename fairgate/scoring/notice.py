"""A printable notice of why a case was picked, made from what was kept when it was scored."""

import math
from dataclasses import dataclass

import numpy as np

from fairgate.config.codes import unpadded_key
from fairgate.core.clock import today
from fairgate.core.errors import UsageError
from fairgate.intake.codes import as_codes
from fairgate.intake.read import ID, ROW
from fairgate.model.submitted import RULE_NUMBER, plain_number
from fairgate.promotion.version import ModelVersion
from fairgate.reports.pages import render
from fairgate.scoring.explain import NO_SCORE, PERIOD_TEXT, score_history
from fairgate.scoring.flags import REASON_COLUMNS, RUN, STATE, WITHDRAWN_IN, WORKED, FlagState
from fairgate.scoring.reasons import Wording
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Entry
from fairgate.storage.rows import get_rows
from fairgate.storage.snapshot import Snapshot

_NEGLIGIBLE = math.log(1.01)
_REACH: dict[FlagState | None, int] = {
    "sent": 3,
    "not_worked": 2,
    "withdrawn": 2,
    "held_back": 1,
    "over_limit": 1,
    "closed": 1,
}
"""How far a flag went. A claimant asks about the one that went furthest."""
_REACH.update((state, 3) for state in WORKED)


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
    case: str | None
    row: int
    period: str | None
    flag: str | None
    probability: float | None
    expected_amount: float | None
    """Only where the class is ranked by money."""
    outside_score: float | None
    rule_number: int | None
    reasons: tuple[str, ...]
    state: FlagState | None
    withdrawn_in: int | None


def notice_page(
    snapshot: Snapshot, case: str | None, *, person: str | None = None, period: str | None = None
) -> str:
    """Return the notice for the latest flag of a case or person, or the latest in a `period` like 2024-01."""
    scores = _kept(snapshot, case, person)
    if not scores:
        raise UsageError(NO_SCORE)
    if not any(each.flag for each in scores):
        raise UsageError("That case was not flagged, so there is no notice to give.")
    flags = [each for each in scores if each.flag and (each.period or "").startswith(period or "")]
    if not flags:
        periods = sorted({each.period for each in scores if each.flag and each.period})
        hint = f" Its flags are for: {', '.join(periods)}." if periods else ""
        raise UsageError(f"That case has no flag in that period, so there is no notice to give.{hint}")
    chosen = max(flags, key=lambda each: (_REACH.get(each.state, 0), each.entry.number, each.period or ""))
    assert chosen.flag is not None
    state = snapshot.state
    # Only a list can take a flag back, so other runs are not mentioned.
    latest = [
        each
        for each in scores
        if (unpadded_key(each.case or ""), each.period) == (unpadded_key(chosen.case or ""), chosen.period)
        if each.entry.number in state.lists or each.entry is chosen.entry
    ][-1]

    version = ModelVersion(snapshot, chosen.run.version)
    manifest = version.bundle.manifest
    label = manifest.classes.index(chosen.flag)
    if chosen.run.wording:
        wording = snapshot.files.get_record(chosen.run.wording, Wording)
    else:
        wording = Wording(about=version.signed_config.about)
    factors = _factors(version, chosen, wording, label)
    submitted, rule = manifest.submitted, None
    cutoff = next(each.probability for each in manifest.cutoffs.cutoffs if each.label == label)
    if submitted and submitted.threshold is not None:
        cutoff = submitted.threshold
    if submitted and chosen.rule_number:
        rule = wording.rule(submitted.rules[chosen.rule_number - 1])
    return render(
        "notice.html",
        name=version.recorded.name,
        about=wording.about,
        appeal_today=snapshot.workspace.last_good_config.about.appeal,
        case=case or chosen.case,
        score=chosen,
        effect=version.signed_config.classes[chosen.flag].effect,
        submitted=submitted,
        rule=rule,
        number=plain_number,
        cutoff=cutoff,
        capacity=manifest.capacities[chosen.flag],
        factors=factors,
        raising=[each for each in factors if each.log_factor >= _NEGLIGIBLE],
        lowering=[each for each in factors if each.log_factor <= -_NEGLIGIBLE],
        neutral=[each for each in factors if abs(each.log_factor) < _NEGLIGIBLE],
        unflagged_at=latest.entry.at if chosen.period and not latest.flag else None,
        withdrawn_at=state.entries[chosen.withdrawn_in - 1].at if chosen.withdrawn_in else None,
        release=state.entries[chosen.run.release - 1] if chosen.run.release else None,
        decided=state.entry_of(version.number),
        signature=state.signature_of(version.number),
        today=today(),
    )


def _kept(snapshot: Snapshot, case: str | None, person: str | None) -> list[_KeptScore]:
    """Return the rows in which a case or person was scored, oldest first."""
    kept = []
    for row in score_history(snapshot, case, person=person):
        entry = snapshot.state.entries[row[RUN] - 1]
        assert isinstance(entry.event, Scored)
        if not row["problem"]:
            kept.append(
                _KeptScore(
                    entry=entry,
                    run=entry.event,
                    case=row[ID],
                    row=row["row"],
                    period=row[PERIOD_TEXT],
                    flag=row["flag"],
                    probability=row.get(f"p_{row['flag']}"),
                    outside_score=row.get(f"score_{row['flag']}"),
                    rule_number=int(row.get(RULE_NUMBER) or 0) or None,
                    expected_amount=row.get(f"expected_{row['flag']}"),
                    reasons=tuple(filter(None, map(row.get, REASON_COLUMNS))),
                    state=row[STATE],
                    withdrawn_in=row[WITHDRAWN_IN] and int(row[WITHDRAWN_IN]),
                )
            )
    return kept


def _factors(version: ModelVersion, score: _KeptScore, wording: Wording, label: int) -> list[Factor]:
    """Each value's effect, largest first. There are none for a run of format 1, which kept no values."""
    bundle, snapshot = version.bundle, version.snapshot
    for stored in filter(None, map(snapshot.state.after_purges, score.run.flag_values)):
        rows = get_rows(snapshot.files, stored)
        values = rows[rows[ROW] == score.row]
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
                score="odds" if score.expected_amount is None else "expected amount",
            )
            for name in bundle.manifest.encoding.names
        ]
        return sorted(factors, key=lambda factor: -abs(factor.log_factor))
    return []
