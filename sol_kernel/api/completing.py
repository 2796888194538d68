"""What can stand next in a command, by the kinds in the table. The magics and the shells share it.

It starts no work, and imports only what the word in hand needs, since a shell runs it afresh at each key.
"""

from __future__ import annotations

import glob
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sol_kernel.api.options import Command, Kind, Option
from sol_kernel.base import ids
from sol_kernel.base.codes import REQUIRABLE_GRADES, SUSPICIONS, Blocker, Outcome, Part

if TYPE_CHECKING:
    from sol_kernel.base.places import Places
    from sol_kernel.ledger.episodes import Ledger

PATH_KINDS = (Kind.PATHS, Kind.TESTS, Kind.FILE)
_MOST_EPISODES = 50
_TASK_WIDTH = 50
_TAKING_A_BATCH = ("evidence", "wait", "compare", "review", "verdict", "cancel")


class Values:
    """The values of each kind, for the checkout that holds `folder`. A dict of them has a note for each."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @property
    def checkout(self) -> Path:
        from sol_kernel.base.places import find_checkout

        return find_checkout(self._folder)

    @property
    def places(self) -> Places:
        from sol_kernel.base.places import Places

        return Places.current()

    def ledger(self) -> Ledger | None:
        from sol_kernel.ledger.episodes import Ledger

        path = self.places.data / "ledger.sqlite"
        return Ledger(path) if path.exists() else None

    def of(self, kind: Kind, word: str) -> Iterable[str]:
        match kind:
            case Kind.PATHS | Kind.TESTS:
                return _paths(self.checkout, word)
            case Kind.FILE:
                return _paths(Path.cwd(), word)
            case Kind.CHECK | Kind.MODEL | Kind.GROUPING:
                return self._configured(kind)
            case Kind.EPISODE:
                return self.ids(word, with_batches=False)
            case Kind.GRADE:
                return [grade.value for grade in REQUIRABLE_GRADES]
            case Kind.SUSPICIONS:
                return [code.value for code in (*SUSPICIONS, Blocker.RULE)]
            case Kind.PART:
                return [part.value for part in Part]
            case _:
                return ()

    def _configured(self, kind: Kind) -> Iterable[str]:
        from sol_kernel.domain.config_files import read_config, read_project
        from sol_kernel.domain.rates import GROUPINGS
        from sol_kernel.domain.spec import NO_CHECK

        if kind is Kind.CHECK:
            return [*read_project(self.checkout).checks, NO_CHECK]
        return read_config(self.places.config).allowlist if kind is Kind.MODEL else list(GROUPINGS)

    def ids(self, word: str, *, with_batches: bool) -> dict[str, str]:
        """The latest ids, newest first, each with its state and its task. They lack their kind if `word` does."""
        from sol_kernel.base.fence import harmless
        from sol_kernel.base.wording import counted
        from sol_kernel.display.state import state_in_a_listing

        ledger = self.ledger()
        if not ledger:
            return {}
        checkout = self.checkout
        batches = ledger.batches(checkout) if with_batches else {}
        begun = [episode for start in ids.starts_meant_by(word) for episode in ledger.ids_from(start, checkout)]
        notes = {}
        for episode in [*reversed(ledger.ids(checkout, _MOST_EPISODES)), *begun[:_MOST_EPISODES]]:
            if summary := ledger.summary(episode):
                task = harmless("".join(textwrap.wrap(summary.task or "", _TASK_WIDTH, max_lines=1, placeholder=" …")))
                if summary.batch in batches:
                    notes[summary.batch] = f"{counted(len(batches[summary.batch]), 'task')}: {task}"
                notes[episode] = f"{state_in_a_listing(summary)}: {task}"
        whole = {name: note for name, note in notes.items() if name.startswith(word)}
        return whole or {ids.without_its_kind(name): note for name, note in notes.items()}


def candidates(values: Values, command: Command, before: Sequence[str], word: str) -> Iterable[str]:
    """What could stand where `word` is being typed. `before` are the words between the command's name and it."""
    flags = [option.flag for option in command.options]
    if word.startswith("-"):
        return flags
    if option := _option_being_given(command, before):
        return values.of(option.kind, word)
    kinds = [positional.kind for positional in command.positionals]
    if Kind.OUTCOME in kinds and not set(before) & set(Outcome):  # it may come before the id, or after it
        outcomes = [outcome.value for outcome in Outcome if outcome.startswith(word)]
        if outcomes or before:
            return outcomes
    if Kind.EPISODE in kinds:
        return values.ids(word, with_batches=command.name in _TAKING_A_BATCH)
    if kinds and not before:
        return command.positionals[0].choices or values.of(kinds[0], word)
    if Kind.PACKAGE in kinds and list(before) == ["install"]:
        return values.of(Kind.FILE, word)
    return flags


def _option_being_given(command: Command, before: Sequence[str]) -> Option | None:
    """The option whose value comes next, if there is one. A list goes on until the next flag."""
    by_flag = {option.flag: option for option in command.options}
    given = [by_flag[word] for word in before if word in by_flag]
    if not given:
        return None
    last = given[-1]
    awaits_its_value = before[-1] == last.flag and last.kind is not Kind.SWITCH
    return last if awaits_its_value or last.kind.is_list else None


def _paths(root: Path, start: str) -> list[str]:
    """The paths under `root` that begin with `start`. A folder ends in a slash."""
    matches = glob.glob(f"{glob.escape(start)}*", root_dir=root)
    return sorted(f"{path}/" if (root / path).is_dir() else path for path in matches)
