import json

import jsonschema
import pytest
import yaml

from fairgate.config import Config, load_config
from fairgate.config.audit import AuditConfig, ProcessConfig
from fairgate.config.schema import json_schema
from tests import config_reference
from tests.support import ROOT

EXAMPLES = [
    *ROOT.glob("examples/**/*.yaml"),
    *(ROOT / "fairgate/presets" / name for name in ("bam.yaml", "demo.yaml")),
]


def model_of(path):
    audit = yaml.safe_load(path.read_text(encoding="utf-8")).get("audit")
    return Config if audit is None else ProcessConfig if "stages" in audit else AuditConfig


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_loads_and_round_trips_through_json(path):
    loaded = load_config(path, model_of(path))
    assert model_of(path).model_validate_json(loaded.model_dump_json()) == loaded


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_meets_the_schema(path):
    as_an_editor_reads_it = json.loads(json.dumps(yaml.safe_load(path.read_text())))
    jsonschema.validate(as_an_editor_reads_it, json_schema(audit=model_of(path) is not Config))


def test_the_reference_is_current():
    assert config_reference.PATH.read_text(encoding="utf-8") == config_reference.config_reference()


def test_the_reference_describes_every_setting():
    assert "| None" not in config_reference.config_reference()
