"""Learns from runs of one tree which test ids vary by themselves, and which of their words do."""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest

from sol_kernel.domain.jobs import Tests
from sol_kernel.domain.testids import file_of, plain

Skeleton = tuple[str | None, ...]


def family_of(test: str) -> str:
    """The part of an id that is taken to stay: its test if it has parameters, or else its file, if it names one."""
    if "[" in test.removeprefix(plain(test)):
        return plain(test)
    return file_of(test) if "::" in test else ""


def _by_family(tests: Iterable[str]) -> dict[str, set[str]]:
    families = defaultdict(set)
    for test in tests:
        families[family_of(test)].add(test)
    return families


def _words(test: str) -> list[str]:
    return re.findall(r"\w+", re.sub(r"(?: #\d+)+$", "", test.removeprefix(family_of(test))))


class Variation:
    """What differs between the ids of several runs of one tree."""

    def __init__(self, first: Collection[str], others: Iterable[Collection[str]]) -> None:
        self._steady: set[str] = set()
        self._places: dict[str, list[bool]] = {}  # by family: whether the word at each place of an id varies
        later = [_by_family(run) for run in others]
        for family, tests in _by_family(first).items():
            # A run with more or fewer of them was cut short, or shows something other than new labels.
            samples = [tests, *(run[family] for run in later if len(run[family]) == len(tests))]
            steady = set.intersection(*samples)
            self._steady |= steady
            if steady != tests:
                self._places[family] = _varying_places([sample - steady for sample in samples])

    def varies(self, test: str) -> bool:
        return family_of(test) in self._places and test not in self._steady

    def pair(self, gone: Tests, fresh: Tests) -> dict[str, str]:
        """Pair ids that differ only in the words that vary. Those with the same result are paired first."""
        pairs: dict[str, str] = {}
        for by_result in (True, False):
            taken = set(pairs.values())
            waiting: dict[object, deque[str]] = defaultdict(deque)
            for test, status in fresh.items():
                if self.varies(test) and test not in taken:
                    waiting[self._skeleton(test), status if by_result else None].append(test)
            for test, status in gone.items():
                if not self.varies(test) or test in pairs:
                    continue
                if alike := waiting[self._skeleton(test), status if by_result else None]:
                    pairs[test] = alike.popleft()
        return pairs

    def _skeleton(self, test: str) -> Skeleton:
        family = family_of(test)
        places = self._places[family]
        ends_freely = bool(places) and places[-1]
        words = _words(test)[: len(places)] if ends_freely else _words(test)
        return family, *(word for word, varies in zip_longest(words, places) if not varies)


def _varying_places(samples: Sequence[Collection[str]]) -> list[bool]:
    """Runs may differ in the order of their tests, so each place is compared as a count of its words."""
    counts = [[Counter(column) for column in zip_longest(*map(_words, sample))] for sample in samples]
    return [any(other != first for other in others) for first, *others in zip_longest(*counts)]
