"""All that the lifecycle works with, for one checkout.

Only the functions that put several steps together take it whole. Each step takes the parts that it needs.
"""

from __future__ import annotations

import weakref
from pathlib import Path

from sol_kernel.base.places import Places
from sol_kernel.checks.admission import Admission
from sol_kernel.checks.cluster_choice import ClusterChoice
from sol_kernel.checks.dependencies import Dependencies
from sol_kernel.checks.workbench import Workbench
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.integrity import Watcher
from sol_kernel.lifecycle.running import RunningEpisode
from sol_kernel.lifecycle.trying.sessions import Sessions
from sol_kernel.lifecycle.workshop import Workshop
from sol_kernel.routing.live import LiveRouter
from sol_kernel.workspace.journal import Journal
from sol_kernel.workspace.snapshot import Scanner
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.views import Views


class Services:
    """Get one from `services_for`. Its process and its files are opened at first use, and again after `rest`."""

    def __init__(self, checkout: Path, places: Places) -> None:
        places.create()
        self.checkout = checkout
        self.places = places
        self.ledger = Ledger(places.data / "ledger.sqlite")
        self.router = LiveRouter(self.ledger)
        self.store = Store(places.data_of(checkout) / "store")
        self.scanner = Scanner(checkout, self.store, places.inside(checkout))
        self.journal = Journal(checkout, self.store)
        self.views = Views(self.store, places.cache_of(checkout), self.scanner.repair)
        self.workbench = Workbench(
            checkout=checkout,
            store=self.store,
            views=self.views,
            dependencies=Dependencies(places.cache / "dependencies", self.ledger),
            admission=Admission(self.ledger),
            hidden=places.private,
            cluster=ClusterChoice(places.config),
        )
        self.watcher = Watcher(
            checkout=checkout,
            config=places.config,
            ledger=self.ledger,
            store=self.store,
            scanner=self.scanner,
            journal=self.journal,
        )
        self.workshop = Workshop(workbench=self.workbench, ledger=self.ledger, places=places)
        self.tries = Sessions(self.workshop)
        self.running: dict[str, RunningEpisode] = {}  # what this kernel is working on, by episode
        self.replayed_undone: set[str] = set()  # undone work whose task was run again here, as Run All does
        for close in (self.store.close, self.ledger.close):
            weakref.finalize(self, close).atexit = False

    def leave_the_cluster(self) -> None:
        """Close the connection, unless another checkout's checks are using it."""
        if self.workbench.cluster.was_made:
            from sol_kernel.checks.cluster.connections import disconnect

            disconnect()

    def rest(self) -> None:
        """Let go of the store's process, the watches and the ledger's files."""
        self.views.close()
        self.store.close()
        self.ledger.close()
