"""Hashes that say whether two runs had the same inputs."""

import hashlib
import json
from typing import Any


def digest(value: Any) -> str:
    """The SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
