import pytest
import yaml

from fairgate.config import Config, load_config
from fairgate.core.errors import ConfigError
from tests.config.changes import WAIVER, config
from tests.workspaces import small_config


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
    values = load_config(tmp_path / "c.yaml", Config).classes["correct"].values
    assert list(values) == ["No", "010", "Wrong issue"]
