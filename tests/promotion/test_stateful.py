"""Ordinary steps in any order, and after each the promises of service.

The test keeps its own account of the audits, the signed configs and the stops. It judges the model in service
as an outsider would, with `fairgate.audit`, and so shares none of the code that retests and suspends.
"""

import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import mlflow.pyfunc
import numpy as np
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
from fairgate.intake.read import YEAR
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
    without_outcomes,
    workspace_of,
)

SEED = 0
EIGHTEEN_MONTHS = timedelta(550)
"""At most."""
CHANGES = EDITS | {
    "undo": {},
    "reseed": {"training": {"seed": 1}},
    "reword the purpose": {"about": {"purpose": "Two other words."}},
    "rename the programme": {"name": "renamed"},
}
WAYS_BACK = ["reword the purpose", "reseed", "undo"]
"""Edits that give the same model, or nearly, a new version number."""
LOSING_COLUMNS = ["drop a feature", "remove a group"]
"""Drawn more often, since what they lose no later edit brings back."""


@contextmanager
def unless_refused_for_cause():
    """A way into service may be refused, but not for want of a retest: it must run that itself."""
    try:
        yield
    except UsageError as refusal:
        if "It has yet to" in str(refusal):
            raise


@dataclass
class Proof:
    trees: dict
    wrong_flags: pd.DataFrame
    champion: int
    """At the time. Another model's failure keeps a version from entering service, but does not remove one."""
    overruled_for: set = field(default_factory=set)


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
        self.proofs = []
        """The failures that results of flagged cases have shown."""
        self.fair_samples = {}
        """By model file, how many proofs there were when its latest sample with fair results was drawn."""
        self.caseloads = 0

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
    def retrain(self, years_back, undo_edits, caseload=None):
        if undo_edits:
            self.edit_the_config("undo")
        with suppress(DataError, UsageError):
            decision = self.programme.retrain(year=self.last_year - years_back, caseload=caseload)
            self.signed_configs.setdefault(decision.version, self.config)
            if decision.promoted:
                self.promoted_at.setdefault(decision.version, datetime.now(UTC))

    @rule(change=st.sampled_from(WAYS_BACK), caseload_in=st.sampled_from([None, -1, 0, 1]))
    def retrain_and_approve(self, change, caseload_in):
        """On the champion's own test year, perhaps with a caseload of the year before or after."""
        self.edit_the_config(change)
        year = self._version(self.programme.service().champion).recorded.test_year
        caseload = None if caseload_in is None else without_outcomes(self._cases(year + caseload_in))
        self.retrain(self.last_year - year, False, caseload)
        self.approve()

    @precondition(lambda self: self.programme.service().serving)
    @rule(unfair=st.sampled_from([True, True, False]))
    def give_findings(self, unfair):
        cases, out = self._cases(self.last_year + 1), Path(self.folder.name, f"list-{self.caseloads}.csv")
        with suppress(DataError, UsageError):
            scored = self.programme.score(without_outcomes(cases), worklist=out, reasons=False)
            self._give_results(scored.version, cases, out, unfair)

    @rule(unfair=st.sampled_from([True, True, False]), waiting=st.booleans())
    def follow_up(self, unfair, waiting):
        service = self.programme.service()
        version = service.unsettled[-1] if waiting and service.unsettled else service.champion
        cases, out = self._cases(self.last_year + 1), Path(self.folder.name, f"sheet-{self.caseloads}.csv")
        with suppress(DataError, UsageError):
            drawn = self.programme.sample(version, without_outcomes(cases), audits=500, out=out)
            if not unfair:
                self.fair_samples[self._version(version).recorded.model] = len(self.proofs)
            self._give_results(version, cases, out, unfair, drawn.sample)

    def _cases(self, year):
        self.caseloads += 1
        return marked_random(simulate_audits(year, 5000, seed=self.caseloads))

    def _give_results(self, version, cases, listed, unfair, sample=None):
        rows = cases[cases.case_id.isin(pd.read_csv(listed).case_id)]
        bundle = self._version(version).bundle
        if unfair:
            overpaid = (rows.sex == "M") & _flags_overpayment(bundle, rows) & (rows.index % 8 > 0)
            rows = rows.assign(
                finding=overpaid.map({True: "Overpayment", False: "No error"}), amount=100 * overpaid
            )
        result = self.programme.findings(rows[["case_id", "key_week", "finding", "amount"]], sample=sample)
        for number in state_of(self.programme).decisions:
            follows = self._version(number).recorded.follows
            self.signed_configs.setdefault(number, self.signed_configs.get(follows))
        if any(each.test == "false_positive_rate" and each.leads_to == "fail" for each in result.checks):
            wrong = rows[
                (rows.sex == "F") & (rows.finding != "Overpayment") & _flags_overpayment(bundle, rows)
            ]
            self.proofs.append(Proof(bundle.model.files(), wrong, self.programme.service().champion))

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
                for proof in self.proofs:
                    proof.overruled_for.add(seen.champion)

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
    def a_failure_on_results_follows_the_model(self):
        version = self._serving()
        if version is None or self.signed_configs[version]["gate"] != small_config()["gate"]:
            return
        model = self._version(version)
        for number, proof in enumerate(self.proofs):
            if version in proof.overruled_for:
                continue
            assert model.bundle.model.files() != proof.trees
            has_own_evidence = self.fair_samples.get(
                model.recorded.model, 0
            ) > number or model.recorded.test_year > _year(proof.wrong_flags)
            if version != proof.champion and not has_own_evidence:
                assert _flags_overpayment(model.bundle, proof.wrong_flags).mean() <= 0.5

    @invariant()
    def a_caseload_of_another_year_settles_no_wrong_flags(self):
        state = state_of(self.programme)
        model = self._version(len(state.decisions))
        rows = model.snapshot.rows(model.recorded.caseload)
        if rows is None or model.recorded.follows or rows[YEAR].iloc[0] == model.recorded.test_year:
            return
        evidence = model.gate_inputs.evidence
        for check in model.decision.checks:
            if check.test == "false_positive_rate" and check.rate is not None:
                table = next(each for each in evidence.tables if each.name == check.attribute)
                weights = np.array(table.audited)[table.labels.index(check.group), :, :, 1]
                own = evidence.classes.index(check.class_)
                without_error = np.delete(weights, own, axis=0)
                assert check.rate == pytest.approx(without_error[:, own].sum() / without_error.sum())

    @invariant()
    def mlflow_flags_exactly_when_the_ledger_allows(self):
        """The alias outlasts a promotion's end until the next run, but its model does not."""
        aliased = read_registry(workspace_of(self.programme)).aliased
        assert (int(aliased) if aliased and self._flags_through_mlflow(aliased) else None) == self._serving()

    def _unaccepted_failures(self, version):
        """The block checks that it fails on any later year, or on them all, unless a reviewer knew."""
        model = self._version(version)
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

    def _version(self, number):
        return ModelVersion(workspace_of(self.programme).snapshot(), number)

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


def _flags_overpayment(bundle, cases):
    flags = score_frame(bundle, cases.reset_index(drop=True)).flag
    return flags.isin(["overpayment", "overpaid"]).to_numpy()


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
