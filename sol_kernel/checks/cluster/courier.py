"""Sends a node what it lacks for a setting and its trees, in chunks of bounded size."""

from __future__ import annotations

import asyncio
import secrets
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from sol_kernel.base import runtime
from sol_kernel.checks.cluster import messages as m
from sol_kernel.checks.cluster.link import Lost
from sol_kernel.checks.cluster.listing import digest_of, list_items, mark_of, place_of
from sol_kernel.checks.cluster.luggage import held_copy, pack_for
from sol_kernel.checks.cluster.peer import Peer
from sol_kernel.checks.cluster.visits import Visitor
from sol_kernel.checks.environment import has_drifted
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.jobs import Job, Setting
from sol_kernel.workspace.store import Store

CHUNK_BYTES = 4 << 20
_MOST_PIECES = 2000
_MOST_ROUNDS = 3


class NodeUnfit(Exception):
    """The node cannot serve this setting. The message says why."""


class Drifted(Exception):
    """The kernel's machine no longer has the environment that the setting names."""


class Courier:
    """Serves one setting, which nodes know by the name in `site`."""

    def __init__(self, workbench: Workbench, setting: Setting, *, site: str, cache_bytes: int) -> None:
        self.site = site
        self._workbench = workbench
        self._setting = setting
        self._cache_bytes = cache_bytes
        self._packed: m.Prepare | None = None
        self._items: dict[str, list[m.Item]] = {}  # by the parcel's key
        self._reading = asyncio.Lock()  # so that many nodes cost one reading

    def forget(self) -> None:
        """Look at the files again when they are next needed."""
        self._packed = None
        self._items.clear()

    async def supply(self, peer: Peer, *, survey: bool = False) -> None:
        """Make a node ready. A `survey` sends no file. Raises Lost, NodeUnfit or Drifted."""
        for _ in range(_MOST_ROUNDS):
            request = await self._request()
            lacks = await peer.ask(request)
            if not isinstance(lacks, m.LacksParcels):
                return
            parcels = {parcel.key: parcel for parcel in request.parcels}
            for key in lacks.to_match:
                await self._deliver(peer, parcels[key], beside=(), can_be_carried=False)
            if survey:
                return
            for key in lacks.to_carry:
                await self._deliver(peer, parcels[key], beside=tuple(parcels), can_be_carried=True)
        raise Lost("it does not keep what it is sent")

    async def _request(self) -> m.Prepare:
        async with self._reading:
            if not self._packed:
                self._packed = await runtime.offload(self._pack)
            return self._packed

    def _pack(self) -> m.Prepare:
        request = pack_for(self._workbench, self._setting, site=self.site, cache_bytes=self._cache_bytes)
        if has_drifted(self._setting.environment):  # else the marks are of the recorded files
            raise Drifted
        return request

    async def _deliver(self, peer: Peer, parcel: m.Parcel, *, beside: tuple[str, ...], can_be_carried: bool) -> None:
        async with runtime.entered(self._source_of(parcel)) as root:
            items = await self._items_of(parcel, root)
            if items is None:
                return  # it has changed, and the next round offers it as it is now
            upload = secrets.token_hex(8)
            offer = m.Offer(
                parcel=parcel,
                items=items,
                upload=upload,
                can_be_carried=can_be_carried,
                beside=beside,
                cache_bytes=self._cache_bytes,
            )
            reply = await peer.ask(offer)
            if isinstance(reply, m.Unfit):
                raise NodeUnfit(reply.why)
            if not isinstance(reply, m.Wants):
                return
            files = {item.content: place_of(root, item.name) for item in items if stat.S_ISREG(item.mode)}
            try:
                await _upload(peer, upload, ((digest, files[digest]) for digest in reply.digests))
                await peer.ask(m.Unpack(upload=upload))
            except (Lost, OSError) as error:
                self.forget()  # a file may have changed since it was listed, as bytecode does
                raise Lost(str(error)) from error

    def _source_of(self, parcel: m.Parcel) -> AbstractContextManager[str]:
        @contextmanager
        def in_the_cache() -> Iterator[str]:
            with held_copy(self._workbench, self._setting.environment, parcel.key) as held:
                yield str(held.path)

        return in_the_cache() if parcel.is_copy else nullcontext(parcel.path)

    async def _items_of(self, parcel: m.Parcel, root: str) -> list[m.Item] | None:
        """None if the parcel is no longer what its key stands for."""

        def read() -> list[m.Item] | None:
            items = list_items(root, parcel.left_out, bytecode=not parcel.is_system, whole=parcel.is_copy)
            if parcel.is_copy:
                return items if self._workbench.dependencies.is_intact(parcel.key) else None
            return items if mark_of(root, parcel.left_out) == parcel.mark else None

        async with self._reading:
            if parcel.key not in self._items:
                items = await runtime.offload(read)
                if items is None:
                    self.forget()
                    return None
                self._items[parcel.key] = items
            return self._items[parcel.key]

    async def send_trees(self, peer: Peer, job: Job, known: tuple[str, ...]) -> None:
        """Send the git objects of a job's trees, but for those of the `known` trees. Raises Lost."""
        trees = tuple(dict.fromkeys([job.head, job.tree]))
        store = self._workbench.store
        upload = secrets.token_hex(8)
        async with runtime.entered(tempfile.TemporaryDirectory(prefix="sending-", dir=store.path)) as folder:
            pack = await runtime.offload(write_pack, store, Path(folder), trees, known)
            data = b""
            if pack.stat().st_size <= CHUNK_BYTES:
                data = pack.read_bytes()
            else:
                await _upload(peer, upload, [(m.PACK, str(pack))])
            await peer.ask(m.TakeTrees(upload=upload, site=self.site, trees=trees, known=known), data)

    async def visit(self, peer: Peer, job: Job, files: Mapping[str, Path], visitor: Visitor) -> m.Reply:
        """Send the files, which the node keeps only while the visitor works. Raises Lost."""
        ready = await peer.ask(m.Expect(site=self.site, job=job))
        if not isinstance(ready, m.Done):
            return ready
        upload = secrets.token_hex(8)
        digests = await runtime.offload(lambda: {name: digest_of(file) for name, file in files.items()})
        await _upload(peer, upload, {digests[name]: str(file) for name, file in files.items()}.items())
        return await peer.ask(m.Visit(site=self.site, job=job, upload=upload, files=digests), visitor=visitor)


