"""A key in a task is never stored, and `forget` removes what was."""

import sqlite3
import subprocess
from contextlib import closing

import pytest
from support.kernel import Kernel
from support.shop import PRICE, command, refused

KEY = "dummy-4471-plum-kettle-xyz"


def files_holding(shop, text):
    found = [path for path in shop.home.rglob("*") if path.is_file() and path.name != "config.toml"]
    found = [path for path in found if text.encode() in path.read_bytes()]
    for store in shop.home.glob("data/checkouts/*/store"):
        objects = subprocess.check_output(["git", "--git-dir", store, "cat-file", "--batch-all-objects", "--batch"])
        if text.encode() in objects:
            found.append(store)
    return found


@pytest.mark.slow
async def test_a_key_in_a_task_or_a_correction_is_masked_before_it_is_stored_or_sent(quick, monkeypatch):
    monkeypatch.setenv("ANOTHER_MODELS", KEY)
    monkeypatch.setenv("DB_PASSWORD", KEY.upper())
    worker = command(f"fix; rev $SOL_PROMPT_FILE >> {PRICE}")
    quick.models({"local/script": worker, "other/model": {**worker, "key_env": "ANOTHER_MODELS"}})
    episode, packet = await quick.run(task=f"The log said: bad key {KEY}", constraints=f"Keep {KEY.upper()}")
    assert "task-masked" in packet.degradations
    corrected = await episode.correct(f"Try {KEY.upper()}")
    packet = await corrected.wait()
    assert "[masked]"[::-1] in packet.diff
    assert KEY[::-1] not in packet.diff.lower()
    assert await episode.correct(f"Try {KEY.upper()}", replay=True) == corrected
    quick.sol.corpus().to_jsonl(quick.home / "export.jsonl")
    assert files_holding(quick, KEY) == []
    assert files_holding(quick, KEY.upper()) == []


@pytest.mark.slow
async def test_forget_leaves_no_text_or_file_and_spares_the_rest(quick):
    quick.write({f"many/{n}": str(n) for n in range(300)} | {"notes": "ONYX of the user's"})  # stored in one pack
    quick.check(["sh", "-c", "cat src/*.txt; exit 0"])
    quick.models({"local/script": command("echo ONYX | tee src/ONYX.txt", price=0.25)})
    unwanted, _ = await quick.run(task="About ONYX.", owns="src", constraints="ONYX")
    (quick.root / "notes").unlink()
    kept, _ = await quick.run("fix")
    with Kernel(quick.root) as other:
        show = f"import sol_kernel; print(sol_kernel.attach().episode('{unwanted.id}').packet)"
        assert "ONYX" in other.run(show)
        for _ in range(2):
            await quick.sol.forget(unwanted)
        assert "ONYX" not in other.run(show)
    assert files_holding(quick, "ONYX") == []
    assert quick.sol.services.ledger.verify() == []
    assert unwanted.outcome == "abandon"
    assert unwanted.packet.facts["cost"] == 0.25
    with refused("forgotten"):
        await quick.start(start_from=unwanted)
    await kept.close("ship")
    assert quick.fixed


async def test_forget_names_other_copies_and_waits_for_running_work(quick):
    first, _ = await quick.run()
    second = await first.correct("More.")
    await second.wait()
    await second.close("ship")
    assert second.id in repr(await quick.sol.forget(first))
    running = await quick.start("sleep 600")
    with refused("busy", running.id):
        await quick.sol.forget(second)
    await running.cancel()
    await quick.sol.forget(second)
    with refused("forgotten"):
        await second.undo()
    assert quick.fixed


async def test_an_edit_to_a_forgotten_event_is_still_reported(quick):
    episode, _ = await quick.run()
    await quick.sol.forget(episode)
    with closing(sqlite3.connect(quick.home / "data/ledger.sqlite")) as db:
        db.executescript("DROP TRIGGER events_stay; UPDATE events SET data = '{}' WHERE seq = 1")
    assert quick.sol.services.ledger.verify() == ["event 1 was edited"]
