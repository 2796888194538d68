"""The benchmarks are too slow to run here. But they must not name what has been moved."""

import ast
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def test_each_benchmark_imports_only_what_there_is():
    scripts = sorted(BENCHMARKS.rglob("*.py"))
    if not scripts:
        pytest.skip("the benchmarks are not beside the tests")
    for script in scripts:
        for node in ast.walk(ast.parse(script.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("sol_kernel"):
                names = [alias.name for alias in node.names]
                module = __import__(node.module, fromlist=names)
                assert [name for name in names if not hasattr(module, name)] == [], script
