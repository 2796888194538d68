"""Tests that a model drafts."""

import asyncio
import json
import pickle

import pytest
from support.host import Host
from support.model_server import Say, Shell
from support.shop import PRICE, TASK, command, refused, until

from sol_kernel.domain.summary import accepted
from sol_kernel.lifecycle.draft_prompt import DRAFT_FILE

GOOD = """import sys
sys.path.insert(0, "src")
from shop.price import total

def test_counts():
    assert total([(4, 2)]) == 8
"""
MIXED = f"""{GOOD}
def test_invented():
    from shop.basket import Basket
    assert Basket()

def test_nothing():
    assert total([]) == 0
"""


def writing(source, path=DRAFT_FILE):
    return f"cat > {path} <<'END'\n{source}END\n"


async def test_a_draft_says_how_each_test_fails_and_is_no_work_of_its_own(quick):
    quick.models({"local/script": command(f"fix; {writing(MIXED)}", price=0.25)})
    before = quick.digest()
    draft = await quick.sol.draft_tests(TASK, replay=True)
    assert draft.source == MIXED
    assert draft.verdicts == {"test_counts": "assertion", "test_invented": "error", "test_nothing": "passed"}
    computed, _, fenced = repr(draft).partition("==== BEGIN MODEL TEXT")
    assert "fail by an error: 1" in computed
    assert "basket" not in computed
    assert "No module named 'shop.basket'" in fenced
    assert "basket" not in draft._repr_mimebundle_()["text/html"].partition("sol-model-text")[0]
    assert pickle.loads(pickle.dumps(draft.approve())).approved is True
    assert (await quick.sol.draft_tests(TASK, replay=True)).id == draft.id

    episode = quick.sol.episode(draft.id)
    with refused("closed", "is a draft"):
        await episode.close("ship")
    with refused("bad-input", "no worker may see"):
        await quick.start(start_from=episode)
    corpus = quick.sol.corpus()
    (row,) = corpus.rows
    assert row.stage == "closed"
    assert row.grade is None
    assert accepted(row) is None
    (group,) = corpus.summary()
    assert group.tasks == 0
    assert group.cost == 0.25
    assert quick.digest() == before
    await quick.sol.forget(episode)
    assert episode.draft.source == ""


@pytest.mark.slow
async def test_a_draft_advises_until_it_is_approved(shop):
    shop.sh("rm tests/test_price.py")
    shop.worker(writing(GOOD, "tests/test_own_name.py"))
    draft = await shop.sol.draft_tests(TASK)
    wrong, packet = await shop.run(f"echo '# tried' >> {PRICE}", accept=draft)
    assert packet.grade == "nothing-broke"
    assert (await wrong.amend(accept=draft.approve())).blockers == ["accept-failed"]
    assert wrong.record.spec.draft is None
    assert (await wrong.amend(accept=draft)).blockers == ["accept-failed"]
    right, packet = await shop.run("fix", accept=draft)
    assert packet.grade == "model-tested"
    assert (await right.amend(accept=draft.approve())).grade == "confirmed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "shown"),
    [(writing("assert total((\n"), "do not compile"), (writing("x = 1\n"), "check nothing"), ("exit 3", "no tests")],
)
async def test_an_unusable_draft_is_shown_as_such_and_refused(quick, script, shown):
    quick.worker(script)
    draft = await quick.sol.draft_tests(TASK)
    assert "unusable draft" in repr(draft)
    assert shown in repr(draft)
    with refused("bad-input", shown):
        draft.approve()
    with refused("bad-input", shown):
        await quick.start(accept=draft)


async def test_a_budget_refuses_a_draft_before_it_spends(quick):
    quick.models({"local/script": command("true", price=2)})
    with refused("over-budget"):
        await quick.sol.draft_tests(TASK, budget=1)
    assert quick.sol.episodes() == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tools", "last words", "no tools", "hosted"])
async def test_every_kind_of_worker_can_draft(shop, server, tmp_path, monkeypatch, kind):
    shop.write({"tests/test_held.py": "def test_held(): assert 'HELD OUT'\n"})
    shop.models({"scripted/coder": server.entry(tools=kind != "no tools")})
    if kind == "hosted":
        Host(tmp_path, server).serve_repl(monkeypatch)
        shop.models({"hosted/coder": {}})
    in_words = [Say(f"Here:\n```python\n{GOOD}```\nRun it:\n```sh\npytest -q\n```")]
    server.steps = [Shell(writing(GOOD)), Say("Done.")] if kind in ("tools", "hosted") else in_words
    draft = await shop.sol.draft_tests(TASK, holdout=None if kind == "hosted" else "tests/test_held.py")
    assert draft.source == GOOD
    assert draft.verdicts == {"test_counts": "assertion"}
    prompt = json.dumps(server.requests[0])
    assert ("def total(lines)" in prompt) is (kind == "no tools")
    assert "HELD OUT" not in prompt
    if kind == "hosted":
        _, packet = await shop.run(accept=draft)
        assert "accept-readable" in packet.degradations


@pytest.mark.slow
def test_a_draft_and_a_judged_change_outlive_their_kernel_and_pay_nothing_more(quick, kernel):
    gate = quick.gate()
    quick.models({"local/script": command(f"{writing(GOOD)}\n{gate.wait}", price=0.25)})
    quick.check(["sh", "-c", gate.wait])
    quick.sh("save; echo new > notes.txt")
    kernel.run(
        "import asyncio, sol_kernel\nsol = sol_kernel.attach()\nawait sol.judge()\n"
        f"drafting = asyncio.ensure_future(sol.draft_tests({TASK!r}))"
    )
    until(lambda: len(quick.sol.episodes()) == 2 and DRAFT_FILE in quick.sol.episodes()[1].progress().files)
    kernel.restart()
    gate.open()
    judged, drafted = quick.sol.episodes()
    assert asyncio.run(judged.wait(60)).blockers == []
    asyncio.run(drafted.wait(60))
    assert drafted.draft.verdicts == {"test_counts": "assertion"}
    assert "interrupted" in repr(drafted.draft)
    assert len(quick.events("spent")) == 2
