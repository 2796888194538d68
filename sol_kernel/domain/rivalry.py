"""How attempts at one task stand to each other. All of it is computed."""

from __future__ import annotations

from dataclasses import dataclass, field

from sol_kernel.domain.events import Event


class Crossed(Event, frozen=True, kw_only=True):
    """A run of one attempt's source under the tests that another added or changed. It is looked up by key."""

    passed: int
    failed: int  # with those that did not run

    @staticmethod
    def key(*, source: str, tests: str) -> str:
        """Each is the tree of an attempt's work."""
        return f"{source} {tests}"


@dataclass(frozen=True, kw_only=True)
class Rivalry:
    """One attempt beside the others, which are named by their episodes' ids."""

    same_edit: tuple[str, ...] = ()
    under_tests_of: dict[str, Crossed] = field(default_factory=dict)

    @property
    def failures(self) -> int:
        return sum(crossed.failed for crossed in self.under_tests_of.values())
