"""The lines that are picked from each runner's output."""

import pytest

from sol_kernel.base.fence import shown_size
from sol_kernel.display.failures import telling

ROOM = 700


def many(line):
    return "".join(line.format(number) + "\n" for number in range(60))


def of_pytest(name, said):
    listing = many("        filler_{} = 0")
    return (
        f"____ {name} ____\n\n    def {name}():\n{listing}>       assert area() == 6\nE       {said}\n\nt.py:9: Error\n"
    )


def of_unittest(name, said):
    library = many('  File "/v/site-packages/filler{}.py", line 1, in f\n    filler()')
    ours = '  File "/repo/t.py", line 9, in test\n    check()\n'
    title = f"{'=' * 70}\nFAIL: {name} (t.T.{name})\n{'-' * 70}\n"
    return f"{title}Traceback (most recent call last):\n{ours}{library}{said}\n"


def of_jest(name, said):
    frames = many("      at filler (node_modules/jest/{}.js:1:1)")
    return f"  \u25cf T \u203a {name}\n\n    {said}\n\n      8 | filler\n    > 9 | expect(area())\n{frames}"


def of_vitest(name, said):
    return (
        f" FAIL  t.test.ts > T > {name}\n{said}\n \u276f t.test.ts:9:3\n{many('  {}| filler')}\n" + "\u23af" * 9 + "\n"
    )


def of_go(name, said):
    passes = many("=== RUN   Filler{0}\n    t_test.go:1: filler\n--- PASS: Filler{0} (0.00s)")
    return f"{passes}=== RUN   {name}\n    t_test.go:9: {said}\n--- FAIL: {name} (0.00s)\n"


def of_cargo(name, said):
    backtrace = "stack backtrace:\n" + many(" {}: filler")
    return f"---- {name} stdout ----\nthread '{name}' panicked at t.rs:9:1:\n{said}\n{backtrace}"


def of_tap(name, said):
    return f"{many('ok {} filler')}not ok 61 - {name}\n  ---\n  error: {said}\n  ...\n"


def of_mocha(name, said):
    return f"  1) T\n       {name}:\n     {said}\n{many('      at filler (node:internal/x:{}:1)')}"


RUNNERS = [of_pytest, of_unittest, of_jest, of_vitest, of_go, of_cargo, of_tap, of_mocha]


@pytest.mark.parametrize("printed", RUNNERS)
def test_the_blocking_failure_is_picked_from_among_old_ones(printed):
    old = "".join(printed(f"test_old{number}", f"OldError: {number}") for number in range(9))
    output = old + printed("test_area", "AssertionError: 5 is not 6") + old
    picked = telling(output, ROOM, tests=["t::test_area"])
    assert "5 is not 6" in picked
    assert "OldError" not in picked
    assert "filler" not in picked


@pytest.mark.parametrize("printed", RUNNERS)
def test_with_no_test_named_the_first_failure_and_the_end_are_kept(printed):
    output = printed("test_area", "AssertionError: 5 is not 6") + "=" * 9 + "\n" + many("note {}") + "out of memory"
    picked = telling(output, ROOM)
    assert "5 is not 6" in picked
    assert picked.endswith("out of memory")


def test_the_first_tests_come_first_and_a_repeated_failure_comes_once():
    output = "".join(of_pytest(name, said) for name, said in [("a", "One: 1"), ("b", "Two: 2"), ("c", "Two: 2")])
    picked = telling(output, ROOM, tests=["t::b", "t::c", "t::a"])
    assert picked.index("Two: 2") < picked.index("One: 1")
    assert picked.count("Two: 2") == 1


def test_a_long_comparison_keeps_the_lines_that_differ():
    same = many("E         'key{}': 0,")
    said = f"AssertionError: dicts differ\n{same}E       - 'odd': 1,\nE       + 'odd': 2,\n{same}"
    picked = telling(of_pytest("test_area", said), ROOM, tests=["t::test_area"])
    assert "- 'odd': 1,\nE       + 'odd': 2," in picked
    assert ">       assert area() == 6" in picked
    assert "[...]" in picked


def test_the_last_exception_of_a_chain_is_shown_with_the_message_of_its_cause():
    cause = of_unittest("test_area", "KeyError: 'side'")
    chained = 'During handling of the above exception, another exception occurred:\n  File "/repo/a.py", line 2\n'
    picked = telling(f"{cause}{chained}OSError: no /repo/shape", ROOM, tests=["t::test_area"], root="/repo")
    assert picked.splitlines()[1:] == ['  File "a.py", line 2', "OSError: no /repo/shape", "after: KeyError: 'side'"]


def test_short_output_stays_whole_and_unknown_output_keeps_its_end():
    assert telling("one\n\n  two\n", ROOM) == "one\n\n  two"
    assert telling(many("step {} of the build went well") + "no rule for x", ROOM).endswith("no rule for x")
    assert telling("1..60\n" + many("ok {} it went well") + "# pass 60", ROOM) == "1..60\n# pass 60"


@pytest.mark.parametrize("rng", range(2), indirect=True)
def test_any_mixture_stays_within_the_limit(rng):
    lines = "".join(printed("test_area", "Error: " + "\u00e9" * 300) for printed in RUNNERS).split("\n")
    lines = [line for line in lines if "filler" not in line]
    for _ in range(100):
        limit = rng.randrange(600, 3000)
        assert shown_size(telling("\n".join(rng.choices(lines, k=200)), limit)) <= limit + 100
