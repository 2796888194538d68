"""What the builtin worker is told, what its shell gives back, and what is recorded of its steps."""

import re

import pytest
from support.model_server import Call, Hang, Say, Shell
from support.shop import FIX, PRICE, QUANTITIES

from sol_kernel.base.places import Places
from sol_kernel.domain.steps import Step
from sol_kernel.ledger import transcripts
from sol_kernel.workers.builtin import tools

KEY = "dummy-8810-pear-anvil-tuv"


def first_prompt(server):
    return next(message["content"] for message in server.requests[0]["messages"] if message["role"] == "user")


def results(server):
    return [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]


async def test_the_prompt_has_the_guides_and_a_map_before_the_task(quick, server, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", KEY)
    quick.write({"RULES.md": f"\ufeffUse tabs. {KEY}\r\n", "src/AGENTS.md": "Far.", "docs/AGENTS.md": "Elsewhere."})
    quick.write({"src/shop/AGENTS.md": "Near.\n" * 9000} | {f"many/file{number}": "" for number in range(100)})
    (quick.root / "AGENTS.md").symlink_to("RULES.md")
    quick.sh("save")
    quick.models({"any/coder": server.entry()})
    await quick.run()
    prompt = first_prompt(server)
    in_order = ["reproduce", "Use tabs. [masked]", "Near.", "src/shop/: price.py", "grep", "must multiply"]
    assert sorted(in_order, key=prompt.index) == in_order
    assert "Far." not in prompt
    assert "Elsewhere." not in prompt
    assert "add a test" not in prompt  # it owns no place for one
    assert len(prompt) < 11_000


@pytest.mark.slow
async def test_the_bases_failures_come_from_the_record_in_later_tasks_too(shop, server):
    shop.models({"any/coder": server.entry()})
    for _ in range(2):
        server.requests.clear()
        await shop.run(owns=".")
        assert f"failed:\n  {QUANTITIES}" in first_prompt(server)
        assert "assert 8 == 19" in first_prompt(server)
        assert "add a test that fails" in first_prompt(server)


@pytest.mark.slow
@pytest.mark.parametrize("hidden_as", ["holdout", "accept"])
async def test_hidden_tests_are_not_named_quoted_or_mapped(shop, server, hidden_as):
    source = "from shop.price import total\n\n\ndef test_onyx():\n    assert total([(7, 11)]) == 77\n"
    shop.write({"tests/onyx/test_onyx.py": source, "AGENTS.md": "Be brief.\nSee test_onyx.py too.\n"})
    shop.models({"any/coder": server.entry()})
    await shop.run(**{hidden_as: source if hidden_as == "accept" else "tests/onyx"})
    assert "Be brief." in first_prompt(server)
    assert "test_tax.py" in first_prompt(server)
    assert "onyx" not in str(server.requests)
    assert "assert" not in first_prompt(server)


@pytest.mark.slow
async def test_long_output_keeps_its_failure_and_the_rest_can_be_read(quick, server, backend):
    quick.models({"any/coder": server.entry()})
    loud = r"[[ a == a ]] && seq 9000; printf '\033[31mFAILED\033[0m test_x\n'; seq 9001 20000; exit 3"

    def decide(_):
        so_far = results(server)
        if not so_far:
            return Shell(loud)
        saved = re.search(r"~/\S+", so_far[0])[0]
        following = [
            Call("read", {"path": saved, "start": 5000, "lines": 1}),
            Call("search", {"pattern": "^1", "path": saved}),
        ]
        return [*following, Say("Done.")][len(so_far) - 1]

    server.decide = decide
    await quick.run()
    output, line, found = results(server)
    assert "\nFAILED test_x\n" in output
    assert output.endswith("[exit status 3]")
    assert line.startswith("5000\t5000\n")
    assert found.startswith("1:1\n")
    assert max(len(output), len(found)) < 10_200


@pytest.mark.parametrize("line", ["a.py::test_b[1] PASSED  [ 4%]", "test_b (a.A) ... ok", "--- PASS: TestB (0.00s)"])
def test_a_long_list_of_passes_is_only_counted(line):
    few = f"{line}\n" * 3 + "a.py::test_c FAILED\n"
    assert tools._shortened(few) == few
    assert (
        tools._shortened(f"{line}\n" * 27 + few) == "a.py::test_c FAILED\n[30 lines of tests that passed are left out]"
    )


async def test_steps_are_masked_outlive_the_close_and_are_forgotten(quick, server, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", KEY)
    quick.models({"any/coder": server.entry()})
    server.steps = [Shell(f"{FIX}; echo {KEY}; seq 2000"), Say("<b>ONYX</b>\x1b[2J"), Call("read", {"path": PRICE})]
    episode, _ = await quick.run()
    await (await episode.correct("Look again.")).wait()
    await episode.close("ship")
    transcript = episode.transcript()
    assert [(step.round, step.kind, step.tool) for step in transcript] == [
        (1, "call", "shell"),
        (1, "result", "shell"),
        (1, "words", None),
        (2, "call", "read"),
        (2, "result", "read"),
        (2, "words", None),
    ]
    assert transcript[1].text.startswith("[masked]\n1\n")
    assert len(transcript[1].text) <= 2000
    for shown in (repr(transcript), repr(transcript[2]), repr(transcript[2:])):
        assert re.search(r"(?s)BEGIN MODEL TEXT.*ONYX</b>\\x1b.*END MODEL TEXT", shown)
    assert "&lt;b&gt;ONYX" in transcript._repr_mimebundle_()["text/html"]
    (file,) = (quick.home / "data/transcripts").iterdir()
    assert KEY not in file.read_text()
    await quick.sol.forget(episode)
    assert not file.exists()
    assert list(episode.transcript()) == []


@pytest.mark.slow
async def test_a_programs_output_is_its_transcript(quick):
    episode, _ = await quick.run("fix; echo one; echo two")
    assert [step.text for step in episode.transcript()] == ["one\ntwo"]


def test_a_transcript_is_bounded_and_survives_half_a_line(monkeypatch):
    monkeypatch.setattr(transcripts, "MOST_BYTES", 1000)
    places = Places.current()
    step = Step(round=1, kind="words", text="x" * 100)
    transcripts.append_step(places, "ep", step)
    (file,) = (places.data / "transcripts").iterdir()
    file.write_bytes(file.read_bytes() + b'\n{"kind":"wo')
    for _ in range(50):
        transcripts.append_step(places, "ep", step)
    *kept, last = transcripts.read_steps(places, "ep")
    assert kept == [step] * 7
    assert last.kind == "note"


@pytest.mark.slow
def test_steps_outlive_a_killed_kernel(quick, server, kernel):
    quick.models({"any/coder": server.entry()})
    server.steps = [Shell("echo before"), Hang()]
    kernel.run(f"import sol_kernel; episode = await sol_kernel.attach().delegate('Fix it.', owns=['{PRICE}'])")
    assert server.hanging.wait(60)
    episode_id = kernel.run("print(episode.id)").strip()
    kernel.restart()  # at once, by a kill
    assert [step.text for step in quick.sol.episode(episode_id).transcript()] == ["command: echo before", "before"]


@pytest.mark.slow
async def test_calls_as_a_small_model_makes_them(quick, server):
    quick.models({"local/model": server.entry()})
    server.steps = [
        Call("read", {"path": "./src/shop", "start": 0, "lines": 100}),
        Call("read", {"path": PRICE, "start": 0, "lines": 0}),
        Call("shell", {"command": "echo ran", "timeout": 60_000}),
    ]
    episode, _ = await quick.run()
    folder, file, command = [step.text for step in episode.transcript().steps if step.kind == "result"]
    assert "price.py" in folder
    assert file.startswith("1\tdef total") and "CURRENCY" in file
    assert command == "ran"
    assert "Start now, with a tool call" in server.requests[0]["messages"][-1]["content"]
