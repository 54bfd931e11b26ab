"""Small workspaces of simulated audits."""

import shutil

import yaml

from fairgate.audits.ingest import ingest_file
from fairgate.ops.simulate import CONFIG, simulate_audits
from fairgate.promotion.signatures import approve
from fairgate.promotion.version import load_decision
from fairgate.storage.events import Actor
from fairgate.storage.workspace import Workspace

ME = Actor.system_user()
HOSTILE = "</script><b>x"


def small_config():
    """Limits wide enough for a few thousand audits to pass."""
    config = yaml.safe_load(CONFIG)
    config["groups"] = {"sex": config["groups"]["sex"]}
    config["classes"] = {
        "correct": {"values": ["No error", "Wrong issue"]},
        "overpayment": {"values": ["Overpayment"], "effect": "adverse", "capacity": 0.1},
        "underpayment": {"values": ["Underpayment"], "effect": "helpful", "capacity": 0.08},
    }
    config["training"] = {"iterations": 30, "learning_rate": 0.3, "depth": 3, "earlier_years": 0}
    config["gate"] = {"limits": [0.5, 2], "champion_margin": 0.1, "champion_interval_margin": 0.2}
    return config


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    both = base | {key: merged(base.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in both.items() if value is not None}


def configure(root, **changes):
    """Write or change a config. None removes a setting."""
    root = root.root if isinstance(root, Workspace) else root
    root.mkdir(parents=True, exist_ok=True)
    path = root / "fairgate.yaml"
    current = yaml.safe_load(path.read_text()) if path.exists() else small_config()
    path.write_text(yaml.safe_dump(merged(current, changes), sort_keys=False))
    return Workspace(root)


def save(workspace, frame, name="cases.csv"):
    """Beside the workspace, so that a search of the workspace finds only what Fairgate keeps."""
    path = workspace.root.with_name(f"{workspace.root.name}-files") / name
    path.parent.mkdir(exist_ok=True)
    frame.to_csv(path, index=False)
    return str(path)


def add(workspace, frame, name="audits.csv", **options):
    return ingest_file(workspace, save(workspace, frame, name), **options)


def add_years(workspace, *years, cases=4000, **options):
    for year in years:
        result = add(workspace, simulate_audits(year, cases, **options), f"{year}.csv")
        assert result.status == "accepted", result.problems
    return workspace


def sign(workspace, version):
    approve(workspace, version, reason="Read and accepted.", actor=ME)


def decision(workspace, version):
    return load_decision(workspace, workspace.state(), version)


def copy_of(workspace, root):
    return Workspace(shutil.copytree(workspace.root, root))


def unfair_year(year, cases=6000):
    """Women stop reporting job contacts, which the model takes for a sign of overpayment."""
    frame = simulate_audits(year, cases)
    frame.loc[(frame.sex == "F") & (frame.index % 2 == 0), "job_contacts"] = 0
    return frame
