"""The chain of events."""

import shutil
import sqlite3

import pytest
from support.seeded import PIECES, seeds

from sol_kernel.domain.events import Stopped
from sol_kernel.ledger.log import Log


@seeds
def test_any_edit_or_loss_in_the_ledger_is_reported(rng, tmp_path):
    log = Log(tmp_path / "ledger.sqlite")
    for n in range(20):
        event = Stopped(reason="".join(rng.choices(PIECES, k=5)))
        log.write("e", event, key=str(n))
        assert log.latest(Stopped, str(n)) == event
    assert log.verify() == []
    log.close()
    for seq in (1, 20, *rng.sample(range(2, 20), 5)):
        column = rng.choice(["episode", "kind", "at", "data", "key"])
        for statement, word in (
            (f"UPDATE events SET {column} = 'x'", "was edited"),
            ("DELETE FROM events", "is missing"),
        ):
            copy = Log(shutil.copy(log.path, tmp_path / f"{seq}{word}"))
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                copy.query(f"{statement} WHERE seq = {seq}")
            for sql in ("DROP TRIGGER events_stay", "DROP TRIGGER events_remain", f"{statement} WHERE seq = {seq}"):
                copy.query(sql)
            assert copy.verify() == [f"event {seq} {word}"]
            copy.close()
