"""A model version, with everything that was recorded and signed for it."""

from functools import cached_property
from typing import TYPE_CHECKING

from fairgate.config import Config
from fairgate.config.features import Features
from fairgate.core.clock import today
from fairgate.core.errors import UsageError
from fairgate.core.records import digest
from fairgate.gate.decision import Decision
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment
from fairgate.promotion import admission, follow_ups, rules
from fairgate.promotion.terms import added_terms, edits_not_in_force, signed_terms, terms_in_service
from fairgate.storage.reassessments import ResultSource
from fairgate.storage.snapshot import Snapshot

if TYPE_CHECKING:
    from fairgate.gate.verdict import GateInputs
    from fairgate.model.bundle import Bundle
    from fairgate.promotion.signed_model import SignedModel


class ModelVersion:
    """Opens each of the version's files when it is first needed, and checks it against its hash."""

    def __init__(self, snapshot: Snapshot, number: int) -> None:
        self.snapshot = snapshot
        self.number = number
        self.recorded = snapshot.state.decision(number)

    @classmethod
    def champion(cls, snapshot: Snapshot) -> "ModelVersion":
        """The champion, whether or not it may score."""
        if snapshot.state.champion is None:
            raise UsageError(admission.NO_CHAMPION)
        return cls(snapshot, snapshot.state.champion)

    @classmethod
    def serving(cls, snapshot: Snapshot) -> "ModelVersion":
        """The version that may flag people now. Raises with the reason if there is none."""
        champion = cls.champion(snapshot)
        if reason := rules.why_not_serving(snapshot.state, champion.number, today()):
            raise UsageError(reason)
        return champion

    @property
    def standing(self) -> rules.Standing:
        return rules.standing(self.snapshot.state, self.number, today())

    @property
    def years(self) -> list[int]:
        """The years that it was trained and tested on."""
        return [*self.recorded.train_years, self.recorded.test_year]

    @cached_property
    def decision(self) -> Decision:
        return self.snapshot.files.get_record(self.recorded.facts, Decision)

    @cached_property
    def signed_config(self) -> Config:
        return self.snapshot.files.get_record(self.recorded.config, Config)

    @cached_property
    def policy(self) -> Policy:
        return self.snapshot.files.get_record(self.recorded.policy, Policy)

    @cached_property
    def programme_policy(self) -> Policy:
        """The whole policy at the time. Its own `policy` covers only the classes that it looks for."""
        return self.snapshot.files.get_record(self.recorded.decided_under, Policy)

    @property
    def features(self) -> Features:
        """What it may use: a submitted model's own inputs, or else the features of its config."""
        submitted = self.decision.submitted if self.recorded.submitted else None
        return submitted.features if submitted else self.signed_config.features

    @cached_property
    def config_in_service(self) -> Config:
        """The config by which it scores and is monitored."""
        return terms_in_service(self.signed_config, self.snapshot.config)

    @property
    def edits_not_in_force(self) -> tuple[str, ...]:
        """The settings that were edited since it was signed, and that wait for a new version."""
        submitted = bool(self.recorded.submitted)
        return edits_not_in_force(self.signed_config, self.snapshot.config, submitted=submitted)

    @cached_property
    def terms_hash(self) -> str:
        """Differs once today's config changes what this version must meet on stored audits."""
        signed, current = self.signed_config, self.snapshot.config
        terms = added_terms(signed, current) or signed_terms(signed, current)
        return digest(
            terms.model_dump(mode="json", include={"classes", "groups", "serves", "data", "sources"})
        )

    @property
    def points_to_accept(self) -> list[str]:
        """The report's open points, and what has gone wrong since it was written."""
        state = self.snapshot.state
        return [
            *self.decision.to_acknowledge,
            *(
                f"Since this report was written, version {other} has failed. "
                f"{ModelVersion(self.snapshot, other).failure}"
                for other in admission.later_failures(state, self.number)
            ),
            *follow_ups.open_samples(state, self.number),
        ]

    @property
    def failure(self) -> str:
        """For a version that has failed: on what evidence, and its worst check."""
        if failures := self.snapshot.state.block_failures.get(self.number):
            return admission.describe_failure(failures[-1])
        worst, recorded = self.decision.findings[0], self.recorded
        evidence = "follow-up audits" if recorded.follows else f"the audits of {recorded.test_year}"
        return f"Version {self.number}, on {evidence}: {worst.title}. {worst.message}"

    @cached_property
    def gate_inputs(self) -> "GateInputs":
        from fairgate.gate.verdict import GateInputs

        return self.snapshot.files.get_record(self.recorded.evidence, GateInputs)

    @cached_property
    def random_inputs(self) -> "GateInputs":
        """Its latest gate inputs from random audits alone, to which follow-up results can be added."""
        from fairgate.gate.verdict import GateInputs

        state = self.snapshot.state
        first = state.decision(self.recorded.follows or self.number)
        regated = state.latest.get((self.number, "corrected_audits"))
        stored = regated.judgements[0].evidence if regated else None
        return self.snapshot.files.get_record(stored or first.evidence, GateInputs)

    def latest_assessment(self, source: ResultSource) -> Assessment | None:
        """The checks of its latest reassessment on a sample, or on investigators' findings."""
        from fairgate.gate.verdict import GateInputs

        latest = self.snapshot.state.latest.get((self.number, source))
        stored = latest.judgements[0].evidence if latest else None
        return self.snapshot.files.get_record(stored, GateInputs).judge(self.policy)[0] if stored else None

    @cached_property
    def bundle(self) -> "Bundle":
        from fairgate.model.bundle import Bundle

        return Bundle.from_bytes(self.snapshot.files.get(self.recorded.model))

    @cached_property
    def model(self) -> "SignedModel":
        """The model under its signed terms, ready to meet audits."""
        from fairgate.promotion.signed_model import SignedModel

        state = self.snapshot.state
        regated = state.latest.get((self.number, "corrected_audits"))
        return SignedModel(
            snapshot=self.snapshot,
            label=f"Version {self.number}",
            bundle=self.bundle,
            signed_config=self.signed_config,
            policy=self.policy,
            references=self.recorded.references,
            test_year=self.recorded.test_year,
            accepted=self.gate_inputs.evidence,
            random=None if regated and not regated.judgements[0].evidence else self.random_inputs.evidence,
            versions=[
                number for number, each in state.decisions.items() if each.model == self.recorded.model
            ],
        )


def could_serve(snapshot: Snapshot) -> list[ModelVersion]:
    """The champion, and the versions that a signature or a rollback could put in its place."""
    state, day = snapshot.state, today()
    restorable = [
        number
        for number in state.lineage[:-1]
        if number not in state.block_failures and not rules.has_expired(state, number, day)
    ]
    numbers = [*state.lineage[-1:], *rules.waiting(state, day), *restorable]
    return [ModelVersion(snapshot, number) for number in numbers]
