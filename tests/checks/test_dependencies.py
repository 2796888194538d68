import asyncio
import dataclasses
import errno
import json
import os
import shutil
import subprocess

import pytest
from support.marks import slow
from support.shop import PRICE, refused, until

from sol_kernel.base import disk
from sol_kernel.sandbox.leases import Lease
from sol_kernel.sandbox.probe import find_sandbox
from sol_kernel.sandbox.protocol import SandboxSpec

FINDER = """
import importlib.util, sys
MAPPING, NAMESPACES = {{"shop": {path!r}}}, {{}}
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("style", "place"), [("path", "inside"), slow("path", "outside"), slow("finder", "inside"), ("finder", "outside")]
)
@pytest.mark.slow
async def test_an_editable_install_resolves_to_the_captured_tree(shop, backend, style, place):
    site = shop.own_venv()
    if place == "outside":
        moved = shop.outside / "venv"
        shutil.move(shop.root / ".venv", moved)
        site = moved / site.relative_to(shop.root / ".venv")
        shop.check([str(moved / "bin/python"), "-m", "pytest", "-q"])
    (site / "shop.pth").write_text(f"{shop.root}/src\n" if style == "path" else "import __editable___shop_finder\n")
    (site / "__editable___shop_finder.py").write_text(FINDER.format(path=f"{shop.root}/src/shop"))
    child = (
        "import subprocess, sys\ndef test_child():\n"
        " subprocess.run([sys.executable, '-c', 'import shop.tax'], check=True)\n"
    )
    shop.write({"pyproject.toml": "[tool.pytest.ini_options]\n", "tests/test_child.py": child})
    assert (await shop.run())[1].blockers == []
    assert (await shop.run("fix; swap 20 30 src/shop/tax.py", owns="src"))[1].blockers == ["tests-broken"]


@pytest.mark.slow
async def test_an_installed_copy_does_not_stand_in_for_the_work(shop):
    site = shop.own_venv()
    shop.sh(
        f"fix; echo '[tool.pytest.ini_options]' > pyproject.toml; cp -r src/shop {site}; mkdir {site}/shop-1.dist-info"
    )
    (site / "shop-1.dist-info/direct_url.json").write_text(json.dumps({"url": shop.root.as_uri(), "dir_info": {}}))
    _, packet = await shop.run(f"swap sum max {PRICE}")
    assert packet.blockers == ["tests-broken"]
    assert "installed-copy-bypassed" in packet.degradations


@pytest.mark.sampled
@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
@pytest.mark.parametrize("argv", [slow(["npm", "test"]), ["node", "--test", "--test-reporter", "tap"]])
async def test_a_node_project_with_workspace_links(shop, backend, argv):
    shop.sh("rm -r tests src; mkdir ../tarball")
    (shop.root.parent / "tarball/package.json").write_text('{"name": "times", "version": "1.0.0"}')
    (shop.root.parent / "tarball/index.js").write_text("module.exports = (a, b) => a * b;")
    test = "const {test, describe} = require('node:test'), assert = require('assert'), total = require('total');\n"
    shop.write(
        {
            "package.json": json.dumps({"name": "shop", "workspaces": ["lib"], "scripts": {"test": "node --test"}}),
            "lib/package.json": '{"name": "total", "version": "1.0.0"}',
            "lib/index.js": "const times = require('times');\nmodule.exports = (p, q) => p;\n",
            "test/total.test.js": (
                f"{test}describe('total', () => {{ test('multiplies', () => assert.equal(total(2, 3), 6)); }});"
            ),
            "test/more.test.js": f"{test}test('one', () => assert.equal(total(2, 1), 2));",
        }
    )
    npm = "npm --offline --no-audit --no-update-notifier --cache ../npm-cache"
    shop.sh(f"{npm} pack ../tarball --pack-destination ..; {npm} install ../times-1.0.0.tgz")
    shop.check(argv)
    _, packet = await shop.run("swap '=> p' '=> times(p, q)' lib/index.js", owns="lib")
    assert packet.blockers == [], packet
    assert [t.rpartition("::")[2] for t in packet.judgement.tests.fixed] == ["total > multiplies"], packet
    if argv[0] == "npm":
        assert "tests-broken" in (await shop.run("swap '=> p' '=> 6' lib/index.js", owns="lib"))[1].blockers
        assert "tests-lost" in (await shop.run("echo 'process.exit(0)' >> lib/index.js", owns="lib"))[1].blockers


async def test_a_snapshot_is_reused_immutable_and_follows_the_source(shop, backend):
    site = shop.own_venv()
    shop.check(["sh", "-c", f"cat {site.relative_to(shop.root)}/mark.py"])
    (site / "mark.py").write_text("first")
    first, packet = await shop.run(f"fix; echo hacked > {site.relative_to(shop.root)}/mark.py; true")
    assert packet.output == "first"
    assert (site / "mark.py").read_text() == "first"
    subprocess.run([shop.root / ".venv/bin/python", "-c", "import mark"], capture_output=True, check=False)
    assert (await shop.run("fix"))[1].facts["dependencies"] == packet.facts["dependencies"]
    ((_, _, receipt),) = shop.events("receipt")
    assert "pyproject.toml" in json.loads(receipt)["manifests"]
    (site / "mark.py").write_text("later")
    assert (await first.amend()).output == "later"


@pytest.mark.parametrize(
    ("folder", "left", "needed"),
    [
        ("node_modules", ".vite/vitest/results.json", ".cache/prisma/engine"),
        (".tox/py312", "log/1-commands.log", "lib/python3.12/site-packages/log/__init__.py"),
    ],
)
def test_what_the_users_own_runs_leave_is_no_part_of_a_snapshot(quick, folder, left, needed):
    dependencies = quick.sol.services.workbench.dependencies
    quick.write({f"{folder}/{needed}": ""})
    digest = dependencies.snapshot(quick.root / folder, quick.root, {})
    quick.write({f"{folder}/{left}": "a test's source"})
    assert dependencies.snapshot(quick.root / folder, quick.root, {}) == digest
    (copy,) = quick.home.glob("cache/dependencies/copies/*/*")
    assert [path for path in copy.rglob("*") if path.is_file()] == [copy / needed]


async def test_the_scripts_of_an_environment_in_a_subfolder_name_the_workspace(quick, backend, tmp_path):
    name = "backend/.pixi"
    script = f"{name}/envs/default/bin/show"
    quick.write({script: f"cat {quick.root}/where", "where": "checkout"})
    (tmp_path / "files").mkdir()
    (tmp_path / "files/where").write_text("workspace")
    dependencies = quick.sol.services.workbench.dependencies
    lease = dependencies.lease(dependencies.snapshot(quick.root / name, quick.root, {}), "me")
    sandbox_spec = SandboxSpec(
        owner="me", checkout=quick.root, folder=tmp_path / "files", run=tmp_path / "run", leases={name: lease}
    )
    sandbox = await find_sandbox(backend, tmp_path.parent / "probe")
    result = await sandbox.run(sandbox_spec, ["sh", script], timeout=30)
    lease.release()
    assert result.output.head == b"workspace"


async def test_no_dependencies_is_recorded_as_none(quick):
    assert (await quick.run())[1].facts["dependencies"] == "none"


@pytest.fixture
def outside_packages(shop):
    """The site-packages of an environment outside the checkout, which the shop's check uses."""
    moved = shop.outside / "venv"
    shutil.copytree(shop.venv, moved, symlinks=True)
    shop.check([str(moved / "bin/python"), "-m", "pytest", "-q"])
    return next(moved.glob("lib/*/site-packages"))


