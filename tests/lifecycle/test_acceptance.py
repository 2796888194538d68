"""The orchestrator's own tests, required grades, waivers and declined tasks, as they pass through an episode."""

import json

import pytest
from support.model_server import Say, Shell
from support.shop import FIX, PRICE, TASK, command, refused

from sol_kernel.api import arguments
from sol_kernel.api.batch import from_template
from sol_kernel.base import disk
from sol_kernel.base.codes import Blocker
from sol_kernel.domain.spec import Spec, amended
from sol_kernel.domain.summary import accepted
from sol_kernel.lifecycle import replays

MARK = "7919"  # only the acceptance tests hold it
IMPORT = "import sys; sys.path.insert(0, 'src')\nfrom shop.price import total\n"
ACCEPT = f"{IMPORT}assert total([({MARK}, 2)]) == 2 * {MARK}\n"
TOUCH = f"echo '# tried' >> {PRICE}"
SAVED = "tests/test_saved.py"


@pytest.mark.slow
async def test_neither_worker_nor_reviewer_sees_the_tests_and_forgetting_removes_them(quick, server):
    quick.models({"scripted/coder": server.entry()})
    quick.configure(review_model="scripted/coder")
    look = "grep -rs '791[9]' . $HOME $TMPDIR; git log -p --all"
    nearly = f"echo '# price * qty' >> {PRICE}"
    server.steps = [Shell(f"{look}; {nearly}"), Say("Done."), Shell(f"{FIX}; {look}"), Say("Done."), Shell(look)]
    episode, packet = await quick.run(accept=ACCEPT)
    assert packet.blockers == ["accept-failed"]
    assert MARK in packet.render()
    packet = await (await episode.correct("Try again.")).wait(120)
    assert packet.grade == "confirmed"
    assert packet.facts["review_findings"] is not None
    sent = json.dumps(server.requests)
    assert "tests that you cannot see did not pass" in sent
    assert f"({MARK}, 2)" not in sent
    assert f"{2 * int(MARK)}" not in sent

    await quick.sol.forget(episode)
    assert episode.packet.grade == "confirmed"
    stored = [path for path in quick.home.rglob("*") if path.is_file()]
    assert [path for path in stored if f"({MARK}, 2)".encode() in path.read_bytes()] == []


@pytest.mark.slow
async def test_finished_work_is_questioned_without_a_check_and_again_when_it_is_merged(shop):
    episode, packet = await shop.run(check="none")
    assert packet.grade == "unverified"
    packet = await episode.amend(accept=f"{ACCEPT}from shop.tax import vat\nassert vat(5) == 1\n")
    assert packet.facts["grade"] == "confirmed"
    assert packet.facts["sections"][0]["title"] == "acceptance tests"
    assert MARK not in json.dumps(packet.facts["sections"])
    shop.sh("swap 20 10 src/shop/tax.py")
    with refused("merged-check-failed", "accept-failed"):
        await episode.close("ship")
    assert not shop.fixed


@pytest.mark.slow
async def test_the_tests_are_saved_only_on_request_as_a_new_file_that_passes(shop):
    before = shop.digest()
    episode, _ = await shop.run()
    with refused("bad-input", "no acceptance tests"):
        await episode.close("ship", save_accept=SAVED)
    await episode.amend(accept=">>> from shop.price import total\n>>> total([(2, 3)])\n6")
    unfit = {
        "tests/test_tax.py": "is taken",
        "README.md/x.py": "is taken",
        "tests": "Python file",
        "../x.py": "outside",
    }
    for path, cause in unfit.items():
        with refused("bad-input", cause):
            await episode.close("ship", save_accept=path)
    with refused("bad-input", "only with a ship"):
        await episode.close("abandon", save_accept=SAVED)
    with refused("merged-check-failed"):  # pytest cannot load two modules of one name
        await episode.close("ship", save_accept="tests/more/test_tax.py")
    assert shop.digest() == before

    shipped = await episode.close("ship", save_accept=SAVED)
    assert shipped.files == (PRICE, SAVED)
    assert "total([(2, 3)])" in shop.read(SAVED)
    await episode.undo()
    assert shop.digest() == before


@pytest.mark.slow
async def test_start_from_keeps_the_tests_of_unshipped_work_unless_it_has_its_own(quick):
    first, _ = await quick.run(TOUCH, accept=ACCEPT)
    second, packet = await quick.run("fix", start_from=first)
    assert second.record.spec.accept == ACCEPT
    assert packet.grade == "confirmed"
    assert (await quick.sol.plan(start_from=first, accept="assert 1")).spec.accept == "assert 1\n"
    await second.close("ship")
    assert (await quick.sol.plan(start_from=second)).spec.accept is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"accept": "assert total(("}, "do not compile"),
        ({"accept": "total([])"}, "check nothing"),
        ({"require": "blocked"}, "Unknown grade"),
        ({"waive": ["fitted-to-test"]}, "Unknown argument"),
    ],
)
async def test_an_unfit_option_is_refused_before_anything_is_spent(quick, options, cause):
    with refused("bad-input", cause):
        await quick.start(**options)
    assert quick.sol.episodes() == []


