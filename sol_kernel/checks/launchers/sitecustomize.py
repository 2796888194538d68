"""Imported as any Python of a tox or nox check starts. It makes nox reuse its environments, and install nothing."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _is_nox() -> bool:
    """Whether this process is `nox` or `python -m nox`. nox has no variable or plugin for what `-R` does."""
    if sys.argv[:1] != ["-m"]:
        return os.path.basename(sys.argv[0]) == "nox"
    whole = getattr(sys, "orig_argv", sys.argv)
    return bool(whole[-len(sys.argv)] in ("nox", "-mnox"))


def _run_the_one_it_hides() -> None:
    folders = [os.path.abspath(folder) for folder in sys.path]
    later = folders[folders.index(_HERE) + 1 :] if _HERE in folders else []
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if getattr(sys, "argv", None) and _is_nox():
    sys.argv.insert(1, "-R")
_run_the_one_it_hides()
