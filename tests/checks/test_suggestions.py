"""The check that `init` proposes for a Python or a JavaScript project."""

import json
import os
import shlex
import shutil
import subprocess

import pytest

from sol_kernel.checks.runners import npm_check, python_check

TEST = {"tests/test_a.py": "def test_a(): pass\n"}
CASE = "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\n"
DJANGO_CASE = {"tests/test_a.py": "from django.test import TestCase\n"}


def environment(path, *packages):
    files = {f"{path}/lib/python3.11/site-packages/{name}/__init__.py": "" for name in (*packages, "other")}
    return {f"{path}/pyvenv.cfg": "", **files}


@pytest.fixture
def suggest(tmp_path, monkeypatch):
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("tox", "nox", "poetry", "pixi", "pnpm", "yarn", "bun"):
        (tools / name).touch(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)

    def run(module, files, folder="."):
        root = tmp_path / "project"
        for name, text in {**files, "sol.toml": ""}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        subprocess.run(["git", "init", "-q", root], check=True)
        check = module.usual_check(root / folder)
        return check and shlex.join([*(f"{name}={value}" for name, value in check.env.items()), *check.argv])

    return run


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (TEST, "python3 -m pytest -q"),
        ({"api/pyproject.toml": "", "api/test_a.py": ""}, None),
        (environment("venv") | {"venv/lib/test_a.py": ""}, None),
        (TEST | environment(".docs") | environment("work", "pytest"), "work/bin/python -m pytest -q"),
        (TEST | {"pyproject.toml": "", "poetry.lock": ""}, "poetry run python -m pytest -q"),
        (TEST | environment(".pixi/envs/ci", "pytest"), "pixi run -e ci python -m pytest -q"),
        ({"tests/test_a.py": CASE} | environment(".venv"), ".venv/bin/python -m unittest discover -s tests"),
        (
            {"tests/test_a.py": CASE, "tests/__init__.py": ""} | environment(".venv"),
            ".venv/bin/python -m unittest discover",
        ),
        (DJANGO_CASE | {"manage.py": "import django"}, "python3 manage.py test"),
        (DJANGO_CASE | {"runtests.py": "import django"}, "python3 runtests.py"),
        (
            DJANGO_CASE | {"Makefile": "test:\n\tdjango-admin test tests --settings=tests.sqlite -v 2\n"},
            "DJANGO_SETTINGS_MODULE=tests.sqlite python3 -m django test tests",
        ),
        (
            DJANGO_CASE | {".github/workflows/ci.yml": "env:\n  DJANGO_SETTINGS_MODULE: site.test\nrun: pytest\n"},
            "DJANGO_SETTINGS_MODULE=site.test python3 -m pytest -q",
        ),
        (
            TEST
            | {"tox.ini": "[testenv]\ncommands = pytest\n[testenv:mypy]\ncommands = mypy\n"}
            | environment(".tox/mypy", "pytest")
            | environment(".tox/py311", "pytest"),
            "tox -e py311",
        ),
        (
            TEST
            | {"noxfile.py": "@nox.session\ndef unit(session):\n    session.run('pytest')\n"}
            | environment(".nox/unit-3-11", "pytest"),
            "nox -s unit-3.11",
        ),
    ],
)
def test_python(suggest, files, expected):
    assert suggest(python_check, files) == expected


def test_doctests_that_a_recipe_runs(suggest):
    files = {**TEST, **environment(".venv", "pytest"), "pkg/a.py": "", "bench/test_speed.py": ""}
    files["Makefile"] = "test:\n\tcoverage run -m pytest --doctest-modules pkg/\n"
    assert suggest(python_check, files) == ".venv/bin/python -m pytest -q --doctest-modules pkg tests"


@pytest.mark.skipif(not shutil.which("cc"), reason="cc is not installed")
@pytest.mark.parametrize(("size", "builds"), [(10, True), (400_000, False)])
def test_a_small_extension_is_built_first(suggest, size, builds):
    files = {**TEST, **environment(".venv", "pytest", "setuptools"), "setup.py": "Extension('pkg.fast')"}
    files |= {"pkg/fast.c": " " * size, "pkg/fast.abi3.so": ""}
    assert ("build_ext --inplace && .venv/bin/python -m pytest" in suggest(python_check, files)) is builds


def test_a_project_in_a_subfolder_uses_the_environment_above_it(suggest):
    files = {"api/test_a.py": ""} | environment(".venv", "pytest")
    assert suggest(python_check, files, "api") == "../.venv/bin/python -m pytest -q"


@pytest.mark.parametrize(
    ("scripts", "lock_file", "expected"),
    [
        ({"test": 'echo "Error: no test specified" && exit 1'}, "package-lock.json", None),
        ({"test": "jest"}, "yarn.lock", "yarn test"),
        ({"test": "vitest run"}, "bun.lock", "bun run test"),
        ({"test": "vitest"}, "pnpm-lock.yaml", "pnpm exec vitest run"),
        ({"test": "cross-env TZ=UTC jest --watchAll"}, "package-lock.json", "TZ=UTC npx jest"),
        ({"test": "react-scripts test"}, "package-lock.json", "CI=true npm test"),
        ({"test": "xo && ava && tsd"}, "package-lock.json", "npx ava"),
        ({"pretest": "tsc", "test": "node --test"}, "package-lock.json", "npm test"),
        ({"test": "run-s lint unit", "lint": "eslint .", "unit": "node --test"}, "yarn.lock", "node --test"),
        ({"pretest": "eslint .", "test": "mocha test/*.js"}, "package-lock.json", "sh -c 'mocha test/*.js'"),
        ({"test": "npm run test"}, "package-lock.json", "npm test"),
        ({"test:unit": "vitest run"}, "pnpm-lock.yaml", "pnpm run test:unit"),
    ],
)
def test_javascript(suggest, scripts, lock_file, expected):
    files = {"web/package.json": json.dumps({"scripts": scripts}), lock_file: ""}
    assert suggest(npm_check, files, "web") == expected


def test_the_named_package_manager_outranks_a_lock_file(suggest):
    package = json.dumps({"packageManager": "pnpm@10.0.0", "scripts": {"test": "jest"}})
    assert suggest(npm_check, {"package.json": package, "package-lock.json": ""}) == "pnpm test"
