"""Test a file by itself, and together with the other files of its month. Nothing here reads or writes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from fairgate.alerts.store import Topic
from fairgate.config.monitoring import Monitoring
from fairgate.core.records import Record
from fairgate.monitoring.disparity import DisparityTest
from fairgate.monitoring.drift import measure_drift
from fairgate.monitoring.results import Measured, Measurement, level_of
from fairgate.scoring.comparison import Comparison
from fairgate.scoring.histograms import NEARLY_ALL, Counts, spoken_place
from fairgate.scoring.reference import Reference
from fairgate.scoring.scope import Array, add_up

_OVER_MONTHS = 2 / 3
"""The share of the false alarms that goes to several months added up, when they are."""
_LOOKS_A_MONTH = 8 / 12
"""Successive sums share most of their cases, so twelve tests of them err as often as eight separate ones."""


class CountedFile(Record):
    sha256: str
    counts: Counts
    groups: dict[str, Array] = {}
    """From `count_groups`."""
    alarms: tuple[tuple[str, Topic], ...] = ()
    """What it showed by itself, each with its place. No other file of its month can clear those."""


class Month(Record):
    """The files of one period, apart from those that a mended one has replaced."""

    files: tuple[CountedFile, ...] = ()
    has_disparity: bool = False
    """Its gap has been reported, so it is not added to later months, where it would alert again."""

    @cached_property
    def counts(self) -> Counts:
        return Counts.total([file.counts for file in self.files])

    @cached_property
    def groups(self) -> dict[str, Array]:
        return add_up(file.groups for file in self.files)


@dataclass(repr=False)
class Finding:
    """What some cases show. Only a finding about the same places can clear one of its alerts."""

    counts: Counts
    measured: Measured

    @property
    def place(self) -> str:
        return spoken_place(self.counts.place)


@dataclass(repr=False)
class Findings:
    month: Month
    """With the file in it."""
    file: Finding
    places: list[Finding] = field(default_factory=list)
    together: Finding | None = None
    """All the month's files, if there are several."""

    @property
    def all(self) -> list[Finding]:
        return [self.file, *self.places, *filter(None, [self.together])]


