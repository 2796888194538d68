"""Looks things up in the files that a change left alone."""

from __future__ import annotations

import re
from collections.abc import Collection

from sol_kernel.domain.testids import plain
from sol_kernel.workspace.store import Store, split_names

_STANDS_APART = re.compile(
    r"(?:^|/)(?:docs?|examples?|samples?|demos?|scripts?|bin|benchmarks?|release|\.\w+)/|^(?:tools|ci|contrib)/"
    r"|(?:^|/)(?:setup|conftest|noxfile|fabfile|dodo|conanfile|hatch_build)\.py$"
)
_IS_MATERIAL = re.compile(
    r"(?:^|[/_.-])(?:templates?|tmpl|skeletons?|scaffolds?|cookiecutter|fixtures?|snippets?|(?:test_?)data)[/_.-]|\{\{",
    re.IGNORECASE,
)


def stands_apart(path: str) -> bool:
    """Whether a file is among docs and scripts, which nothing imports and which may have their own environment."""
    return bool(_STANDS_APART.search(path))


def is_material(path: str) -> bool:
    """Whether a file's path says that it is a template or a fixture, which need not be valid as it stands."""
    return bool(_IS_MATERIAL.search(path))


def python_files_with(store: Store, tree: str, words: Collection[str]) -> list[str]:
    """The Python files of a tree that hold any of these words."""
    if not words:
        return []
    process = store.start("grep", "-l", "-z", "-w", "-F", "-f", "-", tree, "--", "*.py")
    with process:
        listing, _ = process.communicate("\n".join(words).encode())  # git's status is 1 where nothing matches
    return [name.removeprefix(f"{tree}:") for name in split_names(listing)]


def function_name_of(test: str) -> str:
    """The `test_b` of the id `a.py::A::test_b[1]`."""
    return plain(test).rpartition("::")[2]
