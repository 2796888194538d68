"""Turns a row of the table of commands into the arguments of a parser, for the magics and the terminal alike."""

from __future__ import annotations

import argparse
from typing import Any

from sol_kernel.api.options import Command, Kind, Offered, Option, Positional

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
