import pandas as pd
import pytest

from fairgate.config import Config, parse_config
from fairgate.core.errors import ConfigError, RecordError
from fairgate.intake.columns import case_request
from fairgate.intake.read import read_frame
from fairgate.intake.recipe import Recipe
from fairgate.ops.presets import preset_config
from tests.workspaces import merged, small_config

PRESET = preset_config("snap-qc")


def caseload(features):
    """One unaudited case, with only the columns that scoring requires."""
    request = case_request(PRESET.data, (), features)
    case = {name: 0 for name in request.kinds if name not in request.optional}
    case |= {"FSUSIZE": 2, "BENMAX": 357, "SHELCAP": 517, "FSSTDDED": 157, "FSEARN": 810}
    return read_frame(pd.DataFrame([case]), request, PRESET.data).frame


def test_an_agencys_own_caseload_needs_no_column_of_the_audit(tmp_path):
    recipe = Recipe.model_validate_json(Recipe.of(PRESET, tmp_path).model_dump_json())
    assert recipe.build(caseload(PRESET.features)).earnings_per_member.tolist() == [400]


def test_a_model_that_dropped_every_built_feature_asks_for_none_of_their_columns():
    assert PRESET.features.only(["CERTMTH"]).columns == ["CERTMTH"]


def test_a_model_of_another_revision_does_not_score(tmp_path):
    recipe = Recipe.of(PRESET, tmp_path).model_copy(update={"builder_revision": 0})
    with pytest.raises(RecordError, match="revision 0"):
        recipe.build(caseload(PRESET.features))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"by": "os"}, "Use one of: snap"),
        ({"numeric": ["household_sise"]}, "household_size"),
        ({"columns": ["FSUSIZE"]}, "lacks BENMAX"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, change, message):
    config = parse_config(
        merged(PRESET.model_dump(), {"features": {"built": change, "optional": None}}), Config
    )
    with pytest.raises(ConfigError, match=message):
        Recipe.of(config, tmp_path)


def test_a_recipe_without_a_builder_is_stored_as_it_always_was(tmp_path):
    stored = Recipe.of(parse_config(small_config(), Config), tmp_path).model_dump()
    assert set(stored) == {"features", "year_starts", "rules"}
    assert "built" not in stored["features"]
