"""Everything that the lifecycle works with, for one checkout."""

from __future__ import annotations

import asyncio
import os
from dataclasses import dataclass, field
from pathlib import Path

from sol_kernel import disk
from sol_kernel.checks import Checker, Dependencies
from sol_kernel.config import Config
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.ledger.record import Record
from sol_kernel.masking import Masker, assigned_secrets, text_of
from sol_kernel.packages import Library
from sol_kernel.places import Places, checkout_key
from sol_kernel.routing.live import LiveRouter
from sol_kernel.sandbox import Sandbox, find_sandbox
from sol_kernel.workers import secrets_of
from sol_kernel.workspace import Journal, Scanner, Store, Views


@dataclass
class Drive:
    """An episode that this kernel is working on."""

    task: asyncio.Task[None] = field(init=False)
    nudge: asyncio.Event = field(default_factory=asyncio.Event)
    activity: str = ""  # model text


class Station:
    def __init__(self, checkout: Path, places: Places) -> None:
        places.create()
        self.checkout, self.places = checkout, places
        self.ledger = Ledger(places.data / "ledger.sqlite")
        self.router = LiveRouter(self.ledger)
        self.store = Store(places.data / "checkouts" / checkout_key(checkout) / "store")
        self.scanner = Scanner(checkout, self.store, places.private)
        self.journal = Journal(checkout, self.store)
        self.views = Views(self.store, places.cache / "checkouts" / checkout_key(checkout))
        self.copies = Dependencies(places.cache / "dependencies", self.ledger)
        self.checker = Checker(checkout, self.store, self.views, self.copies, self.ledger, places.private)
        self.drives: dict[str, Drive] = {}

    def lock(self, name: str) -> disk.Lock:
        """An episode's lock is held by whoever drives or decides it. A running one whose lock is free has crashed."""
        return disk.Lock(self.places.data / "locks" / name)

    def memory(self, episode: str, speaker: str = "") -> Path:
        """The episode's conversations, or one of them, until it closes. The worker goes by the episode's id."""
        return self.places.data / "episodes" / episode / speaker

    def library(self, config: Config | None) -> Library:
        shared = config and config.shared_packages
        return Library(
            self.places.data / "packages", self.places.config.parent / Path(shared).expanduser() if shared else None
        )

    async def sandbox(self, record: Record) -> Sandbox:
        return await find_sandbox(record.opened.terms.sandbox.backend, self.places.cache)

    @staticmethod
    def masker(record: Record) -> Masker:
        """Knows each secret that this episode's workers and checks are given."""
        terms = record.opened.terms
        values = [os.environ.get(name, "") for name in terms.sandbox.env] + secrets_of(terms.model)
        values += secrets_of(terms.reviewer[1]) if terms.reviewer else []
        for path in map(Path, record.environment.linked.values()):
            if path.is_file() and path.stat().st_size < 1 << 20:
                values += assigned_secrets(text_of(path.read_bytes()))
        return Masker(values)
