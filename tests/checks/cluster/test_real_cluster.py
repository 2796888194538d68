"""Checks on a real scheduler and stock workers."""

import json
import os
import re
import shutil
import subprocess
import sys

import psutil
import pytest
from support.shop import PRICE, TASK, refused, until

import sol_kernel
from sol_kernel.base import runtime
from sol_kernel.checks.cluster import connections, peer
from sol_kernel.cli import doctor
from sol_kernel.domain.events import Checked

distributed = pytest.importorskip("distributed", reason="needs distributed")
from support.cluster import Cluster, Relay  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bwrap")]

MARK = "held-at-the-gate"
SECRET = "correct-horse-battery-9f3a1c77"


@pytest.fixture(autouse=True)
def disconnected():
    yield
    connections.disconnect(busy_too=True)
    connections._pools.clear()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One node, which sees the kernel's files."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start_nodes("ada", threads=2)
        yield cluster


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """One node, which sees none of the tests' files."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start_nodes("bea", threads=2, hiding=[tmp_path_factory.getbasetemp()])
        yield cluster


def hold_fixed_work(shop):
    """Makes the check wait at a gate if the tree has the fix."""
    gate = shop.gate()
    script = f"if grep -q 'price . qty' {PRICE}; then {gate.wait}; fi; {shop.python} -m pytest -q # {MARK}"
    shop.check(["sh", "-c", script])
    return gate


def at_the_gate(cluster, name):
    return cluster.running(name, "sleep 0.02", alone=True)


def nodes_in(shop, kind):
    return [json.loads(data)["node"] for _, _, data in shop.events(kind)]


def codes(packet):
    return [str(blocker.code) for blocker in packet.blockers]


async def test_a_batch_ships_through_private_nodes_over_tls_though_one_is_killed(shop, tmp_path, tmp_path_factory):
    gate = hold_fixed_work(shop)
    shop.worker(f"if grep -q 'price . qty' {PRICE}; then echo 'RATE = 20' >> src/shop/tax.py; else fix; fi")
    with Cluster(tmp_path / "cluster", tls=True) as cluster:
        hidden = [tmp_path_factory.getbasetemp()]
        cluster.start_nodes("ada", "bob", hiding=hidden, showing=[gate.file.parent])
        shop.configure(cluster=cluster.settings())
        tasks = [{"task": TASK, "owns": [PRICE]}, {"task": "Name the rate.", "owns": ["src/shop/tax.py"], "after": [0]}]
        batch = await shop.sol.batch(tasks)
        victim = until(lambda: next((name for name in ("ada", "bob") if at_the_gate(cluster, name)), None))
        assert re.search(rf"running on [\w, ]*{victim}", batch.render())
        cluster.kill(victim)
        survivor = "bob" if victim == "ada" else "ada"
        gate.open()
        await batch.wait(180)
        await batch.ship()

        assert shop.fixed
        assert "RATE" in shop.read("src/shop/tax.py")
        assert survivor in batch.render()
        assert survivor in nodes_in(shop, "reassigned")
        assert set(nodes_in(shop, "checked")) <= {"ada", "bob"}
        keys = [(episode, key) for episode, key, _ in shop.events("checked")]
        assert len(keys) == len(set(keys))
        assert list(cluster.cache_of(survivor).glob("parcels/*/files/venv/pyvenv.cfg"))
        with pytest.raises(ValueError, match="No clients found"):
            distributed.default_client()


async def test_a_second_task_sends_next_to_nothing_and_a_damaged_cache_is_sent_again(shop, private):
    site = shop.own_venv()
    shop.configure(sandbox={"read_only": []})
    with Relay(private.port) as relay:
        shop.configure(cluster=private.settings(through=relay))
        _, packet = await shop.run("fix")
        assert packet.grade == "confirmed"
        first = relay.sent
        _, packet = await shop.run("fix; echo '# two' >> src/shop/price.py", "Again.")
        assert packet.grade == "confirmed"
        assert relay.sent - first < first / 100

        cache = private.cache_of("bea")
        (runner,) = cache.glob(f"parcels/*/files/{site.relative_to(shop.root)}/pytest/__main__.py")
        runner.write_text("")  # every run would now end with status 0
        for pack in cache.glob("trees/*/store/objects/pack/*.pack"):
            pack.chmod(0o644)
            pack.write_bytes(pack.read_bytes()[:-40] + bytes(40))
        _, packet = await shop.run("swap 'sum(price for' 'sum(qty for' src/shop/price.py", "Once more.")
        assert "tests-still-failing" in codes(packet)
        assert relay.sent - first < first / 10  # the sound files stay


async def test_the_cache_of_a_node_is_bounded(quick, private):
    def parcels():
        return list(private.cache_of("bea").glob("parcels/*/files/data"))

    data = quick.outside / "data"
    data.mkdir()
    quick.configure(sandbox={"read_only": [str(data)]}, cluster=private.settings(cache_gb=0.003))
    for number in range(2):
        (data / "rows").write_bytes(bytes([number]) * (2 << 20))
        _, packet = await quick.run("fix", f"Task {number}.")
        assert codes(packet) == []
    assert [(parcel / "rows").read_bytes()[0] for parcel in parcels()] == [1]


async def test_a_node_without_mounts_serves_only_what_it_has_itself(shop, shared, private):
    shop.configure(sandbox={"backend": "landlock"})
    try:
        await shop.sol.preflight()
    except sol_kernel.Refusal as refusal:
        pytest.skip(f"no-landlock-sandbox: {refusal.problem}")
    shop.configure(cluster=private.settings())
    with refused("cluster-unavailable", "bea", shop.venv, "only bubblewrap"):
        await shop.sol.preflight()
    shop.configure(cluster=shared.settings())
    _, packet = await shop.run("fix")
    assert packet.grade == "confirmed"
    assert set(nodes_in(shop, "checked")) == {"ada"}


async def test_the_kernel_masks_what_a_node_sends_back(shop, shared, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", SECRET)
    start, end = SECRET[:9], SECRET[9:]
    test = (
        f"import pytest\n\n@pytest.mark.parametrize('k', ['{start}' + '{end}'])\ndef test_key(k):\n    assert not k\n"
    )
    shop.write({"tests/test_key.py": test})
    shop.configure(cluster=shared.settings())
    await shop.run("fix")
    results = [shop.sol.services.ledger.latest(Checked, key).result for _, key, _ in shop.events("checked")]
    assert any("test_key" in test for result in results for test in result.tests or ())
    assert SECRET not in str(results)


async def test_shards_run_on_the_node_and_a_failure_shows_before_they_end(shop, shared):
    gate = shop.gate()
    waiting = f"import os\n\ndef test_waits():\n    os.system({gate.wait!r})\n"
    shop.check([shop.python, "-m", "pytest", "-q"], shards=2)
    shop.configure(cluster=shared.settings())
    shop.write({"tests/test_tax.py": shop.read("tests/test_tax.py") + waiting})
    gate.open()
    await shop.run("fix")  # puts the base on record
    gate.file.unlink()
    episode = await shop.start("fix; swap 20 10 src/shop/tax.py", "Halve the tax.", owns=["src"])
    assert until(lambda: episode.progress().first_failure) == "tests/test_tax.py::test_vat"
    gate.open()
    assert "tests-broken" in codes(await episode.wait(120))
    assert "sharded" in (await episode.wait()).facts["degradations"]
    assert set(nodes_in(shop, "checked")) == {"ada"}


async def test_cancel_ends_the_processes_on_the_node(shop, shared):
    hold_fixed_work(shop)
    shop.configure(cluster=shared.settings())
    episode = await shop.start("fix")
    until(lambda: at_the_gate(shared, "ada"))
    await episode.cancel()
    assert shared.running("ada", MARK) == []


async def test_a_kernel_that_dies_leaves_no_process_on_the_node(shop, shared):
    hold_fixed_work(shop)
    shop.configure(cluster=shared.settings())
    script = f"import asyncio, sol_kernel\nasyncio.run(sol_kernel.attach().delegate({TASK!r}, owns='src'))\ninput()"
    with subprocess.Popen([sys.executable, "-c", script], cwd=shop.root, stdin=subprocess.PIPE) as kernel:
        try:
            until(lambda: at_the_gate(shared, "ada"))
        finally:
            kernel.kill()
    assert until(lambda: not shared.running("ada", MARK))


async def test_a_cut_link_blocks_and_amend_judges_again(shop, shared, monkeypatch):
    monkeypatch.setattr(peer, "_ANSWER_SECONDS", 4)
    gate = hold_fixed_work(shop)
    with Relay(shared.port) as relay:
        shop.configure(cluster=shared.settings(through=relay, wait=1))
        episode = await shop.start("fix")
        until(lambda: at_the_gate(shared, "ada"))
        relay.is_cut = True
        gate.open()
        assert codes(await episode.wait(120)) == ["cluster-unavailable"]
        relay.is_cut = False
        shop.configure(cluster=shared.settings(through=relay))
        await episode.amend()
        assert (await episode.wait(120)).grade == "confirmed"


async def test_a_check_outlasts_a_restart_of_the_scheduler(shop, tmp_path):
    gate = hold_fixed_work(shop)
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.start_nodes("ada")
        shop.configure(cluster=cluster.settings(wait=120))
        episode = await shop.start("fix")
        until(lambda: at_the_gate(cluster, "ada"))
        cluster.kill("scheduler")
        cluster.kill("ada")  # Dask's workers end with their scheduler
        cluster.start_scheduler()
        cluster.start_nodes("bob")
        gate.open()
        assert (await episode.wait(120)).grade == "confirmed"
        assert nodes_in(shop, "checked")[-1] == "bob"


async def test_unfit_nodes_get_no_job_and_doctor_says_why(quick, shared, tmp_path, monkeypatch, capsys):
    programs = tmp_path / "bin"
    programs.mkdir()
    older = tmp_path / "older/sol_kernel"
    older.mkdir(parents=True)
    (older / "__init__.py").touch()
    shared.start_nodes("bare", env={"PATH": str(programs)})
    shared.start_nodes("old", env={"PYTHONPATH": str(older.parent)})
    try:
        quick.configure(cluster=shared.settings(), sandbox={"backend": "bubblewrap"})
        _, packet = await quick.run("fix")
        assert "node-unfit" in packet.facts["degradations"]
        assert set(nodes_in(quick, "checked")) == {"ada"}
        monkeypatch.chdir(quick.root)
        assert not runtime.block(doctor.examine(outside=False))
    finally:
        shared.kill("bare")
        shared.kill("old")
    printed = capsys.readouterr().out
    assert "node bare: gets no job: it has no sandbox" in printed
    assert "node old: gets no job: this version of sol-kernel is not installed" in printed
    assert "node ada: check unit ran in" in printed


async def test_sandboxed_code_cannot_reach_the_cluster(shop, shared, backend):
    ports = [shared.port, shared.dashboard_port]
    script = f"import socket, sys; sys.exit(any(socket.socket().connect_ex(('127.0.0.1', p)) == 0 for p in {ports}))"
    shop.check([shop.python, "-c", script])
    shop.configure(cluster=shared.settings())
    _, packet = await shop.run(f'{shop.python} -c "{script}" && fix')
    assert codes(packet) == []
    shop.configure(sandbox={"ports": [shared.dashboard_port]})
    with refused("config-invalid", shared.dashboard_port):
        await shop.sol.preflight()


async def test_checks_that_are_given_a_variable_stay_here_and_say_so(quick, shared, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    quick.configure(cluster=shared.settings(), sandbox={"env": ["SHOP_TOKEN"]})
    _, packet = await quick.run("fix")
    assert "checks-stay-here" in packet.facts["degradations"]
    assert set(nodes_in(quick, "checked")) == {None}


async def test_close_ends_the_connection(quick, shared):
    def open_connections():
        return [one for one in psutil.Process(os.getpid()).net_connections() if one.raddr[1:] == (shared.port,)]

    quick.configure(cluster=shared.settings())
    await quick.sol.preflight()
    assert open_connections()
    quick.sol.close()
    assert open_connections() == []
    assert "node ada: fit" in repr(await quick.sol.preflight())


@pytest.mark.skipif(not os.path.exists("/usr/sbin/chroot"), reason="needs a program to hide")
async def test_a_node_that_lacks_a_program_is_blamed_and_not_the_work(quick, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
    quick.check(["sh", "-c", f"if grep -q 'price . qty' {PRICE}; then chroot --version; fi"])
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.start_nodes("bare", hiding=["/usr/sbin"])
        quick.configure(cluster=cluster.settings(wait=1))
        _, packet = await quick.run("fix")
    assert codes(packet) == ["cluster-unavailable"]
    assert "chroot, which it lacks" in packet.render()


async def test_automatic_shards_follow_the_nodes(shop, shared, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    shop.check([shop.python, "-m", "pytest", "-q"], shards="auto")
    shop.configure(cluster=shared.settings())
    _, packet = await shop.run()
    assert packet.grade == "confirmed"
    assert "2 shards" in packet.facts["degradations"]["sharded"]


async def test_preflight_does_not_wait_for_a_frozen_node_once_another_is_fit(quick, tmp_path, monkeypatch):
    monkeypatch.setattr("sol_kernel.checks.cluster.pool._STRAGGLER_SECONDS", 0.1)
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.start_nodes("ada", "bob")
        psutil.Process(cluster.processes["bob"].pid).suspend()
        quick.configure(cluster=cluster.settings())
        report = await quick.sol.preflight()
        assert report.cluster.unfit == {"bob": "it has not answered within 0.1 s of another node"}
