"""Test a file by itself, and together with the other files of its month. This module does no I/O."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from fairgate.alerts.store import Topic
from fairgate.config.service import Monitoring
from fairgate.core.records import Record
from fairgate.monitoring.disparity import DisparityTest
from fairgate.monitoring.drift import measure_drift
from fairgate.monitoring.results import Measurement, Results, level_of
from fairgate.scoring.comparison import Comparison
from fairgate.scoring.histograms import NEARLY_ALL, Counts, place_label
from fairgate.scoring.reference import Reference
from fairgate.scoring.scope import Array, add_up

_OVER_MONTHS = 2 / 3
"""The share of the false alarm rate that goes to the sum of several months, if there is one."""
_LOOKS_A_MONTH = 8 / 12
"""Successive sums share most of their cases, so twelve tests of them err as often as eight separate ones."""
_LEAST_SHARE = 0.01
"""A place's share of the false alarm rate is its share of the reference's cases, or at least this."""
_NOT_WHOLE = "Small changes in the whole caseload: some places' files for this period have not come."


class CountedFile(Record):
    sha256: str
    counts: Counts
    groups: dict[str, Array] = {}
    """From `count_groups`."""
    errors: dict[str, Array] = {}
    """By class, the sum of its probabilities among the flagged cases, and among all."""
    alarms: tuple[tuple[str, Topic], ...] = ()
    """The alarms that the file raised by itself, each with its place."""

    def replaces(self, other: "CountedFile") -> bool:
        return self.sha256 == other.sha256 or self.counts.scope.replaces(other.counts.scope)


class Month(Record):
    """The files of one period, except those that a corrected file has replaced."""

    files: tuple[CountedFile, ...] = ()
    has_disparity: bool = False
    """True if the month alerted by itself. It is then left out of later sums, which would alert again."""

    @cached_property
    def counts(self) -> Counts:
        return Counts.total([file.counts for file in self.files])

    @cached_property
    def groups(self) -> dict[str, Array]:
        return add_up(file.groups for file in self.files)

    @property
    def expected_recall(self) -> dict[str, float]:
        """Recall as the model's own probabilities predict it. It cannot show that the model is wrong."""
        errors = add_up(file.errors for file in self.files)
        return {name: float(found / total) for name, (found, total) in errors.items() if total > 0}

    @property
    def period(self) -> str:
        span = self.files[0].counts.scope.span
        return span.period if span else ""

    def may_lack_office_of(self, earlier: "Month") -> bool:
        """Return whether an office that sent a file for an earlier month may be missing from this one.

        Where no column names the offices, only the number and the size of the files can show it.
        """
        if any(earlier.counts.places) or self._senders >= earlier._senders:
            return False
        smallest = min(file.counts.cases for file in earlier.files)
        return earlier.counts.cases - self.counts.cases > smallest / 2

    @property
    def _senders(self) -> int:
        """The largest number of files that cover one day. One office's weekly files count as one."""
        spans = [span for file in self.files if (span := file.counts.scope.span)]
        covering = (
            sum(other.first_day <= one.first_day <= other.last_day for other in spans) for one in spans
        )
        return max(covering, default=1)


@dataclass(repr=False)
class PlaceResults:
    """The results for one set of cases. Only results about the same places can clear its alerts."""

    cases: Comparison
    results: Results

    @property
    def counts(self) -> Counts:
        return self.cases.counts

    @property
    def place(self) -> str:
        return place_label(self.counts.place)


@dataclass(repr=False)
class FileResults:
    """The results for a file, for each place in it, and for its month."""

    month: Month
    """Includes the file."""
    file: PlaceResults
    places: list[PlaceResults]
    together: PlaceResults | None
    """All the month's files, if there are several."""
    shown: Results
    """What the pages show: the file's drift, its month's disparity, and every other alarm."""
    standing: set[tuple[str, Topic]]
    """The alarms of the month's other files, each with its place. This file cannot clear those."""
    larger_periods: set[str]
    """The earlier periods that had an office whose file this month may still lack."""
    is_whole: bool
    """Whether the month has nearly every place's file."""

    @property
    def all(self) -> list[PlaceResults]:
        return [self.file, *self.places, *filter(None, [self.together])]


