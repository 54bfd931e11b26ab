import pytest

from fairgate.registry.sync import sync_registry
from tests.registry.support import READING, promote_next
from tests.workspaces import configure, copy_of


@pytest.fixture(scope="session")
def registry_templates(templates, tmp_path_factory):
    """Registered workspaces: one with version 1 in service, and one in which version 2 has replaced it."""
    root = tmp_path_factory.mktemp("registry")
    first = copy_of(templates["promoted"], root / "first")
    sync_registry(first)
    second = configure(copy_of(first, root / "second"), data=READING)
    promote_next(second)
    sync_registry(second)
    return {"registered": first, "replaced": second}


def _copy(registry_templates, name, tmp_path):
    workspace = copy_of(registry_templates[name], tmp_path / name)
    sync_registry(workspace)
    return workspace


@pytest.fixture
def registered(registry_templates, tmp_path):
    return _copy(registry_templates, "registered", tmp_path)


@pytest.fixture
def replaced(registry_templates, tmp_path):
    return _copy(registry_templates, "replaced", tmp_path)
