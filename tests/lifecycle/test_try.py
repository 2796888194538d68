"""Trying a candidate, in real kernels and sandboxes."""

import asyncio
import os
import shutil
import subprocess
import sys

import pandas as pd
import psutil
import pytest
from support.model_server import Say, Shell
from support.shop import FIX, HELPERS, processes_with, refused, until

from sol_kernel.lifecycle.trying import kernel, session

TOTAL = "from shop.price import total\ntotal([(2, 3)])"


@pytest.fixture(autouse=True)
def no_kernel_is_left(shop):
    yield
    shop.sol.services.tries.end_all()


def kernels(shop):
    return [process for process in processes_with("sol_session/start.py") if process in processes_with(str(shop.home))]


def views(shop):
    return list(shop.home.glob("cache/checkouts/*/runs/tmp-*"))


async def has_begun(shop):
    await asyncio.to_thread(until, lambda: list(shop.home.glob("cache/checkouts/*/runs/*/slot/files/begun")))


async def test_cells_share_a_kernel_until_the_episode_closes(quick):
    episode, _ = await quick.run()
    first = await episode.run(TOTAL)
    assert first.text == "6"
    assert f"{first.fence}\n6\n" in repr(first)
    assert "15 idle minutes" in str(first)
    failed = await episode.run("total(lines)", variables={"lines": None})
    assert failed.status == "error"
    assert "price * qty" in failed.text
    assert "\x1b" not in failed.text
    assert failed.notes == []
    await episode.close("ship")
    assert kernels(quick) == []
    assert views(quick) == []


async def test_what_cannot_be_tried_is_refused(quick):
    gate = quick.gate()
    episode = await quick.start(f"{gate.wait}; fix")
    with refused("busy"):
        await episode.run("1")
    gate.open()
    await episode.wait()
    for code, variables in ((" ", None), (None, None), ("1", ["df"]), ("1", {"a b": 1}), ("1", {"class": 1})):
        with refused("bad-input"):
            await episode.run(code, variables=variables)
    await quick.sol.forget(episode)
    with refused("forgotten"):
        await episode.run("1")


@pytest.mark.slow
async def test_a_kernel_is_confined_and_alters_nothing(shop, backend, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "kept-from-the-sandbox")
    (shop.outside / "private").write_text("private")
    site = shop.own_venv()
    episode, packet = await shop.run("fix; echo 'import os' > conftest.py")
    assert packet.blockers
    before = shop.digest()
    events = shop.sol.services.ledger.events(episode.id)
    python = await episode.run("import os, sys; print(os.path.relpath(sys.executable), 'SHOP_PASSWORD' in os.environ)")
    assert python.text == ".venv/bin/python False"
    assert (await episode.run(TOTAL)).text == "6"
    assert not (await episode.run(f"open({str(shop.outside / 'private')!r})")).ok
    await episode.run(f"!echo > src/shop/price.py; touch {site.relative_to(shop.root)}/planted.py {shop.root}/planted")
    forked = "import multiprocessing as mp\nwith mp.get_context('fork').Pool(1) as pool: pool.apply(print, [7])"
    assert (await episode.run(forked)).text == "7"
    assert [connection for process in kernels(shop) for connection in process.net_connections("inet")] == []
    assert shop.digest() == before
    assert shop.sol.services.ledger.events(episode.id) == events
    shop.sol.close()
    assert kernels(shop) == []
    again = await episode.run(f"import planted\n{TOTAL}")
    assert "No module named 'planted'" in again.text
    assert (await episode.run(TOTAL)).text == "6"


@pytest.mark.slow
async def test_an_interrupt_keeps_the_variables_and_a_death_does_not(quick, backend):
    episode, _ = await quick.run()
    running = asyncio.ensure_future(episode.run("kept = 5\nopen('begun', 'w')\nwhile True: print('x' * 1000)"))
    await has_begun(quick)
    running.cancel()
    assert (await episode.run("kept")).text == "5"
    crashed = await episode.run("import ctypes; ctypes.string_at(0)")
    assert crashed.status == "died"
    assert "Segmentation fault" in crashed.text
    assert kernels(quick) == []
    anew = await episode.run("kept")
    assert "NameError" in anew.text
    assert "status 139" in anew.notes[0]


