"""just. Its recipes are read for the tools that they name, but may run any other."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sol_kernel.checks.runners import pytest
from sol_kernel.checks.runners.runner import CommandLine, Runner, Tracer
from sol_kernel.checks.runners.wrappers import text_at

_FILES = ("justfile", "Justfile", ".justfile")
_RECIPE = re.compile(r"^@?([\w-]+)[^:\n]*:(?!=)([^\n]*)((?:\n(?:[ \t][^\n]*)?)*)", re.MULTILINE)


def _follow(tracer: Tracer, arguments: Sequence[str], folders: Sequence[str]) -> None:
    for folder in folders:
        text = "\n".join(text_at(tracer, folder, name) for name in _FILES)
        recipes = {name: (needed, body) for name, needed, body in _RECIPE.findall(text)}
        wanted = [word for word in arguments if word in recipes] or list(recipes)[:1]
        for name in wanted:  # the list grows as prerequisites are found
            if tracer.first_visit(folder, "just", name):
                needed, body = recipes[name]
                wanted += [other for other in re.findall(r"[\w-]+", needed) if other in recipes]
                tracer.shell(body, [folder])


RUNNER = Runner(
    name="just",
    programs=("just",),
    files=("justfile", ".justfile"),
    command=CommandLine(starts=(pytest.RUNNER,), is_opaque=True, follow=_follow),
)
