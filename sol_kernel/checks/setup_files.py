"""Finds the files that the configuration of a JavaScript test runner names, without running it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence

_STRING = re.compile(r"""["'`]([^"'`\n]+)["'`]|([\w./-]+)""")
_ENDINGS = ("", ".js", ".ts", ".cjs", ".mjs", ".cts", ".mts", ".jsx", ".tsx", "/index.js", "/index.ts")


def named_by(*keys: str, configs: str) -> Callable[[Sequence[str], Callable[[str], str], Collection[str]], set[str]]:
    """A `find_setup` for the files under these keys. `configs` is a pattern for the names of the files to look in."""
    # A value is a list, a list in YAML, or the rest of the line.
    setting = re.compile(rf"""\b(?:{"|".join(keys)})["']?\s*:\s*(\[[^\]]{{0,4000}}|(?:- .*\s*)+|.*)""")
    is_config = re.compile(configs).fullmatch

    def find(paths: Sequence[str], text_of: Callable[[str], str], scripts: Collection[str]) -> set[str]:
        present = set(paths)
        found = set()
        for config in paths:
            if config not in scripts and not is_config(posixpath.basename(config)):
                continue
            for value in setting.findall(text_of(config)):
                found.update(present.intersection(_paths_meant(_first_value(value), posixpath.dirname(config))))
        return found

    return find


def _first_value(text: str) -> str:
    """Without the settings that follow on the same line."""
    return re.split(r""",\s*["']?\w+["']?\s*:""", text, maxsplit=1)[0]


def _paths_meant(value: str, folder: str) -> Iterator[str]:
    for quoted, bare in _STRING.findall(value):
        name = re.sub(r"^(?:<rootDir>|\$\{.*\})/?", "", quoted or bare)
        if "." in (quoted or bare) or "/" in (quoted or bare):  # a plain word names a package, or something built in
            for start in {folder, ""}:  # a configuration in a folder of its own usually counts from the root
                yield from (posixpath.normpath(posixpath.join(start, name)) + ending for ending in _ENDINGS)
