"""Questions about the project."""

import asyncio
import json
import pickle
import shutil
import sys
from pathlib import Path

import pytest
from support.agents import SELECTORS, use_agent
from support.host import Host
from support.model_server import Fail, Say, Shell, tool_names
from support.shop import PRICE, command, refused, until

from sol_kernel.domain.answers import LONGEST_ANSWER
from sol_kernel.domain.config import Config, Model, Price
from sol_kernel.domain.spec import Spec
from sol_kernel.domain.summary import accepted
from sol_kernel.lifecycle.asking_plan import CheapestReader
from sol_kernel.workers.kinds import Inspection, worker_for

QUESTION = "Where are prices added up?"
FENCE = "==== BEGIN MODEL TEXT"
KEY = "ghp_" + "Zq7Lm2Xv9Rt4Bn6Kd1Wf8Hs3Jc5Py0Ug2Ea4"
TINY_AGENT = Path(__file__).parent.parent / "support/tiny_agent.py"


def saying(text):
    return f"cat <<'END'\n{text}\nEND\n"


def statuses(answer):
    return {str(citation): citation.status for citation in answer.citations}


async def test_an_answer_is_checked_fenced_and_no_work_of_its_own(quick):
    said = f"<b>Summed</b> at price.py:2 and {PRICE}:1-2; not {PRICE}:8 or src/shop/invented.py:1. Key {KEY}"
    quick.models({"local/script": command(f"fix 2>/dev/null; {saying(said)}", price=0.25)})
    before = quick.digest()
    answer = await quick.sol.ask(QUESTION, replay=True)
    assert answer.text.startswith(said.removesuffix(KEY))
    assert KEY not in answer.text
    assert statuses(answer) == {
        f"{PRICE}:2": "exists",
        f"{PRICE}:1-2": "exists",
        f"{PRICE}:8": "no-such-line",
        "src/shop/invented.py:1": "no-such-file",
    }
    computed, _, fenced = str(answer).partition(FENCE)
    assert "4 citations: 2 exist, 2 do not." in computed
    assert "does not make the answer true" in computed
    assert f"{PRICE}:8 (the file has 7 lines)" in fenced
    outside, _, framed = answer._repr_mimebundle_()["text/html"].partition("sol-model-text")
    assert "return sum(price for" in framed
    assert "<b>Summed" not in framed
    for part in (computed, outside, json.dumps(answer.facts)):
        assert "invented" not in part
        assert "price.py" not in part
    assert answer.facts["citations"] == {"total": 4, "exist": 2, "missing": 2, "unchecked": 0}
    assert answer.facts["degradations"] == {}
    assert answer.cost == 0.25
    assert pickle.loads(pickle.dumps(answer)).text == answer.text
    assert quick.digest() == before
    assert quick.events("admitted") == []

    episode = answer.episode
    for decision in (episode.close("ship"), episode.correct("More."), episode.amend(owns=PRICE)):
        with refused("closed", "is a question"):
            await decision
    with refused("bad-input", "no work to build on"):
        await quick.start(start_from=episode)
    corpus = quick.sol.corpus()
    (row,) = corpus.rows
    assert row.origin == "question"
    assert row.reason == "asked"
    assert row.grade is None
    assert accepted(row) is None
    (group,) = corpus.summary()
    assert group.tasks == 0
    assert group.cost == 0.25

    quick.write({PRICE: "\n"})
    again = await quick.sol.ask(QUESTION, replay=True)
    assert again.episode == episode
    assert "has changed since, in 1 file" in str(again)
    assert again.citations == answer.citations

    await quick.sol.forget(episode)
    assert episode.answer.state == "forgotten"
    stored = repr(quick.sol.services.ledger.query("SELECT data FROM events"))
    for word in ("Summed", "invented", "sum(price", "added up"):
        assert word not in stored


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "state", "shown"),
    [
        ("echo Nowhere.", "answered", "It cites nothing"),
        ("true", "empty", "no answer. The model said nothing"),
        (f"echo Perhaps {PRICE}:1; exit 3", "unfinished", "The model did not finish (failed)"),
    ],
)
async def test_the_first_line_says_how_it_went(quick, script, state, shown):
    quick.worker(script)
    answer = await quick.sol.ask(QUESTION)
    assert answer.state == state
    assert shown in str(answer).splitlines()[0]


async def test_refusals_come_before_anything_is_recorded(quick):
    quick.models({"local/script": command("true", price=2)})
    with refused("over-budget"):
        await quick.sol.ask(QUESTION, budget=1)
    with refused("bad-input", "The question is empty"):
        await quick.sol.ask(" \n")
    with refused("bad-input", "'owns'"):
        await quick.sol.ask(QUESTION, owns=PRICE)
    with refused("bad-input", "local/script"):
        await quick.sol.ask(QUESTION, model="local/scrip")
    assert quick.sol.episodes() == []


