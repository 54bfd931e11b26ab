from concurrent.futures import ThreadPoolExecutor

import pytest

from fairgate.core.errors import ExitCode
from tests.support import fairgate
from tests.system.production.support import CommandLine
from tests.system.services import Services
from tests.workspaces import configure


@pytest.fixture(scope="package")
def services(tmp_path_factory):
    services = Services()
    try:
        services.start_all()
        root = configure(tmp_path_factory.mktemp("setup")).root
        assert "fairgate migrate" in fairgate(root, "status", env=services.env).err
        with ThreadPoolExecutor() as pool:
            migrations = [pool.submit(fairgate, root, "migrate", env=services.env) for _ in range(2)]
        for migration in migrations:
            assert migration.result().code == ExitCode.DONE
        yield services
    finally:
        services.close()


@pytest.fixture(scope="package")
def serving(services, tmp_path_factory):
    """A programme with a champion. Tests may score with it, and change nothing else."""
    return CommandLine(services, tmp_path_factory.mktemp("serving"), "serving").promote()
