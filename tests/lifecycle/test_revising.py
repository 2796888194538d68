"""Dropping files from a candidate, and editing it by hand."""

import asyncio
import json

import pytest
from support import crashes
from support.kernel import Kernel
from support.model_server import Say, Shell
from support.shop import HELPERS, PRICE, refused
from support.spending import writing

from sol_kernel.api import cells
from sol_kernel.routing.learned.lessons import lesson_of

TAX = "src/shop/tax.py"
RIGHT = "    return sum(price * qty for price, qty in lines)"
WRONG = "swap 'sum(price for' 'sum(price + qty for' src/shop/price.py"
OVERREACH = f"fix; echo '# stray' >> {TAX}"


def row_of(shop, episode):
    return shop.sol.services.ledger.summary(episode.id)


async def test_a_dropped_file_is_judged_again_and_does_not_ship(shop):
    episode, packet = await shop.run(OVERREACH, check=False)
    assert packet.blockers
    version = episode.record.version
    with refused("bad-input", f"Did you mean {TAX!r}"):
        await episode.amend(drop=["src/shop/tex.py"])
    packet = await episode.amend(drop=[TAX])
    assert not packet.blockers
    assert episode.record.version != version
    assert packet.facts["dropped_files"] == 1
    assert "by hand: 1 file dropped, after round 1" in packet.render()
    assert "1 file dropped" in packet._repr_mimebundle_()["text/html"]
    assert "1 file dropped" in repr(episode.history())
    with refused("bad-input", "already dropped"):
        await episode.amend(drop=TAX)
    await episode.amend(drop=TAX, replay=True)
    await episode.close("ship")
    await episode.amend(drop=TAX, replay=True)
    assert len(shop.events("revised")) == 1
    assert shop.fixed
    assert "stray" not in shop.read(TAX)
    with refused("closed"):
        await episode.amend(drop=PRICE, replay=True)


@pytest.mark.slow
async def test_an_edit_is_checked_and_earns_the_model_nothing(shop):
    episode, packet = await shop.run(WRONG)
    assert packet.blockers
    assert episode.line_of(PRICE, 2) == RIGHT.replace("*", "+")
    assert (await episode.edit(PRICE, 2, "    return 0")).blockers
    with refused("blocked"):
        await episode.close("ship")
    packet = await episode.edit(PRICE, 2, RIGHT)
    assert packet.grade == "confirmed"
    assert packet.facts["edited_lines"] == 2
    await episode.close("ship")
    await episode.edit(PRICE, 2, RIGHT, replay=True)
    assert shop.fixed
    lesson = lesson_of(row_of(shop, episode))
    assert not lesson.accepted
    exported = json.loads(shop.sol.corpus().to_jsonl(shop.outside / "all.jsonl").read_text())
    assert exported["edited_lines"] == 2

    await shop.sol.forget(episode)
    assert lesson_of(row_of(shop, episode)) == lesson
    assert not any("price" in data for _, _, data in shop.events("revised"))


@pytest.mark.slow
async def test_a_drop_takes_folders_globs_and_both_sides_of_a_rename(quick):
    script = f"fix; mv {TAX} src/shop/levy.py; mkdir -p a/b; touch a/b/c; echo 1 | tee 1.txt '*.md' b.md"
    episode, _ = await quick.run(script)
    await episode.amend(drop="*.md")
    assert "b.md" in episode.packet.judgement.files
    packet = await episode.amend(drop=["./src/shop/levy.py", "a/", " *.txt"], owns=[PRICE, "b.md"])
    assert packet.judgement.files == ("b.md", PRICE)
    assert not packet.blockers
    assert (await episode.amend(drop=".")).blockers == ["empty-change"]


@pytest.mark.slow
async def test_a_revision_ends_the_waivers_of_earlier_calls(quick):
    episode, _ = await quick.run("fix; echo 1 > a; echo 2 > b", owns=".")
    await episode.amend(waive="fitted-to-test")
    await episode.amend(drop="a", waive="swallowed-error")
    assert episode.record.spec.waive == ("swallowed-error",)
    await episode.edit("b", 1, "3")
    assert episode.record.spec.waive == ()


