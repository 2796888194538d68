"""Tab completion for flags, episode ids, checks, models and paths, by their kinds in the table of commands."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult, context_matcher

import sol_kernel
from sol_kernel.api.commands import MAGICS
from sol_kernel.api.completing import Values, candidates
from sol_kernel.api.options import Kind

if TYPE_CHECKING:
    from sol_kernel import Sol
    from sol_kernel.base.places import Places
    from sol_kernel.ledger.episodes import Ledger


class _InAKernel(Values):
    def __init__(self, sol: Sol, variables: Iterable[str]) -> None:
        super().__init__(sol.checkout)
        self._sol = sol
        self._variables = variables

    @property
    def places(self) -> Places:
        return self._sol.places

    def ledger(self) -> Ledger:
        return self._sol.services.ledger

    def of(self, kind: Kind, word: str) -> Iterable[str]:
        if kind is Kind.VARIABLES:
            return sorted(name for name in self._variables if not name.startswith("_"))
        return super().of(kind, word)


def matcher_for(attach: Callable[[], Sol], variables: Callable[[], Iterable[str]] = tuple) -> Any:
    """A matcher for IPython's completer. It calls `attach` only on a line that holds one of our magics."""

    def sol_kernel_matcher(context: CompletionContext) -> SimpleMatcherResult:
        line = context.text_until_cursor
        called = re.match(r"\s*%%?(\w+)\s", line)
        if not called or called[1] not in MAGICS:
            return {"completions": []}
        _, *before, word = re.split(r"\s+", line[called.end(1) :])
        try:
            found = candidates(_InAKernel(attach(), variables()), MAGICS[called[1]], before, word)
        except sol_kernel.Refusal:
            found = ()
        notes = found if isinstance(found, dict) else {}  # a front end shows a completion's type beside it
        completions = [SimpleCompletion(text, type=notes.get(text)) for text in found if text.startswith(word)]
        return {"completions": completions, "suppress": True, "matched_fragment": word}

    return context_matcher()(sol_kernel_matcher)
