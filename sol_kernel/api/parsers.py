"""Turns a row of the table of commands into the arguments of a parser, for the magics and the terminal alike."""

from __future__ import annotations

import argparse
import re
from typing import Any

from sol_kernel.api.options import Command, Kind, Offered, Option, Positional
from sol_kernel.base import ids
from sol_kernel.base.codes import Outcome

LOOKS_LIKE_A_FLAG = re.compile(r"--?[A-Za-z][\w-]*(=|$)")
WITH_ITS_KIND = re.compile(rf"{ids.EPISODE}\w+|{ids.BATCH}[0-9a-f]{{4,}}", re.IGNORECASE)
_NUMERIC_TYPES = {Kind.NUMBER: float, Kind.COUNT: int}


def add_arguments(parser: argparse.ArgumentParser, command: Command, front_end: Offered) -> None:
    for positional in command.positionals:
        _add_positional(parser, positional, front_end)
    for option in command.options:
        _add_option(parser, option)


def _add_positional(parser: argparse.ArgumentParser, positional: Positional, front_end: Offered) -> None:
    settings: dict[str, Any] = {}
    if positional.default_in_magic and front_end is Offered.AS_MAGIC:
        settings["nargs"] = argparse.OPTIONAL
        settings["default"] = positional.default_in_magic
    elif positional.repeats:
        settings["nargs"] = argparse.ONE_OR_MORE if positional.required else argparse.ZERO_OR_MORE
    elif not positional.required:
        settings["nargs"] = argparse.OPTIONAL
    parser.add_argument(
        positional.name,
        metavar=positional.placeholder,
        help=positional.help and _escaped(positional.help),
        choices=positional.choices,
        **settings,
    )


def _add_option(parser: argparse.ArgumentParser, option: Option) -> None:
    about = _escaped(option.help)
    if option.kind is Kind.SWITCH:
        parser.add_argument(option.flag, help=about, action="store_true")
        return
    if option.default is not None:
        about += f" (default: {option.default})"
    settings: dict[str, Any] = {}
    if option.kind.is_list:
        settings["nargs"] = argparse.ZERO_OR_MORE if option.kind is Kind.SUSPICIONS else argparse.ONE_OR_MORE
        settings["action"] = "extend"
    if option.kind in _NUMERIC_TYPES:
        settings["type"] = _NUMERIC_TYPES[option.kind]
    parser.add_argument(
        option.flag,
        metavar=option.placeholder,
        help=about,
        default=option.default,
        required=option.required,
        **settings,
    )


def _escaped(about: str) -> str:
    """argparse reads help as a %-format."""
    return about.replace("%", "%%")


def misuse_of_packages(args: argparse.Namespace) -> str | None:
    """What is wrong with the words after `packages`, in a way that a parser cannot see. None if they fit."""
    needs_a_word = args.action != "list"
    if needs_a_word == bool(args.what):
        return None
    return "install takes a folder, remove takes a name, and list takes neither"


def flag_meant_by(unknown: str, command: Command) -> str | None:
    """A question that names the nearest of the command's flags. None if none is near."""
    import difflib

    close = difflib.get_close_matches(unknown.lower(), [option.flag for option in command.options], n=1)
    return f"Did you mean {close[0]}?" if close else None


def could_be_an_id(word: str) -> bool:
    return bool(ids.starts_meant_by(word) or WITH_ITS_KIND.fullmatch(word))


def put_verdict_in_order(args: argparse.Namespace) -> str | None:
    """The outcome and the id may come in either order. Returns what is wrong with them, or None."""
    first = args.outcome
    if could_be_an_id(first) or (args.id or "").lower() in set(Outcome):
        if not args.id:
            return f"also needs an outcome: {', '.join(Outcome)}"
        args.outcome = args.id
        args.id = first
    return None
