"""The tamper gate stops what the check loads, and nothing else."""

import json

import pytest

from sol_kernel.checks.commands import trace
from sol_kernel.checks.tamper import decides_the_check

PACKAGE = {
    "version": "1",
    "scripts": {"test": "npm run unit", "unit": "node --require ./hook.js --test", "start": "node app.js"},
}
TREE = {
    "ci/run.sh": '#!/bin/sh\n. "$(dirname "$0")/lib.sh"\n# python src/old.py\npytest tests/test_a.py src/app.py\n',
    "ci/lib.sh": "python tools/prepare.py\n",
    "Makefile": (
        "PY := python\ninclude extra.mk\ntest: build\n\t$(PY) -m pytest\nbuild:\n\t@./gen\nrun:\n\t$(PY) src/app.py\n"
    ),
    "package.json": json.dumps(PACKAGE),
    "pyproject.toml": (
        '[project]\nversion = "1"\n[tool.pytest.ini_options]\naddopts = "-p myplugin"\n[tool.ruff]\nx = 1\n'
    ),
    "setup.cfg": "[metadata]\nname = a\n[tool:pytest]\naddopts = -q\n",
    **dict.fromkeys(["tools/prepare.py", "src/app.py", "src/old.py", "tests/test_a.py", "gen", "extra.mk"], ""),
    **dict.fromkeys(["hook.js", "app.js", "test/a.test.js", "src/myplugin.py", "src/types.py"], ""),
}
PYTEST = "python -m pytest tests/test_a.py src"


def gated(check, path, new="changed"):
    def read(name):
        return TREE[name].encode() if name in TREE else None

    return decides_the_check(path, read(path), new.encode(), trace(check.split(), read, TREE.keys))


@pytest.mark.parametrize(
    ("check", "stopped", "let_through"),
    [
        (
            PYTEST,
            "sol.toml conftest.py a/b/Conftest.py pytest.ini pytest.py "
            "_pytest/__init__.py pluggy.py src/sitecustomize.py "
            "argparse.py src/json/__init__.py x.dist-info/entry_points.txt src/myplugin.py pytest.pyc",
            "tests/test_a.py src/app.py src/types.py src/shop/json.py Makefile ci/run.sh jest.config.js README.md",
        ),
        ("sh ci/run.sh", "ci/run.sh ci/lib.sh tools/prepare.py conftest.py", "src/app.py src/old.py tests/test_a.py"),
        ("make test", "Makefile GNUmakefile extra.mk gen conftest.py", "src/app.py"),
        ("npm test", "hook.js .npmrc", "app.js test/a.test.js conftest.py Makefile"),
        ("node --test test/a.test.js app.js", "node.config.json", "test/a.test.js app.js"),
        ("npx vitest run", "vitest.config.ts vite.config.js", "app.js"),
        ("python tests/test_a.py", "sitecustomize.py", "tests/test_a.py"),
        ("cargo test", "Cargo.toml a/build.rs .cargo/config.toml rust-toolchain.toml", "src/lib.rs"),
        ("go test ./...", "go.mod go.work", "main.go main_test.go"),
        ("just test", "justfile conftest.py jest.config.js Cargo.toml", "src/app.py"),
        ("make build", "Makefile gen conftest.py jest.config.js", "src/app.py"),
        ("uv run some-runner", "uv.toml conftest.py sitecustomize.py", "src/app.py"),
        ("npm run some-script", ".npmrc jest.config.js", "app.js"),
        ("python -W error -X dev tools/prepare.py src/app.py", "tools/prepare.py", "src/app.py"),
        ("uv run --group dev gen src/app.py", "gen", "src/app.py"),
        ("some-runner", "conftest.py Makefile jest.config.js", "src/app.py"),
    ],
)
def test_files(check, stopped, let_through):
    assert [path for path in f"{stopped} {let_through}".split() if gated(check, path)] == stopped.split()


