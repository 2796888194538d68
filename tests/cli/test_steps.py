"""A delegation from the command line, with each step in a process of its own."""

import pytest
from support.command import facts, sol_kernel
from support.shop import PRICE, TASK, processes_with, until

pytestmark = pytest.mark.slow


def test_work_goes_on_after_its_command_and_later_commands_finish_it(shop):
    gate = shop.gate()
    shop.worker(f'{gate.wait}; if grep -q "Use qty" "$SOL_PROMPT_FILE"; then fix; else echo "# no" >> {PRICE}; fi')
    mark = f"{TASK} {shop.root}"
    episode = facts(shop, "delegate", mark, "--owns", PRICE, "--bg")["episode"]
    assert facts(shop, "wait", episode, "--timeout", 0.1, status=3)["running"]
    gate.open()
    assert facts(shop, "wait", episode, status=1)["grade"] == "blocked"
    until(lambda: not processes_with(mark))

    assert facts(shop, "verdict", "ship", episode, status=2)["refusal"]["code"] == "blocked"
    episode = facts(shop, "correct", episode, "Use qty.", "--bg")["episode"]
    assert facts(shop, "wait", episode)["grade"] == "confirmed"
    assert episode in sol_kernel(shop, "verdict", "ship", status=2).stderr
    assert facts(shop, "verdict", "ship", episode)["outcome"] == "ship"
    assert shop.fixed
    assert facts(shop, "undo", episode)["undone"]
    assert not shop.fixed


def test_a_remedy_in_json_is_a_command(shop):
    shop.worker("fix; echo notes > NOTES.md")
    blocked = facts(shop, "delegate", TASK, "--owns", PRICE, status=1)
    (blocker,) = blocked["blockers"]
    assert f"`sol-kernel amend {blocked['episode']} --owns" in blocker["remedy"]
    assert "1 named in the packet" in blocker["message"]


def test_a_patch_can_come_through_a_pipe(shop):
    patch = shop.sh("fix && git diff && git checkout -q .")
    assert facts(shop, "judge", "--patch", "-", input=patch)["grade"] == "confirmed"


async def test_a_kernel_picks_up_what_a_command_began(shop):
    gate = shop.gate()
    shop.worker(f"{gate.wait}; fix")
    episode = shop.sol.episode(facts(shop, "delegate", TASK, "--owns", PRICE, "--bg")["episode"])
    assert episode.packet is None
    gate.open()
    assert (await episode.wait(120)).grade == "confirmed"
    await episode.close("ship")
    assert shop.fixed
