"""Checks that go through the user's own tools. Each environment is built by the real tool, without the network."""

import functools
import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support.programs import need
from support.shop import QUANTITIES, refused

pytestmark = pytest.mark.slow

PYPROJECT = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.9"\n'
TOX = "[testenv]\nskip_install = true\nsetenv = PYTHONPATH = {toxinidir}/other\ncommands = python -m pytest -q\n"
NOXFILE = """
import nox

@nox.session
def tests(session):
    if session.posargs:
        return
    session.install("pytest", ".")
    session.run("python", "-m", "pytest", "-q")
"""


@pytest.fixture
def home(shop, monkeypatch):
    """A home folder of the test's own, in which the tools keep their environments and caches."""
    folder = shop.outside / "home"
    folder.mkdir()
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")))
    monkeypatch.setenv("HOME", str(folder))
    for name in list(os.environ):
        if name.startswith(("XDG_", "CONDA", "CARGO_", "GO", "VIRTUAL_ENV", "MAMBA")):
            monkeypatch.delenv(name)
    shop.configure(sandbox={"read_only": []})
    return folder


def furnish(shop, environment):
    """Gives the environment pytest, and a module that the shop needs and no other environment has."""
    site = next(environment.glob("lib/python3*/site-packages"))
    shutil.copytree(next(shop.venv.glob("lib/*/site-packages")), site, dirs_exist_ok=True)
    (site / "only_here.py").touch()
    shop.write({"src/shop/__init__.py": "import only_here\n"})
    return site


def install_a_right_copy(shop, site):
    """The copy passes every test, so a run that imports it tells nothing of the work."""
    shutil.copytree(shop.root / "src/shop", site / "shop")
    (site / "shop/price.py").write_text(shop.read().replace("sum(price", "sum(qty * price"))
    shutil.copy(shop.root / "src/loose.py", site)
    (site / "shop-1.dist-info").mkdir()
    names = ["shop/__init__.py", "shop/price.py", "shop/tax.py", "loose.py"]
    (site / "shop-1.dist-info/RECORD").write_text("".join(f"{name},,\n" for name in names))


async def assert_a_fix_is_confirmed(shop):
    _, packet = await shop.run("fix")
    assert packet.blockers == [], packet
    assert list(packet.judgement.tests.fixed) == [QUANTITIES], packet


SESSIONS = {
    "tox": (["tox", "-e", "py"], "tox -e py --notest", ".tox/py"),
    "nox": (["nox", "-s", "tests"], "nox -s tests -- empty", ".nox/tests"),
}


@pytest.fixture(params=SESSIONS)
def session(request, shop, home):
    need(request.param)
    argv, build, folder = SESSIONS[request.param]
    loose = {"src/loose.py": "", "tests/test_loose.py": "def test_loose():\n    import loose\n"}
    shop.write({"pyproject.toml": PYPROJECT, "tox.ini": TOX, "noxfile.py": NOXFILE, **loose})
    shop.sh(build)
    shop.write({"tox.ini": TOX.replace("skip_install = true", "deps = pytest")})
    install_a_right_copy(shop, furnish(shop, shop.root / folder))
    shop.check(argv)
    return request.param


@pytest.mark.sampled
async def test_a_session_tests_the_work_and_not_its_installed_copy(shop, session, backend):
    await assert_a_fix_is_confirmed(shop)
    _, packet = await shop.run("fix; rm src/loose.py", owns="src")
    assert "tests-broken" in packet.blockers, packet


async def test_a_session_tool_that_ignores_the_import_path_as_pipx_installs_it(shop, session, home, monkeypatch):
    script = Path(shutil.which(session)).resolve()
    first, _, rest = script.read_text().partition("\n")
    launcher = home / "bin" / session
    launcher.parent.mkdir()
    launcher.write_text(f"{first.removesuffix(' -E')} -E\n{rest}")
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", f"{launcher.parent}:{os.environ['PATH']}")
    await assert_a_fix_is_confirmed(shop)


MANAGERS = {
    "poetry": {"pyproject.toml": f"{PYPROJECT}[tool.poetry]\npackage-mode = false\n"},
    "pdm": {"pyproject.toml": PYPROJECT},
    "pipenv": {"pyproject.toml": PYPROJECT, "Pipfile": "[packages]\n"},
    "hatch": {"pyproject.toml": f"{PYPROJECT}[tool.hatch.envs.default]\nskip-install = true\n"},
}


