"""Serves a kernel's requests on a node. Jobs run through the same executor and sandbox as on the kernel's machine."""

from __future__ import annotations

import asyncio
import functools
import os
import shutil
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.places import Places, checkout_key
from sol_kernel.checks.admission import Admission
from sol_kernel.checks.cluster import messages as m
from sol_kernel.checks.cluster.late_masking import Unmasked
from sol_kernel.checks.cluster.listing import has_the_same, mark_of
from sol_kernel.checks.cluster.node_cache import ABANDONED_SECONDS, NodeCache
from sol_kernel.checks.cluster.node_parcels import CarriedDependencies, size_of
from sol_kernel.checks.cluster.node_sites import Site, site_for, watched_here
from sol_kernel.checks.cluster.visits import Premises, Visitor, lay_out
from sol_kernel.checks.environment import has_drifted
from sol_kernel.checks.gaps import programs_not_found
from sol_kernel.checks.local import LocalExecutor
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.jobs import Job, Result
from sol_kernel.ledger.log import Log
from sol_kernel.sandbox.bubblewrap import Bubblewrap
from sol_kernel.sandbox.probe import find_sandbox
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.workspace.store import StoreDamaged

_MOST_SITES = 64
_MOST_OFFERS = 16
_TREES_TOLD = 4
_TRIM_SECONDS = 60
_LONGEST_LINE = 200  # of output, that is searched for a missing program
_GIGABYTE = 1 << 30


