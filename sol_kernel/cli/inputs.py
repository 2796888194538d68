"""Reads the texts that a command line points to: on stdin, or in a file."""

from __future__ import annotations

import codecs
import difflib
import os
import re
import select
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from sol_kernel.api.options import Command, Kind
from sol_kernel.base import ids
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.cli import streams
from sol_kernel.cli.parsing import swallowed

STDIN = "-"
_MOST_BYTES = 1 << 20  # more than the longest text that the API takes
_QUIET_SECONDS = 1  # then it says what it waits for
_PATIENCE_SECONDS = 10  # for a pipe that nobody pointed to; an agent's may stay open and silent for ever
_CODE = re.compile(r"\bassert[\s(]|>>>|\b(def|import|raise)\s|\w\(.*\)")
_FILE_SUFFIXES = (".py", ".txt", ".md", ".rst")


def read_into(args: Namespace, command: Command) -> None:
    """Replace each pointer in `args` by its text. Raises a Refusal if one cannot be read."""
    texts = [positional.name for positional in command.positionals if positional.kind is Kind.PROSE]
    on_stdin = [name for name in texts if getattr(args, name) in (None, STDIN)]
    on_stdin += [name for name in ("task", "accept", "patch") if name not in texts and vars(args).get(name) == STDIN]
    if len(on_stdin) > 1:
        problem = f"Only one of {on_stdin[0]} and {on_stdin[1]} can come on stdin."
        raise bad_input(problem, "Give the other as an argument.")
    if vars(args).get("accept") not in (None, STDIN):
        args.accept = _tests(args.accept)
    for name in on_stdin:
        if name == "patch":
            args.patch = "/dev/stdin"
        elif name == "accept":
            args.accept = _from_stdin("acceptance tests", patience=None)
        elif getattr(args, name) == STDIN:
            setattr(args, name, _from_stdin(name, patience=None).rstrip())
        elif vars(args).get("id", "") is not None:  # else the missing id is refused first
            setattr(args, name, _left_out(name, args, command))


def _left_out(what: str, args: Namespace, command: Command) -> str:
    text = "" if sys.stdin.isatty() else _from_stdin(what, patience=_PATIENCE_SECONDS).rstrip()
    if text:
        return text
    for option in command.options:
        if option.kind.is_list and len(getattr(args, option.name) or ()) > 1:
            raise swallowed(option, what)
    raise bad_input(f"The {what} is missing.", "Give it in quotes, or give - to wait for it on stdin.")


def _from_stdin(what: str, *, patience: float | None) -> str:
    """Empty if nothing has begun to come after `patience` seconds."""
    descriptor = sys.stdin.fileno()
    has_said_why = sys.stdin.isatty()
    if has_said_why:
        streams.say(f"Type the {what}, and end with Ctrl-D on a line of its own.")
    data = b""
    while len(data) <= _MOST_BYTES:
        if not has_said_why and not _is_ready(descriptor, _QUIET_SECONDS):
            streams.say(f"Waiting for the {what} on stdin.")
            has_said_why = True
        if not _is_ready(descriptor, None if data else patience):
            break
        try:
            more = os.read(descriptor, _MOST_BYTES)
        except OSError as error:
            raise bad_input(f"stdin cannot be read: {error.strerror}.", f"Give the {what} as an argument.") from None
        if not more:
            break
        data += more
    return _decoded(data, "stdin")


def _is_ready(descriptor: int, seconds: float | None) -> bool:
    readable, _, _ = select.select([descriptor], [], [], seconds)
    return bool(readable)


def _decoded(data: bytes, source: str) -> str:
    if len(data) > _MOST_BYTES:
        problem = f"{source} holds over {_MOST_BYTES:,} bytes."
        raise Refusal(RefusalCode.TOO_LARGE, problem, "Put the bulk in a file of the checkout, and name it.")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise bad_input(f"{source} is not text in UTF-8.", "Save it in that encoding.") from None
    return text.replace("\r\n", "\n")


def _tests(typed: str) -> str:
    """The source of the tests, or a draft's id with its kind."""
    name = typed.strip()
    looks_like_code = "\n" in name or (_CODE.search(name) and not name.endswith(_FILE_SUFFIXES))
    for path in (typed, os.path.expanduser(name)):
        if os.path.exists(path):
            return _from_file(path)
    if looks_like_code or not name:
        return typed
    if ids.starts_meant_by(name):
        return ids.starts_meant_by(name)[0]

    from sol_kernel.base.places import find_checkout

    from_the_root = find_checkout(Path.cwd()) / name
    if os.path.exists(from_the_root):
        return _from_file(str(from_the_root))
    hint = "Give a file, the asserts themselves, or a draft's id."
    folder, file = os.path.split(name)
    with suppress(OSError):
        for close in difflib.get_close_matches(file, os.listdir(folder or "."), n=1):
            hint = f"Did you mean {os.path.join(folder, close)!r}?"
    raise bad_input(f"--accept has {name!r}, and there is no such file.", hint)


def _from_file(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise bad_input(f"{path!r} cannot be read: {error.strerror}.", "Give --accept one file of tests.") from None
    return _decoded(data, repr(path))
