"""Open what the ledger points at. Each file is checked against its hash."""

from typing import TYPE_CHECKING

from fairgate.config import Config
from fairgate.config.codes import code_key
from fairgate.gate.decision import Decision
from fairgate.gate.policy import Policy
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace

if TYPE_CHECKING:
    from fairgate.gate.verdict import GateInputs
    from fairgate.model.bundle import Bundle


def load_decision(workspace: Workspace, state: State, version: int) -> Decision:
    return workspace.files.get_record(state.decision(version).facts, Decision)


def load_config_of(workspace: Workspace, state: State, version: int) -> Config:
    return workspace.files.get_record(state.decision(version).config, Config)


def load_policy(workspace: Workspace, state: State, version: int) -> Policy:
    return workspace.files.get_record(state.decision(version).policy, Policy)


def config_in_service(workspace: Workspace, state: State, version: int) -> Config:
    """Today's config, with that model's classes. `serves` may have narrowed since the gate, never widened."""
    config, signed = workspace.config, load_config_of(workspace, state, version)
    serves = signed.serves | config.serves
    for column, codes in signed.serves.items():
        serves[column] = tuple(code for code in codes if code_key(code) in map(code_key, serves[column]))
    classes = config.classes if list(config.classes) == list(signed.classes) else signed.classes
    return config.model_copy(update={"serves": serves, "classes": classes})


def signed_policy(workspace: Workspace, state: State, version: int, config: Config) -> Policy:
    """The limits and waivers under which a version was promoted, for this config's classes and groups."""
    signed = load_policy(workspace, state, version)
    classes = {name: signed.classes.get(name, outcome) for name, outcome in config.classes.items()}
    return signed.model_copy(update={"classes": classes, "groups": config.groups})


def load_dossier(workspace: Workspace, state: State, version: int) -> "GateInputs":
    from fairgate.gate.verdict import GateInputs

    return workspace.files.get_record(state.decision(version).evidence, GateInputs)


def load_bundle(workspace: Workspace, state: State, version: int) -> "Bundle":
    from fairgate.model.bundle import Bundle

    return Bundle.from_bytes(workspace.files.get(state.decision(version).model))


def decision_json(workspace: Workspace, version: int) -> dict[str, object]:
    """A decision's facts, with where it stands now."""
    state = workspace.state()
    made = state.decision(version)
    return load_decision(workspace, state, version).model_dump(mode="json") | {
        "promoted": version in state.promotions,
        "standing": state.standing(version),
        "report": workspace.files.locate(made.report),
        "report_hash": made.report.sha256,
    }
