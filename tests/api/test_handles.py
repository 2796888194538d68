"""The public objects: their arguments, their lifetimes and their processes."""

import asyncio
import contextlib
import json
import pickle
import subprocess
import sys

import psutil
import pytest
from support.shop import PRICE, refused, until

import sol_kernel


def test_attach_is_resident_and_finds_the_root(shop):
    assert sol_kernel.attach(shop.root / "src/shop") is shop.sol
    assert pickle.loads(pickle.dumps(shop.sol)) is shop.sol


@pytest.mark.slow
def test_work_goes_on_without_the_callers_loop(quick):
    episode = asyncio.run(quick.start())
    assert until(lambda: episode.packet).blockers == []


def test_the_core_imports_no_ipython_and_nothing_heavy(quick):
    code = (
        "import asyncio, sys, sol_kernel; assert 'msgspec' not in sys.modules\n"
        "async def main(): print((await (await sol_kernel.attach().delegate('x', owns='src')).wait()).blockers)\n"
        "asyncio.run(main()); print({'IPython', 'pydantic', 'pydantic_ai', 'acp', 'pygments'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=quick.root, text=True) == "[]\nset()\n"


async def test_handles_and_packets_survive_pickling(quick):
    episode, packet = await quick.run()
    again, packet_again = pickle.loads(pickle.dumps((episode, packet)))
    assert again == episode
    assert packet_again.facts == json.loads(json.dumps(packet.facts))
    await again.close("ship")
    assert episode.outcome == "ship"


async def test_a_ship_names_modules_that_this_kernel_holds(quick, monkeypatch):
    monkeypatch.syspath_prepend(quick.root / "src/shop")
    monkeypatch.delitem(sys.modules, "price", raising=False)
    __import__("price")
    episode, _ = await quick.run()
    decided = await episode.close("ship")
    del sys.modules["price"]
    assert decided.stale_modules == ("price",)
    assert "importlib.reload(sys.modules['price'])" in repr(decided)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"task": " \n"}, "bad-input", "empty"),
        ({"task": "x" * 200_001}, "too-large", "200,000"),
        ({"owns": []}, "bad-input", "owns nothing"),
        ({"owns": ["../outside/file"]}, "bad-input", "outside"),
        ({"owns": ["/etc/passwd"]}, "bad-input", "outside"),
        ({"owns": [".git/config"]}, "bad-input", "outside"),
        ({"owns": ["SRC/shop/Price.py"]}, "bad-input", PRICE),
        ({"check": "unti"}, "bad-input", "Did you mean 'unit'"),
        ({"model": "local/scirpt"}, "bad-input", "Did you mean 'local/script'"),
        ({"must_pas": ["x"]}, "bad-input", "Did you mean 'must_pass'"),
        ({"timeout": -1}, "bad-input", "above zero"),
        ({"budget": 1}, "unenforceable", "no known price"),
        ({"holdout": ["tests/test_prices.py"]}, "bad-input", "tests/test_price.py"),
        ({"start_from": "ep-0"}, "unknown-episode", "ep-0"),
        ({"required_tool": "migrate"}, "no-owner", "migrate"),
    ],
)
async def test_bad_input_is_refused_before_anything_is_spent(quick, options, code, words):
    with refused(code, words):
        await quick.start(**options)
    with refused(code, words):
        await quick.sol.plan(**options)
    assert quick.sol.episodes() == []


async def test_unknown_outcomes_and_episodes_point_to_the_nearest(quick):
    episode, _ = await quick.run()
    with refused("bad-input", "Did you mean 'ship'"):
        await episode.close("shipp")
    with refused("unknown-episode", episode.id):
        quick.sol.episode(episode.id[:-1] + "x")
    assert quick.sol.episode(episode) == quick.sol.episode(f" {episode.id.upper()}") == episode


async def test_paths_may_be_given_from_the_notebooks_subfolder(quick, monkeypatch):
    monkeypatch.chdir(quick.root / "tests")
    episode = await quick.start(owns=["../src/shop/price.py", "test_tax.py", quick.root / "README.md", "./src/ "])
    assert episode.record.spec.owns == (PRICE, "tests/test_tax.py", "README.md", "src")


FORKING = """
import asyncio, multiprocessing, sol_kernel
sol = sol_kernel.attach()
async def work():
    return await (await sol.delegate("x", owns="src")).wait()
def in_child(episode):
    return asyncio.run(work()).blockers, asyncio.run(episode.wait()).blockers
asyncio.run(work())
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(in_child, sol.episodes() * 2).get(60))
print(asyncio.run(work()).blockers, len(sol.episodes()), sol.services.ledger.verify())
"""


@pytest.mark.slow
def test_a_forked_child_can_delegate_and_wait(quick):
    said = subprocess.check_output([sys.executable, "-c", FORKING], cwd=quick.root, text=True)
    assert said == "[([], []), ([], [])]\n[] 4 []\n"


def held_open(folder):
    """This process's files and child processes that belong to a folder."""
    process = psutil.Process()
    places = [file.path for file in process.open_files()]
    for child in process.children():
        with contextlib.suppress(psutil.Error):
            places.append(child.cwd())
    return [place for place in places if place.startswith(str(folder))]


async def test_close_lets_go_of_processes_and_files(quick):
    sol = quick.sol
    running = await quick.start("sleep 600")
    with refused("busy", running.id):
        sol.close()
    await running.cancel()
    episode, _ = await quick.run("fix")
    assert held_open(quick.home)
    sol.close()
    assert held_open(quick.home) == []
    await episode.close("ship")
    assert quick.fixed


def test_many_checkouts_hold_no_more_than_a_few(quick):
    counts = []
    for number in range(10):
        checkout = quick.outside / str(number)
        checkout.mkdir()
        (checkout / "sol.toml").write_text("")
        asyncio.run(sol_kernel.attach(checkout).preflight("none"))
        counts.append(len(held_open(quick.home)))
    assert counts[-1] <= counts[5] + 1
