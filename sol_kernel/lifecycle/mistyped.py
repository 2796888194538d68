"""Tells a slip in an owned path from the name of a new file."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Collection, Sequence

from sol_kernel.base import globs
from sol_kernel.base.refusal import bad_input
from sol_kernel.workspace.objects import FOLDER
from sol_kernel.workspace.store import Store

_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
_WORD_BREAK = re.compile(r"(?<=[a-zA-Z0-9])[-_. ](?=[a-zA-Z0-9])|(?<=[a-z])(?=[A-Z])")
# Short words are one letter from many others, as tax is from max, and load from lead.
_SHORTEST_WITH_A_WRONG_LETTER = 5
_SHORTEST_WITH_A_STRAY_LETTER = 3
_MOST_SUGGESTED = 3
# Files with one stem and several of these endings stand side by side on purpose.
_REAL_ENDINGS = """
    c cc cfg cjs cmd cpp cs css csv cts cu cxx go h hh hpp htm html hxx in ini j2 java js json json5 jsonc jsonl jsx
    kt kts less m map md mdx mjs mm mo mts php pl pm png po pot ps1 pxd pxi py pyi pyw pyx rb rbi rbs rs rst sass
    scss sh sql svg toml ts tsv tsx txt xml yaml yml
""".split()  # noqa: SIM905
# Any folder may have its own, so one elsewhere says nothing.
_IN_ANY_FOLDER = re.compile(
    r"\..*|(__\w+__|conftest|index|main|mod|lib|readme|license|changelog|makefile|dockerfile|package(-lock)?|tsconfig"
    r"|contributing|pyproject|setup|requirements|cargo|go|tests?|docs?|src|examples?|scripts)(\..*)?",
    re.IGNORECASE,
)


def require_no_slip(store: Store, tree: str, path: str, *, task: str, owns: Collection[str]) -> None:
    """Raises a Refusal if the path is not in the tree, and looks like a slip for one or more that are.

    A path that the task names is taken as meant. So is one whose look-alike is in `owns` too, as in a rename.
    """
    if path == "." or store.lookup(tree, path) or _is_named(path, task):
        return
    if parts := _joined(store, tree, path):
        problem = f"owns has {path!r}, which is several paths joined into one, or has a stray separator."
        raise bad_input(problem, f"Give each path by itself: {shlex.join(parts)}")
    meant = _probably_meant(store, tree, path, task)
    if meant and not any(other in owns for other in meant):
        options = " or ".join(map(repr, meant[:_MOST_SUGGESTED]))
        remedy = f"Did you mean {options}? If it is to be created, write its path in the task's text."
        raise bad_input(f"owns has {path!r}, which does not exist.", remedy)


def _is_named(path: str, task: str) -> bool:
    return re.search(rf"(?:(?<![\w./-])|(?<=\./)){re.escape(path)}(?![\w-]|\.\w)", task) is not None


def _joined(store: Store, tree: str, path: str) -> list[str]:
    """The paths that were meant one by one. Empty if this may be a single name."""
    parts = [part for part in _SEPARATOR.split(path) if part]
    if parts == [path]:
        return []
    files = store.paths(tree)
    if globs.is_glob(path) and any(globs.matches(file, path) for file in files):
        return []

    def exists(part: str) -> bool:
        if globs.is_glob(part):
            return any(globs.matches(file, part) for file in files)
        return store.lookup(tree, posixpath.normpath(part)) is not None

    # A space is common in a name. A comma is not, so beside a real path it may also join a new one.
    enough = any if "," in path else all
    return parts if enough(map(exists, parts)) else []


def _probably_meant(store: Store, tree: str, path: str, task: str) -> list[str]:
    names = path.split("/")
    depth = next(depth for depth in range(len(names)) if not store.lookup(tree, "/".join(names[: depth + 1])))
    folder = names[:depth]
    missing, *rest = names[depth:]
    entry = store.lookup(tree, "/".join(folder)) if folder else None
    if globs.is_glob(missing) or (entry and entry.mode != FOLDER):
        return []
    siblings = store.entries(entry.oid if entry else tree)
    # A folder's name is often a plain word too, as in "fix the test", so it counts only with its slash.
    is_new_by_name = _is_named(f"{missing}/" if rest else missing, task)
    if not is_new_by_name:
        fitting = [name for name, sibling in siblings.items() if not rest or sibling.mode == FOLDER]
        if close := _slips_for(missing, fitting):
            return ["/".join([*folder, name, *rest]) for name in close]
    if globs.is_glob(path) or _IN_ANY_FOLDER.fullmatch(names[-1]):
        return []
    return _in_another_folder(store.paths(tree), names, may_be_misspelt=not is_new_by_name)


def _in_another_folder(files: Sequence[str], names: Sequence[str], *, may_be_misspelt: bool) -> list[str]:
    """The file that this path names with some of its folders left out, as `price.py` does `src/shop/price.py`."""
    *folders, name = names
    ending = f"/{name}"
    found = [file for file in files if file.endswith(ending) and _has_in_order(file.split("/")[:-1], folders)]
    if found or folders or not may_be_misspelt:
        return found if len(found) <= _MOST_SUGGESTED else []  # else it is a name that many folders have
    close = set(_slips_for(name, {file.rpartition("/")[2] for file in files}))
    return [file for file in files if file.rpartition("/")[2] in close] if close else []


def _has_in_order(folders: Sequence[str], wanted: Sequence[str]) -> bool:
    remaining = iter(folders)
    return all(folder in remaining for folder in wanted)


def _slips_for(typed: str, names: Collection[str]) -> list[str]:
    """The names that `typed` may be a slip for."""
    without_an_ending = [name for name in names if name.startswith(f"{typed}.") and "." not in typed]
    of_like_length = (name for name in names if abs(len(name) - len(typed)) <= 1)
    letters = set(typed.casefold())
    alike = (name for name in of_like_length if len(letters.symmetric_difference(name.casefold())) <= 2)
    return sorted({*without_an_ending, *(name for name in alike if _is_slip(typed, name))})


def _is_slip(typed: str, real: str) -> bool:
    typed_stem, typed_ending = posixpath.splitext(typed)
    real_stem, real_ending = posixpath.splitext(real)
    if typed_ending != real_ending:
        is_real = typed_ending.removeprefix(".").casefold() in _REAL_ENDINGS
        is_close = _is_one_key_off(typed, real) and not real.startswith(".")
        return is_close and not is_real and (typed_stem == real_stem or not typed_ending)
    typed_words = _words(typed_stem)
    real_words = _words(real_stem)
    if "".join(typed_words) == "".join(real_words):
        return True
    if len(typed_words) != len(real_words):
        return False
    differing = [(one, other) for one, other in zip(typed_words, real_words, strict=True) if one != other]
    return len(differing) == 1 and _is_misspelt(*differing[0])


def _words(stem: str) -> list[str]:
    return [word.casefold() for word in _WORD_BREAK.split(stem)]


def _is_misspelt(typed: str, real: str) -> bool:
    """Numbers and marks tell names apart on purpose, as in `price2` and `_price`."""
    if re.sub(r"[^\W\d_]", "", typed) != re.sub(r"[^\W\d_]", "", real) or not _is_one_key_off(typed, real):
        return False
    if typed[0] not in real[:2]:  # a slip seldom starts with a foreign letter, and `uint` or `Rakefile` does
        return False
    if len(typed) != len(real):
        return max(len(typed), len(real)) >= _SHORTEST_WITH_A_STRAY_LETTER
    is_swapped = sorted(typed) == sorted(real)
    return len(typed) >= (_SHORTEST_WITH_A_STRAY_LETTER if is_swapped else _SHORTEST_WITH_A_WRONG_LETTER)


def _is_one_key_off(typed: str, real: str) -> bool:
    """Whether one character was added, left out or mistyped, or two neighbours were swapped."""
    while typed and typed[:1] == real[:1]:
        typed = typed[1:]
        real = real[1:]
    swapped = typed[1:2] + typed[:1] + typed[2:]
    return typed[1:] in (real, real[1:]) or typed == real[1:] or swapped == real