@pytest.mark.slow
async def test_what_an_edit_refuses(quick):
    script = r"fix; ln -s README.md link; printf '\000' > blob; echo '{}' > n.ipynb; echo a > run; chmod +x run"
    episode, _ = await quick.run(script, owns=[PRICE, "link", "blob", "n.ipynb", "run"])
    version = episode.record.version
    for path, line, text, why in [
        ("link", 1, "x", "link"),
        ("blob", 1, "x", "binary"),
        ("n.ipynb", 1, "x", "notebook"),
        (TAX, 1, "x", "not part of the change"),
        ("src", 1, "x", "no such file"),
        ("../x", 1, "x", "outside"),
        (PRICE, 99, "x", "no line 99"),
        (PRICE, 0, "x", "1 or more"),
        (PRICE, 1, 5, "must be text"),
    ]:
        with refused("bad-input", why):
            await episode.edit(path, line, text)
    await episode.edit("run", 1, "a")
    assert episode.record.version == version
    assert "new file mode 100755" in (await episode.edit("run", 1, "b")).diff


@pytest.mark.slow
async def test_a_worker_that_remembers_goes_on_from_the_revised_work(quick, server):
    quick.models({"any/coder": server.entry()})
    server.steps = [Shell(HELPERS + OVERREACH), Say("Done."), Shell("echo '# more' >> " + PRICE), Say("Done.")]
    episode, _ = await quick.run()
    await episode.amend(drop=TAX)
    await episode.edit(PRICE, 7, 'CURRENCY = "CHF"')
    assert await episode.correct("Add a comment.") == episode
    packet = await episode.wait()
    told = server.requests[2]["messages"][-1]["content"]
    assert TAX in told
    assert f"{PRICE}:7" in told
    assert "1 file dropped and 1 line edited, after round 1" in packet.render()
    quick.write({"README.md": "newer\n"})
    await episode.close("ship")
    assert quick.read().endswith('"CHF"\n# more\n')
    assert "stray" not in quick.read(TAX)
    assert lesson_of(row_of(quick, episode)).verdict is False


@pytest.mark.slow
async def test_a_successor_keeps_the_edit_and_gets_no_credit_for_it(quick):
    episode, _ = await quick.run(f"{WRONG}; echo '# again' >> {PRICE}")
    await episode.edit(PRICE, 2, RIGHT)
    successor = await episode.correct("Go on.")
    packet = await successor.wait()
    assert not packet.blockers
    assert f"1 line edited, in {episode.id}" in packet.render()
    await successor.close("ship")
    assert quick.fixed
    assert not lesson_of(row_of(quick, episode)).accepted
    await quick.sol.forget(successor)
    assert lesson_of(row_of(quick, successor)) is None


@pytest.mark.slow
async def test_a_drop_does_not_take_back_earlier_work_that_has_shipped(quick):
    first, _ = await quick.run("fix; echo 1 > one", owns=".")
    second, _ = await quick.run("echo 2 > two", "Add two.", owns="two", start_from=first)
    await second.amend(drop="one")
    await first.close("ship")
    await second.close("ship")
    assert quick.read("one") == "1\n"
    assert quick.read("two") == "2\n"


@pytest.mark.slow
async def test_judged_working_files_get_the_edit_and_lose_nothing(quick):
    quick.sh(f"save; {OVERREACH}")
    episode = await quick.sol.judge()
    await episode.wait()
    await episode.amend(drop=TAX)
    await episode.edit(PRICE, 2, RIGHT + "  # mine")
    assert "1 dropped file, and keeps them" in repr(await episode.close("ship"))
    assert "# mine" in quick.read()
    assert "stray" in quick.read(TAX)
    await episode.undo()
    assert quick.fixed
    assert "# mine" not in quick.read()


