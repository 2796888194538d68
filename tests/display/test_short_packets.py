"""A packet gives the decision first, and the rest on request."""

import json

import pytest
from support.shop import PRICE

from sol_kernel import Refusal
from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import Degradation, Part
from sol_kernel.base.fence import harmless
from sol_kernel.display.parts import PAGE_BYTES, pages_of
from sol_kernel.display.short_diff import short_diff
from sol_kernel.domain.findings import Judgement

LONG_FILE = "seq 10000 13000 > src/shop/numbers.txt"
LONG_REPLY = "seq -s ' ' 500 600"


def left_out(text):
    (line,) = [line for line in text.splitlines() if line.startswith("more in ")]
    return line.rpartition(": ")[2].split(", ")


async def test_a_small_change_is_shown_whole_in_few_bytes(quick):
    _, packet = await quick.run()
    text = packet.render()
    computed, _, fenced = text.partition(packet.fence)
    assert len(text) < 1000
    assert "+    return sum(price * qty" in fenced
    assert "diff" not in left_out(computed)
    assert all(code in computed for code in packet.degradations)
    assert Degradation.COST_UNKNOWN in packet.degradations
    for detailed in (packet.render(8000), packet.part("details")):
        assert packet.record.opened.decision.reason in detailed.partition(packet.fence)[0]


async def test_what_is_left_out_is_named_and_can_be_paged_through(quick):
    episode, packet = await quick.run(f"fix; {LONG_FILE}; {LONG_REPLY}")
    text = packet.render(voice=Voice.COMMAND)
    assert f"sol-kernel amend {episode.id} --owns" in text
    assert f"sol-kernel wait {episode.id} --show NAME" in text
    assert {"diff", "reply"} <= set(left_out(text))
    assert "not shown:\n  src/shop/numbers.txt (new) +3001 -0" in text
    assert "price * qty" in text
    assert len(packet.render(1500)) <= 1500

    pages = [packet.part(" Diff", page=page, voice=Voice.TOOLS).splitlines() for page in (1, 2, 3)]
    assert pages[1][0] == f"{episode.id}: diff, page 2 of 3. Go on with wait(show='diff') and page=3."
    assert pages[2][0] == f"{episode.id}: diff, page 3 of 3."
    assert all(page[1] == packet.fence for page in pages)
    assert [line for page in pages for line in page[2:-1]] == packet.diff.splitlines()
    assert "500 501" in packet.part("reply").partition(packet.fence)[2]
    assert all(packet.part(name).startswith(episode.id) for name in Part)

    for page in (0, 4, "2", True, 1.5):
        with pytest.raises(Refusal, match="has 3 pages"):
            packet.part("diff", page=page)
    with pytest.raises(Refusal, match="Did you mean 'diff'"):
        packet.part("dif")


@pytest.mark.slow
async def test_the_output_of_each_failed_check_is_shown(shop):
    noise = "seq 1000 2000"
    checks = {
        "style": ["sh", "-c", f"! grep -q qty.for {PRICE} || {{ {noise}; echo line too long; exit 1; }}"],
        "unit": ["sh", "-c", f"! grep -q qty.for {PRICE} || {{ echo not ok 1; echo '# got 7'; {noise}; exit 1; }}"],
    }
    shop.write({"sol.toml": "".join(f"[checks.{name}]\nargv = {json.dumps(argv)}\n" for name, argv in checks.items())})
    _, packet = await shop.run(check=list(checks))
    fenced = packet.render().partition(packet.fence)[2]
    assert "line too long" in fenced
    assert "# got 7" in fenced


@pytest.mark.parametrize("rng", range(2), indirect=True)
def test_pages_are_bounded_and_lose_nothing(rng):
    for _ in range(20):
        text = "".join(rng.choice(["\n", "\u20ac", "\x1b", "word "]) * rng.randrange(1, 4000) for _ in range(9)) + "."
        pages = pages_of(text)
        assert max(len(page.encode()) for page in pages) <= PAGE_BYTES
        assert "".join(pages).replace("\n", "") == harmless(text).replace("\n", "")


def test_a_short_diff_keeps_modes_and_a_missing_newline_and_drops_far_context():
    far = " " + "far " * 40
    hunk = f"@@ -1,4 +1,4 @@\n{far}\n{far}\n near\n-old\n+new\n\\ No newline at end of file\n"
    patch = f"diff --git a/run b/run\nold mode 100644\nnew mode 100755\nindex 1..2\n--- a/run\n+++ b/run\n{hunk}"
    shown = short_diff(Judgement(files=("run",), patch=patch), 500)
    assert shown.is_complete
    assert shown.text.splitlines() == [
        *("diff run", "old mode 100644", "new mode 100755"),
        *("@@ -3,2 +3,2 @@", " near", "-old", "+new", "\\ No newline at end of file"),
    ]