@pytest.mark.slow
async def test_a_cell_that_ignores_interrupts_is_killed_and_a_close_cuts_one_short(quick):
    episode, _ = await quick.run()
    deaf = "import signal, time; signal.signal(2, signal.SIG_IGN); open('begun', 'w'); time.sleep(600)"
    running = asyncio.ensure_future(episode.run(deaf))
    await has_begun(quick)
    running.cancel()
    assert "did not answer the interrupt" in (await episode.run("1")).notes[0]
    running = asyncio.ensure_future(episode.run(deaf))
    await has_begun(quick)
    closing = f"import asyncio, sol_kernel; asyncio.run(sol_kernel.attach().episode({episode.id!r}).close('abandon'))"
    await asyncio.to_thread(subprocess.run, [sys.executable, "-c", closing], cwd=quick.root, check=True)
    cut = await running
    assert cut.status == "killed"
    assert "the episode was closed" in cut.notes[0]
    assert kernels(quick) == []


@pytest.mark.slow
async def test_floods_and_memory_are_bounded(quick):
    quick.configure(sandbox={"memory_mb": 400})
    episode, _ = await quick.run()
    flood = await episode.run("import os\nos.system('yes | head -c 9000000')\nfor n in range(1500): display(n)")
    assert flood.ok
    assert "1499" in flood.text
    assert len(flood.text) < 61_000
    greedy = await episode.run("import time; held = b'1' * 500_000_000; time.sleep(30)")
    assert greedy.status == "died"
    assert "memory limit of 400 MB" in greedy.notes[0]


@pytest.mark.slow
async def test_a_new_round_gets_a_new_kernel_and_the_base_keeps_its_own(quick, server, monkeypatch):
    quick.models({"local/model": server.entry()})
    add_one = f"{HELPERS}swap 'qty for' 'qty + 1 for' src/shop/price.py"
    server.steps = [Shell(FIX), Say("Done."), Shell(add_one), Say("Done.")]
    episode, _ = await quick.run()
    base, candidate = await asyncio.gather(episode.run(TOTAL, base=True), episode.run(TOTAL))
    assert base.text == "2"
    assert candidate.text == "6"
    await (await episode.correct("Add one.")).wait()
    second = await episode.run(TOTAL)
    assert second.text == "7"
    assert "round 2 has changed the work" in second.notes[0]
    assert (await episode.run("total([(4, 3)])", base=True)).text == "4"
    monkeypatch.setattr(session, "IDLE_MINUTES", 0)
    until(lambda: not kernels(quick) and not views(quick))


@pytest.mark.slow
async def test_frames_and_plots_come_back(quick):
    quick.check([sys.executable, "-c", "pass"])
    episode, _ = await quick.run()
    frame = pd.DataFrame({"name": ["<b>private-name</b>"], "n": [3]})
    shown = await episode.run("import matplotlib.pyplot as plt\nplt.plot(df.n)\ndf", variables={"df": frame})
    html = shown._repr_mimebundle_()["text/html"].partition("sol-model-text")[2]
    assert ">&lt;b&gt;private-name&lt;/b&gt;</td>" in html
    assert '<img src="data:image/png;base64,' in html
    assert len(shown.images) == 1
    assert not list(quick.home.rglob("*.pickle"))
    changed = await episode.run("df['n'] = 0; size(pd.concat([df, df]))", variables={"pd": pd, "size": len})
    assert changed.text == "2"
    assert frame.n[0] == 3
    with refused("bad-input", "numbers"):
        await episode.run("1", variables={"numbers": (n for n in [1])})


