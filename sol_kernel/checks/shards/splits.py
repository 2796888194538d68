"""Chooses how an episode splits one check, and remembers it, so that asking again finds the recorded results."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from sol_kernel.base import disk
from sol_kernel.base.value import Value
from sol_kernel.checks import costs
from sol_kernel.checks.shards.balance import balanced, improved
from sol_kernel.domain.config import Check
from sol_kernel.domain.jobs import Result, Shard

T = TypeVar("T")

_MOST_AUTOMATIC = 8
_MOST_KEPT = 2000  # files, for one checkout
_LATEST = "latest"
_FIXED = "fixed"  # a split that is not to be balanced
_GIVEN_UP = "given up"  # a split that parted tests which need each other
_REAL = "real failures"
_WHOLE = Shard(index=0, count=1)


class _Choice(Value, frozen=True, kw_only=True):
    of_base: Shard
    of_work: Shard | None = None  # once this is chosen, no timings change either


class _Failures(Value, frozen=True, kw_only=True):
    tests: tuple[str, ...] = ()


def count_of(check: Check, test_files: Sequence[str], *, cluster_threads: int) -> int:
    """How many shards the check asks for on the cluster, or else on this machine."""
    if isinstance(check.shards, int):
        return check.shards
    return max(1, min(cluster_threads or costs.cores(), len(test_files), _MOST_AUTOMATIC))


@dataclass(kw_only=True)
class Splits:
    """A split is given as its first shard. The folder is a cache: without it, runs are made again."""

    folder: Path
    check: Check
    base: str
    episode: str
    count: int
    test_files: Sequence[str]  # of the base, by their names
    _choice: _Choice | None = None

    def of(self, tree: str) -> Shard:
        """The split for a tree. The first call for any but the base settles it, for the base too."""
        choice = self._current()
        if tree == self.base:
            return choice.of_base
        of_work = choice.of_work or choice.of_base
        self._choose(_Choice(of_base=choice.of_base, of_work=of_work))
        self._save(tree, of_work)  # shipped work is the next base
        return of_work

    def learn(self, base: Result) -> None:
        """Balance the work by the base's timings, unless it has begun to run."""
        choice = self._current()
        if base.tests is None:
            return
        if real := self.real_failures:
            self.note_real(real.intersection(base.failing))
        if choice.of_base == _WHOLE and self.was_given_up:
            return
        could_split = base.shards == choice.of_base.count
        better = improved(choice.of_base, costs.to_its_shard(base)) if could_split else _WHOLE
        if could_split and self._load(_FIXED, Shard) == choice.of_base:
            better = choice.of_base
        if could_split:
            self._save(_LATEST, better)
        if choice.of_work:
            return
        # A test may fail for the company that it is in. So a base with failures is compared only with the same split.
        of_base = choice.of_base if could_split and not base.status else better
        self._choose(_Choice(of_base=of_base, of_work=better))
        self._save(self.base, of_base)

    def fall_back(self) -> None:
        """Split the work as the base is, now and later, since the balanced split parts tests that need each other."""
        of_base = self._current().of_base
        self._choose(_Choice(of_base=of_base, of_work=of_base))
        self._save(_FIXED, of_base)
        self._save(_LATEST, of_base)

    def give_up(self) -> None:
        """Run the base and the work whole. So do later episodes, until the user edits a file."""
        self._save(_GIVEN_UP, self._current().of_base)
        self._choose(_Choice(of_base=_WHOLE, of_work=_WHOLE))
        self._save(self.base, _WHOLE)

    @property
    def was_given_up(self) -> bool:
        return self._load(_GIVEN_UP, Shard) is not None

    @property
    def real_failures(self) -> set[str]:
        """The tests that did not pass in a whole run of a base either, and have failed on each base since."""
        return set((self._load(_REAL, _Failures) or _Failures()).tests)

    def note_real(self, failures: set[str]) -> None:
        self._save(_REAL, _Failures(tests=tuple(sorted(failures))))

    def _current(self) -> _Choice:
        if self._choice and self._choice.of_work:
            return self._choice
        choice = self._load((self.episode, self.base), _Choice) or self._choice
        if choice and self._is_sound(choice.of_base) and self._is_sound(choice.of_work or choice.of_base):
            self._choice = choice
            return choice
        known = filter(self._is_sound, (self._load(name, Shard) for name in (self.base, _LATEST)))
        first = next(known, None) or balanced(dict.fromkeys(self.test_files, 1), self.count)
        self._save(self.base, first)
        return self._choose(_Choice(of_base=first))

    def _is_sound(self, split: Shard | None) -> bool:
        """A damaged split could leave a file to no shard."""
        if not split or split.count not in (1, self.count):
            return False
        return all(0 <= index < split.count for index in split.placed.values())

    def _choose(self, choice: _Choice) -> _Choice:
        self._choice = choice
        self._save((self.episode, self.base), choice)
        return choice

    def _file(self, name: object) -> Path:
        return self.folder / disk.digest((self.check.argv, self.check.cwd, self.check.env, self.count, name))

    def _load(self, name: object, kind: type[T]) -> T | None:
        with suppress(OSError):
            return disk.load(self._file(name), kind)
        return None

    def _save(self, name: object, value: Value) -> None:
        if self._load(name, type(value)) == value:
            return
        with suppress(OSError):
            disk.save(self._file(name), value)
            files = disk.children(self.folder)
            if len(files) > _MOST_KEPT:
                for file in sorted(files, key=os.path.getmtime)[: _MOST_KEPT // 2]:
                    disk.remove(file)
