"""A call that stops before doing harm, and says what to change."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from itertools import islice

from sol_kernel.base.advice import Advice, Voice
from sol_kernel.base.codes import RefusalCode

MOST_SEARCHED = 5000  # names, for the one that was meant
_LEAST_LIKENESS = 0.5
_MOST_OPTIONS_SHOWN = 20


class Refusal(Exception):
    """A call that stopped before doing harm. `code` says why, and `remedy` what to change."""

    def __init__(self, code: RefusalCode, problem: str, remedy: Advice | str, fenced: str = "") -> None:
        super().__init__(code, problem, remedy, fenced)
        self.code = code
        self.problem = problem
        self.advice = Advice.of(remedy)
        self.remedy = str(remedy)
        self.fenced = fenced  # model text, already inside a fence

    def __str__(self) -> str:
        return self.worded(Voice.API)

    def as_magics(self) -> str:
        return self.worded(Voice.MAGICS)

    def worded(self, voice: Voice) -> str:
        message = f"{self.problem} {self.advice.worded(voice)} [{self.code}]"
        return f"{message}\n{self.fenced}" if self.fenced else message

    def as_facts(self, voice: Voice) -> dict[str, dict[str, str]]:
        """Ready for JSON, and without the model text."""
        return {"refusal": {"code": str(self.code), "problem": self.problem, "remedy": self.advice.worded(voice)}}

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback."""
        return [f"Refusal: {self}"]


def nearest(given: str, valid: Iterable[str]) -> str:
    """Return a sentence that points from a wrong value to the right ones."""
    options = sorted(islice(valid, MOST_SEARCHED))
    if not options:
        return "There are none to choose from."
    if close := difflib.get_close_matches(given.casefold(), options, n=1, cutoff=_LEAST_LIKENESS):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(options[:_MOST_OPTIONS_SHOWN])}."


def choose(what: str, given: object, valid: Iterable[str]) -> str:
    """Return the member of `valid` that the user meant, whatever its letter case and stray spaces.

    Raises a Refusal unless exactly one fits.
    """
    options = list(valid)
    text = str(given).strip()
    if text in options:
        return text
    matches = [option for option in options if option.casefold() == text.casefold()]
    if len(matches) != 1:
        raise Refusal(RefusalCode.BAD_INPUT, f"Unknown {what} {given!r}.", nearest(text, options))
    return matches[0]


def bad_input(problem: str, remedy: Advice | str) -> Refusal:
    return Refusal(RefusalCode.BAD_INPUT, problem, remedy)
