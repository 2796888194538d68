"""Where `init` writes, what it proposes, and what it and `doctor --outside` find."""

import socket
import tomllib

import pytest

from sol_kernel.cli import main, survey
from sol_kernel.cli.init import project_file
from sol_kernel.domain.config_files import parse_project

PYTHON = {"pyproject.toml": "[tool.pytest.ini_options]\n", "tests/test_a.py": "def test_a(): pass\n"}
NODE = {"package.json": '{"scripts": {"test": "node --test"}}'}


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def lay_out(root, files):
    for name, text in {".git/HEAD": "", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    ("files", "start", "root", "folders"),
    [
        (PYTHON, "tests", ".", {"unit": "."}),
        (under("api", PYTHON) | under("web", NODE), ".", ".", {"api": "api", "web": "web"}),
        (under("api", PYTHON) | under("web", NODE), "api/tests", "api", {"unit": "."}),
        (PYTHON | under("my app", NODE) | under("tool", PYTHON), ".", ".", {"python": ".", "my-app": "my app"}),
        (PYTHON | under("examples/one", NODE), ".", ".", {"unit": "."}),
        ({"pnpm-workspace.yaml": ""} | under("packages/a", NODE), "packages/a", ".", {"unit": "packages/a"}),
        ({"sol.toml": "checks.web = {argv=['true'], cwd='web'}"} | under("api", PYTHON), "api", "api", {"unit": "."}),
        ({".venv/pyvenv.cfg": ""} | under("api", PYTHON), "api", ".", {"unit": "api"}),
        (under("api", PYTHON | {"requirements.txt": "-e ../core\n"}), "api", ".", {"unit": "api"}),
    ],
)
def test_where_it_writes(tmp_path, files, start, root, folders):
    lay_out(tmp_path, files)
    found = survey.root_for(tmp_path / start)
    assert found == tmp_path / root
    project = parse_project(project_file(found, survey.project_at(tmp_path / start, found)).encode(), "sol.toml")
    assert {name: check.cwd for name, check in project.checks.items()} == folders
    assert project.default == (tuple(folders) if len(folders) > 1 else ())


@pytest.fixture
def run(shop, monkeypatch, capsys):
    def call(*words, status=0, folder="."):
        monkeypatch.chdir(shop.root / folder)
        assert main(words) == status
        return "".join(capsys.readouterr())

    return call


@pytest.mark.slow
def test_it_runs_what_it_wrote(shop, run):
    shop.own_venv()
    shop.sh("rm sol.toml; mkdir api; mv .venv src tests pyproject.toml api")
    (shop.home / "config.toml").unlink()
    said = run("init", folder="api")
    assert "check unit: 2 pass, 0 skipped, 1 fail" in said
    assert tomllib.loads(shop.read("api/sol.toml"))["checks"]["unit"]["argv"][0] == ".venv/bin/python"
    assert "2 pass" not in run("init", "--no-run", folder="api")


@pytest.mark.slow
def test_tests_that_read_a_sibling_get_the_whole_repository(shop, run, backend):
    shop.own_venv()
    shop.sh("fix; rm sol.toml; mkdir api; mv .venv src tests pyproject.toml api")
    shop.write({"api/tests/test_data.py": "def test_data():\n    assert open('../README.md').read()\n"})
    assert "check unit: 4 pass, 0 skipped, 0 fail" in run("init", folder="api")
    assert tomllib.loads(shop.read("sol.toml"))["checks"]["unit"]["cwd"] == "api"
    assert not (shop.root / "api/sol.toml").exists()


def test_it_names_a_check_that_cannot_run(shop, run):
    shop.check(["no-such-runner"])
    assert "The checks cannot run yet." in run("init")


@pytest.mark.slow
def test_outside_lists_what_differs(shop, run, backend, monkeypatch):
    assert "The results are the same outside" in run("doctor", "--outside")
    monkeypatch.setenv("SHOP_MODE", "on")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        tests = f"""
import os, socket, pytest
def test_server(): socket.create_connection(("127.0.0.1", {port})).close()
def test_mode(): assert os.getenv("SHOP_MODE") == "on"
@pytest.mark.skipif(not os.path.exists("build"), reason="no build")
def test_build(): pass
"""
        shop.write({"tests/test_place.py": tests, "build/log.txt": ""})
        before = shop.digest("__pycache__", ".pytest_cache")
        said = run("doctor", "--outside", status=1)
    assert "3 tests with another result" in said
    assert f"test_server: passed outside, failed inside\n    likely cause: it lacks the server on port {port}" in said
    assert "test_mode: passed outside, failed inside\n    likely cause: it lacks the variable SHOP_MODE" in said
    assert "its file reads SHOP_MODE, which sandbox.env would pass in" in said
    assert 'known_failures = [\n  "tests/test_price.py::test_quantities",\n]' in said
    assert "test_build: passed outside, skipped inside" in said
    assert shop.digest("__pycache__", ".pytest_cache") == before
