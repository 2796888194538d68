"""The magics, in a real kernel."""

import time

import pytest
from sol_kernel_magics.flags import PARSERS
from support.model_server import Shell
from support.shop import FIX, PRICE, QUANTITIES, command, processes_with, until

LOAD = "%load_ext sol_kernel"


def test_loading_starts_nothing_and_errors_take_one_line(quick, kernel):
    kernel.run(f"{LOAD}\n%reload_ext sol_kernel")
    assert kernel.run("import sys; 'sol_kernel.api.sol' in sys.modules") == "False"
    assert not (quick.home / "data").exists()
    for name in PARSERS:
        assert f"usage: %{name}" in kernel.run(f"%{name}?")
    for code, words in {
        "%evidence": "no episode yet",
        "%delegate x --own src": "Did you mean --owns?",
        "%delegate x --owns src --check unti": "Did you mean 'unit'?",
        "%delegate x --owns 'src": "No closing quotation",
        "%delegate --owns src": "task is empty",
        "%delegate x --owns src --timeout soon": "invalid float",
        "%verdict ship ep-1": "no episode 'ep-1'",
        "%episodes --since yesterday": "not a time",
    }.items():
        cell = kernel.attempt(code)
        assert not cell.ok, cell.text
        assert words in cell.text
        assert "\n" not in cell.text.strip()
    assert "local/script" in kernel.run("%preflight")


@pytest.mark.slow
def test_the_task_arrives_as_typed(quick, kernel):
    kernel.run(f"{LOAD}\nx = 'VALUE'\n%config SolMagics.domain = 'docs'")
    body = "  Make {k: v for k in x} cost $5, or $HOME\\n?\n>>> total([])\n0\n...\nIn [1]: !ls\nWhy?"
    cells = {
        f"# a comment\n%%delegate --owns {PRICE}\n{body}\n": body,
        f"""%delegate "Why {{x}} $x \\d 'or' --this?" --owns {PRICE}""": "Why {x} $x \\d 'or' --this?",
        f"%delegate it's {{1/0}} --owns {PRICE}": "it's {1/0}",
        f"%delegate Use {{x}} and {{y}} --owns {PRICE} --vars x --out ep": "Use VALUE and {y}",
    }
    for code, task in cells.items():
        kernel.run(code)
        spec = quick.sol.episodes()[-1].record.spec
        assert spec.task == task
        assert spec.domain == "docs"
    assert kernel.run("print(ep.id, end='')") == quick.sol.episodes()[-1].id
    kernel.run("%correct why isn't $x {x}?")
    assert quick.sol.episodes()[-1].record.rounds[0].began.correction == "why isn't $x {x}?"


@pytest.mark.slow
def test_run_all_after_a_restart_pays_nothing(shop, kernel):
    shop.write({"tests/test_old.py": "def test_old():\n    assert 0\n"})
    shop.worker(f"grep -q Really $SOL_PROMPT_FILE && fix; echo '# tried' >> {PRICE}")
    notebook = [
        LOAD,
        f"%%delegate --owns {PRICE}\nMultiply.",
        "%%correct\nReally multiply.",
        f"%amend --must-pass {QUANTITIES}",
        "%verdict ship",
    ]
    first = [kernel.run(cell) for cell in notebook]
    assert "blocked" in first[1]
    assert "no blockers" in first[3]
    assert "Shipped" in first[4]
    events = shop.sol.services.ledger.head()
    files = shop.digest()
    kernel.restart()
    second = [kernel.run(cell) for cell in notebook]
    assert shop.sol.services.ledger.head() == events
    assert shop.digest() == files
    assert second[1].partition(":")[0] == first[2].partition(":")[0]  # the live episode
    assert "nothing was done" in second[4]
    assert "Undid" in kernel.run("%undo")
    assert not shop.fixed
    kernel.run(notebook[1].replace("\n", " --again\n"))
    assert len(shop.sol.episodes()) == 3
    assert "Undecided (1)" in kernel.run("%episodes")
    assert "Lineage" in kernel.run("%evidence --history")


@pytest.mark.slow
def test_an_interrupt_leaves_the_worker_running_and_says_so(quick, kernel):
    quick.worker("fix; echo thinking hard; sleep 600")
    kernel.run(LOAD)
    request = kernel.client.execute(f"%delegate Fix. --owns {PRICE}")
    queued = kernel.client.execute("%verdict ship")
    sent = []

    def interrupt_once_live(cell):
        if "thinking hard" in cell.text and PRICE in cell.text and not sent:
            sent.append(kernel.manager.interrupt_kernel())

    cell = kernel.collect(request, interrupt_once_live)
    (episode,) = quick.sol.episodes()
    assert not cell.ok
    assert cell.updates > 0
    assert not kernel.collect(queued).ok
    assert f"may still be spending. To stop it: %cancel {episode.id}" in cell.text
    assert episode.record.stage == "working"
    kernel.run("%cancel")
    assert episode.outcome == "abandon"
    assert "price * qty" in episode.packet.diff


@pytest.mark.slow
def test_work_goes_on_while_a_cell_blocks_and_after_an_interrupted_await(quick, kernel):
    gate = quick.gate()
    quick.worker(f"{gate.wait}; fix")
    kernel.run(f"{LOAD}\n%delegate Fix. --owns {PRICE} --bg --out ep")
    waiting = kernel.client.execute("print('in', flush=True); await ep.wait()")
    kernel.collect(waiting, lambda cell: len(cell.outputs) == 1 and kernel.manager.interrupt_kernel())
    until(lambda: kernel.attempt("pass").ok)
    kernel.client.execute(f"import pathlib, time; pathlib.Path('{gate.file}').touch(); time.sleep(600)")
    assert until(lambda: quick.sol.episodes()[0].packet).blockers == []


