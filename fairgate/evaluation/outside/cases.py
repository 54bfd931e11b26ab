"""An outside model's audited cases, checked and ready to count."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.classes import correct_class, error_classes
from fairgate.evaluation.outside.flags import read_flags
from fairgate.evaluation.outside.rows import AuditRows, needs_years, refuse
from fairgate.evaluation.outside.settings import AuditSettings
from fairgate.fairness.intervals import Floats
from fairgate.gate.evidence import Evidence, count_cases
from fairgate.gate.policy import Policy
from fairgate.intake import prepare
from fairgate.intake.codes import is_among
from fairgate.intake.people import people_of
from fairgate.intake.read import ROW, YEAR, Fault
from fairgate.intake.weights import weight_faults

_UNKNOWN_OUTCOME = "is blank or an unknown outcome: list it under `classes` or `{}`"
_UNKNOWN_SAMPLE = "is blank: say how the case was chosen"
_PICK_WITHOUT_FLAG = "gives no error class for a case that the model chose"


@dataclass(frozen=True, repr=False)
class FlaggedCases:
    policy: Policy
    actual: NDArray[np.intp]
    flagged: NDArray[np.intp]
    """Both are places among the policy's classes."""
    groups: pd.DataFrame
    weights: Floats
    population: int | None
    notes: tuple[str, ...]
    people: NDArray[np.object_] | None

    def count(self) -> Evidence:
        return count_cases(
            actual=self.actual,
            flagged=self.flagged,
            groups=self.groups,
            classes=self.policy.classes,
            weights=self.weights,
            population=self.population,
            people=self.people,
        )

    def for_class(self, name: str) -> "FlaggedCases":
        """The same cases with one error class. Any other error, or flag, counts as none."""
        classes = self.policy.classes
        others = [other for other in error_classes(classes) if other != name]
        if not others:
            return self
        own = list(classes).index(name)
        gate = self.policy.gate
        gate = gate.model_copy(
            update={"waivers": tuple(each for each in gate.waivers if each.class_ == name)}
        )
        kept = {each: classes[each] for each in (correct_class(classes), name)}
        note = (
            f"The model was tested for {name} alone. Cases of {' or '.join(others)} count as without error."
        )
        return replace(
            self,
            policy=self.policy.model_copy(update={"classes": kept, "gate": gate}),
            actual=(self.actual == own).astype(np.intp),
            flagged=(self.flagged == own).astype(np.intp),
            notes=(*self.notes, note),
        )


def flagged_cases(rows: AuditRows, settings: AuditSettings) -> FlaggedCases:
    """Give each case its outcome, flag and groups, or raise with every fault in them at once."""
    config, workspace, frame = settings.config, settings.workspace, rows.frame
    data = config.audit
    numbers = frame[ROW].to_numpy()
    unflagged = list(config.classes).index(correct_class(config.classes))
    random = is_among(frame[data.sample], data.random) if data.sample else np.ones(len(frame), dtype=bool)
    # Picks are counted, not sampled, so only the random cases carry weights.
    weights = np.where(random, frame[data.weight] if data.weight else 1.0, 1)
    actual = prepare.class_positions(frame[data.outcome], config.classes)
    flags = read_flags(frame, config, np.where(weights > 0, weights, 1))

    left_out_by = "data.pending" if workspace else "audit.ignore"
    faults = [*rows.faults, Fault(data.outcome, _UNKNOWN_OUTCOME.format(left_out_by), numbers[actual < 0])]
    if data.sample:
        faults.append(Fault(data.sample, _UNKNOWN_SAMPLE, numbers[frame[data.sample].isna().to_numpy()]))
        picks_unflagged = ~random & (flags.positions == unflagged)
        faults.append(Fault(data.prediction, _PICK_WITHOUT_FLAG, numbers[picks_unflagged]))
    # Among two samples, a random case's prediction is not used.
    unused = numbers[random] if data.sample else []
    faults += [replace(fault, rows=np.setdiff1d(fault.rows, unused)) for fault in flags.faults]
    faults.append(Fault(data.weight, "is not a weight above zero", numbers[~(weights > 0)]))
    faults += weight_faults(frame[random], data.weight)
    if workspace and needs_years(workspace):
        faults.append(Fault(workspace.data.period, "is blank: give it", numbers[frame[YEAR].isna()]))
        faults += prepare.tolerance_year_faults(frame, workspace) + prepare.amount_faults(frame, workspace)
    refuse(faults)

    cases = FlaggedCases(
        policy=Policy(classes=config.classes, groups=config.groups, gate=config.gate),
        actual=prepare.outcomes_of(frame, workspace) if workspace else actual,
        flagged=np.where(random, unflagged, flags.positions) if data.sample else flags.positions,
        groups=prepare.group_frame(frame, config.groups, hide_rare=False),
        weights=weights,
        population=data.population,
        notes=(*rows.notes, *flags.notes),
        people=people_of(frame),
    )
    return cases.for_class(flags.only_class) if flags.only_class else cases