@pytest.mark.sampled
@pytest.mark.parametrize("tool", MANAGERS)
async def test_a_manager_runs_in_the_environment_that_it_keeps_at_home(shop, home, tool):
    need(tool)
    shop.write({**MANAGERS[tool], "pytest.ini": "[pytest]\npythonpath = src\n"})
    shop.check([tool, "run", "python", "-m", "pytest", "-q"])
    with refused("check-cannot-start", f"Run `{tool} "):
        await shop.run()
    ask = f"{tool} run python -c 'import sys; print(sys.prefix)'"
    environment = Path(shop.sh(f"PDM_VENV_IN_PROJECT=0 PDM_CHECK_UPDATE=0 {ask}").splitlines()[-1])
    assert environment.is_relative_to(home)
    shop.sh("rm -f .pdm-python")
    furnish(shop, environment)
    await assert_a_fix_is_confirmed(shop)


@pytest.mark.parametrize("tool", ["micromamba", "conda"])
async def test_conda_run_finds_the_environment_by_its_name(shop, home, tool):
    need(tool)
    prefix = home / ".conda/envs/shop"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    (prefix / "conda-meta").mkdir()
    (prefix / "conda-meta/history").touch()
    furnish(shop, prefix)
    shop.check([tool, "run", "-n", "shop", "python", "-m", "pytest", "-q"])
    await assert_a_fix_is_confirmed(shop)


async def test_go_reads_its_module_cache(shop, home):
    need("go")
    proxy = shop.outside / "proxy/example.com/times/@v"
    proxy.mkdir(parents=True)
    (proxy / "v1.0.0.mod").write_text("module example.com/times\n")
    (proxy / "v1.0.0.info").write_text('{"Version": "v1.0.0"}')
    with zipfile.ZipFile(proxy / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.com/times@v1.0.0/go.mod", "module example.com/times\n")
        archive.writestr("example.com/times@v1.0.0/t.go", "package times\nfunc Of(a, b int) int { return a * b }\n")
    main = 'package main\nimport "example.com/times"\nfunc main() { if times.Of(2, 1) != 6 { panic(1) } }\n'
    shop.write({"go.mod": "module shop\ngo 1.19\nrequire example.com/times v1.0.0\n", "main.go": main})
    shop.sh(f"GOPROXY=file://{shop.outside}/proxy GOSUMDB=off GOFLAGS=-modcacherw go mod tidy")
    (home / "go/pkg/mod/cache/vcs").mkdir()
    shop.check(["sh", "-c", f"go run . && ! ls {home}/go/pkg/mod/cache/vcs"])
    _, packet = await shop.run("swap '2, 1' '2, 3' main.go", owns="main.go")
    assert packet.blockers == [], packet


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def registry(shop):
    """The address of a registry on loopback that has the crate `times`."""
    folder = shop.outside / "registry"
    (folder / "times-1.0.0/src").mkdir(parents=True)
    (folder / "times-1.0.0/Cargo.toml").write_text('[package]\nname = "times"\nversion = "1.0.0"\n')
    (folder / "times-1.0.0/src/lib.rs").write_text("pub fn of(a: i32, b: i32) -> i32 { a * b }\n")
    crate = Path(shutil.make_archive(folder / "times", "gztar", folder, "times-1.0.0"))
    entry = {
        "name": "times",
        "vers": "1.0.0",
        "deps": [],
        "features": {},
        "cksum": sha256(crate.read_bytes()).hexdigest(),
    }
    (folder / "ti/me").mkdir(parents=True)
    (folder / "ti/me/times").write_text(json.dumps(entry))
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=folder)) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        (folder / "config.json").write_text(json.dumps({"dl": address + "/{crate}.tar.gz"}))
        threading.Thread(target=server.serve_forever).start()
        yield address
        server.shutdown()


async def test_cargo_reads_its_crates_and_none_of_its_tokens(shop, home, registry, backend):
    need("cargo")
    (home / ".cargo").mkdir()
    mirror = f'[source.crates-io]\nreplace-with = "near"\n[source.near]\nregistry = "sparse+{registry}/"\n'
    (home / ".cargo/config.toml").write_text(f'{mirror}[registry]\ntoken = "made-up"\n')
    (home / ".cargo/credentials.toml").write_text('[registry]\ntoken = "made-up"\n')
    manifest = '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\ntimes = "1"\n'
    shop.write({"Cargo.toml": manifest, "src/lib.rs": "#[test]\nfn six() { assert_eq!(times::of(2, 1), 6) }\n"})
    shop.sh("no_proxy=127.0.0.1 cargo fetch")
    shop.check(["sh", "-c", f'cargo test --lib && ! cat {home}/.cargo/*.toml "$CARGO_HOME"/*.toml | grep made-up'])
    _, packet = await shop.run("swap '2, 1' '2, 3' src/lib.rs", owns="src/lib.rs")
    assert packet.blockers == [], packet
    assert "Compiling shop" in packet.output
    assert "Compiling times" not in packet.output  # the run of the base has
