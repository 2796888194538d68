"""Finds a way to import ipykernel, and then runs the relay. Any Python 3.6 or later must be able to read this file.

Its arguments are the plan's file, the way to try and, on sol-kernel's own Python, the project's import path.
"""

import importlib
import json
import os
import site
import sys
from typing import Any

# Each way is tried in a new interpreter, since a failed import leaves half its modules behind.
PROJECT_FIRST = "project-first"  # the lent packages only fill the gaps in the project's
LENT_FIRST = "lent-first"  # some of the project's are too old for the kernel
OTHER_PYTHON = "other-python"  # the project's Python cannot run the lent ones


def main(plan_file: str, way: str, *project_path: str) -> None:
    with open(plan_file, encoding="utf-8") as file:
        plan = json.load(file)
    guests = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    sys.path[:] = [folder for folder in sys.path if folder != os.path.join(guests, "sol_session")]
    if way == OTHER_PYTHON:
        _take_on(project_path)
    usual_path = list(sys.path)
    sys.path.insert(len(sys.path) if way == PROJECT_FIRST else 0, plan["lent"])
    sys.path.append(guests)
    sys.modules["debugpy"] = None  # type: ignore[assignment]  # the kernel needs none, and it is slow to import
    try:
        relay = importlib.import_module("sol_session.relay")
    except Exception:
        if way == OTHER_PYTHON:
            raise
        _try_the_next_way(plan, plan_file, way, usual_path)
    import_path = [*plan["first"], *usual_path, *plan["last"], plan["lent"], guests]
    relay.main(way=way, root=plan["root"], import_path=list(dict.fromkeys(import_path)))


def _try_the_next_way(plan: Any, plan_file: str, way: str, usual_path: "list[str]") -> None:
    if way == PROJECT_FIRST:
        os.execv(sys.executable, [sys.executable, __file__, plan_file, LENT_FIRST])
    standard_library = os.path.dirname(os.__file__)
    of_the_project = [path for path in usual_path if "-packages" in path or not path.startswith(standard_library)]
    os.execv(plan["own_python"], [plan["own_python"], "-S", __file__, plan_file, OTHER_PYTHON, *of_the_project])


def _take_on(project_path: "tuple[str, ...]") -> None:
    """Import from where the project's Python would, with its editable installs."""
    for folder in filter(os.path.isdir, project_path):
        if folder.endswith("-packages"):
            site.addsitedir(folder)
        else:
            sys.path.append(folder)
    site.execsitecustomize()  # a sandbox that cannot mount moves those installs to the workspace with it


if __name__ == "__main__":
    main(*sys.argv[1:])
