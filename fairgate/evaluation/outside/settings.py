"""An audit's settings, from a config of its own or from a workspace's."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from fairgate.config import Config, parse_config
from fairgate.config.audit import AuditConfig, ProcessConfig
from fairgate.config.base import Section, read_yaml
from fairgate.config.data import Flagging
from fairgate.config.queries import Queries

ConfigSource = AuditConfig | ProcessConfig | Config | Mapping[str, Any] | str | PathLike[str]

OWN_FLAG = "flag"
"""The column of flags that `fairgate score` writes."""

_DISPLACES = {
    "prediction": ("threshold", "capacity"),
    "score": ("prediction",),
    "threshold": ("prediction", "capacity"),
    "capacity": ("prediction", "threshold"),
}


@dataclass(frozen=True)
class AuditSettings:
    """The settings of an outside model's audit."""

    config: AuditConfig
    workspace: Config | None = None
    """The workspace's config, if the settings came from one. It also decides which audits are included."""

    @classmethod
    def load(
        cls, given: ConfigSource, *, file: str, flags: Mapping[str, object]
    ) -> "AuditSettings | ProcessConfig":
        """Read any kind of config for the named `file`. `flags` overrides settings under `audit`."""
        source = "The config"
        settings: object = given
        if isinstance(given, str | PathLike):
            source, settings = str(given), read_yaml(Path(given))
        elif isinstance(given, AuditConfig | ProcessConfig):
            settings = given.model_dump()
        workspace = None
        if isinstance(settings, Config) or (isinstance(settings, Mapping) and "data" in settings):
            workspace = parse_config(settings, Config, source=source)
            settings = _from_workspace(workspace, file, flags)
        elif isinstance(settings, Mapping) and isinstance(settings.get("audit"), Mapping):
            settings = {**settings, "audit": _apply_overrides(settings["audit"], flags)}
        source = f"{source}, with the options given," if flags else source
        data = settings.get("audit") if isinstance(settings, Mapping) else None
        if isinstance(data, Mapping) and {"stages", "count"} & set(data):
            return parse_config(settings, ProcessConfig, source=source)
        return cls(parse_config(settings, AuditConfig, source=source), workspace)


def _apply_overrides(section: Mapping[str, object], flags: Mapping[str, object]) -> dict[str, object]:
    displaced = {other for name in flags for other in _DISPLACES.get(name, ())}
    return {name: value for name, value in section.items() if name not in displaced} | dict(flags)


def _from_workspace(workspace: Config, file: str, flags: Mapping[str, object]) -> dict[str, object]:
    data = workspace.data
    flagging = _apply_overrides((workspace.audit or Flagging()).model_dump(exclude_none=True), flags)
    if not flagging.keys() - {"class"}:
        flagging["prediction"] = OWN_FLAG
    columns = {"id": data.id, "outcome": data.outcome, "weight": data.weight, "amount": data.amount}
    columns |= {"person": workspace.person, "not_person": data.not_person}
    return {
        "name": workspace.name,
        "about": workspace.about,
        "audit": workspace.reading(workspace.source_of(file)).model_dump() | columns | flagging,
        "classes": workspace.classes,
        "groups": workspace.groups,
        "gate": workspace.gate,
    }


def queries_in(config: ConfigSource) -> Mapping[str, str]:
    """Return a config's queries. They are read first, because other settings depend on the table's name."""
    given = read_yaml(Path(config)) if isinstance(config, str | PathLike) else config
    queries = given.get("queries") if isinstance(given, Mapping) else getattr(given, "queries", None)
    return parse_config({"queries": queries}, _OnlyQueries).queries


class _OnlyQueries(Section):
    queries: Queries = {}
