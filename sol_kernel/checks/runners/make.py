"""make. Its recipes are followed from the goals that the command names."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from sol_kernel.checks.runners.runner import CommandLine, Printed, Runner, Suggestion, Tracer, file_matches
from sol_kernel.domain.config import Check

_DEFAULT_FILES = ("GNUmakefile", "makefile", "Makefile")
_RULE = re.compile(r"^([^\s:=#][^:=#\n]*):(?!=)([^\n]*)((?:\n(?:\t[^\n]*|#[^\n]*|))*)", re.MULTILINE)
_VARIABLE = re.compile(r"^(?:export +)?(\w+) *[:?+]*= *(.*)", re.MULTILINE)
# Limits on expansion, since a variable may name itself.
_DEEPEST_VARIABLE = 3
_LONGEST_VALUE = 200
_LONGEST_EXPANSION = 1 << 21


@dataclass(frozen=True, kw_only=True)
class _Rule:
    targets: list[str]
    prerequisites: list[str]
    recipe: str


def _follow(tracer: Tracer, arguments: Sequence[str], folders: Sequence[str]) -> None:
    """Any plain argument may be a goal, or the folder to run in."""
    plain = [word for word in arguments if not word.startswith("-") and "=" not in word]
    named_files = [file for flag, file in pairwise(arguments) if flag in ("-f", "--file")]
    for folder in dict.fromkeys([*folders, *plain]):
        for file in (*named_files, *_DEFAULT_FILES):
            path = posixpath.normpath(f"{folder}/{file}")
            text = tracer.text(path).replace("\\\n", " ")
            if text and tracer.first_visit(path, *plain):
                rules = _rules(_expanded(_with_includes(tracer, text, folder)))
                for recipe in _recipes(rules, plain):
                    tracer.shell(recipe, [folder])


def _with_includes(tracer: Tracer, text: str, folder: str) -> str:
    texts = [text]
    for line in re.findall(r"(?m)^-?s?include +(.*)", text):
        for name in line.split():
            path = posixpath.normpath(f"{folder}/{name}")
            tracer.found.scripts.add(path)
            texts.append(tracer.text(path))
    return "\n".join(texts)


def _expanded(text: str) -> str:
    """The text with each variable replaced by its value. One that has none becomes a variable of the shell's."""
    variables: dict[str, str] = {"MAKE": "make", **dict(_VARIABLE.findall(text))}

    def value_of(use: re.Match[str]) -> str:
        return variables.get(use[1], "$X")[:_LONGEST_VALUE]

    for _ in range(_DEEPEST_VARIABLE):
        text = re.sub(r"\$[({](\w+)[)}]", value_of, text)[:_LONGEST_EXPANSION]
    return text


def _rules(text: str) -> list[_Rule]:
    rules = []
    for targets, rest_of_line, lines_below in _RULE.findall(text):
        prerequisites, _, inline = rest_of_line.partition(";")
        recipe = f"{inline}\n{lines_below}"
        rules.append(_Rule(targets=targets.split(), prerequisites=prerequisites.split(), recipe=recipe))
    return rules


def _recipes(rules: Sequence[_Rule], goals: Sequence[str]) -> Iterator[str]:
    """The recipes of the goals, or else of the default goal, and of all that those need."""
    wanted = [goal for goal in goals if any(goal in rule.targets for rule in rules)]
    if not wanted:
        ordinary = [rule.targets[0] for rule in rules if not rule.targets[0].startswith(".")]
        wanted = ordinary[:1]
    for goal in wanted:  # the list grows as prerequisites are found
        for rule in rules:
            if goal in rule.targets:
                wanted += [needed for needed in rule.prerequisites if needed not in wanted]
                yield rule.recipe


def _usual_check(checkout: Path) -> Check | None:
    return Check(argv=("make", "test")) if file_matches(checkout / "Makefile", rb"(?m)^test\s*:") else None


RUNNER = Runner(
    name="make",
    programs=("make", "gmake"),
    is_wrapper=True,
    files=("makefile", "gnumakefile", "*.mk"),
    command=CommandLine(follow=_follow),
    printed=Printed(cannot_start="No rule to make"),
    suggestion=Suggestion(name="make", check=_usual_check, last_resort=True),
)
