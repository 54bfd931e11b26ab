"""The hosts that Python processes try to reach, as startup/sitecustomize.py notes them."""

from tests.support import with_startup


class Connections:
    def __init__(self, folder):
        self.log = folder / "connections.log"

    def observed(self, env):
        """This environment, with the observer in every Python process that gets it."""
        return env | {"PYTHONPATH": with_startup(env.get("PYTHONPATH")), "CONNECTIONS_LOG": str(self.log)}

    def beyond_loopback(self):
        hosts = set(self.log.read_text().split())
        assert "127.0.0.1" in hosts, "the observer saw nothing"
        return hosts - {"127.0.0.1", "::1", "localhost"}
