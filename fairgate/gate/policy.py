"""The settings that a verdict depends on, and whether a change loosens them."""

import json
from collections.abc import Iterator
from datetime import date
from typing import Any

from fairgate.config import Config
from fairgate.config.classes import Effect, OutcomeClass
from fairgate.config.gate import GROUP_TESTS, Gate, Waiver
from fairgate.config.groups import Attribute
from fairgate.config.workspace import Signatures
from fairgate.core.records import Record

_ROLE_STRENGTH = {"report": 0, "refer": 1, "block": 2}
_STRICTER_WHEN_HIGHER = {"min_recall", "min_completion", "random_multiple", "always", "second_person"}
_STRICTER_WHEN_LOWER = {
    *("small_group", "champion_margin", "champion_interval_margin", "months"),
    *("share_factor", "share_points", "found_points"),
}


class PolicyChange(Record):
    setting: str
    before: str | None
    after: str | None
    loosens: bool


class Policy(Record):
    classes: dict[str, OutcomeClass]
    groups: dict[str, Attribute]
    gate: Gate = Gate()
    signatures: Signatures = Signatures()
    vouched: dict[str, str] = {}
    months: int | None = None
    cases: dict[str, Any] = {}
    """The settings that decide which cases count, and as what."""

    @classmethod
    def of(cls, config: Config) -> "Policy":
        counted = {
            "period",
            "year_starts",
            "outcome",
            "pending",
            "weight",
            "selection",
            "amount",
            "tolerance",
        }
        recoded = {"codes", "aliases", "constants", "missing"}
        judged = {config.data.outcome, config.data.weight, *config.serves}
        judged |= {attribute.column for attribute in config.groups.values()}
        cases = config.data.model_dump(mode="json", include=counted)
        # A recoding of the outcome or of a group can hide a disparity as well as a wider limit can.
        for name, reading in [("data", config.data), *config.sources.items()]:
            for setting, value in reading.model_dump(mode="json", include=recoded).items():
                kept = value if setting == "missing" else {k: v for k, v in value.items() if k in judged}
                cases |= {f"{name}.{setting}": kept} if kept else {}
        for name, source in config.sources.items():
            cases |= {f"{name}.repeats": source.repeats.model_dump(mode="json")} if source.repeats else {}
        return cls(
            classes=config.classes,
            groups=config.groups,
            gate=config.gate,
            signatures=config.signatures,
            vouched=config.leakage.vouched,
            months=config.scoring.months,
            cases=cases | config.model_dump(mode="json", include={"serves"}),
        )

    @property
    def effects(self) -> dict[str, Effect]:
        """The error classes."""
        return {name: outcome.effect for name, outcome in self.classes.items() if outcome.effect}

    def waivers_on(self, day: date) -> list[Waiver]:
        return [waiver for waiver in self.gate.waivers if day <= waiver.expires]

    def changes_since(self, earlier: "Policy") -> list[PolicyChange]:
        """Each setting that differs. A change counts as loosening unless it is surely stricter."""
        before, after = dict(earlier._settings()), dict(self._settings())
        return [
            PolicyChange(
                setting=".".join(path),
                before=_shown(before.get(path)),
                after=_shown(after.get(path)),
                loosens=not _is_stricter(path, before.get(path), after.get(path)),
            )
            for path in after | before
            if before.get(path) != after.get(path)
        ]

    def _settings(self) -> Iterator[tuple[tuple[str, ...], Any]]:
        whole = self.model_dump(mode="json")
        for name, outcome in whole["classes"].items():
            yield from ((("classes", name, key), value) for key, value in outcome.items())
        for name, attribute in whole["groups"].items():
            yield ("groups", name), {key: value for key, value in attribute.items() if value}
        gate = whole["gate"]
        yield from ((("gate", "agency", key), value) for key, value in gate.pop("agency").items())
        for waiver in gate.pop("waivers"):
            subject = [waiver.pop(key) for key in ("test", "class", "attribute", "group")]
            yield ("waiver", *subject), waiver
        general = self.gate.applied_to(Gate().rule("", "neutral", "burden"))
        yield from ((("gate", key), getattr(general, key)) for key in ("limits", "interval_limits"))
        for name, effect in self.effects.items():
            for test in GROUP_TESTS:
                rule = self.gate.rule(name, effect, test)
                yield ("gate", "tests", name, test, "role"), rule.role
                if rule[1:] != general[1:]:
                    yield ("gate", "tests", name, test, "limits"), rule.limits
                    yield ("gate", "tests", name, test, "interval_limits"), rule.interval_limits
        resolved = {"tests", "limits", "interval_limits"}
        yield from ((("gate", key), value) for key, value in gate.items() if key not in resolved)
        yield from ((("signatures", key), value) for key, value in whole["signatures"].items())
        yield from ((("leakage", "vouched", key), value) for key, value in self.vouched.items())
        yield from ((("cases", key), value) for key, value in self.cases.items())
        yield ("scoring", "months"), self.months


def _is_stricter(path: tuple[str, ...], before: Any, after: Any) -> bool:
    section, setting = path[0], path[-1]
    if section in ("waiver", "leakage"):
        return after is None
    if section == "groups":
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


def _shown(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
