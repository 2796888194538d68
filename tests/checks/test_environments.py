"""Which environment a check gets, and what of the host comes along. No sandbox starts here, except at the end."""

import base64
import hashlib
import json
import os
import sys
from pathlib import Path

import pytest
from support.shop import refused

from sol_kernel.checks.environment import prepare, variables_for
from sol_kernel.checks.locate import conda, shims
from sol_kernel.domain.config import Check, Confinement

PYTHON = os.path.realpath(sys.executable)
ANY_PYTHON = Check(argv=("python3", "-m", "unittest"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "user"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    for name in list(os.environ):
        if name.startswith(("XDG_", "CONDA", "MAMBA", "VIRTUAL_ENV", "PYENV", "JPY_", "POETRY", "ASDF", "LC_")):
            monkeypatch.delenv(name)
    return folder


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        if text.startswith("#!"):
            (root / name).chmod(0o755)


def environment_at(folder, mark="pyvenv.cfg"):
    write(folder, {mark: "", "lib/python3.11/site-packages/mark.py": ""})
    (folder / "bin").mkdir()
    for name in ("python", "python3"):
        (folder / "bin" / name).symlink_to(PYTHON)
    return folder


def snapshot_of(shop):
    return shop.sol.services.scanner.snapshot(10)


def prepared(shop, *checks, **settings):
    return prepare(shop.sol.services.workshop.workbench, snapshot_of(shop), checks, Confinement(**settings))


def first_on_path(variables):
    return Path(variables["PATH"].split(":")[0]).parent


def is_shown(environment, path):
    return any(path.is_relative_to(shown) for shown in (*environment.read_only, *environment.linked.values()))


def test_each_check_gets_its_nearest_environment_and_none_is_in_the_tree(shop):
    shop.write({"services/api/requirements.txt": ""})
    environment_at(shop.root / ".venv")
    inner = environment_at(shop.root / "services/api/not-ignored")
    write(inner, {"lib/python3.11/site-packages/other/setup.py": ""})
    in_api = Check(argv=("not-ignored/bin/python", "-m", "unittest"), cwd="services/api")
    environment = prepared(shop, ANY_PYTHON, in_api)
    assert set(environment.snapshots) == {".venv", "services/api/not-ignored"}
    assert variables_for(environment, ANY_PYTHON) == {}
    assert first_on_path(environment.variables) == shop.root / ".venv"
    assert first_on_path(variables_for(environment, in_api)) == inner
    paths = shop.sol.services.workshop.workbench.store.paths(snapshot_of(shop).tree)
    assert [path for path in paths if "not-ignored" in path] == []


@pytest.mark.slow
def test_only_the_tox_environments_that_are_asked_for_are_copied(shop):
    shop.write({"tox.ini": "[tox]\nenvlist = py3{11,12}\n", "tox": "#!/bin/sh\n"})
    shop.sh("chmod +x tox")
    for name in ("py311", "docs"):
        environment_at(shop.root / ".tox" / name)
    assert set(prepared(shop, Check(argv=("./tox", "-e", "py311"))).snapshots) == {".tox/py311"}
    assert set(prepared(shop, Check(argv=("./tox",), env={"TOXENV": "docs"})).snapshots) == {".tox/docs"}
    with refused("check-cannot-start", "Run `tox -e py312 --notest` once"):
        prepared(shop, Check(argv=("./tox",)))
    (shop.root / ".tox/py312").mkdir()  # as tox leaves it where that Python is missing
    assert prepared(shop, Check(argv=("./tox",))).variables["SOL_TOX_SKIPPED"].split() == ["py312"]


def test_an_activated_environment_counts_unless_a_kernel_only_inherited_it(shop, home, monkeypatch):
    active = environment_at(home / "envs/shop")
    monkeypatch.setenv("VIRTUAL_ENV", str(active))
    environment = prepared(shop, ANY_PYTHON)
    assert first_on_path(environment.variables) == active
    assert str(active / "lib/python3.11/site-packages") in environment.outside
    monkeypatch.setenv("JPY_PARENT_PID", "1")
    assert first_on_path(prepared(shop, ANY_PYTHON).variables) != active


def test_poetrys_environment_serves_without_poetry(shop, home):
    mark = base64.urlsafe_b64encode(hashlib.sha256(bytes(shop.root)).digest()).decode()[:8]
    store = shop.outside / "envs"
    shop.write({"poetry.toml": f'\ufeff[virtualenvs]\r\npath = "{store}"\r\n'})
    chosen = environment_at(store / f"shop-{mark}-py3.11")
    environment_at(store / f"shop-{mark}-py3.12")
    another = environment_at(store / "shop-12345678-py3.11")
    write(store, {"envs.toml": f'["shop-{mark}"]\nminor = "3.11"\n'})
    environment = prepared(shop, ANY_PYTHON)
    assert first_on_path(environment.variables) == chosen
    assert not is_shown(environment, another)


@pytest.mark.slow
def test_a_conda_environment_comes_with_its_variables_and_without_its_logins(shop, home):
    prefix = environment_at(home / "miniforge3/envs/shop", mark="conda-meta/history")
    private = {
        ".condarc": "",
        "pip.conf": "",
        "conda-meta/own-1.json": '{"url": "https://conda.example.invalid/t/ab-0123456789/own.conda"}',
        "etc/conda/activate.d/mine.sh": "export DB_PASSWORD=Zq81madeUp77\nexport LD_LIBRARY_PATH=$CONDA_PREFIX/lib\n",
    }
    write(prefix, {**private, "conda-meta/state": '{"env_vars": {"REGION": "north"}}'})
    shop.write({"environment.yml": "name: 'shop'  # ours\r\n"})
    environment = prepared(shop, ANY_PYTHON)
    assert environment.variables["CONDA_PREFIX"] == str(prefix)
    assert environment.variables["REGION"] == "north"
    assert "DB_PASSWORD" not in environment.variables
    assert "LD_LIBRARY_PATH" not in environment.variables
    assert variables_for(environment, ANY_PYTHON) == {"LD_LIBRARY_PATH": f"{prefix}/lib"}
    assert is_shown(environment, prefix / "conda-meta/history")
    assert [name for name in private if is_shown(environment, prefix / name)] == []


def test_activation_scripts_are_read_for_what_they_plainly_set(tmp_path):
    script = """
export _CONDA_SET_DATA=$DATA
if [ -d $CONDA_PREFIX/share ]; then
  export DATA="${CONDA_PREFIX}/share"
else
  export DATA=$CONDA_PREFIX/Library/share
fi
export COMPUTED=$(uname)
export PATH=$CONDA_PREFIX/more:$PATH
"""
    write(tmp_path, {"etc/conda/activate.d/a.sh": script, "share/file": ""})
    expected = {"DATA": f"{tmp_path}/share", "CONDA_PREFIX": str(tmp_path), "CONDA_DEFAULT_ENV": tmp_path.name}
    assert conda.activation(tmp_path) == expected


def test_a_clone_cannot_name_a_folder_that_is_no_environment(shop, home):
    write(home, {"private/bin/python": "#!/bin/sh\n", "private/notes": ""})
    private = home / "private"
    shop.write(
        {
            ".pdm-python": f"{private}/bin/python",
            "hatch.toml": f'[envs.default]\npath = "{private}"\n',
            "environment.yml": "name: ../../private\n",
            ".python-version": "../../private\n",
        }
    )
    shop.sh(f"mkdir -p node_modules/.bin; ln -s {private}/bin/python node_modules/.bin/tool; ln -s {private} venv")
    checks = [ANY_PYTHON, Check(argv=("tool",)), Check(argv=("sh", "-c", f"{private}/bin/python"))]
    assert not is_shown(prepared(shop, *checks), private / "bin/python")
    with refused("check-cannot-start", f'[projects."{shop.root}".sandbox]'):
        prepared(shop, Check(argv=("python",), env={"PATH": f"{private}/bin"}))


def test_tools_that_a_script_names_come_along_unless_they_hold_a_secret(shop, home, monkeypatch):
    secret = "#!/bin/sh\ncurl https://me:Zq81madeUp77x@example.invalid\n"
    write(home, {"bin/generate": "#!/bin/sh\n", "bin/unnamed": "#!/bin/sh\n", "bin/deploy": secret})
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    shop.write({"check.sh": "generate && echo deploy\n"})
    environment = prepared(shop, Check(argv=("sh", "check.sh")))
    assert [path.name for path in sorted((home / "bin").iterdir()) if is_shown(environment, path)] == ["generate"]


@pytest.mark.parametrize(
    ("entry", "settings", "installed"),
    [
        (".pyenv/shims", {"shop/.python-version": "3.12\r\n"}, ".pyenv/versions/3.12.10"),
        (".pyenv/shims", {".pyenv/version": "3.12.9"}, ".pyenv/versions/3.12.9"),
        (".asdf/shims", {".tool-versions": "nodejs 20.1.0 # old\n"}, ".asdf/installs/nodejs/20.1.0"),
        ("mise/shims", {"shop/mise.toml": '[tools]\nnode = "20"\n'}, "mise/installs/node/20.1.0"),
        (".volta/bin", {"shop/package.json": '{"volta": {"node": "20.1.0"}}'}, ".volta/tools/image/node/20.1.0"),
    ],
)
def test_the_programs_behind_shims_go_before_them(home, entry, settings, installed):
    write(home, {**settings, f"{installed}/bin/tool": "", f"{Path(installed).parent}/3.12.2/bin/tool": ""})
    assert shims.resolved([str(home / entry)], home / "shop") == [f"{home}/{installed}/bin", str(home / entry)]


def install_copy(shop, files):
    site = environment_at(shop.root / ".venv") / "lib/python3.11/site-packages"
    write(site, dict.fromkeys(files, ""))
    write(site, {"Shop-1.dist-info/RECORD": "".join(f"{name},,\n" for name in files)})
    return site


@pytest.mark.slow
def test_the_tree_goes_before_a_copy_whatever_its_layout_and_the_checks_own_path(shop):
    shop.sh("mkdir code; mv src code/python")
    install_copy(shop, ["shop/__init__.py", "shop/price.py"])
    check = Check(argv=ANY_PYTHON.argv, env={"PYTHONPATH": "tests"})
    environment = prepared(shop, check)
    assert environment.bypasses_copy
    assert variables_for(environment, check) == {"PYTHONPATH": f"tests:{shop.root}/code/python"}


def test_a_copy_that_the_tree_cannot_stand_in_for_is_refused(shop):
    install_copy(shop, ["shop/__init__.py", "shop/fast.cpython-311-x86_64-linux-gnu.so"])
    with refused("check-cannot-start", "shop/fast", "pip install -e"):
        prepared(shop, ANY_PYTHON)


def test_a_vendored_wheel_is_no_copy(shop):
    site = install_copy(shop, ["vendored/__init__.py"])
    (site / "Shop-1.dist-info").rename(site / "vendored-1.dist-info")
    origin = {"url": f"{shop.root.as_uri()}/wheels/vendored.whl", "archive_info": {}}
    write(site, {"vendored-1.dist-info/direct_url.json": json.dumps(origin)})
    assert not prepared(shop, ANY_PYTHON).bypasses_copy


def test_a_relative_path_that_this_project_lacks_is_passed_over(shop):
    assert prepared(shop, read_only=("data",)).data == {}
    with refused("config-invalid", "missing"):
        prepared(shop, read_only=("~/data",))


@pytest.mark.slow
async def test_the_zone_and_the_locale_pass_in_and_an_environments_logins_do_not(shop, monkeypatch):
    monkeypatch.setenv("TZ", "ABC-3")
    monkeypatch.setenv("LC_TIME", "C")
    write(environment_at(shop.root / ".venv"), {"pip.conf": ""})
    shop.check(["sh", "-c", "date +%Z; echo $LC_TIME; ls .venv/"])
    _, packet = await shop.run()
    assert packet.output.split() == ["ABC", "C", "bin", "lib", "pyvenv.cfg"]