@pytest.mark.slow
def test_a_restart_ends_the_worker_and_keeps_its_work_and_context(quick, server, kernel):
    quick.models({"any/coder": server.entry()})
    mark = f"600.{time.time_ns()}"
    server.steps = [Shell(f"{FIX}; setsid sleep {mark} & wait")]
    cell = f"%delegate Multiply. --owns {PRICE}"
    kernel.run(f"{LOAD}\n{cell} --bg")
    until(lambda: any(process.name() == "sleep" for process in processes_with(mark)))
    kernel.restart()
    until(lambda: not processes_with(mark))
    replayed = kernel.run(f"{LOAD}\n{cell}")
    assert "(interrupted)" in replayed
    assert "price * qty" in replayed
    assert len(server.requests) == 1
    assert "no blockers" in kernel.run("%correct Go on.")
    assert len(quick.sol.episodes()) == 1
    assert "Multiply." in str(server.requests[-1])


@pytest.mark.slow
def test_escalation_batches_and_completion(quick, kernel):
    quick.models({"m/weak": command("true"), "m/good": command("fix")})
    assert "m/good" in kernel.run(f"{LOAD}\n%delegate Fix. --owns {PRICE} --escalate")
    assert "m/weak" in kernel.run("%compare")
    assert "1 of 1 finished" in kernel.run("%%batch --each src/*/price.py --model m/good\nFix {path}.")
    assert "Shipped 1 of 1" in kernel.run("%verdict ship")
    assert quick.fixed
    last = quick.sol.episodes()[-1].id
    for typed, expected in {
        "%%delegate --ow": ["--owns"],
        "%delegate x --model m/": ["m/good", "m/weak"],
        "%delegate x --check ": ["none", "unit"],
        "%delegate x --owns README.md src/sh": ["src/shop/"],
        "%verdict fix": ["fix-first"],
        f"%verdict ship {last[:-2]}": [last],
        f"%delegate x --start-from {last[:-2]}": [last],
        "%episodes --by d": ["day", "domain"],
        "%packages ": ["install", "list", "remove"],
        "%packages install te": ["tests/"],
    }.items():
        reply = kernel.client.complete(typed, reply=True)["content"]
        assert sorted(reply["matches"]) == expected
        assert typed[: reply["cursor_start"]][-1] == " "


def delegating(name):
    return f"%%delegate --owns {name} --check none\n{name}"


def each_task_touches_its_file(shop):
    shop.worker('echo x >> "$(head -1 "$SOL_PROMPT_FILE")"')


@pytest.mark.slow
def test_a_bare_magic_means_what_was_last_shown(quick, kernel):
    each_task_touches_its_file(quick)
    for cell in (LOAD, delegating("first"), delegating("second"), delegating("third")):
        kernel.run(cell)
    first, second, third = quick.sol.episodes()
    kernel.run(f"%evidence {first.id}")
    reply = kernel.run("%verdict ship")
    assert "task: first" in reply
    assert "files:\n  first" in reply
    kernel.run("%%batch --each README.md src/shop/tax.py --check none\n{path}")
    kernel.run(f"%evidence {second.id}")
    kernel.run("%verdict abandon")
    assert [episode.outcome for episode in quick.sol.episodes()] == ["ship", "abandon", None, None, None]
    kernel.run(f"import sol_kernel; sol_kernel.attach().episode('{third.id}')")
    kernel.run("%verdict rethink")
    assert third.outcome == "rethink"


@pytest.mark.slow
def test_a_bare_verdict_means_nothing_after_a_refusal_or_unseen_work(quick, server, kernel):
    quick.models({"any/coder": server.entry()})
    server.steps = [Shell(FIX)]
    kernel.run(f"{LOAD}\n%delegate Fix. --owns {PRICE} --out ep")
    (episode,) = quick.sol.episodes()
    for cell in (
        "%delegate Other. --owns src --check unti",
        "%delegate Other. --own src",
        "%%delegate --owns src\n",
        "%delegate Other. --owns src --dry-run",
        "%%batch --each nothing/*\nOther.",
        "%evidence ep-0",
        "%verdict ship ep-0",
        "_ = await (await ep.correct('More.')).wait()",
    ):
        kernel.run(f"%evidence {episode.id}")
        kernel.attempt(cell)
        assert not kernel.attempt("%verdict ship").ok, cell
    assert not quick.fixed
    kernel.run("%evidence")
    kernel.run("%verdict ship")
    assert quick.fixed


@pytest.mark.slow
def test_a_replay_says_so_and_whether_the_files_changed(quick, kernel):
    cell = f"%delegate Fix the failing test. --owns {PRICE}"
    assert "replay" not in kernel.run(f"{LOAD}\n{cell}")
    kernel.run("%verdict ship")
    replayed = kernel.run(cell)
    assert f"This is a replay from {time.strftime('%Y')}-" in replayed
    assert "--again" in replayed
    assert "has changed" not in replayed
    quick.sh(f"swap 'price . qty' qty {PRICE}; save")
    (card,) = kernel.attempt(cell).outputs.values()
    assert "REPLAY" in card["text/html"]
    assert "has changed since, in 1 file" in card["text/html"]
