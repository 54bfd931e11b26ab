from pathlib import Path

import pytest


class Connections:
    def __init__(self, folder):
        self.log = folder / "connections.log"
        self.env = {"PYTHONPATH": str(Path(__file__).parent / "observer"), "CONNECTIONS_LOG": str(self.log)}

    def beyond_loopback(self):
        hosts = set(self.log.read_text().split())
        assert "127.0.0.1" in hosts, "the observer saw nothing"
        return hosts - {"127.0.0.1", "::1", "localhost"}


@pytest.fixture
def connections(tmp_path):
    return Connections(tmp_path)
