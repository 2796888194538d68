"""A call that stops before doing harm, and says what to change."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from sol_kernel.base.codes import RefusalCode


class Refusal(Exception):
    """A call that stopped before doing harm. `code` says why, and `remedy` what to change."""

    def __init__(self, code: RefusalCode, problem: str, remedy: str, fenced: str = "") -> None:
        super().__init__(code, problem, remedy, fenced)
        self.code, self.problem, self.remedy, self.fenced = code, problem, remedy, fenced

    def __str__(self) -> str:
        return f"{self.problem} {self.remedy} [{self.code}]" + (f"\n{self.fenced}" if self.fenced else "")

    def _render_traceback_(self) -> list[str]:
        return [f"Refusal: {self}"]


def nearest(given: str, valid: Iterable[str]) -> str:
    """A sentence that points from a wrong value to the right ones."""
    options = sorted(valid)
    if close := difflib.get_close_matches(given.casefold(), options, n=1, cutoff=0.5):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(options[:20])}." if options else "There are none to choose from."


def choose(what: str, given: object, valid: Iterable[str]) -> str:
    """The member of `valid` that the user meant, whatever its letter case and stray spaces."""
    options, text = list(valid), str(given).strip()
    matches = [text] if text in options else [o for o in options if o.casefold() == text.casefold()]
    if len(matches) != 1:
        raise Refusal(RefusalCode.BAD_INPUT, f"Unknown {what} {given!r}.", nearest(text, options))
    return matches[0]


def bad_input(problem: str, remedy: str) -> Refusal:
    return Refusal(RefusalCode.BAD_INPUT, problem, remedy)