def write_pack(store: Store, folder: Path, trees: Sequence[str], known: Sequence[str]) -> Path:
    """Returns a new pack in the folder. A known tree that the store lacks came from another kernel, and is ignored."""
    listing = store.git("rev-list", "--objects", *trees, "--ignore-missing", "--not", *known)
    name = store.git("pack-objects", "-q", "--window=0", folder / "sent", feed=listing).decode().strip()
    return folder / f"sent-{name}.pack"


async def _upload(peer: Peer, upload: str, files: Iterable[tuple[str, str]]) -> None:
    """Send each file under its name."""
    chunks = _chunks(files)
    while chunk := await runtime.offload(next, chunks, None):
        pieces, data = chunk
        await peer.ask(m.Chunk(upload=upload, pieces=pieces), data)


def _chunks(files: Iterable[tuple[str, str]]) -> Iterator[tuple[list[tuple[str, int]], bytes]]:
    pieces: list[tuple[str, int]] = []
    data = bytearray()
    for name, path in files:
        offset = 0
        while True:
            room = CHUNK_BYTES - len(data)
            with open(path, "rb") as file:  # not kept open, since the upload may be given up between chunks
                file.seek(offset)
                piece = file.read(room)
            pieces.append((name, len(piece)))
            data += piece
            offset += len(piece)
            if len(data) == CHUNK_BYTES or len(pieces) == _MOST_PIECES:
                yield pieces, bytes(data)
                pieces = []
                data.clear()
            if len(piece) < room:
                break
    if pieces:
        yield pieces, bytes(data)