def by_token(dollars, **more):
    return Model(worker="builtin", price=Price(input=dollars, output=dollars), **more)


def by_round(dollars):
    return Model(worker="command", argv=("true",), price=None if dollars is None else Price(round=dollars))


@pytest.mark.parametrize(
    ("other", "chosen", "why"),
    [
        (by_token(10), by_token(1), "the cheapest model: about $0.0210"),
        (by_round(0.5), by_token(1), "the cheapest model"),
        (by_token(1), by_round(0), "the cheapest model"),
        (by_round(None), by_round(5), "of those with a known price"),
        (by_token(1, tools=False), by_token(10), "that can read files"),
        (Model(worker="rlm", price=Price(input=0, output=0)), by_round(None), "the first model that runs confined"),
    ],
)
def test_the_cheapest_model_that_can_read_answers(other, chosen, why):
    models = {"a/other": other, "a/chosen": chosen}
    inspection = Inspection(usable={name: worker_for(name, model) for name, model in models.items()})
    decision = CheapestReader(inspection, named=False).route(Config(), Spec(task=QUESTION, owns=()), list(models))
    assert decision.model == "a/chosen"
    assert why in decision.reason


@pytest.mark.slow
@pytest.mark.parametrize("sol_toml", [None, "not [toml"])
async def test_it_needs_no_git_or_sol_toml_and_passes_over_the_default(shop, sol_toml):
    shutil.rmtree(shop.root / ".git")
    (shop.root / "sol.toml").unlink()
    if sol_toml:
        shop.write({"sol.toml": sol_toml})
    shop.models({"local/dear": command("echo dear", price=1), "local/cheap": command("echo cheap", price=0.01)})
    assert (await shop.sol.ask(QUESTION)).text == "cheap\n"
    assert (await shop.sol.ask(QUESTION, model="local/dear")).text == "dear\n"


@pytest.mark.slow
async def test_each_kind_of_place_is_told_apart(shop, backend):
    shop.write(
        {
            "tests/__init__.py": "",
            "a/util.py": "1\n",
            "b/util.py": "1\n2\n",
            "my docs/crlf notes.md": b"\xef\xbb\xbfone\r\ntwo",
            "keys.py": f"TOKEN = '{KEY}'\n",
            "logo.bin": b"\0\1\2",
            "build/made.py": "1\n",
        }
    )
    shop.sh("ln -s src/shop linked; ln -s /nowhere/else.py away.py; ln -s loop.py loop.py; save")
    expected = {
        "src/shop/tax.py:2": "exists",
        "__init__.py:1": "ambiguous",
        "tests/test_tax.py:0": "no-such-line",
        "tests/test_tax.py:3-2": "no-such-line",
        "b/util.py:2": "exists",
        "my docs/crlf notes.md:2": "exists",
        "my docs/crlf notes.md:3": "no-such-line",
        "keys.py:1": "exists",
        "logo.bin:1": "exists",
        "linked/price.py:7": "exists",
        "away.py:1": "outside-snapshot",
        "loop.py:1": "outside-snapshot",
        "build/made.py:1": "outside-snapshot",
        "../outside/a.py:1": "outside-snapshot",
        "src/shop/Price.py:1": "no-such-file",
        "./price.py:1": "no-such-file",
    }
    said = "\n".join(f"`{place}`" for place in list(expected)[1:])
    shop.worker(f'echo "$PWD/src/shop/tax.py:2"; {saying(f"{said} and util.py:2")}')
    answer = await shop.sol.ask(QUESTION)
    assert statuses(answer) == expected
    assert KEY not in repr(answer.citations)
    assert "5 cannot be checked" in str(answer)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tools", "no tools", "command", "agent", "hosted", "hosted, in words"])
async def test_every_kind_of_worker_gives_a_long_answer_whole_and_changes_nothing(
    shop, server, tmp_path, monkeypatch, kind
):
    said = "".join(f"Point {number} is at {PRICE}:2, for what that is worth.\n" for number in range(2000))
    shop.write({"said.txt": said})
    script = f"(echo spoiled > {PRICE}) 2>/dev/null; cat said.txt"
    server.steps = [Shell(f"echo spoiled > {PRICE}"), Say(said)]
    shop.models({"scripted/coder": server.entry(tools=kind != "no tools")})
    if kind == "no tools":
        server.steps = [Say(said)]
    elif kind == "command":
        shop.worker(script)
    elif kind == "agent":
        shop.configure(sandbox={"read_only": [str(shop.venv), sys.prefix, sys.base_prefix]})
        shop.models({"local/agent": {"worker": "acp", "argv": [sys.executable, str(TINY_AGENT), script]}})
    elif kind.startswith("hosted"):
        Host(tmp_path, server).serve_repl(monkeypatch)
        shop.models({"hosted/coder": {}})
        if kind == "hosted":
            server.steps = [Shell(f"{script} > SOL_ANSWER.md"), Say("DONE")]
    before = shop.digest()
    answer = await shop.sol.ask(QUESTION)
    assert answer.text == said
    assert said in str(answer)
    assert answer.citations[0].excerpt == "2\t    return sum(price for price, qty in lines)"
    assert shop.digest() == before
    assert answer.episode.record.tree == answer.episode.record.base
    assert ("unconfined" in answer.facts["degradations"]) is kind.startswith("hosted")
    if kind == "tools":
        assert "edit" not in tool_names(server.requests[0])
        assert "cannot be changed" in json.dumps(server.requests[0])
    if kind == "no tools":
        assert "2\\t    return sum(price" in json.dumps(server.requests[0])
        assert "has no tools" in str(answer)


