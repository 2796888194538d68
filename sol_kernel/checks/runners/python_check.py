"""Picks the command that runs a Python project's tests, for `sol-kernel init`."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from sol_kernel.base.places import find_checkout
from sol_kernel.checks.locate import pythons, sessions, tox_settings
from sol_kernel.checks.locate.project_python import ProjectPython, project_python
from sol_kernel.checks.runners import nox
from sol_kernel.domain.config import AUTO_SHARDS, Check
from sol_kernel.sandbox.private_files import text_in
from sol_kernel.workspace.scan_environments import is_environment

_SETTINGS = "DJANGO_SETTINGS_MODULE"
_PYTEST_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")
_PYTEST_SECTION = re.compile(r"^\[(?:tool[.:])?pytest\b", re.MULTILINE)
_RECIPE_FILES = ("tox.ini", "tox.toml", "noxfile.py", "Makefile", "justfile", ".gitlab-ci.yml", ".travis.yml")
_TEST_FILES = ("test_*.py", "*_test.py", "tests.py", "test.py", "conftest.py")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "manage.py")
_NOT_SEARCHED = ("node_modules", "build", "dist", "site-packages", "__pycache__", "vendor", "target")
_RUNTESTS = ("runtests.py", "run_tests.py", "tests/runtests.py")
_DJANGO_COMMAND = re.compile(r"(-m +django|django-admin(?:\.py)?|[\w./-]*manage\.py)\)? +test\b([^\n#;&|]*)")
_SETTINGS_NAMED = re.compile(rf"""(?:--settings|--ds|{_SETTINGS})["']?[ \t]*[=: ][ \t]*["']?([A-Za-z_][\w.]*)""")
_USUAL_SETTINGS = ("tests/settings.py", "tests/test_settings.py", "test_settings.py")
_RUNS_TESTS = re.compile(r"\b(?:pytest|unittest|test|runtests)\b")
_WITH_DOCTESTS = re.compile(r"(?m)\bpy\.?test\b[^\n#;&|]*--doctest-modules[^\n#;&|]*")
_EXTENSIONS = ("[!.]*/*.cpython-*.so", "[!.]*/*.abi3.so", "src/*/*.cpython-*.so", "src/*/*.abi3.so")
_OTHER_MANIFESTS = ("setup.py", "Pipfile", "environment.yml", "pixi.toml")
_XDIST = re.compile(r"(?im)^[^#\n]*\bpytest[-_]xdist\b")
# The option in a command or in addopts, or on a line of its own, as in a list of options.
_IN_PARALLEL = re.compile(
    r"""(?m)^(?:[^#\n]*\b(?:py\.?test|addopts)\b[^#\n;&|]*[ "'=]|[ \t]*["']?)"""
    r"""(?:-n|--numprocesses)[\s"',=]*(?:auto|logical|[1-9])"""
)
_MOST_C_BYTES = 300_000  # a few seconds of compiling
_DEEPEST_TEST = 4
_MOST_FILES_READ = 50


@dataclass(frozen=True, kw_only=True)
class _Way:
    """How the tests are run, whichever Python runs them."""

    module: str | None  # what that Python must have
    arguments: tuple[str, ...]
    env: dict[str, str] = field(default_factory=dict)


def usual_check(folder: Path) -> Check | None:
    """The check for the project in this folder, or None if it has no Python tests."""
    tests = list(_test_files(folder))
    is_configured = any(_PYTEST_SECTION.search(text_in(folder / name)) for name in _PYTEST_SETTINGS)
    if not tests and not is_configured and not (folder / "pytest.ini").exists():
        return None
    checkout = find_checkout(folder)
    way = _way(folder, checkout, tests, is_configured=is_configured)
    python = project_python(folder, checkout, needs=way.module or "")
    has_tool = way.module is None or python.has(way.module)
    if not (has_tool and python.is_own) and (in_session := _in_a_session(folder, way, python, has_tool=has_tool)):
        return in_session
    argv = (*python.argv, *way.arguments)
    if _has_a_small_extension(folder) and python.has("setuptools") and shutil.which("cc"):
        build = (*python.argv, "setup.py", "-q", "build_ext", "--inplace")
        argv = ("sh", "-c", f"{shlex.join(build)} && {shlex.join(argv)}")
        return Check(argv=argv, env=way.env)
    is_parallel = way.module == "pytest" and _uses_xdist(folder, checkout)
    return Check(argv=argv, env=way.env, shards=AUTO_SHARDS if is_parallel else 1)


def _uses_xdist(folder: Path, checkout: Path) -> bool:
    """Whether the project asks for it, and so has tests that may run in any company."""
    listed = [*folder.glob("*requirements*.txt"), *folder.glob("requirements/*.txt")]
    files = [*(folder / name for name in (*_PYTEST_SETTINGS, *_OTHER_MANIFESTS)), *listed]
    settings = "\n".join(map(text_in, files))
    return bool(_XDIST.search(settings) or _IN_PARALLEL.search(f"{settings}\n{_recipes(folder, checkout)}"))


def _recipes(folder: Path, checkout: Path) -> str:
    workflows = sorted(checkout.glob(".github/workflows/*.y*ml")) if folder == checkout else []
    recipes = "\n".join(map(text_in, [*(folder / name for name in _RECIPE_FILES), *workflows]))
    return re.sub(r"""["'], *["']""", " ", recipes)  # a command that is written as a list


def _has_a_small_extension(folder: Path) -> bool:
    """Whether setup.py builds one in place from C, so quickly that each run can build it anew."""
    if "Extension" not in text_in(folder / "setup.py"):
        return False
    packages = [path.parent for pattern in _EXTENSIONS for path in folder.glob(pattern)]
    sources = {path for package in packages for path in package.rglob("*.[ch]")}
    return 0 < sum(path.stat().st_size for path in sources) <= _MOST_C_BYTES and not any(
        any(package.rglob("*.pyx")) for package in packages
    )


def _doctest_arguments(folder: Path, recipes: str, tests: Sequence[Path]) -> list[str]:
    """Where a recipe runs the doctests too: that option, and the folders that it names with those of `tests/`."""
    command = _WITH_DOCTESTS.search(recipes)
    named = [word for word in command[0].split() if word[0].isalpha() and (folder / word).is_dir()] if command else []
    if not named:
        return []
    usual = {path.relative_to(folder).parts[0] for path in tests} & {"tests", "test"}
    return ["--doctest-modules", *dict.fromkeys([*map(os.path.normpath, named), *sorted(usual)])]


def _way(folder: Path, checkout: Path, tests: Sequence[Path], *, is_configured: bool) -> _Way:
    recipes = _recipes(folder, checkout)
    settings = _django_settings(folder, recipes)
    texts = [text_in(path) for path in tests[:_MOST_FILES_READ]]
    has_conftest = any(path.name == "conftest.py" for path in tests)
    wants_pytest = is_configured or has_conftest or re.search(r"\bpy\.?test\b", recipes)
    if not wants_pytest and (django := _django(folder, recipes, settings, texts)):
        return django
    is_unittest = bool(texts) and all("TestCase" in text and "pytest" not in text for text in texts)
    python = project_python(folder, checkout)
    if is_unittest and not wants_pytest and not python.has("pytest"):
        return _Way(module=None, arguments=("-m", "unittest", *_discovery(folder, tests)))
    knows_settings = any(_SETTINGS in text_in(folder / name) for name in _PYTEST_SETTINGS if name != "tox.ini")
    env = {_SETTINGS: settings} if settings and _SETTINGS_NAMED.search(recipes) and not knows_settings else {}
    # pytest does not look for these names by itself.
    is_overlooked = all(path.name in ("tests.py", "test.py") for path in tests) and not is_configured
    files = [os.path.relpath(path, folder) for path in tests] if is_overlooked else []
    arguments = files or _doctest_arguments(folder, recipes, tests)
    return _Way(module="pytest", arguments=("-m", "pytest", "-q", *arguments), env=env)


def _django(folder: Path, recipes: str, settings: str | None, texts: Sequence[str]) -> _Way | None:
    command = _DJANGO_COMMAND.search(recipes)
    env = {_SETTINGS: settings} if settings else {}
    labels = _labels(command[2], folder) if command else []
    is_named = bool(_SETTINGS_NAMED.search(recipes))  # else a script knows its own settings best
    if command and command[1].endswith("manage.py") and (folder / command[1]).is_file():
        return _Way(module="django", arguments=(command[1], "test", *labels), env=env if is_named else {})
    if command and settings:
        return _Way(module="django", arguments=("-m", "django", "test", *labels), env=env)
    for script in _RUNTESTS:
        if "django" in text_in(folder / script):
            return _Way(module="django", arguments=(script,))
    if "django" in text_in(folder / "manage.py"):
        return _Way(module="django", arguments=("manage.py", "test"), env=env if is_named else {})
    if settings and any("django" in text for text in texts):
        return _Way(module="django", arguments=("-m", "django", "test"), env=env)
    return None


def _labels(arguments: str, folder: Path) -> list[str]:
    """The packages of tests that a recipe names."""
    words = re.findall(r"(?:^|(?<=\s)|(?<=posargs:))[A-Za-z_][\w.]*", _SETTINGS_NAMED.sub("", arguments))
    return [word for word in words if (folder / word.partition(".")[0]).is_dir()]


def _django_settings(folder: Path, recipes: str) -> str | None:
    if named := _SETTINGS_NAMED.search(recipes):
        return named[1]
    for name in _USUAL_SETTINGS:
        if "INSTALLED_APPS" in text_in(folder / name):
            return name.removesuffix(".py").replace("/", ".")
    return None


def _discovery(folder: Path, tests: Sequence[Path]) -> tuple[str, ...]:
    """unittest looks only in packages, and only for `test*.py`."""
    start = Path(os.path.commonpath([path.parent for path in tests]))
    is_reached = all((place / "__init__.py").exists() for place in (start, *start.parents) if folder in place.parents)
    place = () if is_reached else ("-s", os.path.relpath(start, folder))
    pattern = () if all(path.name.startswith("test") for path in tests) else ("-p", "*test*.py")
    return ("discover", *place, *pattern)


def _in_a_session(folder: Path, way: _Way, python: ProjectPython, *, has_tool: bool) -> Check | None:
    """The check that runs the tests in one of tox's or nox's environments, if that is where their tools are."""

    def is_installed(tool: str) -> bool:
        return bool(shutil.which(tool)) or python.has(tool)

    def serves(environment: Path) -> bool:
        return way.module is None or pythons.has_any(environment / "bin/python", [way.module])

    settings = sessions.tox_settings_in(folder)
    built = [environment for environment in sessions.built_in(folder / ".tox") if serves(environment)]
    for environment in built:
        if settings and _is_for_tests(settings, environment.name) and is_installed("tox"):
            return Check(argv=("tox", "-e", environment.name))
    for session in nox.sessions_in(text_in(folder / "noxfile.py")):
        environments = list(filter(serves, sessions.nox_environments(folder, session.name)))
        if environments and _RUNS_TESTS.search(" ".join(session.commands)) and is_installed("nox"):
            version = re.search(r"-(3)-(\d+)\b", environments[-1].name)
            return Check(argv=("nox", "-s", f"{session.name}-{version[1]}.{version[2]}" if version else session.name))
    if built and not has_tool:
        return Check(argv=(f".tox/{built[0].name}/bin/python", *way.arguments), env=way.env)
    if settings and not has_tool and python.program and is_installed("tox"):  # its refusal says how to build it
        ours = f"py{sys.version_info.major}{sys.version_info.minor}"
        names = [name for name in settings.default_names if ours in name.split("-")] or ["py"]
        return Check(argv=("tox", "-e", names[0])) if _is_for_tests(settings, names[0]) else None
    return None


def _is_for_tests(settings: tox_settings.ToxSettings, name: str) -> bool:
    return _RUNS_TESTS.search("\n".join(settings.commands(name))) is not None


def _test_files(folder: Path) -> Iterator[Path]:
    """The project's test files. A folder with a project of its own is passed over, unless this one is a project too."""
    is_project = any((folder / name).exists() for name in _PROJECT_FILES)
    for place, children, files in os.walk(folder):
        is_another = place != str(folder) and not is_project and any(name in files for name in _PROJECT_FILES)
        if is_another or is_environment(place):
            children.clear()
            continue
        is_deepest = len(Path(place).relative_to(folder).parts) >= _DEEPEST_TEST
        searched = [name for name in sorted(children) if not name.startswith(".") and name not in _NOT_SEARCHED]
        children[:] = [] if is_deepest else searched
        for name in sorted(files):
            is_test = any(fnmatchcase(name, pattern) for pattern in _TEST_FILES)
            if is_test and (name not in ("test.py", "tests.py") or "def test" in text_in(Path(place, name))):
                yield Path(place, name)
