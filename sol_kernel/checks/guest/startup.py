"""Copied out as `sitecustomize.py`, which Python imports as it starts."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import sys

HOME = os.path.dirname(os.path.abspath(__file__))


def _run_the_one_it_hides() -> None:
    already_run = getattr(sys.modules.get("sitecustomize"), "__file__", None)
    for folder in sys.path:
        spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [folder])
        if spec and spec.loader and spec.origin != already_run:
            spec.loader.exec_module(importlib.util.module_from_spec(spec))
            return


if "sol_guest" not in sys.modules:
    sys.path[:] = [folder for folder in sys.path if folder != HOME]
    sys.path.append(HOME)
    guest = importlib.import_module("sol_guest")
    sys.path.remove(HOME)
    _run_the_one_it_hides()
    sys.path.append(HOME)  # last, so that the check's own import paths are as they were
    guest.start()
