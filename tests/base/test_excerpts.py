"""A check's output is made plain, masked, and cut around its failures."""

import pytest
from support.seeded import seeds

from sol_kernel.base.excerpts import clip_output
from sol_kernel.base.masking import Masker
from sol_kernel.base.terminal import plain_text

ESCAPES = ["\x1b[31m", "\x1b[0m", "\x1b[38;2;1;2;3m", "\x1b[?25l", "\x1b(B", "\x1b]8;;file:///a\x1b\\", "\x1b]0;t\x07"]
FAILURES = {
    "pytest": "____ test_sum ____\n    def test_sum():\n>       assert total() == 3\nE       assert WRONG == 3",
    "unittest": "FAIL: test_sum (t.T)\n------\nAssertionError: WRONG != 3",
    "tap": "not ok 7 - sum\n  ---\n  got: WRONG\n  ...",
    "jest": "  \u25cf sums \u203a adds\n\n    Expected: 3\n    Received: WRONG",
    "vitest": " FAIL  a.test.ts > adds\nexpected WRONG to be 3",
    "node": "\u2716 adds (1ms)\n  WRONG !== 3",
    "mocha": "  1) sums\n       adds:\n     WRONG == 3",
    "go": "=== RUN   TestSum\n    a_test.go:9: got WRONG\n--- FAIL: TestSum (0.00s)",
    "cargo": "---- tests::sum stdout ----\n\nthread 'tests::sum' panicked at src/lib.rs:1:1:\n  left: WRONG",
}


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("a\r\nb\r\r\n", "a\nb\n"),
        (" 10%\r 50%\r100%\r\ndone", "100%\ndone"),
        ("wait\x1b[2K\x1b[1Gdone", "done"),
        ("|\b/\bok", "ok"),
        ("\x1b]never closed\nnext", "never closed\nnext"),
        ("end\x1b", "end"),
    ],
)
def test_plain_text(written, shown):
    assert plain_text(written) == shown


@seeds
def test_a_secret_that_escapes_split_is_masked(rng):
    secret = "Zq7-" + "".join(rng.choices("ABCDEFGHJK", k=30))
    written = "".join(char + rng.choice(["", *ESCAPES]) for char in f"got {secret} here")
    assert Masker([secret], environ={}).mask(plain_text(written)) == "got [masked] here"


@seeds
def test_no_part_of_a_secret_survives_in_a_part(rng):
    secret = "Zq7-" + "".join(rng.choices("ABCDEFGHJK", k=30))
    masker = Masker([secret], environ={})
    text = "".join(rng.choices([f"a {secret} b", "\n", "plain words "], k=1500))
    for _ in range(15):
        start = rng.randrange(len(text))
        part = masker.mask_part(text, start, start + rng.randint(0, 900))
        assert not set(part) & set(secret)
    assert masker.mask_part(text, 0, len(text)) == masker.mask(text)


@pytest.mark.parametrize("runner", FAILURES)
def test_a_cut_keeps_a_failure_from_the_middle(runner):
    chatter = "".join(f"line {number} of some log\n" for number in range(2000))
    short = clip_output(f"start\n{chatter}{FAILURES[runner]}\n{chatter}1 failed", 1200)
    assert FAILURES[runner] in short
    assert short.startswith("start\n")
    assert short.endswith("1 failed")


@seeds
def test_a_cut_fits_and_keeps_the_first_failure(rng):
    pieces = ["ok 1 fine\n", "\u00e9\u4e16" * 20 + "\n", "x" * 900, "\n", *(f"{text}\n" for text in FAILURES.values())]
    for _ in range(30):
        before = "ok 1 fine\n" * rng.randint(0, 500)
        text = f"{before}not ok 2 first\n{''.join(rng.choices(pieces, k=rng.randint(0, 200)))}"
        limit = rng.randint(500, 5000)
        short = clip_output(text, limit)
        assert len(short.encode()) <= limit
        assert "not ok 2 first" in short
        assert (short == text) == (len(text.encode()) <= limit)
