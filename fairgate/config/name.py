"""Find the programme's name in a config that cannot be loaded."""

import re
from pathlib import Path

_NAME_LINE = re.compile(r"""^name:[ \t]*(["']?)(\w[\w .-]*?)\1[ \t]*(?:#.*)?$""", re.MULTILINE)


def read_name(path: Path) -> str | None:
    """The value on the top-level `name` line. The rest of the file need not even be YAML."""
    line = _NAME_LINE.search(path.read_text(encoding="utf-8-sig", errors="replace"))
    return line[2] if line else None
