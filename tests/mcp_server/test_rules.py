"""The user's module of rules, under the server."""

import pytest
from support.shop import PRICE, TASK
from support.tools import served, text_of

from sol_kernel.mcp.handlers import desk_for

NOISY = """
import os, sys

print("loading")
os.write(1, b"past sys.stdout")


def on_verdict(change):
    print("judging", end="", file=sys.__stdout__, flush=True)
    os.system("echo from a child; cat")
    return "Too large."
"""


@pytest.mark.slow
async def test_a_rule_that_prints_blocks_and_cannot_be_waived(quick):
    (quick.home / "rules.py").write_text(NOISY)
    quick.configure(rules="rules.py")
    unreadable = []

    async def on_message(message):
        if isinstance(message, Exception):
            unreadable.append(message)

    async with served(quick.root, message_handler=on_message) as tools:
        result = await tools.settled("delegate", task=TASK, owns=[PRICE])
        assert "Too large." in text_of(result).partition("BEGIN MODEL TEXT")[2]
        episode = result.structured_content["episode"]
        assert "cannot be waived" in await tools.refusal("amend", id=episode, waive="rule")
        assert "[blocked]" in await tools.refusal("verdict", outcome="ship", id=episode)
    assert unreadable == []


@pytest.mark.slow
async def test_rules_in_the_checkout_cannot_be_shipped_over(quick, monkeypatch):
    monkeypatch.chdir(quick.root)
    quick.write({"policy.py": "def on_verdict(change):\n    return None\n"})
    quick.configure(rules=str(quick.root / "policy.py"))
    episode, packet = await quick.run("fix; echo '# mine' >> policy.py", owns=[PRICE, "policy.py"])
    assert packet.blockers == [], packet
    reply = await desk_for(quick.root).serve("verdict", {"outcome": "ship", "id": episode.id})
    assert "own settings" in reply.text
    assert not quick.fixed
