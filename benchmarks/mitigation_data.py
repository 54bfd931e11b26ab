"""The data sets on which the search for a fairer model is measured, and how a result is scored."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import numpy as np
import yaml

import fairgate
from benchmarks.datasets import DATA, ROOT, new_programme
from fairgate.audits.cases import Cases
from fairgate.evaluation.predictions import predict
from fairgate.model import booster
from fairgate.ops.engine import prepare_command_line
from fairgate.ops.simulate import CONFIG
from fairgate.storage.workspace import Workspace
from fairgate.training.candidates import Candidate, choose, fit_window
from fairgate.training.fit import FittedModel
from fairgate.training.plan import Plan, plan_retraining

DEMO_AUDITS = 20_000


@dataclass(frozen=True)
class Subject:
    """The wrong flags that are compared, and the year on which they are."""

    class_name: str
    attribute: str
    group: str
    reference: str
    test_year: int


SUBJECTS = {
    "census": Subject("high_income", "sex", "Male", "Female", 1995),
    "census-with-race": Subject("high_income", "sex", "Male", "Female", 1995),
    "demo": Subject("overpayment", "race", "Hispanic", "White", 2025),
    "seattle": Subject("arrest", "race", "Black or African American", "White", 2020),
}


@dataclass(frozen=True)
class Problem:
    subject: Subject
    plan: Plan
    candidate: Candidate

    @cached_property
    def test(self) -> Cases:
        return self.plan.cases([self.subject.test_year])

    @property
    def label(self) -> int:
        return list(self.plan.config.classes).index(self.subject.class_name)

    def flags(self, fitted: FittedModel) -> np.ndarray:
        flagged = predict(fitted, self.test, self.plan.config).at_capacity(self.plan.capacities)
        return flagged.flags == self.label

    def score(self, flags: np.ndarray, cases: Cases) -> dict[str, float]:
        """Work out the figures without the gate's code. A flag may be a probability of being flagged."""
        errors, groups = cases.labels == self.label, cases.groups[self.subject.attribute].to_numpy()

        def share(among: np.ndarray) -> float:
            return float(np.average(flags[among], weights=cases.weights[among]))

        own, reference = (~errors & (groups == each) for each in (self.subject.group, self.subject.reference))
        return {
            "ratio": share(own) / share(reference) if share(reference) else np.inf,
            "recall": share(errors),
            "flagged": share(np.ones(len(cases), dtype=bool)),
        }


def problem(name: str, seed: int, folder: Path) -> Problem:
    """Store a data set in `folder`, unless it is there, and fit the unchanged candidate."""
    config = _config(name) | {"training": {"seed": seed}}
    root = folder / (f"demo-{seed}" if name == "demo" else name)
    if not root.exists():
        prepare_command_line(folder)
        assert not new_programme(root, config).ingest(_audits(name, seed)).refused
    (root / "fairgate.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    plan = plan_retraining(Workspace(root).snapshot(), year=SUBJECTS[name].test_year)
    return Problem(SUBJECTS[name], plan, choose([fit_window(plan, each) for each in plan.training_windows]))


def _config(name: str) -> dict:
    if name == "demo":
        return yaml.safe_load(CONFIG)
    config = yaml.safe_load((ROOT / "examples" / f"{name.partition('-')[0]}.yaml").read_text())
    config["data"].pop("weight", None)
    if name != "census-with-race":
        attribute = SUBJECTS[name].attribute
        config["groups"] = {attribute: config["groups"][attribute]}
    return config


def _audits(name: str, seed: int) -> object:
    if name != "demo":
        return sorted((DATA / name.partition("-")[0]).iterdir())
    return {
        str(year): fairgate.simulate_audits(year, DEMO_AUDITS, seed=seed, proxy=True) for year in (2024, 2025)
    }


@contextmanager
def one_thread() -> Iterator[None]:
    """Fit on one thread, so that processor times can be compared."""
    usual = booster.tree_parameters
    with patch.object(booster, "tree_parameters", lambda *given: usual(*given) | {"thread_count": 1}):
        yield
