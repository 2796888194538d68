"""Django's test runner. It runs unittest's suites, so it reports as unittest does."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from sol_kernel.checks.runners import unittest
from sol_kernel.checks.runners.runner import CommandLine, Printed, PythonTool, Runner, Tracer

_MAY_HOLD_SETTINGS = re.compile(r"(?:settings|(?:^|/)(?:conf\w*/[^/]*|manage|run_?tests))(?:[^/]*|/[^/]*)\.py\Z")
_NAMES_THE_RUNNER = re.compile(r"""\bTEST_RUNNER\b["'\]]*\s*[=:][\s(]*[^\n]*""")
_CLASS_PATH = re.compile(r"""["']([\w.]+)\.\w+["']""")
_MOST_SETTINGS_FILES = 100


def changes_the_runner(old: bytes | None, new: bytes | None) -> bool:
    """Whether an edit to a module changes the setting that names the runner. The other settings are the project's."""

    def settings_in(source: bytes | None) -> list[str]:
        lines = _NAMES_THE_RUNNER.findall((source or b"").decode(errors="replace"))
        return ["".join(line.split()).replace("'", '"') for line in lines]

    return settings_in(old) != settings_in(new)


def _find_plugins(paths: Sequence[str], text_of: Callable[[str], str]) -> set[str]:
    """The modules that a TEST_RUNNER setting names."""
    modules = set()
    for path in list(filter(_MAY_HOLD_SETTINGS.search, paths))[:_MOST_SETTINGS_FILES]:
        for setting in _NAMES_THE_RUNNER.findall(text_of(path)):
            modules.update(_CLASS_PATH.findall(setting))
    return {module for module in modules if not module.startswith("django.")}


def _follow(tracer: Tracer, arguments: Sequence[str], _folders: Sequence[str]) -> None:
    if "--testrunner" in arguments[:-1]:
        class_path = arguments[arguments.index("--testrunner") + 1]
        tracer.found.plugins.add(class_path.rpartition(".")[0])


RUNNER = Runner(
    name="django",
    programs=("manage.py", "django-admin", "django-admin.py", "django"),
    files=("manage.py", "management/commands/test.py"),
    command=CommandLine(
        starts=(unittest.RUNNER,), script_pattern=unittest.STARTS_DJANGO, follow=_follow, find_plugins=_find_plugins
    ),
    python=PythonTool(modules=("django",), program_prefix="django-admin", imports_project=True),
    printed=Printed(cannot_start=r"No module named '?django'?$"),
)
