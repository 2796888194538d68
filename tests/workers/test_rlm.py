"""Both generations of Prime Agent's kernel, through stand-ins."""

import os
import sqlite3
from contextlib import closing

import pytest
from support.host import COMM_BRIDGE, Host
from support.kernel import Kernel
from support.model_server import Fail, Hang, Say, Shell
from support.shop import FIX, HELPERS, PRICE, command, refused, until

HALF = f"echo '# half' >> {PRICE}"


@pytest.fixture
async def host(quick, server, tmp_path, monkeypatch):
    made = Host(tmp_path, server)
    made.serve_repl(monkeypatch)
    quick.models({"hosted/coder": {}})
    return made


@pytest.mark.slow
def test_the_older_generation_over_a_real_comm_channel_and_a_restart(quick, server, tmp_path):
    host = Host(tmp_path, server)
    (tmp_path / "rlm.py").write_text(COMM_BRIDGE)
    quick.models({"hosted/coder": {"effort": "medium"}})
    server.steps = [Shell(HALF), Hang(), Shell(FIX), Say("DONE")]
    with Kernel(quick.root, **host.env, PYTHONPATH=str(tmp_path)) as kernel:
        host.serve_comms(kernel)
        kernel.run(
            f"import pickle, sol_kernel\nepisode = await sol_kernel.attach().delegate('Multiply.', owns='{PRICE}')"
        )
        until(lambda: kernel.run("pass") == "" and server.hanging.is_set())
        saved = kernel.run("pickle.dumps(episode)")
        kernel.restart()
        server.released.set()
        assert "check-failed" in kernel.run(
            f"import pickle\nepisode = pickle.loads({saved})\nprint(await episode.wait())"
        )
        assert "no blockers" in kernel.run(
            f"%load_ext sol_kernel\n%correct {quick.sol.episodes()[0].id} Really multiply."
        )
        kernel.run("%verdict ship")
    (episode,) = quick.sol.episodes()
    assert quick.fixed is True
    assert len(host.children) == 1
    assert len(server.requests) == 4
    assert episode.packet.facts["cost"] == pytest.approx(4 * 0.0014)
    assert episode.packet.facts["effort"] == {"asked": "medium", "in_force": "medium"}
    assert {d for d in episode.packet.degradations if "sandbox" not in d} == {"unconfined", "no-test-report"}


async def test_preflight_asks_for_each_exact_model_and_keeps_the_parents(quick, host):
    quick.models({"hosted/coder": {}, "hosted/code": {}, "hosted/parent": {}})
    report = await quick.sol.preflight()
    assert list(report.models) == ["hosted/coder", "hosted/parent"]
    assert list(report.inspection.dropped) == ["hosted/code"]


async def test_preflight_refusals(quick, host, monkeypatch):
    with refused("unenforceable", "holdout"):
        await quick.start(holdout="tests/test_tax.py")
    quick.configure(min_effort="xhigh")
    with refused("host-unavailable", "effort is high"):
        await quick.start()
    quick.configure(min_effort="high")
    host.lacks.add("rlm.list_subagents")
    with refused("host-unavailable", "registry"):
        await quick.start()
    monkeypatch.setenv("RLM_DEPTH", "1")
    with refused("host-unavailable", "depth 1 of 1"):
        await quick.start()
    assert host.children == {}


async def test_a_host_that_lacks_things_degrades(quick, host, server, monkeypatch):
    host.lacks |= {"agent_message.send", "agent_observe.get"}
    monkeypatch.delenv("RLM_SESSION_DIR")
    monkeypatch.delenv("RLM_DEPTH")
    quick.configure(min_effort="max")
    server.steps = [Shell(HALF), Say("DONE"), Shell(FIX)]
    first, packet = await quick.run(budget=1)
    assert {"restart-only-corrections", "effort-unconfirmed", "unknown-runtime", "budget-approximate"} <= set(
        packet.degradations
    )
    packet = await (await first.correct("Multiply.")).wait()
    assert first.outcome == "fix-first"
    assert packet.blockers == []
    assert len(host.children) == 2


@pytest.mark.slow
async def test_without_observation_the_transcript_ends_a_correction(quick, host, server, monkeypatch):
    host.lacks.add("agent_observe.get")
    monkeypatch.setattr("sol_kernel.workers.rlm.child.QUIET_SECONDS", 0.3)
    # The pause outlasts QUIET_SECONDS: silence in the middle of a tool call must not end the round.
    server.steps = [Say("DONE"), Shell(f"sleep 1; {FIX}"), Say("DONE"), Fail(400)]
    episode, _ = await quick.run()
    assert (await (await episode.correct("x" * 20_000)).wait()).blockers == []
    assert (await (await episode.correct("More.")).wait()).facts["worker"]["ending"] == "provider-error"


