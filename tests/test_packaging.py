import tomllib
from importlib.metadata import distribution

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = {each.name: each.specifier for each in map(Requirement, PROJECT["dependencies"])}


def test_the_packaged_deployments_are_the_checkouts_and_not_a_link():
    packaged = ROOT / "fairgate" / "presets" / "prefect.yaml"
    assert not packaged.is_symlink()
    assert packaged.read_bytes() == (ROOT / "prefect.yaml").read_bytes()


def test_no_python_is_allowed_that_a_dependency_refuses():
    allowed = list(SpecifierSet(PROJECT["requires-python"]).filter(f"3.{minor}" for minor in range(30)))
    newest = allowed[-1]
    limits = {name: distribution(name).metadata.get("Requires-Python", "") for name in REQUIRED}
    assert [name for name, limit in limits.items() if newest not in SpecifierSet(limit)] == []


@pytest.mark.parametrize(
    ("name", "version"), [("pandas", "3.0.0"), ("plotly", "5.10"), ("pyreadstat", "1.3.3")]
)
def test_versions_that_failed_in_make_test_lowest_are_not_allowed(name, version):
    assert version not in REQUIRED[name]
