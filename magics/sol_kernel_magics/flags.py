"""Reads what follows a magic's name: its text, and its flags."""

from __future__ import annotations

import argparse
import difflib
import re
import shlex
from typing import NamedTuple, NoReturn

from IPython.core.error import UsageError

from sol_kernel.api.commands import MAGICS
from sol_kernel.api.options import Command, Offered
from sol_kernel.api.parsers import add_arguments

_LOOKS_LIKE_A_FLAG = re.compile(r"--?[A-Za-z][\w-]*(=|$)")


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
            if _LOOKS_LIKE_A_FLAG.match(word):
                self._require_known(word.partition("=")[0])
        return self.parse_args(words)

    def _require_known(self, flag: str) -> None:
        known = [option.flag for option in self._command.options]
        if flag in known:
            return
        close = difflib.get_close_matches(flag.lower(), known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"See {self.prog}?"
        self.error(f"unknown flag {flag}. {hint}")


PARSERS = {name: Parser(command) for name, command in MAGICS.items()}


class Typed(NamedTuple):
    text: str  # for the worker, exactly as it was typed
    flags: str  # for the parser


def split_task(line: str, cell: str | None) -> Typed:
    """The text is the cell's body, or else what stands before the flags."""
    if cell is not None:
        return Typed(text=cell, flags=line)
    if quoted := re.fullmatch(r"""\s*(["'])(.*?)(?<!\\)\1(\s+--.*|\s*)""", line, re.DOTALL):
        quote, text, flags = quoted.groups()
        return Typed(text=text.replace(f"\\{quote}", quote), flags=flags)
    text, *rest = re.split(r"(?:^|\s)(?=--[a-z])", line, maxsplit=1)
    return Typed(text=text.strip(), flags="".join(rest))


def split_correction(line: str, cell: str | None) -> Typed:
    """Like `split_task`, but an episode's id may stand before the text. It goes with the flags."""
    episode = re.match(r"\s*ep-\w+", line)
    if cell is not None or not episode:
        return split_task(line, cell)
    rest = split_task(line[episode.end() :], None)
    return Typed(text=rest.text, flags=f"{episode[0]} {rest.flags}")