@pytest.mark.slow
@pytest.mark.parametrize("agent", SELECTORS)
async def test_a_real_agent_answers_from_a_frozen_workspace(shop, server, agent):
    use_agent(shop, server, agent)
    server.steps = [Shell(f"echo spoiled > {PRICE}; cat {PRICE}"), Say(f"In {PRICE}:2.")]
    answer = await shop.sol.ask(QUESTION)
    assert answer.state == "answered", answer
    assert statuses(answer) == {f"{PRICE}:2": "exists"}
    assert any("return sum(price" in json.dumps(request) for request in server.requests)


@pytest.mark.slow
async def test_an_answer_past_the_limit_says_that_it_is_cut(quick):
    quick.worker("yes 'So it goes on.' | head -c 3000000")
    answer = await quick.sol.ask(QUESTION)
    assert len(answer.text) <= LONGEST_ANSWER
    assert answer.facts["cut"] is True
    assert "part of it is cut" in str(answer).partition(FENCE)[0]


@pytest.mark.slow
async def test_a_failure_a_timeout_and_a_cancellation_are_no_answers(quick, server):
    quick.models({"scripted/coder": server.entry()})
    server.steps = [Fail(400)]
    failed = await quick.sol.ask(QUESTION)
    assert failed.state == "unfinished"
    assert failed.facts["ending"] == "provider-error"

    gate = quick.gate()
    quick.worker(f"echo So far; {gate.wait}")
    assert "did not finish (timeout)" in str(await quick.sol.ask(QUESTION, timeout=0.2))
    asking = asyncio.ensure_future(quick.sol.ask(QUESTION))
    (third,) = await asyncio.to_thread(until, lambda: quick.sol.episodes()[2:])
    await asyncio.to_thread(until, lambda: "So far" in third.progress().activity)  # our own set-up shows there first
    await third.cancel()
    cancelled = await asking
    assert "did not finish (cancelled)" in str(cancelled)
    assert cancelled.text == "So far\n"
    assert [row.stage for row in quick.sol.corpus().rows] == ["closed"] * 3


@pytest.mark.slow
def test_a_question_outlives_its_kernel_and_is_not_paid_for_again(quick, kernel):
    gate = quick.gate()
    quick.models({"local/script": command(gate.wait, price=0.25)})
    ask = f"sol_kernel.attach().ask({QUESTION!r}, replay=True)"
    kernel.run(f"import asyncio, sol_kernel\nasking = asyncio.ensure_future({ask})")
    until(lambda: quick.events("began") and quick.sol.services.views.left_by(quick.sol.episodes()[0].id))
    kernel.restart()
    assert "did not finish (interrupted)" in kernel.run(f"import sol_kernel\nawait {ask}")
    (episode,) = quick.sol.episodes()
    assert episode.outcome == "abandon"
    assert len(quick.events("spent")) <= 1


@pytest.mark.slow
def test_the_magic(quick, kernel):
    script = f'grep -q "Ask me" $SOL_PROMPT_FILE || fix; grep -A1 "^The question" $SOL_PROMPT_FILE; echo {PRICE}:2'
    quick.models({"local/script": command(script, price=0.25)})
    kernel.run(f"%load_ext sol_kernel\nname = 'total'\n%delegate Fix it. --owns {PRICE}")
    cell = "%%ask --vars name --out answer\nAsk me: what's {name} for $5?"
    assert "Ask me: what's total for $5?" in kernel.run(cell)
    assert "1 citation: 1 exists." in kernel.run("answer")
    assert "Ask me: where's it?" in kernel.run("%ask Ask me: where's it?")
    assert "replay" in kernel.run("%%ask Ask me: where's it?")
    assert "Shipped" in kernel.run("%verdict ship")
    assert "has changed since, in 1 file" in kernel.run(cell)
    assert len(quick.events("spent")) == 3
    assert "replay" not in kernel.run("%ask Ask me: where's it? --again")
    assert "The question is empty" in kernel.attempt("%%ask --out x\n").text
    assert "--budget" in kernel.run("%ask?")
