"""Golden ledgers: one episode stopped after each durable step.

`python -m support.golden`, run in tests/, writes one for the current lifecycle. Never rewrite a released one.
"""

import asyncio
import fcntl
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import tomli_w

import sol_kernel
from sol_kernel.domain import events
from sol_kernel.domain.events import Admitted, Checked
from sol_kernel.domain.jobs import Environment
from sol_kernel.ledger.episodes import Ledger

FOLDER = Path(__file__).parent.parent / "golden"
PLACE = Path("/tmp/sol-kernel-golden")  # the events name their checkout, and are chained by hash


@contextmanager
def project():
    """There is only one such place, so tests that run side by side take turns."""
    with PLACE.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield from _made()


def _made():
    shutil.rmtree(PLACE, ignore_errors=True)
    checkout = PLACE / "shop"
    checkout.mkdir(parents=True)
    (checkout / "state").write_text("wrong\n")
    (checkout / "sol.toml").write_text('[checks.unit]\nargv = ["grep", "right", "state"]\n')
    (PLACE / "home").mkdir()
    models = {
        "local/script": {"worker": "command", "argv": ["sh", "-c", "echo right > state"], "price": {"round": 0.5}}
    }
    (PLACE / "home/config.toml").write_text(tomli_w.dumps({"allowlist": list(models), "models": models}))
    try:
        with mock.patch.dict(os.environ, SOL_HOME=str(PLACE / "home")):
            yield checkout
    finally:
        shutil.rmtree(PLACE)


async def make(checkout):
    neutral = Environment(variables={"PATH": "/usr/bin:/bin"})  # no path of any one machine
    with mock.patch("sol_kernel.lifecycle.preflight.prepare", return_value=neutral):
        sol = sol_kernel.attach(checkout)
        episode = await sol.delegate("Make it right.", owns="state")
        await episode.wait()
    await episode.close("ship")
    await episode.undo()
    source = sol.services.ledger
    target = Ledger(PLACE / "golden.sqlite")
    history = []
    for seq, kind, key, mark in source.query("SELECT seq, kind, key, hash FROM events WHERE episode = ?", episode.id):
        of_a_check = {"admitted": Admitted, "checked": Checked}.get(kind)
        history.append(
            (source.latest(of_a_check, key) if of_a_check else source._event(seq, mark), key if of_a_check else None)
        )
        if kind not in ("opened", "shipped"):  # each is written together with the next
            for event, job in history:
                (target.write if job else target.append)(f"ep-{len(history)}-{kind}", event, key=job)
    with target.connection() as db:
        lines = [*db.iterdump(), f"PRAGMA user_version = {db.execute('PRAGMA user_version').fetchone()[0]};"]
    with (FOLDER / f"lifecycle-{events.LIFECYCLE}.sql").open("x") as file:
        file.write("\n".join(lines) + "\n")


if __name__ == "__main__":
    with project() as made:
        asyncio.run(make(made))
