"""Small programmes on simulated audits, driven through the API as a user would."""

import shutil

import yaml

import fairgate
from fairgate.ops.simulate import CONFIG, simulate_audits
from fairgate.storage.workspace import Workspace

HOSTILE = "</script><b>x"
WHY = "For the test."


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


def configure(where, **changes):
    """Write or change the config of a programme, or of a new folder. None removes a setting."""
    root = where.root if isinstance(where, fairgate.Programme) else where
    root.mkdir(parents=True, exist_ok=True)
    path = root / "fairgate.yaml"
    current = yaml.safe_load(path.read_text()) if path.exists() else small_config()
    path.write_text(yaml.safe_dump(merged(current, changes), sort_keys=False))
    return fairgate.open(root)


def workspace_of(programme):
    """For a test that has to look below the API."""
    return Workspace(programme.root)


def state_of(programme):
    return workspace_of(programme).state()


def save(programme, frame, name="cases.csv"):
    """Write a file beside the workspace, so that a search of the workspace finds only what Fairgate keeps."""
    path = programme.root.with_name(f"{programme.root.name}-files") / name
    path.parent.mkdir(exist_ok=True)
    frame.to_csv(path, index=False)
    return str(path)


def add(programme, frame, name="audits.csv", **options):
    """Ingest one file, and return its result."""
    (result,) = programme.ingest(save(programme, frame, name), **options)
    return result


def add_years(programme, *years, cases=4000, **options):
    files = [save(programme, simulate_audits(year, cases, **options), f"{year}.csv") for year in years]
    for result in programme.ingest(files):
        assert result.status == "accepted", result.problems
    return programme


def sign(programme, version):
    return programme.approve(version, reason="Read and accepted.")


def copy_of(programme, root):
    return fairgate.open(shutil.copytree(programme.root, root))


def unfair_year(year, cases=6000):
    """Women stop reporting job contacts, which the model takes for a sign of overpayment."""
    frame = simulate_audits(year, cases)
    frame.loc[(frame.sex == "F") & (frame.index % 2 == 0), "job_contacts"] = 0
    return frame


def add_each(programme, *frames, **options):
    """Ingest several files in one run, and return their results."""
    files = [save(programme, frame, f"audits-{number}.csv") for number, frame in enumerate(frames, start=1)]
    return programme.ingest(files, **options)


def unaudited(year, cases, **options):
    return simulate_audits(year, cases, **options).drop(columns=["finding", "amount", "weight"])


def rows_by_year(programme):
    return {each.year: each.rows for each in programme.status().years}


def faulty_form(year, cases, *, one_in=7, **options):
    """A form records no job contacts for some women, which the model takes for a sign of overpayment."""
    frame = simulate_audits(year, cases, **options)
    frame.loc[(frame.sex == "F") & (frame.index % one_in == 0), "job_contacts"] = 0
    return frame


def without_outcomes(audits):
    return audits.drop(columns=["finding", "amount", "weight"])
