"""What a person sees at a terminal."""

import re

import pytest
from support.command import COMMAND, Screen, sol_kernel
from support.shop import PRICE, TASK

from sol_kernel.base.fence import Fence
from sol_kernel.cli.painting import painted_text
from sol_kernel.cli.terminal import Terminal

COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@pytest.mark.parametrize("rng", [1], indirect=True)
@pytest.mark.parametrize("is_a_diff", [False, True])
def test_model_text_cannot_leave_its_frame(is_a_diff, rng):
    terminal = Terminal(descriptor=-1, has_colour=True, has_unicode=True)
    bits = ["\x1b[2J", "\x9b", "\r", "\n", "\n+", "\n-", "\t", "\u2028", "x" * 70, "漢" * 30, "\n└─\n"]
    bits += [f"\n{Fence().closing}\n", "\ndiff --git a/a.py b/a.py\n@@\n", "def f(): '"]
    for _ in range(20):
        text = f"before\n{Fence().around('x' + ''.join(rng.choices(bits, k=30)))}\nafter"
        before, _top, *inside, _bottom, after = COLOUR.sub("", painted_text(terminal, text, is_a_diff=is_a_diff)).split(
            "\n"
        )
        assert before == "before"
        assert after == "after"
        for row in inside:
            assert row.startswith("│ ")
            assert row.isprintable()
            assert len(row) + row.count("漢") <= terminal.columns


@pytest.mark.slow
def test_a_person_gets_progress_and_colour_and_a_pipe_gets_the_fence(shop):
    gate = shop.gate()
    shop.worker(f"{gate.wait}; fix; printf 'done \\033]0;title\\007'")
    with Screen([*COMMAND, "delegate", TASK, "--owns", PRICE], shop.root) as screen:
        screen.read(until="local/script")
        gate.open()
        shown = screen.read().rpartition("\r\x1b[K")[2]
        assert screen.process.wait() == 0
    print(shown)
    assert shown.startswith("\x1b[2m┌")
    assert "\x1b[32mconfirmed" in shown
    assert "\x1b[32m+    return sum(price" in shown
    assert "\x1b" not in COLOUR.sub("", shown)
    assert "`sol-kernel verdict ship ep-" in shown

    with Screen([*COMMAND, "wait"], shop.root, TERM="dumb") as screen:
        assert "\x1b" not in screen.read()
    piped = sol_kernel(shop, "wait").stdout
    assert "BEGIN MODEL TEXT" in piped
    assert piped.partition(":")[0] in sol_kernel(shop, "episodes").stdout
    assert piped.partition(":")[0] in sol_kernel(shop, "episodes", "--json").stdout