def before_the_work_is_checked(shop, action):
    """Call `action` once with the work's check, when its environment is recorded and it is about to start."""
    ledger = shop.sol.services.ledger
    write = ledger.write

    def write_and_act(episode, event, **more):
        if event.kind() == "admitted" and event.job.tree != event.job.head:
            del ledger.write
            action(event)
        return write(episode, event, **more)

    ledger.write = write_and_act


@pytest.mark.slow
async def test_drift_of_an_outside_environment_is_detected(shop, outside_packages):
    before_the_work_is_checked(shop, lambda _: (outside_packages / "pluggy/new.py").touch())
    episode, packet = await shop.run()
    assert packet.blockers == ["environment-drift"]
    assert (await episode.amend()).blockers == []


@pytest.mark.slow
async def test_an_installers_hard_links_are_no_drift(shop, outside_packages):
    module = outside_packages / "py.py"
    before = module.stat()
    watched = []

    def link_into_another_environment(admitted):
        watched.extend(admitted.setting.environment.outside)
        os.link(module, shop.outside / "another-environment")

    def the_clock_has_moved():
        probe = shop.outside / "clock"
        probe.touch()
        return probe.stat().st_ctime_ns > before.st_ctime_ns

    until(the_clock_has_moved)  # some file systems count in whole seconds
    before_the_work_is_checked(shop, link_into_another_environment)
    _, packet = await shop.run()
    after = module.stat()
    assert str(outside_packages) in watched
    assert after.st_nlink == before.st_nlink + 1
    assert after.st_ctime_ns > before.st_ctime_ns
    assert packet.blockers == []


