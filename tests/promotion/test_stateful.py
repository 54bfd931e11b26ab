"""Ordinary steps in any order, and after each the promises of service.

The test keeps its own account of the audits, the signed configs and the stops. It judges the model in service
as an outsider would, with `fairgate.audit`, and so shares none of the code that retests and suspends.
"""

import tempfile
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
import time_machine
import yaml
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import fairgate
from fairgate.errors import DataError, FairgateError, UsageError
from fairgate.model.scores import score_frame
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion.version import ModelVersion
from fairgate.registry.client import mlflow_client
from fairgate.registry.sync import read_registry
from tests.promotion.edits import EDITS, marked_random
from tests.workspaces import (
    WHY,
    configure,
    copy_of,
    merged,
    small_config,
    state_of,
    unfair_year,
    workspace_of,
)

SEED = 0
EIGHTEEN_MONTHS = timedelta(550)
"""At most."""
CHANGES = EDITS | {
    "undo": {},
    "reseed": {"training": {"seed": 1}},
    "rename the programme": {"name": "renamed"},
}
LOSING_COLUMNS = ["drop a feature", "remove a group"]
"""Drawn more often, since what they lose no later edit brings back."""


@contextmanager
def unless_refused_for_cause():
    """A way into service may be refused, but not for want of a retest: it must run that itself."""
    try:
        yield
    except UsageError as refusal:
        if "has yet to meet the newest audits" in str(refusal):
            raise


