"""What a model cannot do through the server."""

import pytest
from support.shop import PRICE, TASK

from sol_kernel.mcp.handlers import desk_for
from sol_kernel.serving.status import Status


@pytest.fixture
def desk(quick, monkeypatch):
    monkeypatch.chdir(quick.root)
    return desk_for(quick.root)


async def refusal(desk, tool, **values):
    reply = await desk.serve(tool, values)
    assert reply.status is Status.REFUSED, reply
    return reply.text


async def test_limits_rules_and_files_are_the_users(quick, desk):
    quick.configure(budget={"task": 1}, limits={"timeout": 60})
    task = {"task": TASK, "owns": [PRICE]}
    assert "limit of 1." in await refusal(desk, "delegate", **task, budget=1.5)
    assert "limit of 60." in await refusal(desk, "ask", question="Why?", timeout=61)
    assert "not a path" in await refusal(desk, "delegate", **task, accept="tests/test_price.py")
    for waiver in ("rule", " Rule ", "rule:small_only"):
        assert "cannot be waived" in await refusal(desk, "amend", id="ep-123", waive=[waiver])

    outside = quick.outside / "fix.patch"
    outside.write_text("")
    (quick.root / "link.patch").symlink_to(outside)
    for path in (str(outside), "../outside/fix.patch", "link.patch", ".git/config"):
        assert "outside the checkout" in await refusal(desk, "judge", patch=path)
    assert "no file" in await refusal(desk, "judge", patch="~/fix.patch")
    quick.write({".env": "A=1\n"})
    (quick.root / "env.patch").symlink_to(".env")
    for path in (".env", "env.patch"):
        assert "credentials" in await refusal(desk, "judge", patch=path)
    assert quick.sol.episodes() == []


@pytest.mark.slow
async def test_another_projects_episode_is_out_of_reach(quick, monkeypatch):
    episode, _ = await quick.run()
    quick.sh(f"git clone -q . {quick.outside}/other")
    monkeypatch.chdir(quick.outside / "other")
    desk = desk_for(quick.outside / "other")
    for typed in (episode.id, f" {episode.id.upper()} ", episode.id.removeprefix("ep-")):
        for tool in ("wait", "verdict", "cancel", "undo", "correct", "amend"):
            assert "has no episode" in await refusal(desk, tool, id=typed, outcome="ship", text="More.")
    for name in ("start_from", "accept"):
        assert "has no episode" in await refusal(desk, "delegate", task=TASK, owns=[PRICE], **{name: episode.id})
    assert (await desk.serve("episodes", {})).facts["episodes"] == []
    assert episode.outcome is None


@pytest.mark.slow
@pytest.mark.parametrize("path", [".state/config.toml", ".mcp.json", ".codex/config.toml"])
async def test_a_ship_cannot_write_settings(quick, desk, monkeypatch, path):
    monkeypatch.setenv("SOL_HOME", str(quick.root / ".state"))
    quick.write({"new.patch": f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+# changed\n"})
    judged = await desk.serve("judge", {"patch": "new.patch", "check": ["none"], "allow": [path]})
    assert "own settings" in await refusal(desk, "verdict", outcome=" Ship", id=judged.facts["episode"])
    assert not (quick.root / path).exists()


@pytest.mark.slow
async def test_saved_tests_stay_in_the_checkout(quick, desk):
    episode, _ = await quick.run()
    (quick.root / "build").symlink_to(quick.outside)
    for path in ("build/test_a.py", "../outside/test_a.py", ".git/test_a.py"):
        assert "outside the checkout" in await refusal(desk, "verdict", outcome="ship", id=episode.id, save_accept=path)
    assert not quick.fixed


@pytest.mark.slow
async def test_the_list_is_bounded_and_keeps_what_is_open(quick, desk):
    oldest, _ = await quick.run()
    for number in range(11):
        episode, _ = await quick.run(task=f"Task {number}. {'Long. ' * 500}")
        await episode.close("abandon")
    listed = await desk.serve("episodes", {})
    assert len(listed.facts["episodes"]) == 11
    assert oldest.id in listed.text
    assert len(listed.text) < 2500
