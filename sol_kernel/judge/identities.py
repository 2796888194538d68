"""Gives the tests of any run the ids that they have with the change, so that runs can be compared test by test."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Collection

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.jobs import Result, Status, Tests
from sol_kernel.domain.testids import file_of, plain
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.moved_tests import MovedTests
from sol_kernel.judge.renames import Renames, renames_of
from sol_kernel.judge.varying_ids import Variation, family_of

# An id that takes one of few values may come out the same again, so one more listing does not always show it.
_MOST_LISTINGS = 6
_MOST_WHOLE_RUNS = 2  # in place of listings, where the runner cannot list
_FIRST_FREE_ATTEMPT = 3


class Identities:
    """An id differs between runs if its test was moved, or if it is made of chance, the time or the like."""

    def __init__(self, candidate: Candidate, run: CheckRunner, *, base: Result, work: Result) -> None:
        self.base = base  # with its own ids
        self.former: dict[str, str] = {}  # the base's id for each test that has another now. See `follow`
        self.moved: set[str] = set()  # those of them that are in another file
        self._candidate = candidate
        self._run = run
        self._now = work.tests or {}

    @functools.cached_property
    def renames(self) -> Renames:
        return renames_of(self._candidate)

    def former_file(self, test: str) -> str:
        """Return the file that held a test in the base."""
        file = file_of(self.former.get(test, test))
        return self.renames.origins.get(file, file)

    async def follow(self) -> Result:
        """Return the base's result under the change's ids, and note the former ones."""
        tests = self.base.tests or {}
        moves = await self._moves(tests)
        ids = await self._new_ids(tests, moves)
        self.former = {new: old for old, new in ids.items()}
        self.moved = {ids[test] for test in moves}
        return _under(ids, self.base)

    async def relabelled(self, result: Result) -> Result:
        """Return another run of the user's tests under the change's ids."""
        tests = result.tests or {}
        return _under(await self._new_ids(tests, await self._moves(tests)), result)

    async def relocated(self, tests: Collection[str]) -> list[str]:
        """Return these ids of the base, with each moved test in its new place."""
        moves = await self._moves(tests)
        return [moves.get(test, test) for test in tests]

    async def _new_ids(self, tests: Tests, moves: dict[str, str]) -> dict[str, str]:
        in_place = {moves.get(test, test): status for test, status in tests.items()}
        labels = await self._new_labels(in_place)
        return labels | {old: labels.get(new, new) for old, new in moves.items()}

    @functools.cached_property
    def _moved_tests(self) -> MovedTests:
        return MovedTests(self._candidate, self.renames)

    async def _moves(self, tests: Collection[str]) -> dict[str, str]:
        """A test moves with all its cases."""
        if all(test in self._now for test in tests):
            return {}

        def find() -> dict[str, str]:
            earlier = dict.fromkeys(map(plain, tests))
            now = dict.fromkeys(map(plain, self._now))
            known = {*earlier, *map(plain, self.base.tests or ())}
            gone = [test for test in earlier if test not in now]
            fresh = [test for test in now if test not in known]
            places = self._moved_tests.find(gone, fresh) if gone and fresh else {}
            return {
                test: places[plain(test)] + test.removeprefix(plain(test)) for test in tests if plain(test) in places
            }

        return await runtime.offload(find)

    async def _new_labels(self, tests: Tests) -> dict[str, str]:
        """Pair the ids that further listings of the base show to vary. The change has no say in those."""
        gone = {test: status for test, status in tests.items() if test not in self._now}
        if not gone or not self.base.tests:
            return {}
        fresh = {test: status for test, status in self._now.items() if test not in tests}
        if not _with_a_stand_in(gone, fresh):
            return {}
        first = await self.relocated(self.base.tests)
        of_the_base: list[Collection[str]] = []
        of_the_work: list[Collection[str]] = []
        pairs: dict[str, str] = {}
        for number in range(_MOST_LISTINGS if self._run.trace.can_select_tests else _MOST_WHOLE_RUNS):
            of_the_base.append(await self.relocated(await self._listing(self._candidate.base, number)))
            pairs = Variation(first, of_the_base).pair(gone, fresh)
            # The change could put a fixed, easy value in place of a random one that failed.
            seen = {test for listing in of_the_base for test in listing}
            if doubtful := [old for old, new in pairs.items() if not may_be_relabelled(gone[old]) and new not in seen]:
                of_the_work.append(await self._listing(self._candidate.tree, number))
                in_the_work = Variation(self._now, of_the_work)
                for old in doubtful:
                    if not in_the_work.varies(pairs[old]):
                        del pairs[old]
            left = _with_a_stand_in(gone.keys() - pairs.keys(), fresh.keys() - set(pairs.values()))
            if all(plain(test) != test and may_be_relabelled(gone[test]) for test in left):
                break
        return pairs

    async def _listing(self, tree: str, number: int) -> Collection[str]:
        """One on record for other work would not do: an id that holds the date is the same all day."""
        occasion = f"{self._run.episode} {self._candidate.tree}".encode()
        attempt = _FIRST_FREE_ATTEMPT + zlib.crc32(occasion) + number
        result = await self._run(tree, attempt=attempt, list_only=self._run.trace.can_select_tests)
        return result.tests or {}


def may_be_relabelled(status: Status) -> bool:
    """Whether nothing is gained by swapping such a case for another."""
    return not status.failing and status is not Status.XFAILED


def _with_a_stand_in(gone: Collection[str], fresh: Collection[str]) -> list[str]:
    """The ids that are gone, and of whose family a fresh one has come."""
    families = set(map(family_of, fresh))
    return [test for test in gone if family_of(test) in families]


def _under(ids: dict[str, str], result: Result) -> Result:
    if not ids or not result.tests:
        return result
    return replace(result, tests={ids.get(test, test): status for test, status in result.tests.items()})