class Service(RuleBasedStateMachine):
    """Starts with version 1 retired, version 2 in service and version 3 waiting."""

    def __init__(self, template):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.programme = copy_of(template, Path(self.folder.name, "programme"))
        self.programme.retest()
        self.travel = time_machine.travel(datetime.now(UTC))
        self.clock = self.travel.start()
        self.config = small_config()
        self.signed_configs = dict.fromkeys([1, 2, 3], self.config)
        self.promoted_at = dict.fromkeys([1, 2], datetime.now(UTC))
        self.audits = {4: simulate_audits(2023, 4000)}
        """By batch, those later than version 1's test year."""
        self.last_year = 2023
        self.stopped_by_a_person = False
        self.resumed_knowing = {}
        """By version, the batches that were stored when a reviewer overruled its failure."""
        self.judged = {}

    def teardown(self):
        self.travel.stop()
        self.folder.cleanup()

    @rule(unfair=st.booleans(), change=st.sampled_from(LOSING_COLUMNS) | st.sampled_from(list(CHANGES)))
    def ingest(self, unfair, change):
        """Next year's audits, straight after an edit to the config."""
        self.edit_the_config(change)
        self.last_year += 1
        audits = marked_random((unfair_year if unfair else simulate_audits)(self.last_year, 4000))
        (result,) = self.programme.ingest(audits)
        self.audits[result.batch] = audits
        # Each file has every column. Only a group that earlier batches were stored without goes untested.
        if "race" not in self.config["groups"]:
            assert self.programme.service().untested == ()

    @rule(change=st.sampled_from(sorted(CHANGES)))
    def edit_the_config(self, change):
        self.config = merged(small_config(), CHANGES[change])
        (self.programme.root / "fairgate.yaml").write_text(yaml.safe_dump(self.config, sort_keys=False))

    @rule(years_back=st.integers(0, 1), undo_edits=st.booleans())
    def retrain(self, years_back, undo_edits):
        if undo_edits:
            self.edit_the_config("undo")
        with suppress(DataError, UsageError):
            decision = self.programme.retrain(year=self.last_year - years_back)
            self.signed_configs.setdefault(decision.version, self.config)
            if decision.promoted:
                self.promoted_at.setdefault(decision.version, datetime.now(UTC))

    @rule()
    def approve(self):
        """The latest version that has no signature, whether or not it is said to await one."""
        state = state_of(self.programme)
        for version in sorted(set(state.decisions) - set(state.promotions) - set(state.signatures))[-1:]:
            with unless_refused_for_cause():
                self.programme.approve(version, reason=WHY)
                self.promoted_at[version] = datetime.now(UTC)

    @precondition(lambda self: self.programme.service().unsettled)
    @rule()
    def reject(self):
        self.programme.reject(self.programme.service().unsettled[0], reason=WHY)

    @rule()
    def rollback(self):
        with unless_refused_for_cause():
            self.programme.rollback(reason=WHY)

    @precondition(lambda self: not self.stopped_by_a_person)
    @rule()
    def suspend(self):
        self.programme.suspend(reason=WHY)
        self.stopped_by_a_person = True

    @precondition(lambda self: self.programme.service().suspended)
    @rule()
    def resume(self):
        seen = self.programme.service()
        with unless_refused_for_cause():
            self.programme.resume(reason=WHY, suspensions=[each.number for each in seen.suspensions])
            self.stopped_by_a_person = False
            if any(each.by == "Fairgate" for each in seen.suspensions):
                self.resumed_knowing.setdefault(seen.champion, set()).update(self.audits)

    @precondition(lambda self: len(self.audits) > 1)
    @rule()
    def withdraw(self):
        batch = max(self.audits)
        self.programme.withdraw(batch, reason=WHY)
        del self.audits[batch]

    @rule()
    def purge(self):
        batch = max(self.audits)
        # A batch that was stored under another `data.id` has no row with these ids.
        if self.programme.purge(ids=list(self.audits[batch].case_id[:200]), reason=WHY).erased:
            self.audits[batch] = self.audits[batch][200:]

    @rule(days=st.sampled_from([30, 300, 560]))
    def let_time_pass(self, days):
        self.clock.shift(timedelta(days))

    @invariant()
    def nothing_serves_past_a_stop_or_its_end(self):
        if version := self._serving():
            assert not self.stopped_by_a_person
            assert datetime.now(UTC) - self.promoted_at[version] <= EIGHTEEN_MONTHS

    @invariant()
    def nothing_serves_past_its_evidence(self):
        """This holds for a champion that is stopped or has ended too, as a resumption would show."""
        service = self.programme.service()
        only_alerts = self.signed_configs[service.champion]["gate"].get("on_champion_failure") == "alert"
        if not only_alerts and not any(each.by == "Fairgate" for each in service.suspensions):
            assert not self._unaccepted_failures(service.champion)

    @invariant()
    def nothing_awaits_a_signature_past_its_evidence(self):
        for version in self.programme.service().unsettled:
            assert not self._unaccepted_failures(version)

    @invariant()
    def mlflow_flags_exactly_when_the_ledger_allows(self):
        """The alias outlasts a promotion's end until the next run, but its model does not."""
        aliased = read_registry(workspace_of(self.programme)).aliased
        assert (int(aliased) if aliased and self._flags_through_mlflow(aliased) else None) == self._serving()

    def _unaccepted_failures(self, version):
        """The block checks that it fails on any later year, or on them all, unless a reviewer knew."""
        model = ModelVersion(workspace_of(self.programme).snapshot(), version)
        later = [batch for batch, rows in self.audits.items() if _year(rows) > model.recorded.test_year]
        failures = []
        for batches in {*((batch,) for batch in later), tuple(later)}:
            if not set(batches) <= self.resumed_knowing.get(version, set()):
                audits = pd.concat([self.audits[batch] for batch in batches], ignore_index=True)
                key = (version, batches, len(audits))
                if key not in self.judged:
                    self.judged[key] = _failed_blocks(model.bundle, self.signed_configs[version], audits)
                failures += self.judged[key]
        return failures

    def _serving(self):
        service = self.programme.service()
        return service.champion if service.serving else None

    def _flags_through_mlflow(self, version):
        with mlflow_client(workspace_of(self.programme)) as client:
            registered = client.search_model_versions(f"tags.`fairgate.version` = '{version}'")[0]
        try:
            mlflow.pyfunc.load_model(registered.source).predict(simulate_audits(2030, 2))
        except FairgateError:
            return False
        return True


def _year(audits):
    return int(audits.key_week.iloc[0][:4])


def _failed_blocks(bundle, config, audits):
    """The failed block checks of a model on the audits that it serves, under the config signed for it."""
    scores = score_frame(bundle, audits)
    served = audits.assign(flag=scores.flag.fillna("correct"))[scores.problem.isna()]
    classes = {name: merged(each, {"capacity": None}) for name, each in config["classes"].items()}
    outside = {
        "name": "the model in service",
        "audit": {"outcome": "finding", "prediction": "flag", "weight": "weight"},
        "classes": classes,
        "groups": config["groups"],
        "gate": config["gate"],
    }
    return fairgate.audit(served, outside).failed_blocks


@pytest.fixture(scope="module")
def template(templates, tmp_path_factory):
    programme = copy_of(templates["succeeded"], tmp_path_factory.mktemp("stateful") / "template")
    # Other trees on the same year, which wait because scoring is stopped.
    programme.suspend(reason=WHY)
    assert configure(programme, training={"seed": 2}).retrain().standing == "pending"
    programme.resume(reason=WHY)
    return configure(programme, training={"seed": None})


@pytest.mark.slow
def test_no_order_of_ordinary_steps_lets_a_model_serve_past_its_evidence(template):
    runs = settings(
        max_examples=20,
        stateful_step_count=9,
        derandomize=False,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(SEED)(lambda: Service(template)), settings=runs)
