"""A model that meets audits on the terms that were signed for it, and on any that today's config adds."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fairgate.audits.under_terms import AuditsUnderTerms
from fairgate.config import Config
from fairgate.core.errors import DataError, UsageError
from fairgate.evaluation.blind_spots import absent_groups, drowned_groups
from fairgate.evaluation.predictions import Flagged, StoredModel, assess
from fairgate.fairness.looks import Look
from fairgate.gate.evidence import Evidence
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment
from fairgate.model.bundle import Bundle
from fairgate.promotion.retest_looks import RetestLooks
from fairgate.promotion.terms import added_terms, signed_terms
from fairgate.storage.data_events import BatchStored
from fairgate.storage.snapshot import Snapshot

LookAt = Callable[[Collection[int], int], Look]
"""From the years of some audits and their number, to the look that a test on them is."""


@dataclass(frozen=True, repr=False)
class Test:
    """The gate's checks on a model's own flags, among one set of audits."""

    subject: str
    assessment: Assessment
    files: Collection[str]
    """The hashes of the files that the audits came from."""


@dataclass(repr=False)
class Retest:
    """How a model did on stored audits, and which of them it could not meet."""

    years: Sequence[int] = ()
    tests: list[Test] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[Test]:
        return [test for test in self.tests if test.assessment.failed_blocks]


@dataclass(frozen=True, repr=False)
class SignedModel:
    snapshot: Snapshot
    label: str
    bundle: Bundle
    signed_config: Config
    policy: Policy
    references: Mapping[str, str]
    accepted: Evidence
    """The count tables that it was gated on."""

    @property
    def terms(self) -> Config:
        return signed_terms(self.signed_config, self.snapshot.config)

    def audits(self, terms: Config | None = None) -> AuditsUnderTerms:
        """The stored audits as its signed terms, or these, read them."""
        signed_selection = self.signed_config.data.selection is not None
        return AuditsUnderTerms(self.snapshot, terms or self.terms, signed_selection=signed_selection)

    def assess(self, flagged: Flagged, look: Look) -> Assessment:
        """Judge its flags by the signed limits and waivers."""
        policy = self.policy.model_copy(update={"groups": flagged.config.groups})
        return assess(flagged.count(), policy, self.references, look=look)

    def meet_later_audits(self, test_year: int) -> Retest:
        looks = RetestLooks.of(self.snapshot.state, test_year)
        return self.meet([year for year in self.audits().years if year > test_year], looks.at_years)

    def meet(self, years: Sequence[int], look_at: LookAt, caseload: pd.DataFrame | None = None) -> Retest:
        """Test it on each of these years, and on them all together.

        The signed groups are judged first and alone, since more groups would widen every interval.
        """
        retest = Retest(years)
        for terms in filter(None, [self.terms, added_terms(self.signed_config, self.snapshot.config)]):
            # A caseload holds the cases that today's config serves, so it says nothing about others.
            same_cases = terms.serves == self.snapshot.config.serves
            try:
                self._meet_on_terms(terms, look_at, caseload if same_cases else None, retest)
            except (DataError, UsageError) as error:
                retest.untested.append(str(error))
        return replace(retest, untested=list(dict.fromkeys(retest.untested)))

    def blind_spots(self, flagged: Flagged, span: str) -> list[str]:
        """Why these audits do not test it, although they seem to."""
        evidence, causes = flagged.count(), []
        if drowned := drowned_groups(evidence):
            causes.append(
                f"In {span}, a few large weights leave {_listed(drowned)} only a handful of effective cases. "
                "Correct the weights, and ingest those rows with --replace."
            )
        same_cases = flagged.config.serves == self.signed_config.serves
        if same_cases and (absent := absent_groups(evidence, self.accepted)):
            causes.append(
                f"In {span}, hardly any audit is of {_listed(absent)}, unlike in its test year. Check how "
                "the export and the config code that group, and ingest those audits."
            )
        return causes

    def _meet_on_terms(
        self, terms: Config, look_at: LookAt, caseload: pd.DataFrame | None, retest: Retest
    ) -> None:
        audits = self.audits(terms)
        readable = audits.readable(retest.years, self.bundle.manifest.recipe, in_parts=True)
        retest.untested += readable.left_out
        if readable.cases is None or not readable.cases.served.any():
            return
        flagged = StoredModel(self.bundle, terms).flag_in_parts(
            audits, readable.cases.only_served(), caseload
        )
        years = np.unique(flagged.cases.years).tolist()
        for year in years:
            own = flagged.take(flagged.cases.years == year)
            retest.tests.append(self._test(own, [year], look_at, readable.batches))
            retest.untested += self.blind_spots(own, str(year))
        if len(years) > 1:
            retest.tests.append(self._test(flagged, years, look_at, readable.batches))
            if not retest.untested:
                retest.untested += self.blind_spots(flagged, f"{years[0]} to {years[-1]} together")

    def _test(
        self, flagged: Flagged, years: Sequence[int], look_at: LookAt, batches: Iterable[BatchStored]
    ) -> Test:
        return Test(
            subject=f"{self.label}, on all random audits of {_listed(years)}",
            assessment=self.assess(flagged, look_at(years, len(flagged.flags))),
            files=[batch.file_hash for batch in batches if not batch.years.keys().isdisjoint(years)],
        )


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
