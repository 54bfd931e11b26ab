import json

import jsonschema
import pytest
import yaml

from fairgate.config import Config, load_config, parse_config
from fairgate.config.audit import AuditConfig
from fairgate.config.schema import json_schema
from fairgate.core.errors import ConfigError
from fairgate.gate.policy import Policy
from tests import config_reference
from tests.support import ROOT
from tests.workspaces import merged, small_config

WAIVER = {"test": "recall", "class": "underpayment", "attribute": "sex", "group": "women"}
WAIVER |= {"limits": [0.3, 2], "reason": "Known.", "expires": "2030-01-01"}
EXAMPLES = [
    *ROOT.glob("examples/**/*.yaml"),
    *(ROOT / "fairgate/presets" / name for name in ("bam.yaml", "demo.yaml")),
]


def config(**changes):
    return parse_config(merged(small_config(), changes), Config)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trainig": {}}, "Did you mean 'training'"),
        ({"groups": {"sex": None}}, "The gate needs groups"),
        ({"features": {"categorical": ["SEX"]}}, "column of groups.sex"),
        ({"features": {"derived": {"x": {"ratio": ["amount", "employers"]}}}}, "amount that the audit found"),
        ({"data": {"aliases": {"state": ["finding"]}}}, "is the outcome"),
        ({"classes": {"overpayment": {"capacity": None}}}, "needs one of `capacity`"),
        ({"classes": {"overpayment": {"values": ["no error"]}}}, "listed under both"),
        ({"gate": {"limits": [1.1, 1.25]}}, "low limit between 0 and 1"),
        ({"gate": {"tests": {"overpaymnt": {}}}}, "Did you mean 'overpayment'"),
        ({"gate": {"interval_limits": [0.9, 1.1]}}, "must contain"),
        ({"gate": {"waivers": [WAIVER | {"group": "F"}]}}, "not one of: men, women"),
        ({"gate": {"waivers": [WAIVER | {"limits": [0.9, 1.1]}]}}, "must be wider"),
        ({"data": {"encoding": "klingon"}}, "not an encoding"),
        ({"closing": {"lag_days": 1, "sources": ["nobody"]}}, "not under `sources`"),
    ],
)
def test_a_wrong_setting_is_named(changes, message):
    with pytest.raises(ConfigError, match=message):
        config(**changes)


def test_yaml_does_not_retype_codes(tmp_path):
    text = yaml.safe_dump(small_config()).replace("- No error", "- No\n    - 010")
    (tmp_path / "c.yaml").write_text(text)
    assert load_config(tmp_path / "c.yaml", Config).classes["correct"].values[:2] == ("No", "010")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_load_round_trip_and_meet_the_schema(path):
    model = AuditConfig if path.parent.name == "sweden" else Config
    loaded = load_config(path, model)
    assert model.model_validate_json(loaded.model_dump_json()) == loaded
    jsonschema.validate(
        json.loads(json.dumps(yaml.safe_load(path.read_text()))), json_schema(audit=model is AuditConfig)
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"gate": {"limits": [0.4, 2]}},
        {"gate": {"tests": {"overpayment": {"false_positive_rate": {"role": "refer"}}}}},
        {"gate": {"tests": {"overpayment": {"burden": {"limits": [0.1, 2]}}}}},
        {"gate": {"waivers": [WAIVER]}},
        {"gate": {"small_group": 0.3}},
        {"gate": {"on_champion_failure": "alert"}},
        {"classes": {"overpayment": {"effect": "neutral"}}},
        {"groups": {"sex": {"values": {"men": ["M", "F"], "women": ["X"]}}}},
        {"data": {"codes": {"sex": {"F": "M"}}}},
        {"data": {"weight": None}},
        {"leakage": {"vouched": {"state": "Known."}}},
        {"serves": {"state": "CA"}},
        {"scoring": {"months": 60}},
    ],
    ids=str,
)
def test_loosening_is_noticed(changes):
    assert any(change.loosens for change in Policy.of(config(**changes)).changes_since(Policy.of(config())))


@pytest.mark.parametrize(
    "changes",
    [
        {"gate": {"limits": [0.8, 1.25]}},
        {"classes": {"overpayment": {"min_recall": 0.2}}},
        {"groups": {"race": {"column": "race"}}},
        {"signatures": {"second_person": True}},
    ],
    ids=str,
)
def test_tightening_is_not_loosening_but_its_undoing_is(changes):
    before, after = Policy.of(config()), Policy.of(config(**changes))
    assert {change.loosens for change in after.changes_since(before)} == {False}
    assert {change.loosens for change in before.changes_since(after)} == {True}


def test_the_reference_is_current_and_describes_every_setting():
    assert config_reference.PATH.read_text(encoding="utf-8") == config_reference.config_reference()
    assert "| None" not in config_reference.config_reference()