async def test_a_throttled_correction_is_sent_again(quick, host, server, monkeypatch):
    refusals = ["Agent messaging rate limit exceeded; retry after 10ms"]
    answer = host.answer

    def throttling(kind, payload):
        if refusals and payload.get("message"):
            raise RuntimeError(refusals.pop())
        return answer(kind, payload)

    monkeypatch.setattr(host, "answer", throttling)
    server.steps = [Say("DONE"), Shell(FIX)]
    episode, _ = await quick.run()
    await episode.correct("Multiply.")
    packet = await episode.wait()
    assert refusals == []
    assert packet.blockers == []


async def test_a_budget_stops_a_child(quick, host, server):
    server.decide = lambda _: Shell("sleep 0.2")
    _, packet = await quick.run(budget=0.002)
    assert packet.facts["worker"]["ending"] == "over-budget"
    assert [child.deleted for child in host.children.values()] == [True]


@pytest.mark.parametrize(
    ("stray", "named", "claimable"),
    [
        ("echo x >> README.md", "README.md", True),
        ("git tag v1", "git refs", True),
        ("git checkout -q --detach", "git HEAD", True),
        ("echo x > .git/hooks/pre-commit", "git hooks", True),
        ("git config alias.x y", "git config", True),
        ("echo '# x' >> ../home/config.toml", "sol-kernel's config", False),
    ],
)
@pytest.mark.slow
async def test_a_change_outside_the_workspace_blocks_and_stays(quick, host, server, stray, named, claimable):
    server.steps = [Shell(f"{FIX}; cd {quick.root}; mkdir -p .git/hooks; {stray}")]
    episode, packet = await quick.run()
    assert [(f.code, f.subjects) for f in packet.judgement.findings] == [("integrity", (named,))]
    assert packet.facts["check"]["ran"] is False
    before = quick.digest()
    assert (await (await episode.correct("Go on.")).wait()).blockers == ["integrity"]
    assert (await episode.acknowledge()).blockers == ([] if claimable else ["integrity"])
    assert quick.digest() == before


async def test_an_edit_to_the_ledger_blocks(quick, host, server):
    def edits_the_ledger(_):
        with closing(sqlite3.connect(quick.home / "data/ledger.sqlite")) as db:
            db.executescript("DROP TRIGGER events_stay; UPDATE events SET at = 1 WHERE seq = 1")
        return Say("DONE")

    server.decide = edits_the_ledger
    _, packet = await quick.run()
    assert "sol-kernel's ledger" in packet.judgement.findings[0].subjects


@pytest.mark.slow
async def test_our_own_ships_and_edits_between_rounds_are_no_strays(quick, host, server):
    quick.check(["true"])
    quick.models({"hosted/coder": {}, "local/script": command("echo more >> README.md")})
    server.steps = [Shell(FIX), Hang()]
    episode = await quick.start()
    other, _ = await quick.run(owns="README.md", model="local/script")
    await other.close("ship")
    server.released.set()
    assert (await episode.wait()).blockers == []
    quick.sh("echo mine > notes; save")
    assert (await (await episode.correct("Look again.")).wait()).blockers == []


async def test_stray_edits_can_be_judged_as_the_work(quick, host, server):
    server.steps = [Shell(f"{HELPERS} cd {quick.root}; fix")]
    episode, packet = await quick.run()
    assert packet.blockers == ["integrity", "empty-change"]
    packet = await episode.acknowledge(as_work=True)
    assert packet.blockers == []
    assert packet.judgement.files == (PRICE,)
    assert packet.facts["check"]["ran"] is True
    await episode.close("ship")
    assert quick.fixed


async def test_checks_see_nothing_of_the_host_and_the_reviewer_is_marked(quick, host, server):
    quick.check(["env"])
    quick.configure(review_model="hosted/coder")
    server.steps = [Shell(FIX), Say("DONE"), Shell(f"echo 'low {PRICE}:2 fine' > REVIEW.txt"), Say("DONE")]
    _, packet = await quick.run()
    assert "RLM_DEPTH" in os.environ
    assert "RLM_" not in packet.output
    assert "PRIME_" not in packet.output
    assert "reviewer-not-read-only" in packet.degradations
    assert packet.facts["review_findings"] == 1
    assert server.requests[0]["messages"][0]["content"].endswith("the single word DONE.")
    # A token is at least three characters of such text.
    assert len(str(packet).partition(packet.fence)[0]) < 1500


def doubled(numbers):
    return [2 * number for number in numbers]


@pytest.mark.slow
async def test_an_unconfined_worker_gets_a_rewrite_only_if_the_values_are_shared(quick, host, server):
    with refused("unenforceable", "share=True"):
        await quick.sol.rewrite(doubled, "Tidy it.", same_on=[([1, 2],)])
    server.steps = [Shell("echo '# tidy' >> cell.py"), Say("DONE")]
    packet = await (await quick.sol.rewrite(doubled, "Tidy it.", same_on=[([1, 2],)], share=True)).wait(120)
    assert packet.grade == "confirmed"
