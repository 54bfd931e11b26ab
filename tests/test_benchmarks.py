"""The benchmarks take too long to run here, but they must keep up with the code that they measure."""

import ast
import pkgutil
from importlib import import_module
from pathlib import Path

import pytest

import benchmarks


@pytest.mark.parametrize("name", [module.name for module in pkgutil.iter_modules(benchmarks.__path__)])
def test_a_benchmark_imports_and_so_does_all_that_its_functions_import(name):
    module = import_module(f"benchmarks.{name}")
    for node in ast.walk(ast.parse(Path(module.__file__).read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("fairgate"):
            exec(ast.unparse(node), {})
