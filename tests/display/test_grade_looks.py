from sol_kernel.base.codes import Grade
from sol_kernel.display.grades import LOOKS


def test_each_grade_has_a_colour_of_its_own():
    assert len({LOOKS[grade].colour for grade in Grade}) == len(Grade)


async def test_the_grade_leads_every_view(quick):
    quick.sh("fix")
    quick.worker("echo more >> README.md")
    batch = await quick.sol.batch([{"task": "Say more.", "owns": "README.md"}])
    await batch.wait()
    (episode,) = quick.sol.episodes()
    look = LOOKS[Grade.NOTHING_BROKE]
    for view in (episode.packet, batch, quick.sol.compare(episode), quick.sol.corpus()):
        shown = view._repr_mimebundle_()
        assert "nothing-broke" in "".join(shown["text/plain"].splitlines()[:5])
        assert "amend(accept=" in shown["text/plain"]
        assert look.colour in shown["text/html"]
    export = quick.sol.corpus().to_jsonl(quick.outside / "episodes.jsonl")
    assert '"grade":"nothing-broke"' in export.read_text().replace(" ", "")
