"""A notebook's values go to a node only if config.toml says so, and do not stay there."""

import json
import shutil

import pytest
from support.fixing import editing
from support.shop import until
from support.spending import PRIVATE, RIGHT, SKIPS_NAN, orders, spend, writing

from sol_kernel.checks.cluster import connections

pytest.importorskip("distributed", reason="needs distributed")
from support.cluster import Cluster, Relay

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bwrap")]


@pytest.fixture(autouse=True)
def disconnected(shop):
    shop.configure(sandbox={"read_only": []})
    yield
    connections.disconnect(busy_too=True)
    connections._pools.clear()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start_nodes("ada", threads=2, hiding=[tmp_path_factory.getbasetemp()])
        yield cluster


def nodes_in(shop, kind):
    return {json.loads(data).get("node") or "here" for _, _, data in shop.events(kind)}


def files_holding(cluster, name, text):
    return [
        path for path in (cluster.folder / name).rglob("*") if path.is_file() and text.encode() in path.read_bytes()
    ]


def failure_of(cell):
    namespace = {"__name__": "__main__", "rows": [{"amount": 4, "who": PRIVATE}]}
    with pytest.raises(Exception) as caught:
        exec(cell, namespace)
    return {"error": caught.value, "cell": cell, "namespace": namespace}


async def rewritten(shop, source, **options):
    shop.worker(writing(source, "cell.py"))
    episode = await shop.sol.rewrite(spend, "Tidy it.", same_on=[(orders(200, missing=1),)], **options)
    return await episode.wait(120)


async def test_by_default_the_values_stay_here(shop, cluster):
    with Relay(cluster.port) as relay:
        shop.configure(cluster=cluster.settings(through=relay))
        packet = await rewritten(shop, RIGHT)
    assert packet.grade == "confirmed"
    assert "checks-stay-here" in packet.degradations
    assert nodes_in(shop, "checked") == {"here"}
    assert relay.sent == 0


async def test_a_rewrite_is_compared_on_a_node_that_keeps_no_value(shop, cluster):
    shop.configure(cluster=cluster.settings(send_variables=True))
    packet = await rewritten(shop, RIGHT, faster=0.01)
    assert packet.grade == "confirmed"
    assert "checks-stay-here" not in packet.degradations
    packet = await rewritten(shop, SKIPS_NAN)
    assert packet.blockers == ["results-differ"]
    assert nodes_in(shop, "admitted") == nodes_in(shop, "checked") == {"ada"}
    assert not files_holding(cluster, "ada", PRIVATE)


async def test_a_fix_runs_on_a_node(shop, cluster):
    shop.configure(cluster=cluster.settings(send_variables=True))
    shop.worker(editing(shop, "amont", "amount").replace(shop.python, "python3"))
    episode = await shop.sol.fix(**failure_of('total = sum(row["amont"] for row in rows)'))
    assert (await episode.wait(120)).grade == "confirmed"
    assert nodes_in(shop, "checked") == {"ada"}
    assert not files_holding(cluster, "ada", PRIVATE)


async def test_a_fix_goes_on_when_its_node_dies(shop, tmp_path, tmp_path_factory):
    gate = shop.gate()
    waiting = f"import os, time\nwhile not os.path.exists({str(gate.file)!r}): time.sleep(0.02)\ntotal = "
    shop.worker(editing(shop, "amont", "amount", "total = ", waiting).replace(shop.python, "python3"))
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.start_nodes("ada", "bob", hiding=[tmp_path_factory.getbasetemp()], showing=[gate.file.parent])
        shop.configure(cluster=cluster.settings(send_variables=True))
        episode = await shop.sol.fix(**failure_of('total = sum(row["amont"] for row in rows)'))
        victim = until(lambda: next((name for name in ("ada", "bob") if cluster.running(name, ".cell import")), None))
        cluster.kill(victim)
        gate.open()
        assert (await episode.wait(120)).grade == "confirmed"
        assert nodes_in(shop, "checked") == nodes_in(shop, "reassigned") == {"ada", "bob"} - {victim}

        assert files_holding(cluster, victim, PRIVATE)
        cluster.kill("bob" if victim == "ada" else "ada")
        cluster.start_nodes(victim, hiding=[tmp_path_factory.getbasetemp()])
        shop.check(["true"])
        await shop.sol.preflight()
        assert not files_holding(cluster, victim, PRIVATE)


async def test_forget_reaches_the_nodes_and_names_those_that_it_missed(quick, tmp_path):
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.start_nodes("ada")
        quick.configure(cluster=cluster.settings())
        first, _ = await quick.run("fix")
        assert list(cluster.cache_of("ada").glob("trees/*/store"))
        assert "deleted their copies of the project: ada" in (await quick.sol.forget(first)).summary
        assert not list(cluster.cache_of("ada").glob("trees/*"))

        second, packet = await quick.run("fix", "Again.")
        assert not packet.blockers
        cluster.kill("ada")
        assert "up and idle: ada" in (await quick.sol.forget(second)).summary
        cluster.start_nodes("ada")
        assert "deleted their copies of the project: ada" in (await quick.sol.forget(second)).summary
        assert not list(cluster.cache_of("ada").glob("trees/*"))
