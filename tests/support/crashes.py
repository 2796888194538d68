"""Kills a real kernel in the middle of a delegation, a ship and an undo, and checks what is left."""

import asyncio
import json
from collections import Counter

import psutil

from support.kernel import Kernel
from support.model_server import Say, Shell
from support.shop import processes_with, until

# A durable step is a commit to the ledger, or a rename in the checkout, the dependency store or the journal.
ARM = """
import contextlib, os, signal, sol_kernel
from sol_kernel.ledger.log import Log
steps = []

def step(name):
    steps.append(name)
    if len(steps) == {fatal}:
        os.kill(os.getpid(), signal.SIGKILL)

@contextlib.contextmanager
def transaction(log, real=Log.transaction, **how):
    with log.connection() as db:
        outermost = not db.in_transaction
        with real(log, **how):
            yield db
        if outermost:
            step(log.query("SELECT kind FROM events ORDER BY seq DESC LIMIT 1")[0][0])

def watched(real):
    def call(path, *rest, **more):
        real(path, *rest, **more)
        if any(mark in str((path, *rest)) for mark in (".sol-", "journal.json", "dependencies/copies")):
            step(real.__name__)
    return call

Log.transaction, os.rename, os.replace = transaction, watched(os.rename), watched(os.replace)
sol = sol_kernel.attach()
"""
SCENARIO = """
episode = await sol.delegate("Multiply, and remove tax.py.", owns="src")
await episode.wait()
await episode.close("ship")
await episode.undo()
"""
BEFORE = (False, True, False)
AFTER = (True, False, True)


def arrange(shop, server):
    shop.write({"node_modules/a/index.js": "a"})
    (shop.root / "tests/test_tax.py").unlink()  # the work removes what it imports
    # The pause gives a random kill a fair chance of landing inside the check.
    shop.check(["sh", "-c", "sleep 0.05; grep -q 'price . qty' src/shop/price.py"])
    shop.models({"any/coder": server.entry()})
    # Each step is whole or not done, so that a worker can go on from wherever it was killed.
    fix = "sed 's/price for/price * qty for/' src/shop/price.py > src/x.pyc && mv src/x.pyc src/shop/price.py"
    work = Shell(f"{fix}; rm -f src/shop/tax.py; mkdir -p src/new; echo new > src/new/file")
    server.decide = lambda request: Say("Done.") if request["messages"][-1]["role"] == "tool" else work


def state(shop):
    return shop.fixed, (shop.root / "src/shop/tax.py").exists(), (shop.root / "src/new").exists()


def run_until_killed(shop, fatal=0, kill=None, prepare=""):
    """Returns the steps that were taken, or None if the kernel died."""
    with Kernel(shop.root) as kernel:
        kernel.run(ARM.format(fatal=fatal) + prepare)
        process = psutil.Process(kernel.manager.provisioner.pid)
        if not fatal and not kill:
            kernel.run(SCENARIO)
            return json.loads(kernel.run("import json; print(json.dumps(steps))"))
        kernel.client.execute(SCENARIO)
        if kill:
            kill(process)
        until(lambda: not kernel.manager.is_alive())
    return None


def kill_during(shop, code, fatal):
    """Run the code in a kernel that dies after that many durable steps."""
    with Kernel(shop.root) as kernel:
        kernel.run(ARM.format(fatal=fatal))
        kernel.client.execute(code)
        until(lambda: not kernel.manager.is_alive())


def recover_and_finish(shop, server):
    """The next use finds everything, repeats no paid call, and can carry the episode to its end."""
    calls = len(server.requests)

    async def next_use():
        sol = shop.sol
        await sol.preflight()
        for episode in sol.episodes():
            await episode.wait(60)
        await sol.preflight()
        return sol.episodes()

    episodes = asyncio.run(next_use())
    ledger = shop.sol.services.ledger
    assert ledger.verify() == []
    assert len(server.requests) <= calls + 1
    assert episodes or not server.requests  # one may have been in flight
    assert len(server.requests) <= 2
    assert set(Counter(key for _, key, _ in shop.events("checked")).values()) <= {1}
    assert state(shop) == (AFTER if episodes and episodes[0].record.landed else BEFORE)
    assert not list(shop.root.rglob(".sol-*"))
    until(lambda: not list(shop.home.glob("cache/checkouts/*/runs/*")))  # attach sweeps in the background
    assert not ledger.query("SELECT * FROM calls WHERE flying_since IS NOT NULL")
    until(lambda: not processes_with(f"{shop.home}/cache"))
    assert str(shop.home) not in "".join(part.mountpoint for part in psutil.disk_partitions(all=True))

    async def finish(episode):
        if len(server.requests) == 2:
            assert "price * qty" in episode.packet.diff
        if episode.packet.blockers:
            assert episode.packet.facts["worker"]["ending"] == "interrupted"
            episode = await episode.correct("Go on.")
            assert (await episode.wait(60)).blockers == []
        await episode.close("ship")
        await episode.undo()
        await shop.sol.gc(0)

    for episode in episodes:
        asyncio.run(finish(episode))
        assert state(shop) == BEFORE
        assert not list(shop.home.rglob("index.js"))  # no lease held it