@dataclass(frozen=True, repr=False)
class Monitor:
    """The tests of one version, or of drift alone if there is no `disparity`."""

    reference: Reference
    settings: Monitoring
    importances: Mapping[str, float] = field(default_factory=dict)
    capacities: Mapping[str, float] = field(default_factory=dict)
    disparity: DisparityTest | None = None

    def measure(
        self, file: CountedFile, month: Month, earlier: Sequence[Month] = (), *, alone: bool = False
    ) -> Findings:
        """Add a file to its month and test both. `earlier` are the months before, oldest first.

        A file that stands `alone` is taken to be the whole caseload.
        """
        scope = file.counts.scope
        others = [
            each
            for each in month.files
            if each.sha256 != file.sha256 and not scope.replaces(each.counts.scope)
        ]
        month = Month(files=(*others, file))
        own = Comparison(self.reference, file.counts)
        is_whole = alone or self._is_whole(month, earlier)
        # Files that do not say which places they cover, or cover the same ones, share the month's error rate.
        looks = math.ceil(sum(self._coverage(each.counts) for each in month.files) - 0.01) or 1

        found = self._drift_by_place(own, month, looks) if own.is_known or (is_whole and not others) else None
        if found is None:
            note = f"Drift in this file alone: the reference has no cases from {spoken_place(scope.place)}."
            found = Findings(month, Finding(file.counts, Measured(untested=[note])))
        level = level_of("disparity", self.settings) / looks
        if others:
            found.together = Finding(month.counts, Measured())
            if is_whole:
                found.together.measured = self._drift(Comparison(self.reference, month.counts), 1 / looks)
            if self.disparity:
                found.file.measured += self.disparity.measure(
                    file.groups,
                    file.counts.repeats,
                    level * own.coverage or level / len(month.files),
                    whole=False,
                )
        latest = found.together or found.file
        has_disparity = False
        if self.disparity:
            months = [*(each for each in earlier if not each.has_disparity), month] if is_whole else []
            measured, has_disparity = self._disparity(self.disparity, month, months, level)
            latest.measured += measured
        if not is_whole:
            found.file.measured.untested.append(
                "Small changes in the whole caseload: most offices' files for this period are yet to come."
            )

        alarms = [
            (each.place, alarm.topic)
            for each in found.all
            if each is not found.together
            for alarm in each.measured.alarms
        ]
        standing = {alarm for each in others for alarm in each.alarms}
        reported = {topic for _, topic in [*alarms, *standing] if topic[0] != "disparity"}
        for each in found.all:
            for one in each.measured.measurements:
                if one.state == "alarm":
                    one.state = "explained" if each is found.together and one.topic in reported else "alarm"
                elif (each.place, one.topic) in standing:
                    one.state, one.at_most = "explained", math.inf
        file = file.model_copy(update={"alarms": tuple(alarms)})
        found.month = Month(files=(*others, file), has_disparity=has_disparity)
        return found

    def _coverage(self, counts: Counts) -> float:
        return self.reference.share_of(counts.places)

    def _is_whole(self, month: Month, earlier: Sequence[Month]) -> bool:
        """Return whether a month has nearly all of the reference's places, or of the last month's cases."""
        if self._coverage(month.counts) >= NEARLY_ALL and (
            self.reference.layout.places or not any(month.counts.places)
        ):
            return True
        if not earlier:
            return False
        last = earlier[-1].counts
        return (
            sum(own[0] for name, own in last.places.items() if name in month.counts.places)
            >= NEARLY_ALL * last.cases
        )

    def _drift(self, cases: Comparison, share: float) -> Measured:
        # A third each for the files, the places within them, and the files added together.
        return measure_drift(cases, self.settings, self.importances, self.capacities, share / 3)

    def _drift_by_place(self, cases: Comparison, month: Month, looks: int) -> Findings:
        """Test a file and each place in it. A fault alarms where it is, and is explained elsewhere."""
        findings: dict[frozenset[str], Finding] = {}

        def alarms(part: Comparison) -> dict[Topic, Measurement]:
            measured = self._drift(part, max(part.coverage, 0.01) / looks)
            if part is cases or part.depth > 0:
                findings[frozenset(part.counts.places)] = Finding(part.counts, measured)
            return {each.topic: each for each in measured.alarms}

        located = {id(alarm) for _, alarm, _ in cases.locate(alarms)}
        for finding in findings.values():
            for each in finding.measured.alarms:
                each.state = "alarm" if id(each) in located else "explained"
        return Findings(month, findings.pop(frozenset(cases.counts.places)), list(findings.values()))

    def _disparity(
        self, test: DisparityTest, month: Month, months: Sequence[Month], level: float
    ) -> tuple[Measured, bool]:
        """Test a month's groups, and say whether it alarms by itself. `months` is empty if it is not whole.

        Adding months up finds a small but lasting gap. It needs named people: any others are taken
        to be the same each month.
        """
        named = [each for each in months if each.counts.named > each.counts.rows / 2]
        adds_up = len(named) > 1 and named[-1] is month
        own_level = level * (1 - _OVER_MONTHS) if adds_up else level
        measured = test.measure(month.groups, month.counts.repeats, own_level, whole=bool(months))
        has_disparity = bool(measured.alarms)
        if adds_up:
            added = test.measure(
                add_up(each.groups for each in named), 1, level * _OVER_MONTHS / _LOOKS_A_MONTH, whole=True
            )
            lasting = {each.subject: each for each in added.alarms}
            for each in measured.measurements:
                pooled = lasting.get(each.subject)
                # A gap that this month no longer shows is not raised again from the older ones.
                if (
                    pooled
                    and each.state == "unclear"
                    and each.outside_limits
                    and (each.value > 1) == (pooled.value > 1)
                ):
                    each.state, each.size = "alarm", pooled.size
                    each.sentence = f"Over the last {len(named)} months: {pooled.sentence}"
        return measured, has_disparity