@pytest.mark.parametrize(
    ("check", "path", "old", "new", "expected"),
    [
        (PYTEST, "pyproject.toml", '"1"', '"2"', False),
        (PYTEST, "pyproject.toml", "x = 1", "x = 2", False),
        ("ruff check", "pyproject.toml", "x = 1", "x = 2", True),
        (PYTEST, "pyproject.toml", "-p myplugin", "-k nothing", True),
        (PYTEST, "pyproject.toml", "[project]", "[broken", True),
        (PYTEST, "setup.cfg", "name = a", "name = b", False),
        (PYTEST, "setup.cfg", "-q", "--co", True),
        ("npm test", "package.json", '"1"', '"2"', False),
        ("npm test", "package.json", "app.js", "other.js", False),
        ("npm test", "package.json", "--test", "-e 0", True),
        ("npm test", "package.json", '"start"', '"pretest"', True),
        (PYTEST, "package.json", "--test", "-e 0", False),
    ],
)
def test_parts_of_files(check, path, old, new, expected):
    assert gated(check, path, TREE[path].replace(old, new)) == expected


CARGO = '[package]\nname = "a"\nversion = "1.0.0"\nbuild = "gen.rs"\n[dependencies]\nb = "1"\n'
GO_MOD = "module a\n\ngo 1.21\n\nrequire (\n\tb.io/c v1.0.0 // indirect\n)\n"


@pytest.mark.parametrize(
    ("check", "path", "old", "new", "expected"),
    [
        ("cargo test", "Cargo.toml", CARGO, CARGO.replace("1.0.0", "1.0.1") + 'c = "2"\n', False),
        ("cargo test", "Cargo.toml", CARGO, CARGO + "[target.'cfg(unix)'.dependencies]\nc = '2'", False),
        ("cargo test", "Cargo.toml", CARGO, CARGO + "[lib]\ntest = false", True),
        ("cargo test", "Cargo.toml", CARGO, CARGO + "[profile.test]\ndebug-assertions = false", True),
        ("cargo test", "Cargo.toml", CARGO, CARGO.replace("build =", "autotests = false\nbuild ="), True),
        ("go test", "go.mod", GO_MOD, GO_MOD.replace("v1.0.0", "v1.1.0") + "require d.io/e v1.0.0\n", False),
        ("go test", "go.mod", GO_MOD, GO_MOD + "replace b.io/c => ./mine\n", True),
        ("go test", "sub/go.mod", "", "module hidden", True),
        ("pytest", "go.mod", GO_MOD, "module b", False),
    ],
)
def test_parts_of_manifests(check, path, old, new, expected):
    assert decides_the_check(path, old.encode(), new.encode(), trace(check.split(), lambda _: None)) == expected


@pytest.mark.parametrize(
    ("check", "config", "text"),
    [
        ("jest", "jest.config.js", "{setupFilesAfterEnv: [\n'<rootDir>/tools/boot.js'], roots: ['src/app.js']}"),
        ("jest", "package.json", '{"jest": {"globalSetup": "./tools/boot"}, "main": "src/app.js"}'),
        ("jest -c ci.json", "ci.json", '{"setupFiles": ["./tools/boot.js"]}'),
        ("vitest", "vite.config.ts", "{test: {setupFiles: resolve(dir, 'tools/boot.js'), include: 'src/app.js'}}"),
        ("mocha", ".mocharc.yml", "require:\n  - tools/boot.js\nspec: src/app.js"),
        ("cargo test", "Cargo.toml", '[package]\nbuild = "tools/boot.js"'),
    ],
)
def test_files_that_a_configuration_names(check, config, text):
    files = {config: text.encode(), "tools/boot.js": b"", "src/app.js": b""}
    found = trace(check.split(), files.get, lambda: list(files))
    assert decides_the_check("tools/boot.js", b"", b"changed", found)
    assert not decides_the_check("src/app.js", b"", b"changed", found)
