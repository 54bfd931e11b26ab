"""The small config with some settings changed."""

from fairgate.config import Config, parse_config
from tests.workspaces import merged, small_config

WAIVER = {"test": "recall", "class": "underpayment", "attribute": "sex", "group": "women"}
WAIVER |= {"limits": [0.3, 2], "reason": "Known.", "expires": "2030-01-01"}


def config(**changes):
    return parse_config(merged(small_config(), changes), Config)
