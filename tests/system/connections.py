"""The hosts that Python processes try to reach, as observer/sitecustomize.py notes them."""

import os
from pathlib import Path

OBSERVER = Path(__file__).parent / "observer"


class Connections:
    def __init__(self, folder):
        self.log = folder / "connections.log"

    def observed(self, env):
        """This environment, with the observer in every Python process that gets it."""
        paths = filter(None, [str(OBSERVER), env.get("PYTHONPATH")])
        return env | {"PYTHONPATH": os.pathsep.join(paths), "CONNECTIONS_LOG": str(self.log)}

    def beyond_loopback(self):
        hosts = set(self.log.read_text().split())
        assert "127.0.0.1" in hosts, "the observer saw nothing"
        return hosts - {"127.0.0.1", "::1", "localhost"}
