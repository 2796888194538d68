"""Python itself, and how it finds the modules of any tool that is written in it."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase

from sol_kernel.checks.runners.python_check import usual_check
from sol_kernel.checks.runners.runner import CommandLine, PythonTool, Runner, Suggestion

# A module or a package, in a folder that is usually on the import path.
_TOP_MODULE = re.compile(r"(?:src/|lib/|tests?/)?(\w+)(?:/__(?:init|main)__)?(?:\.[\w-]+)?\.(?:py|pyc|so)\Z")


def is_one_of(path: str, modules: Iterable[str]) -> bool:
    """Whether a file may be one of these dotted modules, whichever folder is on the import path."""
    dotted = re.sub(r"(?:/__init__)?\.py\Z", "", path).replace("/", ".")
    return any(f".{dotted}".endswith(f".{module}") for module in modules)


def would_shadow(path: str, runners: Iterable[Runner]) -> bool:
    """Whether a file would be imported in place of a standard module, or of one that these runners need."""
    top = _TOP_MODULE.match(path)
    if not top:
        return False
    module = top[1]
    if module in sys.stdlib_module_names:
        return True
    tools = [runner.python for runner in runners if runner.python]
    return any(fnmatchcase(module, needed) for tool in tools for needed in tool.modules)


RUNNER = Runner(
    name="python",
    programs=("python",),
    files=("sitecustomize*", "usercustomize*", "*customize/__init__.*", "pyvenv.cfg", ".python-version"),
    manifests=(
        r"pyproject\.toml",
        r"setup\.(?:py|cfg)",
        r"requirements[\w.-]*\.txt",
        r"Pipfile(?:\.lock)?",
        r"pylock\.toml",
        r"environment\.ya?ml",
    ),
    offline={"PIP_NO_INDEX": "1"},
    mentions=(r"os\._exit",),
    command=CommandLine(has_version_suffix=True, runs_scripts=True),
    python=PythonTool(program_prefix="py", imports_project=True),
    suggestion=Suggestion(name="python", check=usual_check),
)