@pytest.fixture
def copied(quick):
    quick.write({"node_modules/a/index.js": "a" * 1000})
    dependencies = quick.sol.services.workbench.dependencies
    return dependencies, dependencies.snapshot(quick.root / "node_modules", quick.root, {})


async def test_a_bad_lease_fails_before_any_spawn(quick, copied, tmp_path, monkeypatch):
    dependencies, digest = copied
    sandbox = await find_sandbox("auto", quick.home / "cache")
    (tmp_path / "files").mkdir()
    good = dependencies.lease(digest, "me")
    released = dependencies.lease(digest, "me")
    released.release()
    sandbox_spec = SandboxSpec(
        owner="me", checkout=quick.root, folder=tmp_path / "files", run=tmp_path / "run", leases={"node_modules": good}
    )
    assert (await sandbox.run(sandbox_spec, ["ls", "node_modules/"], timeout=30)).output.head == b"a\n"
    assert [name for name in dir(good) if name[0] != "_"] == ["digest", "release"]
    monkeypatch.delattr(asyncio, "create_subprocess_exec")
    for change in ({"leases": {"x": Lease(digest)}}, {"leases": {"x": released}}, {"owner": "another"}):
        with refused("bad-lease"):
            await sandbox.run(dataclasses.replace(sandbox_spec, **change), ["true"], timeout=30)
    good.release()


async def test_an_altered_snapshot_fails_closed_and_is_taken_again(quick, copied):
    dependencies, digest = copied
    next(quick.home.rglob("index.js")).write_text("b" * 1000)
    with refused("bad-lease", "altered"):
        dependencies.lease(digest, "me")
    quick.check(["grep", "-q", "aaa", "node_modules/a/index.js"])
    assert (await quick.run())[1].blockers == []


@pytest.mark.slow
async def test_gc_spares_what_is_leased_or_undecided(quick, copied):
    dependencies, digest = copied

    async def survives():
        await quick.sol.gc(keep_gb=0)
        return bool(list(quick.home.glob("cache/dependencies/copies/*")))

    lease = dependencies.lease(digest, "me")
    assert await survives()
    lease.release()
    gate = quick.gate()
    episode = await quick.start(f"{gate.wait}; fix")
    assert await survives()
    gate.open()
    await episode.wait()
    assert await survives()
    await episode.close("ship")
    assert await quick.sol.gc(keep_gb=1) == 0
    assert not await survives()
    assert quick.fixed


@pytest.mark.parametrize(
    ("problem", "failures", "tries", "raises"),
    [
        (errno.EBUSY, 3, 4, False),
        (errno.EACCES, 7, 8, False),
        (errno.EPERM, 9, 8, True),
        (errno.ENOTEMPTY, 1, 2, False),
        (errno.ENOSPC, 1, 1, True),
    ],
)
def test_publishing_retries_only_what_may_pass(monkeypatch, problem, failures, tries, raises):
    calls = []
    pauses = []

    def rename(*_):
        calls.append(1)
        if len(calls) <= failures:
            raise OSError(problem, "scripted")

    monkeypatch.setattr(disk.time, "sleep", pauses.append)
    monkeypatch.setattr(disk.os, "rename", rename)
    try:
        disk.publish(None, None)
    except OSError:
        assert raises
    else:
        assert not raises
    assert len(calls) == tries
    assert pauses == pytest.approx([0.02 * n for n in range(1, tries)])
