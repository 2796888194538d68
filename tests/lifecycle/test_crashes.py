"""Nothing is lost when a kernel dies, a disk fills, or two kernels meet."""

import asyncio
import errno
import json
import os
import random
import sqlite3
from collections import Counter

import pytest
from support import crashes
from support.kernel import Kernel
from support.model_server import Hang
from support.shop import PRICE, refused, until

from sol_kernel.domain import events
from sol_kernel.ledger import log

STEPS = [
    *("rename", "receipt", "began", *["admitted", "checked"] * 2, *["reserve", "spent"] * 2, "worked"),
    *("admitted", "checked", "judged", "replace", *["rename"] * 4, "closed", "replace", *["rename"] * 4, "undone"),
]


@pytest.mark.slow
def test_the_durable_steps_are_the_ones_that_are_killed_at(quick, server):
    crashes.arrange(quick, server)
    steps = crashes.run_until_killed(quick)
    assert len(steps) == len(STEPS), steps
    assert steps[-15:] == STEPS[-15:]


@pytest.mark.slow
@pytest.mark.parametrize("fatal", range(1, len(STEPS) + 1))
def test_a_kill_after_each_durable_step(quick, server, fatal):
    crashes.arrange(quick, server)
    crashes.run_until_killed(quick, fatal)
    crashes.recover_and_finish(quick, server)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("SOL_TEST_KILLS", "4"))))
def test_a_kill_at_a_random_moment(quick, server, seed):
    rng = random.Random(seed)
    crashes.arrange(quick, server)
    # A short delay after a random step spreads the kills over the whole flow, on a machine of any speed.
    trigger = f"""
import threading
def step(name):
    steps.append(name)
    if len(steps) == {rng.randint(1, len(STEPS))}:
        threading.Timer({rng.random() ** 3 * 0.08}, os.kill, (os.getpid(), signal.SIGKILL)).start()
"""
    crashes.run_until_killed(quick, -1, prepare=trigger)
    crashes.recover_and_finish(quick, server)


@pytest.mark.sampled
@pytest.mark.parametrize(("after", "admissions"), [("worked", 1), ("admitted", 2), ("checked", 1)])
@pytest.mark.slow
def test_no_recorded_check_runs_twice(quick, server, backend, after, admissions):
    """The check itself counts its runs, by connecting to a listener."""
    with type(server)() as counter:
        count = f"import urllib.request as u; u.urlopen('{counter.url}/chat/completions', b'{{}}')"
        quick.check(["sh", "-c", f'test -e src/done && {quick.python} -c "{count}"'])
        quick.configure(sandbox={"network": True})
        gate = quick.gate()
        quick.worker(f"{gate.wait}; touch src/done")  # no Python changes, so no analysis adds a run
        if after == "admitted":
            counter.steps = [Hang()]  # the kernel is killed while this run waits for its answer
        trigger = f"""
def step(name):
    steps.append(name)
    if steps.count("checked") == 2:  # both runs of the base, which so end before the worker does
        open({str(gate.file)!r}, "w").close()
    if name == {after!r} and name != "admitted" and "worked" in steps:
        os.kill(os.getpid(), signal.SIGKILL)
"""

        def during(process):
            if after == "admitted":
                until(counter.hanging.is_set)
                process.kill()

        crashes.run_until_killed(quick, kill=during, prepare=trigger)
        assert asyncio.run(quick.sol.episodes()[0].wait(60)).blockers == []
        assert len(counter.requests) == admissions
    assert set(Counter(key for _, key, _ in quick.events("checked")).values()) == {1}