class Node:
    def __init__(self, places: Places, *, threads: int, secrets: tuple[Path, ...]) -> None:
        """`secrets` are files that no sandbox may show."""
        places.create()
        self._places = places
        self._cache = NodeCache(places.node_caches)
        self._hidden = (*places.private, *secrets)
        self._turns = asyncio.Semaphore(threads)  # several kernels may share the node
        self._sites: dict[str, Site] = {}
        self._offers: dict[str, m.Offer] = {}  # by upload
        self._own_marks: dict[str, str] = {}  # by a parcel's key: the mark of this node's files that equal it
        self._trimmed_at = 0.0
        self._tidying: asyncio.Task[None] | None = None

    async def sandbox(self, backend: str) -> Sandbox:
        """Raises a Refusal unless that back end passes the probe here."""
        return await find_sandbox(backend, self._places.cache)

    async def serve(self, request: m.Request, data: bytes, visitor: Visitor | None) -> m.Reply:
        match request:
            case m.Run():
                return await self._at_site(request.site, request.job, functools.partial(self._run, request.job))
            case m.Expect():
                return await self._at_site(request.site, request.job, _do_nothing)
            case m.Visit() if visitor:
                return await self._receive(request, visitor)
            case m.Forget():
                await runtime.offload(self._cache.forget, Path(request.checkout))
            case m.Prepare():
                return await runtime.offload(self._prepare, request)
            case m.Offer():
                return await runtime.offload(self._consider, request)
            case m.Chunk():
                await runtime.offload(self._append, request, data)
                self._tidy_later()
            case m.Unpack():
                await runtime.offload(self._unpack, request)
            case m.TakeTrees():
                await runtime.offload(self._take_trees, request, data)
        return m.Done()

    def _prepare(self, request: m.Prepare) -> m.Reply:
        watched = watched_here(request)  # first, so that a change during the comparison counts as drift
        can_mount = request.setting.backend == Bubblewrap.name
        elsewhere = [parcel for parcel in request.parcels if not self._has_in_place(parcel)]
        to_match = [parcel.key for parcel in elsewhere if parcel.is_system or not (parcel.is_copy or can_mount)]
        carried = [parcel for parcel in elsewhere if parcel.key not in to_match]
        to_carry = [parcel.key for parcel in carried if not self._cache.parcels.is_intact(parcel.key)]
        if to_match or to_carry:
            return m.LacksParcels(to_carry=tuple(to_carry), to_match=tuple(to_match))
        self._sites[request.site] = site_for(request, self._cache.parcels, carried, watched)
        for oldest in list(self._sites)[:-_MOST_SITES]:
            self._sites.pop(oldest, None)
        return m.Done()

    def _has_in_place(self, parcel: m.Parcel) -> bool:
        if parcel.is_copy:
            return False
        return mark_of(parcel.path, parcel.left_out) in (parcel.mark, self._own_marks.get(parcel.key))

    def _consider(self, offer: m.Offer) -> m.Reply:
        parcel = offer.parcel
        if not parcel.is_copy:
            mark = mark_of(parcel.path, parcel.left_out)
            if has_the_same(parcel.path, parcel.left_out, offer.items):
                self._own_marks[parcel.key] = mark
                return m.Done()
        if parcel.is_system:
            return m.Unfit(why=f"its {parcel.path} differs from this machine's, and system files are not sent")
        if not offer.can_be_carried:
            return m.Unfit(why=f"it lacks this machine's {parcel.path}, and only bubblewrap can mount a copy there")
        others = [self._cache.parcels.folder / key / "size.json" for key in offer.beside if key != parcel.key]
        size = size_of(offer.items)
        needed = size + sum(disk.load(file, int) or 0 for file in others)
        if needed > offer.cache_bytes:
            return m.Unfit(why=f"the check needs {needed / _GIGABYTE:.3g} GB or more there, past cluster.cache_gb")
        with self._cache.pinned(offer.beside):
            wanted = self._cache.parcels.gather(offer.items, self._cache.upload(offer.upload))
            self._cache.trim(offer.cache_bytes - size)
        self._offers[offer.upload] = offer
        for abandoned in list(self._offers)[:-_MOST_OFFERS]:
            self._offers.pop(abandoned, None)
        return m.Wants(digests=wanted)

    def _append(self, chunk: m.Chunk, data: bytes) -> None:
        upload = self._cache.upload(chunk.upload)
        rest = memoryview(data)
        for name, length in chunk.pieces:
            with open(upload / name, "ab") as file:
                file.write(rest[:length])
            rest = rest[length:]

    def _tidy_later(self) -> None:
        """A kernel that dies while it sends leaves an upload behind, which may hold a notebook's values."""

        async def tidy() -> None:
            await asyncio.sleep(ABANDONED_SECONDS)
            await runtime.offload(self._cache.drop_abandoned_uploads)

        if self._tidying:
            self._tidying.cancel()
        self._tidying = runtime.spawn(tidy())

    def _unpack(self, request: m.Unpack) -> None:
        upload = self._cache.upload(request.upload)
        try:
            offer = self._offers.pop(request.upload)
            self._cache.parcels.unpack(offer.parcel, offer.items, upload)
        finally:
            disk.remove(upload)

    def _take_trees(self, request: m.TakeTrees, last_bytes: bytes) -> None:
        self._append(m.Chunk(upload=request.upload, pieces=[(m.PACK, len(last_bytes))]), last_bytes)
        upload = self._cache.upload(request.upload)
        try:
            if site := self._sites.get(request.site):
                with self._cache.pinned([checkout_key(site.checkout)]):
                    trees = self._cache.trees_of(site.checkout)
                    trees.whole()
                    trees.take((upload / m.PACK).rename(upload / "sent.pack"), request.trees, request.known)
        finally:
            disk.remove(upload)

    async def _at_site(self, name: str, job: Job, work: Callable[[Site, Workbench], Awaitable[m.Reply]]) -> m.Reply:
        """The reply of `work`, or what the node lacks for it."""
        site = self._sites.get(name)
        if not site:
            return m.LacksSite()
        pinning = self._cache.pinned([checkout_key(site.checkout), *site.carried, *site.copies])
        async with runtime.entered(pinning):
            trees = await runtime.offload(self._cache.trees_of, site.checkout)
            whole = await runtime.offload(trees.whole)
            if not {job.tree, job.head} <= set(whole):
                head = [job.head] if job.head in whole else []
                return m.LacksTrees(known=(*head, *whole[-_TREES_TOLD:]))
            workbench = Workbench(
                checkout=site.checkout,
                store=trees.store,
                views=trees.views,
                dependencies=CarriedDependencies(self._cache.parcels, site.copies),
                admission=Admission(Log(self._cache.folder / "never-opened")),  # the kernel keeps the record
                hidden=self._hidden,
                stand_ins=site.stand_ins,
            )
            try:
                reply = await self._while_sound(site, functools.partial(work, site, workbench))
            except StoreDamaged:
                return m.LacksTrees(known=await runtime.offload(trees.whole))
            if isinstance(reply, m.LacksSite):  # its files here have changed, and must be compared or sent again
                self._sites.pop(name, None)
            if time.monotonic() - self._trimmed_at > _TRIM_SECONDS:
                self._trimmed_at = time.monotonic()
                await runtime.offload(self._cache.drop_abandoned_uploads)
                await runtime.offload(self._cache.trim, site.cache_bytes)
            return reply

    async def _while_sound(self, site: Site, work: Callable[[], Awaitable[m.Reply]]) -> m.Reply:
        def is_sound() -> bool:
            return all(map(self._cache.parcels.is_intact, site.carried))

        async with self._turns:
            if await runtime.offload(is_sound):
                reply = await work()
                if await runtime.offload(is_sound):
                    return reply
        return m.LacksSite()

    async def _run(self, job: Job, site: Site, workbench: Workbench) -> m.Reply:
        sandbox = await self.sandbox(site.setting.backend)
        executor = LocalExecutor(workbench=workbench, sandbox=sandbox, masker=Unmasked(), setting=site.setting)
        result = await executor.run(replace(job, setting=site.setting.digest))
        if result.drifted:
            return m.LacksSite()
        return m.Ran(result=result, lacking=await runtime.offload(_lacking, result, site))

    async def _receive(self, request: m.Visit, visitor: Visitor) -> m.Reply:
        upload = self._cache.upload(request.upload)
        folder = self._cache.visits / request.upload

        async def visit(site: Site, workbench: Workbench) -> m.Reply:
            sandbox = await self.sandbox(site.setting.backend)
            answer = await visitor(Premises(workbench=workbench, sandbox=sandbox, setting=site.setting, folder=folder))
            if await runtime.offload(has_drifted, site.setting.environment):
                return m.LacksSite()
            return m.Visited(answer=answer)

        try:
            await runtime.offload(lay_out, upload, request.files, folder)
            await runtime.offload(disk.remove, upload)
            return await self._at_site(request.site, request.job, visit)
        finally:
            disk.remove(upload)
            disk.remove(folder)


async def _do_nothing(site: Site, workbench: Workbench) -> m.Reply:
    return m.Done()


def _lacking(result: Result, site: Site) -> tuple[str, ...]:
    search = site.setting.environment.variables.get("PATH", os.defpath)
    lines = result.output.splitlines() if result.status else ()
    missed = dict.fromkeys(name for line in lines for name in programs_not_found(line[-_LONGEST_LINE:]))
    return tuple(name for name in missed if not shutil.which(name, path=search))
