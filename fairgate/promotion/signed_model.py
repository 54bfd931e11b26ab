"""Count a model's flags on random audits, on the terms signed for it and on any that the config adds."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fairgate.audits.stored import AuditsUnderTerms
from fairgate.config import Config
from fairgate.core.clock import today
from fairgate.core.errors import DataError, UsageError
from fairgate.evaluation.predictions import FlaggedAudits, StoredModel
from fairgate.fairness.intervals import CASES
from fairgate.gate.alpha_spending import Look, allocate_look, retest_looks
from fairgate.gate.evidence import Evidence
from fairgate.gate.groups import absent_groups, groups_with_low_effective_size
from fairgate.gate.periods import pool_periods
from fairgate.gate.policy import Policy
from fairgate.gate.verdict import GateInputs
from fairgate.model.bundle import Bundle
from fairgate.promotion.reassess import Test
from fairgate.promotion.scored_months import count_by_period
from fairgate.promotion.terms import added_terms, signed_terms
from fairgate.storage.reassessments import Source
from fairgate.storage.snapshot import Snapshot

MakeTests = Callable[[FlaggedAudits, str, Collection[str]], list[Test]]
"""Makes the tests of some audits, given their years in words and the hashes of their files."""


@dataclass(repr=False)
class Retest:
    """How a model did on stored audits, and why any of them could not be used."""

    years: Sequence[int] = ()
    tests: list[Test] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[Test]:
        return [test for test in self.tests if test.failures]


@dataclass(repr=False)
class SharedTests:
    """How a model did on the evidence of other versions."""

    considered: tuple[int, ...] = ()
    """The ledger entries that hold that evidence."""
    tests: list[Test] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why it needs a sample of its own before it can serve."""
    notices: list[str] = field(default_factory=list)
    """What a signer must know of that evidence, where it is no obstacle."""
    versions_named: set[int] = field(default_factory=set)
    """Those whose failure the obstacles or the notices describe."""

    @property
    def facts(self) -> dict[str, object]:
        """What the ledger's event says beside the tests."""
        return {"considered": self.considered, "obstacles": tuple(self.obstacles)}

    @property
    def obstacle(self) -> str | None:
        """Why it cannot serve, for its report."""
        failed = [
            f"{each.subject}: {each.failures[0]}" for each in self.tests if each.failures and each.decisive
        ]
        return " ".join(failed[-1:] or self.obstacles) or None


@dataclass(frozen=True, repr=False)
class SignedModel:
    snapshot: Snapshot
    label: str
    bundle: Bundle
    signed_config: Config
    policy: Policy
    references: Mapping[str, str]
    test_year: int
    accepted: Evidence
    """The count tables that it was gated on."""
    random: Evidence | None
    """Those of its test year's random audits as they stand now. None if none are left."""
    versions: Collection[int] = ()
    """The versions that flag exactly as it does."""

    @property
    def terms(self) -> Config:
        return signed_terms(self.signed_config, self.snapshot.config)

    def audits(self, terms: Config | None = None) -> AuditsUnderTerms:
        """The stored audits as its signed terms, or these, read them."""
        signed_selection = self.signed_config.data.selection is not None
        return AuditsUnderTerms(self.snapshot, terms or self.terms, signed_selection=signed_selection)

    def test(
        self, source: Source, subject: str, flagged: FlaggedAudits, look: Look, files: Collection[str]
    ) -> Test:
        """Count its flags, to be judged by the signed limits and waivers."""
        return self._test(source, subject, flagged.count(), flagged.config, look, files)

    def test_on_later_audits(self) -> Retest:
        years = [year for year in self.audits().years if year > self.test_year]
        return self._test_on_audits(years, self.tests_on_later_audits, None)

    def tests_on_later_audits(self, flagged: FlaggedAudits, years: str, files: Collection[str]) -> list[Test]:
        """Test all the later audits together: alone, and with those of the test year.

        The first test finds a disparity that began in service, and the second one that was always there.
        Where there are several years, each is also tested alone, so that a large fair one hides no other.
        """
        config, effects = flagged.config, self.policy.effects
        # Scoring counted the signed groups, among the cases that it served.
        as_signed = (config.groups, config.serves) == (self.signed_config.groups, self.signed_config.serves)
        same_cases = as_signed and config.serves == self.snapshot.config.serves
        periods = count_by_period(self.snapshot, self.versions if same_cases else (), flagged)
        audited = int(np.asarray(self.accepted.everyone.audited)[..., CASES].sum())
        months = self.signed_config.scoring.months
        alone, together = retest_looks(len(flagged.flags), test_year=audited, months=months)
        subject = f"{self.label}, on the later audits of {years}"
        tests = [self._test("later_audits", subject, pool_periods(periods, effects), config, alone, files)]
        if self.random and as_signed and self.random.layout == periods[0].layout:
            subject += f" with those of {self.test_year}"
            pooled = pool_periods([self.random, *periods], effects)
            tests.append(self._test("later_audits", subject, pooled, config, together, files))
        each_year = np.unique(flagged.cases.years).tolist()
        for year in each_year if len(each_year) > 1 else ():
            own = flagged.take(flagged.cases.years == year)
            look = allocate_look("one later year", year - self.test_year, results=len(own.flags))
            tests.append(
                self.test("later_audits", f"{self.label}, on the later audits of {year}", own, look, files)
            )
        return tests

    def test_on_candidate_year(self, year: int, look: Look, caseload: pd.DataFrame | None) -> Retest:
        def make_tests(flagged: FlaggedAudits, years: str, files: Collection[str]) -> list[Test]:
            subject = f"{self.label}, on all random audits of {years}"
            return [self.test("candidate_year", subject, flagged, look, files)]

        return self._test_on_audits([year], make_tests, caseload)

    def _test(
        self,
        source: Source,
        subject: str,
        evidence: Evidence,
        terms: Config,
        look: Look,
        files: Collection[str],
    ) -> Test:
        inputs = GateInputs.of(evidence, references=self.references, today=today(), seed=0, look=look)
        return Test(source, subject, inputs, self.policy.model_copy(update={"groups": terms.groups}), files)

    def _test_on_audits(
        self, years: Sequence[int], make_tests: MakeTests, caseload: pd.DataFrame | None
    ) -> Retest:
        """Test it on the audits of these years.

        The signed groups are judged first and alone, since more groups would widen every interval.
        """
        retest = Retest(years)
        for terms in filter(None, [self.terms, added_terms(self.signed_config, self.snapshot.config)]):
            # A caseload holds the cases that today's config serves, so it says nothing about others.
            same_cases = terms.serves == self.snapshot.config.serves
            try:
                self._test_on_terms(terms, make_tests, caseload if same_cases else None, retest)
            except (DataError, UsageError) as error:
                retest.untested.append(str(error))
        return replace(retest, untested=list(dict.fromkeys(retest.untested)))

    def blind_spots(self, flagged: FlaggedAudits, span: str) -> list[str]:
        """Why these audits do not test it, although they seem to."""
        evidence, causes = flagged.count(), []
        if drowned := groups_with_low_effective_size(evidence):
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

    def _test_on_terms(
        self, terms: Config, make_tests: MakeTests, caseload: pd.DataFrame | None, retest: Retest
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
        files = [batch.file_hash for batch in readable.batches if not batch.years.keys().isdisjoint(years)]
        retest.tests += make_tests(flagged, _listed(years), files)
        for year in years:
            retest.untested += self.blind_spots(flagged.take(flagged.cases.years == year), str(year))
        if len(years) > 1 and not retest.untested:
            retest.untested += self.blind_spots(flagged, f"{years[0]} to {years[-1]} together")


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
