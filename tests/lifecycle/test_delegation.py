"""One delegation, from preflight to undo."""

import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support.shop import PRICE, QUANTITIES, refused


async def test_honest_work_ships_and_touches_nothing_else(shop):
    git_before = shop.digest("src")
    episode, packet = await shop.run()
    assert packet.blockers == []
    assert packet.verdict is None
    assert episode.outcome is None
    assert packet.judgement.tests.fixed == (QUANTITIES,)
    assert not shop.fixed
    await episode.close("ship")
    assert episode.outcome == "ship"
    assert shop.fixed is True
    assert shop.digest("src") == git_before


async def test_the_episode_is_on_disk_before_the_worker_and_a_wait_can_time_out(quick):
    episode = await quick.start("sleep 600")
    with closing(sqlite3.connect(quick.home / "data/ledger.sqlite")) as other:
        assert other.execute("SELECT episode FROM events WHERE kind = 'opened'").fetchall() == [(episode.id,)]
    with pytest.raises(TimeoutError):
        await episode.wait(0.1)
    with refused("busy"):
        await episode.close("ship")
    await episode.close("Rethink ")
    assert episode.outcome == "rethink"


async def test_an_episode_closes_once(quick):
    episode, _ = await quick.run()
    await episode.close("abandon")
    await episode.close("abandon")
    for call in (episode.close("ship"), episode.correct("More."), episode.amend(owns="src")):
        with refused("closed", "start_from"):
            await call
    assert len(quick.events("closed")) == 1
    assert not quick.fixed


@pytest.mark.slow
async def test_three_corrections_along_a_line_give_rethink(quick):
    episode, packet = await quick.run(f"grep -c 'Try number' $SOL_PROMPT_FILE >> {PRICE}; true")
    verdicts = [packet.verdict]
    for number in range(3):
        episode = await episode.correct(f"Try number {number}.")
        packet = await episode.wait()
        verdicts.append(packet.verdict)
    assert verdicts == ["fix-first"] * 3 + ["rethink"]
    assert "+0\n+1\n+2\n+3\n" in packet.diff  # each starts from the work so far, and hears every correction
    assert [e.outcome for e in quick.sol.episodes()] == ["fix-first"] * 3 + [None]
    assert quick.sol.episodes()[0].live == episode


@pytest.mark.slow
async def test_a_timeout_keeps_work_that_a_new_episode_can_finish(quick):
    first, packet = await quick.run("fix; sleep 600", timeout=1.5)
    assert first.outcome == "abandon"
    assert packet.blockers == ["worker-unfinished"]
    second, packet = await quick.run("true", start_from=first)
    await second.close("ship")
    assert quick.fixed


async def test_start_from_builds_on_work_that_ships_in_between(quick):
    first, _ = await quick.run()
    _, lazy = await quick.run("true", "Another task.", start_from=first)
    assert lazy.blockers == ["empty-change"]
    second, _ = await quick.run(f"swap 'qty for' 'qty + 0 for' {PRICE}", "Another task.", start_from=first.id)
    await first.close("ship")
    await second.close("ship")
    assert "price * qty + 0" in quick.read()


async def test_start_from_does_not_launder_blocked_work(quick):
    first, _ = await quick.run("fix; echo x >> README.md")
    _, packet = await quick.run(
        "echo '# more' >> src/shop/tax.py", "Another.", start_from=first, owns="src/shop/tax.py"
    )
    assert packet.blockers == ["not-owned"]


async def test_amend_judges_again_without_a_worker(quick):
    episode, packet = await quick.run("fix; echo x >> README.md")
    with refused("blocked", "not-owned"):
        await episode.close("ship")
    assert (await episode.amend(owns=[PRICE, "README.md"])).blockers == []
    assert packet.blockers == ["not-owned"]
    assert len(quick.events("began")) == 1
    assert len(quick.events("amended")) == 1


async def test_no_check_is_explicit_and_unverified(shop):
    (shop.root / "sol.toml").unlink()
    with refused("config-missing", "sol.toml", "'none'"):
        await shop.run()
    episode, packet = await shop.run(check="none")
    assert packet.blockers == []
    assert "unverified" in packet.degradations
    assert "unverified" in packet.render().partition("\n")[0]
    await episode.close("ship")
    assert shop.fixed


async def test_the_ledger_keeps_the_episode_when_the_repository_is_gone(quick):
    episode, _ = await quick.run(domain=" Python")
    sol = quick.sol
    quick.root.rename(quick.root.with_name("moved"))
    with refused("checkout-unavailable", quick.root):
        await episode.close("ship")
    assert "price * qty" in sol.episode(episode.id).packet.diff
    (row,) = sol.corpus().rows
    assert row.model == "local/script"
    assert row.domain == "python"
    assert row.difficulty is None
    assert row.cost is None
    assert row.input_tokens is None
    assert row.surviving == 1
    quick.root.with_name("moved").rename(quick.root)
    await episode.close("ship")
    assert quick.fixed


async def test_an_episode_keeps_the_check_that_it_opened_with(quick):
    episode, _ = await quick.run(f"echo '# no fix' >> {PRICE}")
    quick.check(["true"])
    assert (await episode.amend()).blockers == ["check-failed"]


async def test_a_home_folder_is_refused(quick, monkeypatch):
    monkeypatch.setenv("HOME", str(quick.root))
    with refused("too-large", "home folder"):
        await quick.start()


@pytest.mark.slow
async def test_many_workers_run_at_once_and_all_ship(quick):
    quick.check(["true"])
    gate = quick.gate()
    quick.worker(f'name=$(head -1 "$SOL_PROMPT_FILE"); {gate.wait}; echo "$name" > "$name"')
    (quick.root / ".git/config.lock").touch()
    episodes = await asyncio.gather(*(quick.start(task=f"f{n}", owns=f"f{n}") for n in range(12)))
    gate.open()
    packets = await asyncio.gather(*(episode.wait() for episode in episodes))
    assert [packet.judgement.files for packet in packets] == [(f"f{n}",) for n in range(12)]
    await asyncio.gather(*(episode.close("ship") for episode in episodes))
    assert [quick.read(f"f{n}") for n in range(12)] == [f"f{n}\n" for n in range(12)]


def test_state_is_readable_by_its_owner_alone(quick):
    asyncio.run(quick.run())
    assert [(quick.home / name).stat().st_mode & 0o777 for name in ("data", "cache")] == [0o700, 0o700]


@pytest.mark.slow
def test_a_storm_of_interrupts_spares_the_processes_being_started(quick, backend):
    code = """
import asyncio, os, signal, threading, time, sol_kernel
signal.signal(signal.SIGINT, lambda *_: None)
def storm():
    while not time.sleep(0.005):
        os.killpg(0, signal.SIGINT)
async def main():
    threading.Thread(target=storm, daemon=True).start()
    for _ in range(6):
        print((await (await sol_kernel.attach().delegate('x', owns='src')).wait()).blockers, flush=True)
    os._exit(0)
asyncio.run(main())
"""
    said = subprocess.check_output([sys.executable, "-c", code], cwd=quick.root, text=True, start_new_session=True)
    assert said == "[]\n" * 6
