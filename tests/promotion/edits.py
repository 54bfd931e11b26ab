"""Ordinary edits to a config, none of which may shield the champion."""

from tests.workspaces import small_config

_CONFIG = small_config()
_RACE = {"column": "race", "reference": "White"}

EDITS = {
    "rename a class": {
        "classes": {"overpayment": None, "overpaid": _CONFIG["classes"]["overpayment"]},
        "screen": None,
    },
    "remove a group": {"groups": {"sex": None, "race": _RACE}},
    "rename a group": {"groups": {"sex": None, "gender": _CONFIG["groups"]["sex"]}},
    "merge two groups": {
        "groups": {"sex": {"column": "sex", "reference": "men", "values": {"men": ["M", "F"], "women": None}}}
    },
    "add a group": {"groups": {"race": _RACE}},
    "add selection": {"data": {"selection": {"column": "chosen", "random": ["at random"]}}},
    "narrow serves": {"serves": {"sex": "M"}},
    "drop a feature": {"features": {"numeric": ["employers"], "derived": None}, "screen": None},
    "change the id": {"data": {"id": ["case_id", "key_week"]}},
    "widen the limits": {"gate": {"limits": [0.01, 100]}},
    "ask only for an alert": {"gate": {"on_champion_failure": "alert"}},
}


def marked_random(audits):
    """With the column that the edit to `selection` asks for."""
    return audits.assign(chosen="at random")
