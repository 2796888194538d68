"""Reads the command line, and writes the help."""

from __future__ import annotations

import argparse
import math
import os
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, NoReturn

from sol_kernel.api import parsers
from sol_kernel.api.commands import SUBCOMMANDS
from sol_kernel.api.options import Command, Kind, Offered, Option
from sol_kernel.base import ids
from sol_kernel.base.refusal import Refusal, bad_input, nearest
from sol_kernel.cli import streams
from sol_kernel.serving.status import Status

PROGRAM = "sol-kernel"
_HELP_FLAGS = ("-h", "--help")
_END_OF_FLAGS = "--"
_WIDEST_HELP = 110
_GROUPS = {
    "Everyday work": ("delegate", "wait", "correct", "amend", "verdict", "judge", "ask", "episodes", "cancel", "undo"),
    "More ways to work": ("batch", "draft", "compare", "review", "acknowledge", "mcp"),
    "Setting up": ("demo", "init", "doctor", "preflight", "completion", "skill", "packages", "import"),
}
_OTHER_GROUP = "Upkeep"
_STATUSES = "Exit status: 0 no blockers, 1 blocked, 2 refused, 3 still running when `wait --timeout` ran out."
_ACCEPT_HELP = "your own tests, which no worker sees: a file, - for stdin, the asserts themselves, or a draft's id"
_OTHER_NAMES = {"evidence": "wait", "status": "episodes", "list": "episodes", "ship": "verdict ship"}


