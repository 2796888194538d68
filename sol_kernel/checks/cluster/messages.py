"""What a kernel and a node say to each other. Both run the same release, so none of this is a stored format."""

from __future__ import annotations

import json
import zlib
from typing import Any, NamedTuple

import msgspec

from sol_kernel.base import disk
from sol_kernel.base.value import Value
from sol_kernel.domain.jobs import Job, Result, Setting

HOLD_SECONDS = 2.0  # the longest that a node keeps a call waiting, before it answers `Pending`
LEASE_SECONDS = 10.0  # a node ends work that nobody has asked after for this long
PACK = "pack"  # among the files of an upload: git objects


class Item(NamedTuple):
    """A file, link or folder of a parcel. The parcel's own root has an empty name."""

    name: str
    mode: int
    size: int
    mtime_ns: int
    content: str  # a file's SHA-256, or a link's target


class Parcel(Value, frozen=True, kw_only=True):
    """A file or folder that a check reads. Its key changes whenever it does."""

    key: str
    path: str  # on the kernel's machine. For a copy from its cache, only the name
    mark: str = ""  # its fingerprint, by which a node that sees the very same files knows them
    left_out: tuple[str, ...] = ()  # folders in it that the check has no use for
    is_system: bool = False  # never sent: a node must have the same itself
    is_copy: bool = False  # a snapshot of dependencies, or build output
    is_shown: bool = False  # at its own path, and not only where the workspace links to it
    movable: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


class Message(Value, frozen=True, tag=True):
    pass


class Prepare(Message, frozen=True, kw_only=True):
    """Asks a node to get ready for the jobs of one setting. Answered by `Done`, `LacksParcels` or `Unfit`."""

    site: str  # what those jobs call it
    checkout: str
    home: str
    setting: Setting
    parcels: tuple[Parcel, ...]
    zone: str | None  # the name of the kernel's time zone
    cache_bytes: int


class Offer(Message, frozen=True, kw_only=True):
    """Lists a parcel. Answered by `Done` if the node has the same files, or else by `Wants` or `Unfit`."""

    parcel: Parcel
    items: list[Item]
    upload: str
    can_be_carried: bool
    beside: tuple[str, ...]  # the keys of the parcels that must not be evicted for it
    cache_bytes: int


class Chunk(Message, frozen=True, kw_only=True):
    """Comes with bytes, to be appended to the files of an upload."""

    upload: str
    pieces: list[tuple[str, int]]  # a file's name, and how many of the bytes are its


class Unpack(Message, frozen=True, kw_only=True):
    """All that the node wanted of a parcel is sent."""

    upload: str


class TakeTrees(Message, frozen=True, kw_only=True):
    """The upload has a pack with all that these trees hold beyond the `known` ones."""

    upload: str
    site: str
    trees: tuple[str, ...]
    known: tuple[str, ...]


class Run(Message, frozen=True, kw_only=True):
    """Answered by `Ran`, `LacksSite` or `LacksTrees`."""

    site: str
    job: Job


class Expect(Message, frozen=True, kw_only=True):
    """Asks whether a `Visit` could start. Answered by `Done`, `LacksSite` or `LacksTrees`."""

    site: str
    job: Job


class Visit(Message, frozen=True, kw_only=True):
    """Comes with a visitor, which the node calls. Answered by `Visited`, `LacksSite` or `LacksTrees`.

    Whatever the answer, the upload is then gone.
    """

    site: str
    job: Job  # it names the trees
    upload: str
    files: dict[str, str]  # by its place in the visitor's folder: the SHA-256, which is its name in the upload


class Forget(Message, frozen=True, kw_only=True):
    """Deletes a checkout's trees, and all that was made of them."""

    checkout: str


class Poll(Message, frozen=True):
    """Asks after the request that was sent with the same ticket."""


class Cancel(Message, frozen=True):
    """Ends the request that was sent with the same ticket. Answered once its processes are gone."""


class Pending(Message, frozen=True, kw_only=True):
    failures: tuple[str, ...] = ()  # tests that have failed since the last answer, not masked


class Done(Message, frozen=True):
    pass


class Ran(Message, frozen=True, kw_only=True):
    result: Result  # not masked
    lacking: tuple[str, ...] = ()  # programs that the run failed to find, and that the node's system does not have


class Visited(Message, frozen=True, kw_only=True):
    answer: str  # not masked


class LacksSite(Message, frozen=True):
    pass


class LacksParcels(Message, frozen=True, kw_only=True):
    to_carry: tuple[str, ...]  # keys
    to_match: tuple[str, ...]  # of those that serve only if the node has the same files at the same path


class LacksTrees(Message, frozen=True, kw_only=True):
    known: tuple[str, ...]  # some trees that it has whole


class Wants(Message, frozen=True, kw_only=True):
    digests: list[str]


class Unfit(Message, frozen=True, kw_only=True):
    why: str


class Failed(Message, frozen=True, kw_only=True):
    """The node's machinery broke, or it knows nothing of the ticket."""

    why: str


Request = Prepare | Offer | Chunk | Unpack | TakeTrees | Run | Expect | Visit | Forget | Poll | Cancel
Reply = Pending | Done | Ran | Visited | LacksSite | LacksParcels | LacksTrees | Wants | Unfit | Failed


def encode(message: Message) -> bytes:
    return zlib.compress(disk.encode(message).encode(), zlib.Z_BEST_SPEED)


def decode_request(data: bytes) -> Request:
    request: Request = _decode(data, Request)
    return request


def decode_reply(data: bytes) -> Reply:
    """Raises ValueError unless it is a well-formed reply."""
    reply: Reply = _decode(data, Reply)
    return reply


def _decode(data: bytes, kind: Any) -> Any:
    try:
        return msgspec.convert(json.loads(zlib.decompress(data)), kind)
    except (zlib.error, TypeError, msgspec.ValidationError) as error:
        raise ValueError("a message is malformed") from error