@pytest.mark.slow
async def test_a_test_of_the_model_stays_its_own_after_an_edit(shop):
    shop.sh("rm tests/test_price.py")
    test = "from shop.price import total\ndef test_it():\n    assert total([(2, 3)]) == 7\n"
    episode, _ = await shop.run(f"fix; printf '{test}' > tests/test_new.py", owns=[PRICE, "tests"])
    packet = await episode.edit("tests/test_new.py", 3, "    assert total([(2, 3)]) == 6")
    assert packet.grade == "model-tested"


@pytest.mark.slow
def test_run_all_repeats_no_drop_and_no_edit(quick):
    quick.worker(OVERREACH)
    cells = [
        f'%delegate "Fix it." --owns {PRICE}',
        f"%amend --drop {TAX}",
        f"%amend --edit {PRICE}:7 'CURRENCY = \"CHF\"'",
    ]
    with Kernel(quick.root) as kernel:
        kernel.run("%load_ext sol_kernel")
        for cell in [*cells, *cells, "%verdict ship", *cells, "%undo", "%verdict ship"]:
            kernel.run(cell)
    assert len(quick.events("revised")) == 2
    assert len(quick.events("redone")) == 1
    assert "CHF" in quick.read()
    assert "stray" not in quick.read(TAX)


@pytest.mark.slow
@pytest.mark.parametrize("fatal", [1, 2])
def test_a_kill_after_a_revision_leaves_it_to_be_judged(quick, fatal):
    episode, _ = asyncio.run(quick.run(OVERREACH))
    crashes.kill_during(quick, f"await sol.episode({episode.id!r}).amend(drop={TAX!r})", fatal)
    packet = asyncio.run(episode.wait(60))
    assert packet.judgement.files == (PRICE,)
    assert not packet.blockers


def tripled(amounts):
    return [amount + amount + amount for amount in amounts]


async def rewritten_wrongly(shop, **options):
    file = options.get("to", "cell.py")
    shop.worker(writing("def tripled(amounts):\n    return [amount * 4 for amount in amounts]\n", file))
    episode = await shop.sol.rewrite(tripled, "Tidy it.", same_on=[([1, 2, 5],)], **options)
    assert "results-differ" in (await episode.wait(120)).blockers
    packet = await episode.edit(file, 2, episode.line_of(file, 2).replace("4", "3"))
    assert packet.grade == "confirmed"
    return episode


@pytest.mark.slow
async def test_an_edited_cell_is_compared_again_and_says_who_wrote_it(shop):
    episode = await rewritten_wrongly(shop)
    with refused("bad-input", "only a cell"):
        shop.sol.review(episode, out=shop.outside / "cell.patch")
    await episode.close("ship")
    await episode.undo()
    await episode.redo()
    offered = list(cells.take())[-2:]
    assert offered[0] == offered[1]
    assert offered[0].startswith("# Written by a model and edited by hand")
    assert "* 3" in offered[0]


@pytest.mark.slow
async def test_a_rewrite_is_applied_again_only_where_it_needs_no_new_check(shop):
    episode = await rewritten_wrongly(shop, to="src/shop/triple.py", check=False)
    await episode.close("ship")
    await episode.undo()
    shop.write({"README.md": "newer\n"})
    with refused("closed", "inputs are gone"):
        await episode.redo()
    shop.sh("git checkout -q README.md")
    await episode.redo()
    assert "* 3" in shop.read("src/shop/triple.py")


@pytest.mark.slow
async def test_a_batch_ships_a_member_as_it_was_revised(shop):
    shop.worker(f"echo '# more' | tee -a {PRICE} >> {TAX}")
    batch = await shop.sol.batch("Comment {path}.", each=[PRICE, TAX], check=False)
    await batch.wait()
    for episode in batch.episodes:
        await episode.amend(drop={PRICE, TAX} - set(episode.record.spec.owns))
    await batch.ship()
    assert shop.read().count("# more") == 1
    assert shop.read(TAX).count("# more") == 1