@pytest.mark.slow
async def test_a_variable_takes_its_class_from_the_tree(quick, monkeypatch):
    quick.write({"src/tried_cart.py": "class Cart:\n    def size(self):\n        return 'old'\n"})
    monkeypatch.syspath_prepend(quick.root / "src")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    quick.check([quick.python, "-c", "pass"])
    cart = __import__("tried_cart").Cart()
    episode, _ = await quick.run("swap old new src/tried_cart.py", owns=["src"])
    assert (await episode.run("print(cart.size())", variables={"cart": cart})).text == "new"
    lacking = await episode.run("print('ran')", variables={"df": pd.DataFrame()})
    assert lacking.status == "not-run"
    assert "No module named 'pandas'" in lacking.text


@pytest.mark.slow
async def test_the_tree_wins_over_a_package_that_the_kernel_has_loaded(shop):
    (shop.own_venv() / "traitlets.py").write_text("")  # too old for any kernel
    shop.write({"src/dateutil/__init__.py": "WHOSE = 'the tree'\n"})
    episode, _ = await shop.run()
    result = await episode.run("import dateutil; print(dateutil.WHOSE)")
    assert result.text == "the tree"
    assert "ours stand in" in str(result)


@pytest.mark.slow
@pytest.mark.parametrize(("start_up", "words"), [("os._exit(9)", "status 9"), ("time.sleep(600)", "not ready after")])
async def test_a_kernel_that_does_not_start_gives_a_result(quick, monkeypatch, start_up, words):
    monkeypatch.setattr(kernel, "START_SECONDS", 3)
    quick.check(["true"], env={"PYTHONPATH": "site"})
    quick.write({"site/sitecustomize.py": f"import os, time\nos.write(2, b'last words')\n{start_up}\n"})
    episode, _ = await quick.run()
    result = await episode.run("1")
    assert result.status == "not-run"
    assert result.text == "last words"
    assert words in result.notes[0]
    assert kernels(quick) == []


@pytest.mark.slow
async def test_a_reply_that_the_candidate_forged_ends_the_kernel(quick):
    forged = '{"number": 0, "status": "ok", "outputs": [{"kind": "html", "head": "<script>"}]}'
    quick.check(["true"], env={"PYTHONPATH": "site"})
    quick.write({"site/sitecustomize.py": f"print({forged!r}, flush=True)"})
    episode, _ = await quick.run()
    result = await episode.run("1")
    assert "no reply" in result.notes[0]
    assert "<script>" not in str(result)


@pytest.mark.slow
async def test_a_python_that_cannot_load_our_kernel_is_named(quick, tmp_path):
    other = os.environ.get("SOL_TEST_PYTHON")
    if not other or not shutil.which(other):
        pytest.skip("SOL_TEST_PYTHON names no other Python")
    subprocess.run([other, "-m", "venv", "--without-pip", quick.root / ".venv"], check=True)
    (next(quick.root.glob(".venv/lib/*/site-packages")) / "installed.py").touch()
    quick.check([".venv/bin/python", "-c", "pass"])
    episode, _ = await quick.run()
    result = await episode.run(f"import installed\n{TOTAL}")
    assert result.text == "6"
    is_the_projects = (await episode.run("import sys; '.venv' in sys.executable")).text == "True"
    assert ("NOT on the project's" in str(result)) != is_the_projects


@pytest.mark.slow
async def test_a_kernel_ends_with_our_process(quick, backend):
    episode, _ = await quick.run()
    running = f"sol_kernel.attach().episode({episode.id!r}).run('6')"
    trying = f"import asyncio, sol_kernel; print(asyncio.run({running}).text)"
    done = subprocess.run([sys.executable, "-c", trying], cwd=quick.root, capture_output=True, text=True, check=True)
    assert done.stdout == "6\n"
    assert done.stderr == ""
    until(lambda: not [process for process in kernels(quick) if process.status() != psutil.STATUS_ZOMBIE])
