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


async def test_episodes_that_were_stored_without_a_grade_get_one_and_keep_it_when_forgotten():
    with golden.project() as checkout:
        services = Services(checkout, Places.current())
        with closing(sqlite3.connect(services.ledger.path)) as db:
            db.executescript((golden.FOLDER / "lifecycle-1.sql").read_text())
            db.execute("DELETE FROM episodes WHERE state = 'running'")
            db.commit()
        sol = sol_kernel.attach(checkout)
        rows = sol.corpus().rows
        assert {row.grade for row in rows} == {"confirmed"}
        assert {row.origin for row in rows} == {"delegated"}
        await sol.forget(rows[-1].id)
        assert sol.episode(rows[-1].id).packet.grade == "confirmed"
        assert sol.corpus().rows[-1].grade == "confirmed"
        assert sol.services.ledger.verify() == []
        sol.close()
