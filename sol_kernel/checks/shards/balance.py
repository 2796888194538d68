"""Shares files out among shards."""

from __future__ import annotations

import zlib
from collections.abc import Mapping

from sol_kernel.domain.jobs import Shard

_MOST_PLACED = 200  # each job records them. The lighter files even out by their checksums
_LEAST_GAIN = 0.05  # of the longest shard
_LEAST_GAIN_MILLISECONDS = 200


def shard_of(file: str, split: Shard) -> int:
    """As `guest/sharding.py` decides it."""
    return split.placed.get(file, zlib.crc32(file.encode(errors="backslashreplace")) % split.count)


def balanced(weights: Mapping[str, int], count: int) -> Shard:
    """The first shard of a split that gives each of the heaviest files, in turn, to the shard that has least."""
    by_checksum = Shard(index=0, count=count)
    heaviest_first = sorted(weights, key=lambda file: (-weights[file], file))
    loads = _loads({file: weights[file] for file in heaviest_first[_MOST_PLACED:]}, by_checksum)
    placed = {}
    for file in heaviest_first[:_MOST_PLACED]:
        lightest = loads.index(min(loads))
        loads[lightest] += max(weights[file], 1)
        if lightest != shard_of(file, by_checksum):
            placed[file] = lightest
    return Shard(index=0, count=count, placed=placed)


def improved(split: Shard, timings: Mapping[str, int]) -> Shard:
    """A split that ends clearly sooner by these timings, or else the same one."""
    better = balanced(timings, split.count)
    longest = max(_loads(timings, split))
    gain = longest - max(_loads(timings, better))
    return better if gain > max(_LEAST_GAIN * longest, _LEAST_GAIN_MILLISECONDS) else split


def _loads(weights: Mapping[str, int], split: Shard) -> list[int]:
    loads = [0] * split.count
    for file, weight in weights.items():
        loads[shard_of(file, split)] += weight
    return loads
