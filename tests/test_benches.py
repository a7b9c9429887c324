"""The benchmarks still start, and they and the tests share code only through `support/`."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
START_EACH = """
import pkgutil, runpy, sys
for module in pkgutil.iter_modules(["benches"], "benches."):
    sys.argv[1:] = ["--help"]
    try:
        runpy.run_module(module.name, run_name="__main__")
    except SystemExit as end:
        assert not end.code, module.name
"""


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (node.module or "").partition(".")[0]


@pytest.mark.parametrize("folder", ["tests", "benches", "support"])
def test_neither_the_tests_nor_the_benchmarks_are_imported_from_outside(folder):
    others = {"tests", "benches"} - {folder}
    assert [path for path in (ROOT / folder).rglob("*.py") if others.intersection(imported(path))] == []


def test_every_benchmark_imports_and_shows_its_help():
    done = subprocess.run([sys.executable, "-c", START_EACH], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    commands = [path for path in ROOT.glob("benches/*.py") if '"__main__"' in path.read_text()]
    assert done.stdout.count("usage: ") == len(commands)