class _Sorted(NamedTuple):
    flags: list[str]  # each with its value after an equals sign
    positionals: list[str]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise bad_input(f"{message.removesuffix('.')}.", f"See `{self.prog} --help`.")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Raises SystemExit once it has printed the help, the version or a usage error."""
    try:
        return _parse(words)
    except Refusal as refusal:
        flags = words[: words.index(_END_OF_FLAGS)] if _END_OF_FLAGS in words else words
        streams.refuse(refusal, as_json="--json" in flags)
        raise SystemExit(Status.REFUSED.value) from None


def _parse(words: Sequence[str]) -> argparse.Namespace:
    if not words:
        streams.write(sys.stderr, overview())
        raise SystemExit(Status.REFUSED.value)
    name, *rest = words
    if name == "help" and rest:
        return _parse([rest[0], "--help"])
    if name in (*_HELP_FLAGS, "help"):
        _print_and_exit(overview())
    if name == "--version":
        from importlib.metadata import version

        _print_and_exit(f"{PROGRAM} {version(PROGRAM)}\n")
    if name not in SUBCOMMANDS:
        hint = nearest(name, SUBCOMMANDS) if not name.startswith("-") else "The subcommand comes before its flags."
        if name in _OTHER_NAMES:
            hint = f"Did you mean {_OTHER_NAMES[name]!r}?"
        raise bad_input(f"There is no subcommand {name!r}.", hint)

    command = SUBCOMMANDS[name]
    works_on_episodes = any(option.name == "json" for option in command.options)
    parser = _Parser(
        prog=f"{PROGRAM} {name}",
        description=command.summary,
        epilog=_STATUSES if works_on_episodes else None,
        allow_abbrev=not works_on_episodes,
    )
    parsers.add_arguments(parser, _worded_for_a_terminal(command), Offered.IN_TERMINAL)
    parser.set_defaults(command=name)
    if works_on_episodes:
        return _parse_work(parser, command, rest)
    args = parser.parse_args(rest)
    if name == "packages" and (misuse := parsers.misuse_of_packages(args)):
        parser.error(misuse)
    return args


def _parse_work(parser: _Parser, command: Command, words: Sequence[str]) -> argparse.Namespace:
    given = _sort(command, words)
    _require_few_enough(command, given.positionals)
    args = parser.parse_args([*given.flags, *([_END_OF_FLAGS, *given.positionals] if given.positionals else [])])
    if command.name == "verdict" and (misuse := parsers.put_verdict_in_order(args)):
        raise bad_input(f"verdict {misuse}.", "Give the outcome and the id, in either order.")
    if command.name == "correct":
        _put_correction_in_order(args)
    if command.name == "wait" and args.timeout is not None and not 0 <= args.timeout < math.inf:
        raise bad_input(f"--timeout cannot be {args.timeout}.", "Give a number of seconds, 0 or more.")
    _require_nothing_swallowed(command, args)
    return args


def _sort(command: Command, words: Sequence[str]) -> _Sorted:
    """Part the flags from the other words, so that they may come in any order, and a text may start with a dash."""
    options = {option.flag: option for option in command.options}
    given = _Sorted(flags=[], positionals=[])
    taking: Option | None = None  # the option that the next word belongs to
    for position, word in enumerate(words):
        if word == _END_OF_FLAGS:
            given.positionals.extend(words[position + 1 :])
            break
        flag, equals, _ = word.partition("=")
        is_a_sentence = flag not in options and len(word.split()) > 1
        if parsers.LOOKS_LIKE_A_FLAG.match(word) and not is_a_sentence:
            if flag not in (*options, *_HELP_FLAGS):
                hint = parsers.flag_meant_by(flag, command) or f"See `{PROGRAM} {command.name} --help`."
                raise bad_input(f"{command.name} has no flag {flag}.", hint)
            given.flags.append(word)
            option = options.get(flag)
            taking = option if option and option.kind is not Kind.SWITCH and not equals else None
        elif taking:
            if given.flags[-1] == taking.flag:
                given.flags.pop()
            given.flags.append(f"{taking.flag}={word}")
            taking = taking if taking.kind.is_list else None
        else:
            given.positionals.append(word)
    return given


def _require_few_enough(command: Command, words: Sequence[str]) -> None:
    extra = words[len(command.positionals) :]
    if not extra or any(positional.repeats for positional in command.positionals):
        return
    texts = [positional.name for positional in command.positionals if positional.kind is Kind.PROSE]
    hint = f"Put the whole {texts[0]} in quotes." if texts else f"See `{PROGRAM} {command.name} --help`."
    raise bad_input(f"{command.name} has no use for {extra[0]!r}.", hint)


def _put_correction_in_order(args: argparse.Namespace) -> None:
    """The id may follow the text, or be missing."""
    first = args.id
    if first is None or parsers.could_be_an_id(first):
        return
    is_a_text = first == "-" or len(first.split()) > 1
    if (args.text is None and is_a_text) or (args.text and parsers.could_be_an_id(args.text)):
        args.id = args.text
        args.text = first


def _require_nothing_swallowed(command: Command, args: argparse.Namespace) -> None:
    """A flag that takes a list takes every word up to the next flag, though the last may be the task or the id."""
    missing = {each.kind: each.name for each in command.positionals if getattr(args, each.name) is None}
    for option in command.options:
        values = getattr(args, option.name) if option.kind.is_list else None
        if not values:
            continue
        last = values[-1]
        holds_names = option.kind in (Kind.PATHS, Kind.CHECK, Kind.TESTS)
        is_a_sentence = len(last.split()) > 1 and "::" not in last and not _names_a_file(last)
        if Kind.PROSE in missing and (last == "-" or (holds_names and is_a_sentence)):
            raise swallowed(option, missing[Kind.PROSE])
        if Kind.EPISODE in missing and last.startswith(ids.EPISODE) and ids.starts_meant_by(last):
            raise swallowed(option, missing[Kind.EPISODE])


def _names_a_file(word: str) -> bool:
    """A name with spaces may be that of a file which is yet to be written."""
    ends_like_one = os.path.splitext(word)[1][1:].isalnum() or word.endswith(("/", "*"))
    return os.path.lexists(word) or (ends_like_one and len(word.split()) == 2)


def swallowed(option: Option, what: str) -> Refusal:
    problem = f"The {what} is missing: {option.flag} takes every word up to the next flag, and may have taken it."
    return bad_input(problem, f"Put the {what} before the flags, or after `--`.")


def _worded_for_a_terminal(command: Command) -> Command:
    positionals = [
        replace(each, help=f"{each.help}; with - or nothing, it is read from stdin")
        if each.kind is Kind.PROSE
        else each
        for each in command.positionals
    ]
    options = [
        replace(each, placeholder="FILE", help=_ACCEPT_HELP) if each.kind is Kind.SOURCE else each
        for each in command.options
    ]
    return replace(command, positionals=tuple(positionals), options=tuple(options))


def overview() -> str:
    """The subcommands in groups, each with the first sentence of its summary."""
    import shutil

    width = min(shutil.get_terminal_size().columns, _WIDEST_HELP)
    indent = " " * (max(map(len, SUBCOMMANDS)) + 4)
    grouped = {name for names in _GROUPS.values() for name in names}
    groups = {**_GROUPS, _OTHER_GROUP: tuple(name for name in SUBCOMMANDS if name not in grouped)}
    lines = [f"usage: {PROGRAM} SUBCOMMAND [ARGUMENTS]", "", "Delegate coding tasks, and judge the results."]
    for title, names in groups.items():
        lines += ["", f"{title}:"]
        for name in names:
            label = f"  {name}".ljust(len(indent))
            lines += textwrap.wrap(in_brief(SUBCOMMANDS[name]), width, initial_indent=label, subsequent_indent=indent)
    closing = f"`{PROGRAM} SUBCOMMAND --help` lists its flags, and `{PROGRAM} --version` prints the version."
    return "\n".join([*lines, "", *textwrap.wrap(closing, width), ""])


def in_brief(command: Command) -> str:
    return command.summary.partition(". ")[0].removesuffix(".")


def _print_and_exit(text: str) -> NoReturn:
    streams.write(sys.stdout, text)
    raise SystemExit(Status.CLEAR.value)
