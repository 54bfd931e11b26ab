"""Count a model's flags on random audits, on the terms signed for it and on any that the config adds."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fairgate.audits.under_terms import AuditsUnderTerms
from fairgate.config import Config
from fairgate.core.clock import today
from fairgate.core.errors import DataError, UsageError
from fairgate.evaluation.blind_spots import absent_groups, drowned_groups
from fairgate.evaluation.predictions import Flagged, StoredModel
from fairgate.fairness.looks import Look
from fairgate.gate.evidence import Evidence
from fairgate.gate.policy import Policy
from fairgate.gate.shares import look_at_years
from fairgate.gate.verdict import GateInputs
from fairgate.model.bundle import Bundle
from fairgate.promotion.reassess import Test
from fairgate.promotion.terms import added_terms, signed_terms
from fairgate.storage.data_events import BatchStored
from fairgate.storage.reassessments import Source
from fairgate.storage.snapshot import Snapshot

LookAt = Callable[[Collection[int], int], Look]
"""Gives a test's share of the error rate, from the years of its audits and their number."""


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

    @property
    def terms(self) -> Config:
        return signed_terms(self.signed_config, self.snapshot.config)

    def audits(self, terms: Config | None = None) -> AuditsUnderTerms:
        """The stored audits as its signed terms, or these, read them."""
        signed_selection = self.signed_config.data.selection is not None
        return AuditsUnderTerms(self.snapshot, terms or self.terms, signed_selection=signed_selection)

    def test(
        self, source: Source, subject: str, flagged: Flagged, look: Look, files: Collection[str]
    ) -> Test:
        """Count its flags, to be judged by the signed limits and waivers."""
        inputs = GateInputs.of(flagged.count(), references=self.references, today=today(), seed=0, look=look)
        policy = self.policy.model_copy(update={"groups": flagged.config.groups})
        return Test(source, subject, inputs, policy, files)

    def look_at_later_audits(self, years: Collection[int], audits: int) -> Look:
        batches = [batch.years for batch in self.snapshot.state.batches.values()]
        return look_at_years(years, audits, test_year=self.test_year, batches=batches)

    def test_on_later_audits(self) -> Retest:
        years = [year for year in self.audits().years if year > self.test_year]
        return self.test_on_audits("later_audits", years, self.look_at_later_audits)

    def test_on_audits(
        self, source: Source, years: Sequence[int], look_at: LookAt, caseload: pd.DataFrame | None = None
    ) -> Retest:
        """Test it on each of these years, and on them all together.

        The signed groups are judged first and alone, since more groups would widen every interval.
        """
        retest = Retest(years)
        for terms in filter(None, [self.terms, added_terms(self.signed_config, self.snapshot.config)]):
            # A caseload holds the cases that today's config serves, so it says nothing about others.
            same_cases = terms.serves == self.snapshot.config.serves
            try:
                self._test_on_terms(source, terms, look_at, caseload if same_cases else None, retest)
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

    def _test_on_terms(
        self, source: Source, terms: Config, look_at: LookAt, caseload: pd.DataFrame | None, retest: Retest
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
            retest.tests.append(self._test_on_years(source, own, [year], look_at, readable.batches))
            retest.untested += self.blind_spots(own, str(year))
        if len(years) > 1:
            retest.tests.append(self._test_on_years(source, flagged, years, look_at, readable.batches))
            if not retest.untested:
                retest.untested += self.blind_spots(flagged, f"{years[0]} to {years[-1]} together")

    def _test_on_years(
        self,
        source: Source,
        flagged: Flagged,
        years: Sequence[int],
        look_at: LookAt,
        batches: Iterable[BatchStored],
    ) -> Test:
        which = "the later audits" if source == "later_audits" else "all random audits"
        return self.test(
            source,
            f"{self.label}, on {which} of {_listed(years)}",
            flagged,
            look_at(years, len(flagged.flags)),
            [batch.file_hash for batch in batches if not batch.years.keys().isdisjoint(years)],
        )


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
