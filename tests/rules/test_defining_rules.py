"""Rules are named, hashed, listed, loaded and called. Nothing here needs a sandbox."""

import asyncio
import functools
import logging
import sys
import threading

import pytest
from support.shop import refused

import sol_kernel
from sol_kernel.domain.config_files import read_project, read_settings
from sol_kernel.rules.asking import in_force


@pytest.fixture
def sol(tmp_path, monkeypatch):
    (tmp_path / "project/.git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    return sol_kernel.attach()


def name_module(sol, source, named="rules.py", file="rules.py"):
    sol.places.config.write_text(f'rules = "{named}"\n')
    (sol.places.config.parent / file).write_text(source)


async def answer_of(sol, function=None, seconds=60):
    if function:
        sol.places.config.write_text(f"limits.rule_timeout = {seconds}\n")
        sol.on_verdict(function, name="it")
    rules = await in_force(sol.checkout, sol.places, read_settings(sol.places.config))
    return await rules.ask(rules.rules[0], None)


def limit(most, change):
    return most


def test_a_rule_is_replaced_listed_and_removed(sol):
    for reason in ("one", "two"):
        names = {"sol": sol}
        exec(f"@sol.on_verdict\ndef small(change):\n    return {reason!r}", names)
        if reason == "one":
            first = sol.rules[0].source_hash
    sol.close()
    (rule,) = sol_kernel.attach().rules
    assert rule.function is names["small"]
    assert rule.source_hash != first
    assert "small: on_verdict" in repr(sol.rules)
    with refused("bad-input", "small"):
        sol.rules.remove("smal")
    sol.rules.remove(" Small ")
    assert not sol.rules


def test_rules_without_names_do_not_replace_each_other(sol):
    class Limit:
        def __init__(self, most):
            self.most = most

        def __call__(self, change):
            return None

    for _ in range(2):
        for function in (lambda c: "a", lambda c: "b", functools.partial(limit, 1), functools.partial(limit, 2)):
            assert sol.on_verdict(function) is function
        sol.on_verdict(Limit(1))
        sol.on_verdict(Limit(2))
    assert [rule.name.split("_")[0] for rule in sol.rules] == ["lambda"] * 2 + ["limit"] * 2 + ["Limit"] * 2


@pytest.mark.parametrize("unfit", ["text", None, dict, limit, lambda: None])
def test_what_cannot_be_called_is_refused_at_once(sol, unfit):
    with refused("bad-input", "def my_rule(change)"):
        sol.on_verdict(unfit)


@pytest.mark.parametrize("value", [True, False, "", " ", 0, [], b"no"])
async def test_an_unclear_answer_fails(sol, value):
    assert "must return None" in (await answer_of(sol, lambda change: value)).failure


@pytest.mark.parametrize("error", [ValueError, SystemExit, KeyboardInterrupt, asyncio.CancelledError])
async def test_any_error_fails_with_its_traceback(sol, error):
    def at_once(change):
        raise error("boom")

    async def later(change):
        await asyncio.sleep(0)
        at_once(change)

    for function in (at_once, later):
        answer = await answer_of(sol, function)
        assert answer.failure
        assert f"{error.__name__}: boom" in answer.text
        assert "in at_once" in answer.text


@pytest.mark.slow
async def test_a_rule_that_never_ends_fails_and_stops_no_other(sol):
    released = threading.Event()

    def spins(change):
        while True:
            pass

    async def waits(change):
        await asyncio.Event().wait()

    async def blocks(change):
        released.wait()

    async def fine(change):
        return "fine"

    for function in (spins, waits, blocks):
        answer = await answer_of(sol, function, seconds=0.5)
        assert "rule_timeout" in answer.failure
        assert f"in {function.__name__}" in answer.text
    assert (await answer_of(sol, fine)).text == "fine"
    released.set()


async def test_an_async_rule_can_wait_for_the_callers_loop(sol):
    started = threading.Event()
    queue = asyncio.Queue()

    async def feed():
        await asyncio.to_thread(started.wait)
        queue.put_nowait("b")
        return "a"

    task = asyncio.create_task(feed())

    async def rule(change):
        asyncio.get_running_loop().call_soon(started.set)
        return await task + await queue.get()

    assert (await answer_of(sol, rule)).text == "ab"


async def test_what_a_rule_prints_goes_to_the_log(sol, capsys, caplog):
    caplog.set_level(logging.INFO, "sol_kernel")
    stream = sys.stdout
    await answer_of(sol, lambda change: print("chatter"))
    assert "chatter" not in capsys.readouterr().out
    assert "chatter" in caplog.text
    assert sys.stdout is stream


@pytest.mark.parametrize(
    "head",
    [
        "from sol_kernel.rules import on_verdict\n@on_verdict\ndef counts(change):",
        "import sol_kernel\nsol = sol_kernel.attach()\n@sol.on_verdict\ndef counts(change):",
        "\ufeffdef on_verdict(change):\r",
    ],
)
async def test_a_module_keeps_its_state_until_its_file_changes(sol, head):
    source = f"{head}\n    seen.append(1)\n    return f'A{{len(seen)}}'\nseen = []\n"
    name_module(sol, source)
    assert [(await answer_of(sol)).text for _ in range(2)] == ["A1", "A2"]
    name_module(sol, source.replace("'A", "'B"))
    assert (await answer_of(sol)).text == "B1"
    with refused("bad-input", "config.toml"):
        sol.rules.remove(sol.rules[0].name)
    name_module(sol, "")
    assert not sol.rules


def test_rules_from_an_imported_module_outlast_a_reload(sol):
    name_module(sol, "from sol_kernel.rules import on_verdict\n@on_verdict\ndef shared(change): ...", file="team_a.py")
    for comment in ("one", "two"):
        name_module(sol, f"import team_a  # {comment}")
        assert "shared" in sol.rules


@pytest.mark.parametrize(
    ("source", "words"),
    [("1 / 0", "ZeroDivisionError"), ("def (", "SyntaxError"), ("exit(3)", "Exit"), ("def f(c): ...", "Decorate")],
)
def test_a_broken_module_refuses(sol, source, words):
    name_module(sol, source.replace("exit(3)", "raise SystemExit(3)"))
    with refused("config-invalid", words):
        list(sol.rules)


@pytest.mark.parametrize("entry", ["", ".", "absolute"])
async def test_nothing_is_imported_from_the_checkout(sol, monkeypatch, entry):
    monkeypatch.setattr(sys, "path", [str(sol.checkout) if entry == "absolute" else entry, *sys.path])
    (sol.checkout / "planted.py").write_text("open('ran', 'w').close()")
    for source, named in (("", "planted"), ("", "planted.inner"), ("import planted", "rules.py")):
        name_module(sol, source, named)
        with refused("config-invalid", "planted"):
            list(sol.rules)
    name_module(sol, "def on_verdict(change):\n    import planted")
    assert "ModuleNotFoundError" in (await answer_of(sol)).text
    name_module(sol, "def on_verdict(change): ...", "planted", file="planted.py")
    assert "on_verdict" in sol.rules
    del sys.modules["planted"]
    assert not (sol.checkout / "ran").exists()


def test_a_project_cannot_name_rules(sol):
    (sol.checkout / "sol.toml").write_text('rules = "rules.py"\n')
    with refused("config-invalid", "cannot name rules", "config.toml"):
        read_project(sol.checkout)
