"""Reads what follows a magic's name: its text, and its flags."""

from __future__ import annotations

import argparse
import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, NoReturn

from IPython.core.error import UsageError

from sol_kernel.api.commands import MAGICS
from sol_kernel.api.options import Command, Offered
from sol_kernel.api.parsers import LOOKS_LIKE_A_FLAG, WITH_ITS_KIND, add_arguments, flag_meant_by, put_verdict_in_order
from sol_kernel.base import ids

_QUOTED = re.compile(r"""\s*(["'])(.*?)(?<!\\)\1(\s+--.*|\s*)""", re.DOTALL)
_BEFORE_A_FLAG = re.compile(r"(?:^|\s)(?=--[a-z])")
_SURELY_AN_ID = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{5,8}")  # even if no episode has it
_SHORTEST_BARE_START = 4  # of only digits, or only letters
# What a sentence may open with, though an id could too.
_WORDS_OF_HEX_LETTERS = """
    accede acceded aced added bade bead beaded bedded beef beefed cafe cede ceded dead deaf decade decaf deed deface
    defaced ebbed efface effaced facade face faced fade faded feed
""".split()  # noqa: SIM905


class Parser(argparse.ArgumentParser):
    def __init__(self, command: Command) -> None:
        super().__init__(prog=f"%{command.name}", add_help=False, allow_abbrev=False)
        self._command = command
        add_arguments(self, command, Offered.AS_MAGIC)

    def full_help(self) -> str:
        """What `%name?` shows."""
        parts = (self._command.summary, self._command.details, self.format_help())
        return "\n\n".join(part for part in parts if part)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{self.prog}: {message}")

    def read(self, line: str) -> argparse.Namespace:
        """Raises UsageError if the line does not fit this magic."""
        try:
            words = shlex.split(line)
        except ValueError as error:
            self.error(f"{error}.")
        for word in words:
            if LOOKS_LIKE_A_FLAG.match(word):
                self._require_known(word.partition("=")[0])
        return self.parse_args(words)

    def _require_known(self, flag: str) -> None:
        known = [option.flag for option in self._command.options]
        if flag in known:
            return
        hint = flag_meant_by(flag, self._command) or f"See {self.prog}?"
        self.error(f"unknown flag {flag}. {hint}")


PARSERS = {name: Parser(command) for name, command in MAGICS.items()}


class Typed(NamedTuple):
    text: str  # for the worker, exactly as it was typed
    flags: str  # for the parser


def split_task(line: str, cell: str | None) -> Typed:
    """The text is the cell's body, or else what stands before the flags."""
    if cell is not None:
        return Typed(text=cell, flags=line)
    if quoted := _QUOTED.fullmatch(line):
        quote, text, flags = quoted.groups()
        return Typed(text=text.replace(f"\\{quote}", quote), flags=flags)
    text, *rest = _BEFORE_A_FLAG.split(line, maxsplit=1)
    return Typed(text=text.strip(), flags="".join(rest))


def split_correction(line: str, cell: str | None, ids_meant_by: Callable[[str], Sequence[str]]) -> Typed:
    """Like `split_task`, but an id may stand before the text, and the text may speak of other programs' flags."""
    if cell is not None:
        return split_task(line, cell)
    first, *others = line.split(maxsplit=1) or [""]
    word = first.rstrip(":,")
    episode = word if _is_an_id(word, ids_meant_by) else ""
    rest = "".join(others) if episode else line
    typed = split_task(rest, None) if _QUOTED.fullmatch(rest) else _split_at_own_flags(rest)
    return Typed(text=typed.text, flags=f"{episode} {typed.flags}")


def _is_an_id(word: str, ids_meant_by: Callable[[str], Sequence[str]]) -> bool:
    if WITH_ITS_KIND.fullmatch(word) or _SURELY_AN_ID.fullmatch(word):
        return True
    is_a_word_or_number = word.isalpha() or word.isdigit()
    if word.lower() in _WORDS_OF_HEX_LETTERS or (is_a_word_or_number and len(word) < _SHORTEST_BARE_START):
        return False
    return bool(ids.starts_meant_by(word) and ids_meant_by(word))


def _split_at_own_flags(line: str) -> Typed:
    """The flags are the longest end of the line that holds nothing but flags of `%correct`, and their values."""
    for place in _BEFORE_A_FLAG.finditer(line):
        flags = line[place.end() :]
        with suppress(UsageError):
            if PARSERS["correct"].read(flags).id is None:
                return Typed(text=line[: place.start()].strip(), flags=flags)
    return Typed(text=line.strip(), flags="")


def read_verdict(line: str) -> argparse.Namespace:
    """The outcome and the id may come in either order."""
    args = PARSERS["verdict"].read(line)
    if misuse := put_verdict_in_order(args):
        raise UsageError(f"%verdict {misuse}.")
    return args
