"""A task is one thing in a notebook, however many episodes it takes."""

import html
import re

import pytest
from support.shop import PRICE, command

pytestmark = pytest.mark.slow

LOAD = "%load_ext sol_kernel"
TAX = "src/shop/tax.py"


def card(kernel, code):
    cell = kernel.attempt(code)
    assert cell.ok, cell.text
    (shown,) = cell.outputs.values()
    return html.unescape(re.sub(r"<[^>]+>", " ", shown["text/html"]))


def refusal(kernel, code):
    cell = kernel.attempt(code)
    assert not cell.ok, cell.text
    return cell.text


def test_magics_follow_the_task_to_work_that_was_shown(quick, kernel):
    quick.worker(f"fix; echo '#' >> {PRICE}")
    cell = f"%delegate Fix. --owns {PRICE} --out ep"
    kernel.run(f"{LOAD}\n{cell}")
    kernel.run("await (await ep.correct('More.')).wait(); None")
    first, second = quick.sol.episodes()
    for verdict in ("%verdict ship", f"%verdict ship {first.id}"):
        assert f"Run: %evidence {second.id}" in refusal(kernel, verdict)
    assert f"the task went on in {second.id}" in card(kernel, f"%evidence {first.id}")
    assert not quick.fixed
    rerun = card(kernel, cell)
    assert second.id in rerun
    assert "round 2" in rerun
    assert "1 earlier round" in rerun
    assert f"Shipped {second.id}" in kernel.run(f"%verdict {first.id[3:]} ship")
    assert quick.fixed
    assert f"Undid {second.id}" in kernel.run(f"%undo {first.id[:8]}")
    assert not quick.fixed


def test_a_file_dropped_out_of_sight_stops_a_bare_verdict(quick, kernel):
    quick.worker("fix; echo more >> README.md")
    kernel.run(f"{LOAD}\n%delegate Fix. --owns {PRICE} README.md --out ep")
    kernel.run("await ep.amend(drop='README.md'); None")
    assert "was not shown here" in refusal(kernel, "%verdict ship")
    kernel.run("%evidence")
    assert "Shipped" in kernel.run("%verdict ship")


def test_run_all_through_several_episodes_pays_nothing(quick, kernel):
    quick.worker(f"fix; echo '#' >> {PRICE}; echo more >> README.md")
    notebook = [
        LOAD,
        f"%delegate Fix. --owns {PRICE}",
        f"%amend --owns {PRICE} README.md",
        "%correct add a comment",
        "%correct use the --strict flag",
        "%verdict ship",
    ]
    for cell in notebook:
        kernel.run(cell)
    assert quick.sol.episodes()[-1].record.rounds[0].began.correction == "use the --strict flag"
    events = quick.sol.services.ledger.head()
    kernel.restart()
    replayed = [kernel.run(cell) for cell in notebook]
    assert "round 3" in replayed[1]
    assert quick.sol.services.ledger.head() == events


def test_advice_is_written_as_magics_until_the_episode_closes(quick, kernel):
    kernel.run(LOAD)
    shown = card(kernel, f"%delegate Fix. --owns {TAX}")
    (episode,) = quick.sol.episodes()
    for text in (shown, refusal(kernel, "%verdict ship")):
        assert f"%amend {episode.id} --owns" in text
        assert "amend(" not in text
    assert "amend(owns=...)" in episode.packet.render()
    kernel.run("%verdict abandon")
    assert "%amend" not in card(kernel, "%evidence")
    assert "amend(" not in episode.packet.render()
    assert f"--start-from {episode.id}" in refusal(kernel, "%correct Go on.")
    (about,) = kernel.client.complete("%evidence ep", reply=True)["content"]["metadata"]["_jupyter_types_experimental"]
    assert about["type"] == "abandon, blocked: Fix."


def test_a_race_shows_its_rivals(quick, kernel):
    quick.models({"m/quick": command("fix"), "m/slow": command("sleep 600")})
    kernel.run(LOAD)
    shown = card(kernel, f"%delegate Fix. --owns {PRICE} --race 2")
    winner, loser = quick.sol.episodes()
    assert f"{loser.id} on m/slow: stopped early, lost the race" in shown
    lost = card(kernel, f"%evidence {loser.id}")
    assert "it lost the race" in lost
    assert f"{winner.id} on m/quick: confirmed, undecided" in lost
    assert "Next:" not in lost
    assert "limit" not in loser.packet.render()


def test_a_batch_is_found_by_its_id_in_a_later_kernel(quick, kernel):
    script = "echo '#' >> \"$(grep -o 'src/shop/[a-z]*.py' \"$SOL_PROMPT_FILE\" | head -1)\""
    quick.models({"m/one": command(script, 0.25)})
    kernel.run(LOAD)
    task = "Add return type annotations to every public function, method and property in {path}, and no more."
    assert "Did you mean 'src/shop/tax.py'" in refusal(kernel, f"%%batch --each {PRICE} src/shop/txa.py\n{task}")
    assert not quick.sol.episodes()
    kernel.run(f"%%batch --each {PRICE} {TAX} --check none --out batch\n{task}")
    batch = kernel.run("print(batch.id, end='')")
    corrected = next(episode for episode in quick.sol.episodes() if episode.record.spec.owns == (TAX,))
    kernel.run(f"%correct {corrected.id[3:]} Again.")
    live = corrected.live.id
    assert live in card(kernel, f"%evidence {batch}")
    kernel.restart()
    kernel.run(LOAD)
    table = card(kernel, f"%evidence {batch[:11]}")
    for words in (PRICE, TAX, live, "unverified", "total cost $0.7500", f"%verdict ship {batch}", f"%amend {live}"):
        assert words in table
    assert table.count("Add return type") == 1
    assert live in kernel.run("%compare")
    assert live in kernel.run(f"%compare {batch}")
    kernel.run(f"%review {batch} --out review.html")
    assert live in quick.read("review.html")
    assert "is a batch" in refusal(kernel, f"%correct {batch} Again.")
    assert kernel.client.complete("%verdict ship bat", reply=True)["content"]["matches"] == [batch]
    assert "Shipped 2 of 2" in kernel.run(f"%verdict {batch} ship")
