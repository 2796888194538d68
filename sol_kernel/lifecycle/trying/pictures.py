"""Verifies a PNG file that came out of a sandbox, and keeps only its picture."""

from __future__ import annotations

import base64
import struct
import zlib
from collections.abc import Iterator

MOST_BYTES = 6_000_000
MOST_PIXELS = 50_000_000
_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SIZE_IN_THE_FILE = ">16xII"
_KEPT = (b"IHDR", b"PLTE", b"tRNS", b"pHYs", b"IDAT", b"IEND")  # the rest may hold text, or frames of an animation
_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
_DEPTHS = (1, 2, 4, 8, 16)
# The passes of an interlaced image. Each has its first column and row, and its steps across and down.
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_ONE_PASS = ((0, 0, 1, 1),)
_INFLATED_AT_ONCE = 1 << 20


class Gallery:
    """Admits the images of one cell, while all of them together stay within the limits."""

    def __init__(self) -> None:
        self._bytes_left = MOST_BYTES
        self._pixels_left = MOST_PIXELS

    def admit(self, encoded: str) -> bytes | None:
        """Returns the verified image that this base64 holds, or None."""
        try:
            data = base64.b64decode(encoded)
            width, height = struct.unpack_from(_SIZE_IN_THE_FILE, data)
        except (ValueError, struct.error):
            return None
        if len(data) > self._bytes_left or width * height > self._pixels_left:
            return None
        self._bytes_left -= len(data)
        self._pixels_left -= width * height  # even if it proves unsound, since finding that out takes time
        return verified_png(data)


def verified_png(data: bytes) -> bytes | None:
    """The image without its metadata. None unless it is whole, small enough, and inflates to just its stated size."""
    try:
        chunks = [(kind, body) for kind, body in _chunks(data) if kind in _KEPT]
        (first, header), *rest = chunks
        if not data.startswith(_SIGNATURE + _packed(first, header)):
            return None
        if first != b"IHDR" or any(kind == first for kind, _ in rest):
            return None
        pixels = b"".join(body for kind, body in rest if kind == b"IDAT")
        if not _inflates_to(pixels, _stated_size(header)):
            return None
    except (ValueError, struct.error, zlib.error):
        return None
    return _SIGNATURE + b"".join(_packed(kind, body) for kind, body in chunks)


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yields each one's kind and body, up to the last. Raises ValueError or struct.error for a damaged file."""
    if not data.startswith(_SIGNATURE):
        raise ValueError("no signature")
    position = len(_SIGNATURE)
    kind = b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, position)
        (body,) = struct.unpack_from(f"8x{length}s", data, position)
        packed = _packed(kind, body)
        if not data.startswith(packed, position):
            raise ValueError("a wrong checksum")
        position += len(packed)
        yield kind, body


def _packed(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def _stated_size(header: bytes) -> int:
    """The bytes of all the rows. Raises ValueError for an image that is too large, or of no known kind."""
    width, height, depth, colour, _, _, is_interlaced = struct.unpack(">IIBBBBB", header)
    if not 0 < width * height <= MOST_PIXELS or colour not in _CHANNELS or depth not in _DEPTHS:
        raise ValueError("an unfit header")
    size = 0
    for left, top, across, down in _ADAM7 if is_interlaced else _ONE_PASS:
        bits = len(range(left, width, across)) * _CHANNELS[colour] * depth
        if bits:
            size += len(range(top, height, down)) * (1 + (bits + 7) // 8)  # a row starts with its filter
    return size


def _inflates_to(compressed: bytes, size: int) -> bool:
    inflater = zlib.decompressobj()
    while not inflater.eof and size >= 0:
        piece = inflater.decompress(compressed, _INFLATED_AT_ONCE)
        if not piece:
            break
        size -= len(piece)
        compressed = inflater.unconsumed_tail
    return inflater.eof and size == 0 and not inflater.unused_data
