"""Says which files belong to this shard of a run. See `checks/shards/`."""

from __future__ import annotations

import os
import zlib
from typing import Iterable

from . import read_plan, report


def is_ours(file: str) -> bool:
    """Whether this run has the tests of a file, which is named from the root. Any name falls in exactly one shard."""
    shard = read_plan()["shard"]
    if not shard:
        return True
    # The way to a file outside the workspace may differ from run to run.
    name = os.path.basename(file) if file.startswith("../") else file
    index: int = shard["placed"].get(name, checksum([name]) % shard["count"])
    return index == int(shard["index"])


def checksum(names: Iterable[str]) -> int:
    return zlib.crc32("\0".join(names).encode(errors="backslashreplace"))


def report_split(files: Iterable[str]) -> None:
    """Tell the kernel that these files were shared out. Every shard must have met the same ones."""
    report("files shared out", str(checksum(sorted({file for file in files if not file.startswith("../")}))))