def test_a_replays_key_has_the_tests_and_nothing_that_was_not_given(tmp_path):
    def key(**options):
        return replays.keys_for(["/shop"], arguments.make_spec(tmp_path, TASK, {"owns": "src", **options}).given)

    assert key() == [disk.digest(("/shop", {"task": TASK, "owns": ("src",)}))]
    assert key(accept="assert 1") != key(accept="assert 2")
    assert key(accept="\ufeff  assert 1\r\n") == key(accept="assert 1")
    assert key(require=" Model_Tested") == key(require="model-tested")


def test_a_batch_fills_in_the_tests_but_not_their_f_strings():
    (task,) = from_template("Do {name}.", ["src/tax.py"], {"accept": "import {stem}\nassert 1, f'{name}' + '{name}'"})
    assert task["accept"] == "import tax\nassert 1, f'{name}' + 'tax.py'"


async def test_the_tasks_required_grade_outranks_the_projects(quick):
    quick.check(["true"], project={"require": "Confirmed"})
    episode = await quick.sol.solve(TASK, owns=PRICE)
    assert episode.packet.blockers == ["needs-your-test"]
    assert "needs-your-test" in episode.packet.facts["stopped"]
    assert len(episode.line) == 1
    assert (await episode.amend(require="nothing-broke")).grade == "nothing-broke"
    _, packet = await quick.run(require="unverified")
    assert packet.blockers == []


@pytest.mark.slow
async def test_solve_asks_for_a_test_once_the_work_passes(shop):
    shop.sh("rm tests/test_price.py")
    test = "from shop.price import total\\ndef test_two():\\n    assert total([(1, 2)]) == 2\\n"
    shop.worker(
        f"if grep -q 'There is none yet' $SOL_PROMPT_FILE; then printf '{test}' > tests/test_new.py; "
        "elif grep -q 'not accepted' $SOL_PROMPT_FILE; then rm tests/test_new.py; "
        "else fix; echo 'def test_no(): assert 0' > tests/test_new.py; fi"
    )
    episode = await shop.sol.solve(TASK, owns=[PRICE, "tests"], require="model-tested")
    assert episode.packet.grade == "model-tested"
    assert [other.packet.blockers for other in episode.line] == [["tests-failing"], ["grade-too-low"], []]


def test_waivers_add_up_and_only_suspicions_can_be_waived():
    spec = amended(Spec(task=TASK, owns=(PRICE,)), {"waive": arguments.waivers(" Counts_Calls")})
    spec = amended(spec, {"waive": arguments.waivers([Blocker.CODE_DROPPED, "counts-calls"])})
    assert amended(spec, {"owns": ("src",)}).waive == ("counts-calls", "code-dropped")
    assert amended(spec, {"waive": arguments.waivers([])}).waive == ()
    with refused("bad-input", "nothing overrides a failed check"):
        arguments.waivers(["counts-calls", "tests-broken"])
    with refused("bad-input", "Did you mean 'counts-calls'"):
        arguments.waivers("count-calls")


@pytest.mark.slow
@pytest.mark.parametrize("resumes", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_a_waiver_ends_with_the_work_that_it_was_given_for(quick, server, resumes):
    drops_the_tax = f"{FIX}; echo > src/shop/tax.py"
    quick.worker(drops_the_tax)
    if resumes:
        quick.models({"scripted/coder": server.entry()})
        server.steps = [Shell(drops_the_tax)]
    episode, _ = await quick.run(owns="src")
    packet = await episode.amend(waive="code-dropped")
    assert packet.grade == "confirmed"
    assert packet.facts["waived"] == ["code-dropped"]
    assert "waived: code-dropped" in packet.render()
    _, packet = await quick.run(start_from=episode)
    assert packet.blockers == ["code-dropped"]
    corrected = await episode.correct("Go on.")
    assert (corrected == episode) is resumes
    assert (await corrected.wait(120)).blockers == ["code-dropped"]


async def test_a_declined_task_stops_solve_stays_open_and_teaches_nothing(quick):
    declines = "grep -q 'It can be' $SOL_PROMPT_FILE && fix || echo '**CANNOT BE DONE:** the tests disagree.'"
    quick.models({"local/first": command(declines), "local/second": command("fix")})
    episode = await quick.sol.solve(TASK, owns=PRICE)
    packet = episode.packet
    assert "the tests disagree" in packet.render().partition(packet.fence)[2]
    assert episode.packet.blockers == ["worker-declined"]
    assert episode.packet.facts["check"]["ran"] is False
    assert "declined" in episode.packet.facts["stopped"]
    (row,) = quick.sol.corpus().rows
    assert accepted(row) is None
    assert (await (await episode.correct("It can be done.")).wait(120)).blockers == []
