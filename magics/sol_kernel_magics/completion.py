"""Tab completion for flags, episode ids, checks, models and paths, by their kinds in the table of commands."""

from __future__ import annotations

import glob
import re
import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult, context_matcher

import sol_kernel
from sol_kernel.api.commands import MAGICS
from sol_kernel.api.options import Command, Kind, Option
from sol_kernel.base import ids
from sol_kernel.base.codes import REQUIRABLE_GRADES, SUSPICIONS, Blocker, Outcome

if TYPE_CHECKING:
    from sol_kernel import Sol

_MOST_EPISODES = 50
_TASK_WIDTH = 50
_TAKING_A_BATCH = ("evidence", "compare", "review", "verdict", "cancel")
_PATH_KINDS = (Kind.PATHS, Kind.TESTS, Kind.FILE)


class _WithNotes(dict[str, str]):
    """Candidates, each with the words that are shown beside it."""


def matcher_for(attach: Callable[[], Sol], variables: Callable[[], Iterable[str]] = tuple) -> Any:
    """A matcher for IPython's completer. It calls `attach` only on a line that holds one of our magics."""

    def sol_kernel_matcher(context: CompletionContext) -> SimpleMatcherResult:
        line = context.text_until_cursor
        called = re.match(r"\s*%%?(\w+)\s", line)
        if not called or called[1] not in MAGICS:
            return {"completions": []}
        _, *before, word = re.split(r"\s+", line[called.end(1) :])
        try:
            candidates = _candidates(attach(), MAGICS[called[1]], before, word, variables())
        except sol_kernel.Refusal:
            candidates = ()
        notes = (
            candidates if isinstance(candidates, _WithNotes) else {}
        )  # a front end shows a completion's type beside it
        completions = [SimpleCompletion(text, type=notes.get(text)) for text in candidates if text.startswith(word)]
        return {"completions": completions, "suppress": True, "matched_fragment": word}

    return context_matcher()(sol_kernel_matcher)


def _candidates(sol: Sol, command: Command, before: list[str], word: str, names: Iterable[str]) -> Iterable[str]:
    """What could stand where `word` is being typed. `before` are the words between the magic's name and it."""
    flags = [option.flag for option in command.options]
    if word.startswith("-"):
        return flags
    if option := _option_being_given(command, before):
        return _public(names) if option.kind is Kind.VARIABLES else _values(sol, option.kind, word)
    kinds = [positional.kind for positional in command.positionals]
    if Kind.OUTCOME in kinds and not set(before) & set(Outcome):  # it may come before the id, or after it
        outcomes = [outcome.value for outcome in Outcome if outcome.startswith(word)]
        if outcomes or before:
            return outcomes
    if Kind.EPISODE in kinds:
        return _ids(sol, word, with_batches=command.name in _TAKING_A_BATCH)
    if kinds and not before:
        return command.positionals[0].choices or _values(sol, kinds[0], word)
    if Kind.PACKAGE in kinds and before == ["install"]:
        return _values(sol, Kind.FILE, word)
    return flags


def _option_being_given(command: Command, before: list[str]) -> Option | None:
    """The option whose value comes next, if there is one. Paths, codes and names go on until the next flag."""
    by_flag = {option.flag: option for option in command.options}
    given = [by_flag[word] for word in before if word in by_flag]
    if not given:
        return None
    last = given[-1]
    awaits_its_value = before[-1] == last.flag and last.kind is not Kind.SWITCH
    return last if awaits_its_value or last.kind in (*_PATH_KINDS, Kind.SUSPICIONS, Kind.VARIABLES) else None


def _values(sol: Sol, kind: Kind, word: str) -> Iterable[str]:
    from sol_kernel.domain.config_files import read_config, read_project
    from sol_kernel.domain.rates import GROUPINGS
    from sol_kernel.domain.spec import NO_CHECK

    match kind:
        case Kind.PATHS | Kind.TESTS:
            return _paths(sol.checkout, word)
        case Kind.FILE:
            return _paths(Path.cwd(), word)
        case Kind.CHECK:
            return [*read_project(sol.checkout).checks, NO_CHECK]
        case Kind.MODEL:
            return read_config(sol.places.config).allowlist
        case Kind.EPISODE:
            return _ids(sol, word, with_batches=False)
        case Kind.GRADE:
            return [grade.value for grade in REQUIRABLE_GRADES]
        case Kind.SUSPICIONS:
            return [code.value for code in (*SUSPICIONS, Blocker.RULE)]
        case Kind.GROUPING:
            return GROUPINGS
        case _:
            return ()


def _ids(sol: Sol, word: str, *, with_batches: bool) -> _WithNotes:
    """The latest ids, newest first, each with its state and its task. They lack their kind if `word` does."""
    from sol_kernel.base.fence import harmless
    from sol_kernel.base.wording import counted
    from sol_kernel.display.state import state_in_a_listing

    ledger = sol.services.ledger
    batches = ledger.batches(sol.checkout) if with_batches else {}
    notes = {}
    for episode in [*reversed(ledger.ids(sol.checkout, _MOST_EPISODES)), *sol.ids_meant_by(word)[:_MOST_EPISODES]]:
        if summary := ledger.summary(episode):
            task = harmless("".join(textwrap.wrap(summary.task or "", _TASK_WIDTH, max_lines=1, placeholder=" …")))
            if summary.batch in batches:
                notes[summary.batch] = f"{counted(len(batches[summary.batch]), 'task')}: {task}"
            notes[episode] = f"{state_in_a_listing(summary)}: {task}"
    whole = {name: note for name, note in notes.items() if name.startswith(word)}
    return _WithNotes(whole or {ids.without_its_kind(name): note for name, note in notes.items()})


def _public(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("_"))


def _paths(root: Path, start: str) -> list[str]:
    """The paths under `root` that begin with `start`. A folder ends in a slash."""
    matches = glob.glob(f"{glob.escape(start)}*", root_dir=root)
    return sorted(f"{path}/" if (root / path).is_dir() else path for path in matches)
