"""A ledger that an earlier lifecycle wrote, cut short after any step, still works."""

import sqlite3
from contextlib import closing

from support import golden

import sol_kernel
from sol_kernel.base.places import Places
from sol_kernel.domain.events import LIFECYCLE
from sol_kernel.lifecycle.services import Services


async def test_every_lifecycles_episodes_are_carried_to_their_end():
    for version in range(1, LIFECYCLE + 1):
        with golden.project() as checkout:
            services = Services(checkout, Places.current())
            for text in ("right\n", "wrong\n"):  # the store is addressed by content, so this fills it as it was
                (checkout / "state").write_text(text)
                services.scanner.snapshot(10)
            services.store.close()
            with closing(sqlite3.connect(services.ledger.path)) as db:
                db.executescript((golden.FOLDER / f"lifecycle-{version}.sql").read_text())

            sol = sol_kernel.attach(checkout)
            episodes = sol.episodes()
            steps = {episode.id.rpartition("-")[2] for episode in episodes}
            assert steps >= {"began", "spent", "worked", "admitted", "checked", "judged", "closed", "undone"}
            for episode in episodes:
                packet = await episode.wait(60)
                if packet.blockers:
                    assert packet.facts["worker"]["ending"] == "interrupted"
                    episode = await episode.correct("Go on.")
                    packet = await episode.wait(60)
                assert packet.facts["cost"] == 0.5
                assert "+right" in packet.diff
                if episode.record.landed:
                    (checkout / "state").write_text("right\n")
                await episode.close("ship")
                await episode.undo()
                assert episode.outcome == "ship"
                assert (checkout / "state").read_text() == "wrong\n"
            assert sol.services.ledger.verify() == []
            sol.close()
