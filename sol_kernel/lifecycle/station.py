"""Everything that the lifecycle works with, for one checkout."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from sol_kernel import disk
from sol_kernel.checks import Checker, Dependencies, Environment
from sol_kernel.config import Config, Confinement, Model
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.ledger.record import Record
from sol_kernel.masking import Masker, assigned_secrets, text_of
from sol_kernel.packages import Library
from sol_kernel.places import Places, checkout_key
from sol_kernel.routing.live import LiveRouter
from sol_kernel.sandbox import Sandbox, find_sandbox
from sol_kernel.workers import secrets_of
from sol_kernel.workspace import Journal, Scanner, Store, Views

_LARGEST_SETTINGS_FILE = 1 << 20


@dataclass
class Drive:
    """An episode that this kernel is working on."""

    task: asyncio.Task[None] = field(init=False)
    nudge: asyncio.Event = field(default_factory=asyncio.Event)
    activity: str = ""  # model text


class Station:
    """Get one from `station_for`. Its process and its files are opened at first use, and again after `rest`."""

    def __init__(self, checkout: Path, places: Places) -> None:
        places.create()
        self.checkout, self.places = checkout, places
        self.folder = places.data / "checkouts" / checkout_key(checkout)
        self.ledger = Ledger(places.data / "ledger.sqlite")
        self.router = LiveRouter(self.ledger)
        self.store = Store(self.folder / "store")
        self.scanner = Scanner(checkout, self.store, places.inside(checkout))
        self.journal = Journal(checkout, self.store)
        self.views = Views(self.store, places.cache / "checkouts" / checkout_key(checkout), self.scanner.mend)
        self.copies = Dependencies(places.cache / "dependencies", self.ledger)
        self.checker = Checker(checkout, self.store, self.views, self.copies, self.ledger, places.private)
        self.drives: dict[str, Drive] = {}
        for close in (self.store.close, self.ledger.close):
            weakref.finalize(self, close).atexit = False

    def rest(self) -> None:
        self.store.close()
        self.ledger.close()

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
        models = [terms.model, terms.reviewer[1]] if terms.reviewer else [terms.model]
        return masker_for(models, terms.sandbox, record.environment)


def masker_for(models: Iterable[Model], settings: Confinement, environment: Environment) -> Masker:
    """Knows the keys of these models, and the secrets in the variables and files that are let into the sandbox."""
    values = [secret for model in models for secret in secrets_of(model)]
    for path in map(Path, environment.linked.values()):
        if path.is_file() and path.stat().st_size < _LARGEST_SETTINGS_FILE:
            values += assigned_secrets(text_of(path.read_bytes()))
    return Masker(values, passed=settings.env)
