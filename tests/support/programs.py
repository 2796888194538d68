"""The other languages' tools, which a test takes from the PATH. The JavaScript ones share one node_modules."""

import shutil
from pathlib import Path

import pytest


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def modules_with(program):
    need(program)
    installed = Path(shutil.which(program)).resolve()
    return next(folder for folder in installed.parents if folder.name == "node_modules")
