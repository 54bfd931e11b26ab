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
from fairgate.monitoring.results import Measurement, Results, level_of
from fairgate.scoring.comparison import Comparison
from fairgate.scoring.histograms import NEARLY_ALL, Counts, place_label
from fairgate.scoring.reference import Reference
from fairgate.scoring.scope import Array, add_up

_OVER_MONTHS = 2 / 3
"""The share of the false alarms that goes to several months added up, when they are."""
_LOOKS_A_MONTH = 8 / 12
"""Successive sums share most of their cases, so twelve tests of them err as often as eight separate ones."""
_LEAST_SHARE = 0.01
"""A place gets the share of the false alarms that it has of the reference's cases, or at least this."""
_NOT_WHOLE = "Small changes in the whole caseload: some places' files for this period have not come."


class CountedFile(Record):
    sha256: str
    counts: Counts
    groups: dict[str, Array] = {}
    """From `count_groups`."""
    errors: dict[str, Array] = {}
    """By class, the sum of its probabilities among the flagged cases, and among all."""
    alarms: tuple[tuple[str, Topic], ...] = ()
    """What it showed by itself, each with its place."""

    def replaces(self, other: "CountedFile") -> bool:
        return self.sha256 == other.sha256 or self.counts.scope.replaces(other.counts.scope)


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

    @property
    def expected_recall(self) -> dict[str, float]:
        """Estimated from the probabilities, so it cannot show that the model has gone wrong."""
        errors = add_up(file.errors for file in self.files)
        return {name: float(found / total) for name, (found, total) in errors.items() if total > 0}


@dataclass(repr=False)
class PlaceResults:
    """What some cases show. Only a finding about the same places can clear one of its alerts."""

    counts: Counts
    measured: Results

    @property
    def place(self) -> str:
        return place_label(self.counts.place)


@dataclass(repr=False)
class FileResults:
    month: Month
    """With the file in it."""
    file: PlaceResults
    places: list[PlaceResults]
    together: PlaceResults | None
    """All the month's files, if there are several."""
    standing: set[tuple[str, Topic]]
    """The alarms of the month's other files, each with its place. This file cannot clear those."""

    @property
    def all(self) -> list[PlaceResults]:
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
    ) -> FileResults:
        """Add a file to its month and test both. `earlier` are the months before, oldest first.

        A file that stands `alone` is taken to be the whole caseload.
        """
        others = [each for each in month.files if not file.replaces(each)]
        month = Month(files=(*others, file))
        is_whole = alone or self._is_whole(month, earlier)
        # Files that name no places, or cover the same ones, share the month's error rate.
        looks = (
            math.ceil(sum(self.reference.share_of(each.counts.places) for each in month.files) - 0.01) or 1
        )

        cases = Comparison(self.reference, file.counts)
        own, *places = self._drift_by_place(cases, looks, stands_for_all=is_whole and not others)
        together = PlaceResults(month.counts, Results()) if others else None
        if together and is_whole:
            together.measured = self._drift(Comparison(self.reference, month.counts), 1 / looks)
        if not is_whole:
            own.measured.untested.append(_NOT_WHOLE)
        has_disparity = False
        if test := self.disparity:
            level = level_of("disparity", self.settings) / looks
            if together:
                own_level = level * max(cases.coverage, _LEAST_SHARE)
                own.measured += test.measure(file.groups, file.counts.repeats, own_level, whole=False)
            months = [*(each for each in earlier if not each.has_disparity), month] if is_whole else []
            measured, has_disparity = _disparity_over_time(test, month, months, level)
            (together or own).measured += measured

        alarms = [(each.place, alarm.topic) for each in (own, *places) for alarm in each.measured.alarms]
        standing = {alarm for each in others for alarm in each.alarms}
        reported = {topic for _, topic in [*alarms, *standing] if topic[0] != "disparity"}
        for each in together.measured.alarms if together else ():
            each.state = "explained" if each.topic in reported else "alarm"
        files = (*others, file.model_copy(update={"alarms": tuple(alarms)}))
        return FileResults(Month(files=files, has_disparity=has_disparity), own, places, together, standing)

    def _is_whole(self, month: Month, earlier: Sequence[Month]) -> bool:
        """Return whether a month has the places of nearly all the reference's cases, or the last month's."""
        places = month.counts.places
        can_tell = self.reference.layout.places or not any(places)
        if can_tell and self.reference.share_of(places) >= NEARLY_ALL:
            return True
        last = earlier[-1].counts.places if earlier else {}
        missing = sum(own[0] for name, own in last.items() if name not in places)
        return bool(earlier) and missing <= (1 - NEARLY_ALL) * earlier[-1].counts.cases

    def _drift(self, cases: Comparison, share: float) -> Results:
        # A third each for the files, the places within them, and the files added together.
        return measure_drift(cases, self.settings, self.importances, self.capacities, share / 3)

    def _drift_by_place(self, cases: Comparison, looks: int, *, stands_for_all: bool) -> list[PlaceResults]:
        """Test a file, and then each place in it. A fault alarms where it is, and is explained elsewhere."""
        if not (cases.is_known or stands_for_all):
            # Its own mix of cases would look like drift, but blanks and new codes can be judged.
            own = self._drift(cases, _LEAST_SHARE).measurements
            place = place_label(cases.counts.place)
            note = f"Drift in this file alone: the reference has no cases from {place}."
            return [
                PlaceResults(
                    cases.counts,
                    Results([each for each in own if each.kind in ("missing", "unseen")], [note]),
                )
            ]
        findings = []

        def alarms(part: Comparison) -> dict[Topic, Measurement]:
            measured = self._drift(part, max(part.coverage, _LEAST_SHARE) / looks)
            if part.depth >= 0:
                findings.append(PlaceResults(part.counts, measured))
            return {each.topic: each for each in measured.alarms}

        located = {id(alarm) for _, alarm, _ in cases.locate(alarms)}
        for each in (alarm for finding in findings for alarm in finding.measured.alarms):
            each.state = "alarm" if id(each) in located else "explained"
        return [findings[-1], *findings[:-1]]


def _disparity_over_time(
    test: DisparityTest, month: Month, months: Sequence[Month], level: float
) -> tuple[Results, bool]:
    """Test a month's groups, and say whether it alarms by itself. `months` is empty if it is not whole.

    Adding months up finds a small but lasting gap. That needs named people: others are assumed to return.
    """
    named = [each for each in months if each.counts.has_people]
    if len(named) < 2 or not month.counts.has_people:
        measured = test.measure(month.groups, month.counts.repeats, level, whole=bool(months))
        return measured, bool(measured.alarms)
    measured = test.measure(month.groups, 1, level * (1 - _OVER_MONTHS), whole=True)
    has_disparity = bool(measured.alarms)
    groups = add_up(each.groups for each in named)
    added = test.measure(groups, 1, level * _OVER_MONTHS / _LOOKS_A_MONTH, whole=True)
    lasting = {(each.subject, each.value > 1): each for each in added.alarms}
    for each in measured.measurements:
        # A gap that this month no longer shows is not raised again from the older ones.
        pooled = lasting.get((each.subject, each.value > 1))
        if pooled and each.state == "unclear" and each.outside_limits:
            each.state, each.size = "alarm", pooled.size
            each.sentence = f"Over the last {len(named)} months: {pooled.sentence}"
    return measured, has_disparity
