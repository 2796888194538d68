"""The arguments of each magic."""

from __future__ import annotations

import argparse
import difflib
import re
import shlex
from typing import Any, NoReturn

from IPython.core.error import UsageError

OUTCOMES = ("ship", "fix-first", "rethink", "abandon")


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, *, takes_id: bool = False) -> None:
        super().__init__(prog=f"%{name}", add_help=False, allow_abbrev=False)
        self.flags: dict[str, str | None] = {}  # and what each takes
        if takes_id:
            self.id()

    def id(self) -> Parser:
        self.add_argument("id", nargs="?", metavar="ID", help="default: the work that was last shown")
        return self

    def flag(self, name: str, takes: str | None, about: str, **more: Any) -> Parser:
        """`takes` names the value; with a final `...` there may be several, and with None there is none."""
        self.flags[name] = takes and takes.removesuffix("...")
        more |= {"metavar": self.flags[name]} if takes else {"action": "store_true"}
        if takes != self.flags[name]:
            more |= {"nargs": "+", "action": "extend"}
        self.add_argument(name, help=about, **more)
        return self

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{self.prog}: {message}")

    def read(self, line: str) -> argparse.Namespace:
        try:
            words = shlex.split(line)
        except ValueError as error:
            self.error(f"{error}.")
        for name in (word.partition("=")[0] for word in words if re.match(r"--?[A-Za-z][\w-]*(=|$)", word)):
            if name not in self.flags:
                close = difflib.get_close_matches(name.lower(), self.flags, n=1)
                self.error(f"unknown flag {name}. " + (f"Did you mean {close[0]}?" if close else f"See {self.prog}?"))
        return self.parse_args(words)


def split_text(line: str) -> tuple[str, str]:
    """The text that opens a line, as typed, and the flags after it."""
    if quoted := re.fullmatch(r"""\s*(["'])(.*?)(?<!\\)\1(\s+--.*|\s*)""", line, re.DOTALL):
        return quoted[2].replace(f"\\{quoted[1]}", quoted[1]), quoted[3]
    text, *flags = re.split(r"(?:^|\s)(?=--[a-z])", line, maxsplit=1)
    return text.strip(), "".join(flags)


def _amendable(parser: Parser) -> Parser:
    return (
        parser.flag("--owns", "PATH...", "files, folders or globs that the worker may change")
        .flag("--allow", "PATH...", "protected files that this task is meant to change")
        .flag("--must-pass", "TEST...", "tests that must pass; others that already failed are then tolerated")
    )


def _task(name: str) -> Parser:
    return (
        _amendable(Parser(name))
        .flag("--check", "CHECK", "a name from sol.toml, or none")
        .flag("--holdout", "PATH...", "test files that the worker cannot read")
        .flag("--interfaces", "TEXT...", "more of the task")
        .flag("--constraints", "TEXT...", "more of the task")
        .flag("--domain", "WORD", "a routing feature")
        .flag("--difficulty", "WORD", "a routing feature")
        .flag("--model", "MODEL", "a selector from the allowlist, in place of routing")
        .flag("--required-tool", "TOOL", "bind the installed agent that owns this tool")
        .flag("--agent", "AGENT", "bind this installed agent")
        .flag("--start-from", "ID", "build on that episode's work")
        .flag("--timeout", "SECONDS", "for each round", type=float)
        .flag("--budget", "DOLLARS", "for the whole task", type=float)
        .flag("--escalate", None, "correct, and move to other models, until nothing blocks")
        .flag("--again", None, "pay for a task that is already recorded")
        .flag("--bg", None, "do not wait")
        .flag("--vars", "NAME...", "replace {NAME} in the text by that variable")
        .flag("--out", "NAME", "bind the result to a variable")
    )


def _with_positional(parser: Parser, name: str, **more: Any) -> Parser:
    parser.add_argument(name, **more)
    return parser


PARSERS = {
    "preflight": Parser("preflight").flag("--check", "CHECK", "only this check, or none"),
    "delegate": _task("delegate")
    .flag("--race", "N", "try N models at once; implies --escalate", type=int)
    .flag("--dry-run", None, "show the choice of model, and spend nothing"),
    "batch": _task("batch")
    .flag("--each", "PATH...", "one task for each file that matches", required=True)
    .flag("--concurrency", "N", "workers at once (default: 4)", type=int, default=4)
    .flag("--batch-budget", "DOLLARS", "for the whole batch", type=float),
    "evidence": Parser("evidence", takes_id=True)
    .flag("--history", None, "show the spec, routing, rounds and lineage")
    .flag("--out", "NAME", "bind the packet to a variable"),
    "correct": Parser("correct", takes_id=True)
    .flag("--again", None, "send a correction that was already made")
    .flag("--bg", None, "do not wait")
    .flag("--vars", "NAME...", "replace {NAME} in the text by that variable")
    .flag("--out", "NAME", "bind the live episode to a variable"),
    "verdict": _with_positional(Parser("verdict"), "outcome", metavar="OUTCOME", help=", ".join(OUTCOMES)).id(),
    "amend": _amendable(Parser("amend", takes_id=True)),
    "acknowledge": Parser("acknowledge", takes_id=True).flag(
        "--as-work", None, "judge edits to owned files as the worker's"
    ),
    "cancel": Parser("cancel", takes_id=True),
    "undo": Parser("undo", takes_id=True),
    "compare": _with_positional(Parser("compare"), "ids", nargs="*", metavar="ID"),
    "review": _with_positional(Parser("review"), "ids", nargs="*", metavar="ID").flag(
        "--out", "PATH", "FILE.ipynb or FILE.html", required=True
    ),
    "episodes": Parser("episodes")
    .flag("--model", "MODEL", "only this model")
    .flag("--domain", "WORD", "only this domain")
    .flag("--since", "TIME", "an ISO date, or an age such as 7d")
    .flag("--until", "TIME", "likewise")
    .flag("--limit", "N", "only the latest N", type=int)
    .flag("--by", "GROUP", "model (the default), domain or day", default="model")
    .flag("--export", "PATH", "write JSON Lines")
    .flag("--out", "NAME", "bind the corpus to a variable"),
    "packages": _with_positional(
        _with_positional(
            Parser("packages"), "action", nargs="?", default="list", choices=["install", "list", "remove"]
        ),
        "what",
        nargs="?",
        metavar="FOLDER_OR_NAME",
    ).flag("--shared", None, "use the shared folder that config.toml names"),
}