@dataclass(frozen=True, repr=False)
class Monitor:
    """Runs one version's tests, or only the drift tests if `disparity` is None."""

    reference: Reference
    settings: Monitoring
    importances: Mapping[str, float] = field(default_factory=dict)
    capacities: Mapping[str, float] = field(default_factory=dict)
    disparity: DisparityTest | None = None

    def measure(
        self, file: CountedFile, month: Month, earlier: Sequence[Month] = (), *, alone: bool = False
    ) -> FileResults:
        """Add a file to its month and test both. `earlier` are the months before, oldest first.

        With `alone`, the file is treated as the whole caseload.
        """
        others = [each for each in month.files if not file.replaces(each)]
        month = Month(files=(*others, file))
        is_whole = alone or self._is_whole(month, earlier)
        # Files that name no places, or cover the same ones, share the month's error rate.
        coverage = sum(self.reference.share_of(each.counts.places) for each in month.files)
        looks = math.ceil(coverage - 0.01) or 1

        cases = Comparison(self.reference, file.counts)
        own, *places = self._drift_by_place(cases, looks, stands_for_all=is_whole and not others)
        if not is_whole:
            own.results.untested.append(_NOT_WHOLE)
        shown = Results(list(own.results.measurements), list(own.results.untested))
        together = PlaceResults(Comparison(self.reference, month.counts), Results()) if others else None
        if together and is_whole:
            together.results = self._drift(together.cases, 1 / looks)
            shown.untested += [note for note in together.results.untested if note not in shown.untested]
        has_disparity = False
        if test := self.disparity:
            level = level_of("disparity", self.settings) / looks
            if together:
                own_level = level * max(cases.coverage, _LEAST_SHARE)
                own.results += test.measure(file.groups, file.counts.repeats, own_level, whole=False)
            months = [*(each for each in earlier if not each.has_disparity), month] if is_whole else []
            disparity, has_disparity = _disparity_over_time(test, month, months, level)
            (together or own).results += disparity
            shown += disparity

        alarms = [(each.place, alarm.topic) for each in (own, *places) for alarm in each.results.alarms]
        standing = {alarm for each in others for alarm in each.alarms}
        reported = {topic for _, topic in [*alarms, *standing] if topic[0] != "disparity"}
        for each in together.results.alarms if together else ():
            each.state = "explained" if each.topic in reported else "alarm"
        files = (*others, file.model_copy(update={"alarms": tuple(alarms)}))
        larger = {each.period for each in earlier if month.may_lack_office_of(each)}
        month = Month(files=files, has_disparity=has_disparity)
        found = FileResults(month, own, places, together, shown, standing, larger, is_whole)
        _show_other_alarms(found)
        return found

    def _is_whole(self, month: Month, earlier: Sequence[Month]) -> bool:
        """Return whether a month's places cover nearly all of the reference, or of the month before."""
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
        """Test a file and each place in it. A fault alarms where it is, and is "explained" elsewhere."""
        if not (cases.is_known or stands_for_all):
            # Its own mix of cases would look like drift, but blanks and new codes can be judged.
            own = self._drift(cases, _LEAST_SHARE).measurements
            place = place_label(cases.counts.place)
            note = f"Drift in this file alone: the reference has no cases from {place}."
            results = Results([each for each in own if each.kind in ("missing", "unseen")], [note])
            return [PlaceResults(cases, results)]
        parts = []

        def alarms(part: Comparison) -> dict[Topic, Measurement]:
            results = self._drift(part, max(part.coverage, _LEAST_SHARE) / looks)
            if part.depth >= 0:
                parts.append(PlaceResults(part, results))
            return {each.topic: each for each in results.alarms}

        located = {id(alarm) for _, alarm, _ in cases.locate(alarms)}
        for each in (alarm for part in parts for alarm in part.results.alarms):
            each.state = "alarm" if id(each) in located else "explained"
        return [parts[-1], *parts[:-1]]


def _show_other_alarms(found: FileResults) -> None:
    """Add the alarms that `shown` does not list yet, each with where it was found."""
    listed = set(map(id, found.shown.measurements))
    for part in found.all:
        where = "all the period's files" if part is found.together else part.place or "this file"
        found.shown.measurements += [
            replace(alarm, sentence=f"In {where}: {alarm.sentence}", whole_group=False)
            for alarm in part.results.alarms
            if id(alarm) not in listed
        ]


def _disparity_over_time(
    test: DisparityTest, month: Month, months: Sequence[Month], level: float
) -> tuple[Results, bool]:
    """Test a month's groups, and return whether it alarms by itself. `months` is empty if it is incomplete.

    Adding months up finds a small but lasting gap. That needs named people, since unnamed ones are assumed to
    return.
    """
    named = [each for each in months if each.counts.has_people]
    if len(named) < 2 or not month.counts.has_people:
        results = test.measure(month.groups, month.counts.repeats, level, whole=bool(months))
        return results, bool(results.alarms)
    results = test.measure(month.groups, 1, level * (1 - _OVER_MONTHS), whole=True)
    has_disparity = bool(results.alarms)
    groups = add_up(each.groups for each in named)
    added = test.measure(groups, 1, level * _OVER_MONTHS / _LOOKS_A_MONTH, whole=True)
    lasting = {(each.subject, each.value > 1): each for each in added.alarms}
    for each in results.measurements:
        # A gap that this month no longer shows is not raised again from the older ones.
        pooled = lasting.get((each.subject, each.value > 1))
        if pooled and each.state == "unclear" and each.outside_limits:
            each.state, each.size = "alarm", pooled.size
            each.sentence = f"Over the last {len(named)} months: {pooled.sentence}"
    return results, has_disparity