@pytest.mark.slow
def test_a_ship_cut_short_spares_what_the_user_edited_since(quick, server):
    crashes.arrange(quick, server)
    after_the_last_rename_of_the_ship = """
def step(name):
    steps.append(name)
    if steps[-5:] == ["replace", *["rename"] * 4]:
        os.kill(os.getpid(), signal.SIGKILL)
"""
    crashes.run_until_killed(quick, -1, prepare=after_the_last_rename_of_the_ship)
    assert crashes.state(quick) == crashes.AFTER
    quick.write({PRICE: "mine"})
    with pytest.warns(UserWarning, match="price.py"):
        (episode,) = quick.sol.episodes()
    assert quick.read() == "mine"
    assert crashes.state(quick) == crashes.BEFORE
    assert episode.outcome is None


@pytest.mark.slow
async def test_two_kernels_cannot_both_close_or_interleave(quick):
    quick.check(["sleep", "0.2"])  # widens the time in which the kernels can collide; any order must do
    contested, first, second = [
        (await quick.run(f"echo {n} > {n}", owns=n))[0] for n in ("contested", "first", "second")
    ]
    with Kernel(quick.root) as one, Kernel(quick.root) as two:
        for kernel in (one, two):
            kernel.run("%load_ext sol_kernel\n%preflight")
        two_episodes = [f"ship {first.id}", f"ship {second.id}"]
        one_episode = [f"ship {contested.id}", f"rethink {contested.id}"]
        for cells, succeeded in ((two_episodes, [True, True]), (one_episode, [False, True])):
            sent = [
                (kernel, kernel.client.execute(f"%verdict {cell}"))
                for kernel, cell in zip((one, two), cells, strict=True)
            ]
            assert sorted(kernel.collect(request).ok for kernel, request in sent) == succeeded
        running = await quick.start("sleep 600")
        one.run(f"%cancel {running.id}")
    ships = [json.loads(data) for _, _, data in quick.events("shipped")]
    assert ships[1]["before"] == ships[0]["after"]
    assert ships[1]["rechecked"] is True
    assert running.outcome == "abandon"
    assert (quick.root / "contested").exists() == (contested.outcome == "ship")


async def test_a_locked_ledger_gives_a_clear_error_and_a_clean_checkout(quick, monkeypatch):
    monkeypatch.setattr(log, "BUSY_SECONDS", 0.1)
    episode, _ = await quick.run()
    other = sqlite3.connect(quick.home / "data/ledger.sqlite", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    with refused("storage", "Another program holds it"):
        await episode.close("ship")
    assert not quick.fixed
    other.close()
    await episode.close("ship")
    assert quick.fixed


def test_a_damaged_ledger_is_reported_and_left_alone(quick):
    path = quick.home / "data/ledger.sqlite"
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    with refused("storage", path, "left as it is"):
        quick.sol.episodes()
    assert path.read_bytes() == b"not a database" * 100


async def test_a_full_disk_at_capture_loses_no_work(quick, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    gate = quick.gate()
    episode = await quick.start(f"{gate.wait}; fix")
    with monkeypatch.context() as patch, refused("storage", "Free some space"):
        patch.setattr("sol_kernel.workspace.store.Store.put_file", full)
        gate.open()
        await episode.wait()
    assert (await episode.wait()).blockers == []
    assert len(quick.events("began")) == 1


async def test_an_episode_from_a_newer_release_is_left_untouched(quick, monkeypatch):
    episode, _ = await quick.run()
    ledger = quick.sol.services.ledger
    with monkeypatch.context() as patch:
        patch.setattr(events, "LIFECYCLE", 99)
        ledger.append("ep-newer", events.Opened(**{**vars_of(episode.record.opened), "lifecycle": 99}), events.Began())
    ledger._event.cache_clear()
    head = ledger.head()
    await quick.sol.preflight()
    newer = quick.sol.episode("ep-newer")
    for call in (newer.wait(), newer.close("abandon"), newer.cancel()):
        with refused("newer-release"):
            await call
    await quick.sol.gc(0)
    assert "newer release" in repr(newer)
    assert ledger.head() == head
    assert len(quick.sol.corpus()) == 2


def vars_of(value):
    return {name: getattr(value, name) for name in value.__struct_fields__}
