"""The settings that a verdict depends on, and whether a change loosens them."""

import json
from collections.abc import Mapping
from datetime import date
from typing import Any

from fairgate.config import Config
from fairgate.config.classes import Effect, OutcomeClass
from fairgate.config.fairness_tests import GROUP_TESTS
from fairgate.config.gate import Gate, Waiver
from fairgate.config.groups import Attribute
from fairgate.config.workspace import Signatures
from fairgate.core.records import Record

_CASE_SETTINGS = {"period", "year_starts", "outcome", "pending", "weight", "selection", "amount", "tolerance"}
_RECODINGS = {"codes", "aliases", "constants", "missing"}
_ROLE_STRENGTH = {"report": 0, "refer": 1, "block": 2}
_STRICTER_WHEN_HIGHER = {
    "min_recall",
    "missing_odds",
    "min_completion",
    "random_multiple",
    "always",
    "second_person",
}
_STRICTER_WHEN_LOWER = {
    "small_group",
    "champion_margin",
    "champion_interval_margin",
    "months",
    "share_factor",
    "share_points",
    "found_points",
}

_Settings = dict[tuple[str, ...], Any]
"""Values by their path, as in ("gate", "limits")."""


class PolicyChange(Record):
    """One setting that differs between two policies."""

    setting: str
    """The setting's path, such as "gate.limits"."""
    before: str | None
    after: str | None
    loosens: bool
    """Whether the change could let through a model that the earlier policy would stop."""


class Policy(Record):
    """The part of a config that a verdict depends on, and that a signature accepts."""

    classes: dict[str, OutcomeClass]
    groups: dict[str, Attribute]
    gate: Gate = Gate()
    signatures: Signatures = Signatures()
    vouched: dict[str, str] = {}
    months: int | None = None
    cases: dict[str, Any] = {}
    """The settings that decide which cases are counted, and in which class and group."""

    @classmethod
    def of(cls, config: Config) -> "Policy":
        return cls(
            classes=config.classes,
            groups=config.groups,
            gate=config.gate,
            signatures=config.signatures,
            vouched=config.leakage.vouched,
            months=config.scoring.months,
            cases=_case_settings(config),
        )

    @property
    def effects(self) -> dict[str, Effect]:
        """The effect of each error class, by name."""
        return {name: outcome.effect for name, outcome in self.classes.items() if outcome.effect}

    def waivers_on(self, day: date) -> list[Waiver]:
        """Return the waivers that are in force on a day."""
        return [waiver for waiver in self.gate.waivers if day <= waiver.expires]

    def changes_since(self, earlier: "Policy") -> list[PolicyChange]:
        """List the settings that differ. A change counts as loosening unless it is certainly stricter."""
        before, after = earlier._settings(), self._settings()
        return [
            PolicyChange(
                setting=".".join(path),
                before=_as_text(before.get(path)),
                after=_as_text(after.get(path)),
                loosens=not _is_stricter(path, before.get(path), after.get(path)),
            )
            for path in after | before
            if before.get(path) != after.get(path)
        ]

    def _settings(self) -> _Settings:
        """Flatten the policy, so that two can be compared setting by setting."""
        whole = self.model_dump(mode="json")
        settings: _Settings = {}
        for name, outcome in whole["classes"].items():
            settings |= _with_prefix(("classes", name), outcome)
        for name, attribute in whole["groups"].items():
            settings["groups", name] = {key: value for key, value in attribute.items() if value}
        gate = whole["gate"] | {"missing_odds": float(self.gate.missing_odds)}
        settings |= _with_prefix(("gate", "agency"), gate.pop("agency"))
        for waiver in gate.pop("waivers"):
            subject = [waiver.pop(key) for key in ("test", "class", "attribute", "group")]
            settings["waiver", *subject] = waiver
        settings |= self._rule_settings()
        for in_rules in ("tests", "limits", "interval_limits"):
            del gate[in_rules]
        settings |= _with_prefix(("gate",), gate)
        settings |= _with_prefix(("signatures",), whole["signatures"])
        settings |= _with_prefix(("leakage", "vouched"), self.vouched)
        settings |= _with_prefix(("cases",), self.cases)
        settings["scoring", "months"] = self.months
        return settings

    def _rule_settings(self) -> _Settings:
        """Return roles and limits with defaults filled in, so that writing out a default is not a change."""
        general = self.gate.applied_to(Gate().rule("", "neutral", "burden"))
        settings = _with_prefix(
            ("gate",), {"limits": general.limits, "interval_limits": general.interval_limits}
        )
        for name, effect in self.effects.items():
            for test in GROUP_TESTS:
                rule = self.gate.rule(name, effect, test)
                path = ("gate", "tests", name, test)
                settings[*path, "role"] = rule.role
                if rule.limits != general.limits or rule.interval_limits != general.interval_limits:
                    settings[*path, "limits"] = rule.limits
                    settings[*path, "interval_limits"] = rule.interval_limits
        return settings


def _case_settings(config: Config) -> dict[str, Any]:
    """Collect the settings that decide which cases are counted, and in which class and group."""
    settings = config.data.model_dump(mode="json", include=_CASE_SETTINGS)
    # A recoding of the outcome or of a group can hide a disparity as well as a wider limit can.
    judged = {config.data.outcome, config.data.weight, *config.serves}
    judged |= {attribute.column for attribute in config.groups.values()}
    for name, reading in [("data", config.data), *config.sources.items()]:
        for setting, value in reading.model_dump(mode="json", include=_RECODINGS).items():
            if setting != "missing":
                value = {column: each for column, each in value.items() if column in judged}
            if value:
                settings[f"{name}.{setting}"] = value
    for name, source in config.sources.items():
        if source.repeats:
            settings[f"{name}.repeats"] = source.repeats.model_dump(mode="json")
    return settings | config.model_dump(mode="json", include={"serves"})


def _with_prefix(path: tuple[str, ...], values: Mapping[str, Any]) -> _Settings:
    return {(*path, key): value for key, value in values.items()}


def _is_stricter(path: tuple[str, ...], before: Any, after: Any) -> bool:
    section = path[0]
    setting = path[-1]
    if section in ("waiver", "leakage"):
        return after is None
    if section == "groups" or path == ("cases", "selection"):
        return before is None
    if setting == "min_recall":
        return bool((after or 0) >= (before or 0))
    if before is None or after is None or section == "cases":
        return False
    if setting == "role":
        return _ROLE_STRENGTH[after] > _ROLE_STRENGTH[before]
    if setting in ("limits", "interval_limits"):
        return bool(before[0] <= after[0] and after[1] <= before[1])
    if setting == "on_champion_failure":
        return bool(after == "suspend")
    if setting in _STRICTER_WHEN_HIGHER:
        return bool(after > before)
    return setting in _STRICTER_WHEN_LOWER and bool(after < before)


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
