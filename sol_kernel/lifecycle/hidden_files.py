"""The files of the base that no worker may read."""

from __future__ import annotations

import ast
import functools

from sol_kernel.domain.record import Record
from sol_kernel.judge.python_files import parsed
from sol_kernel.workspace.store import Store, split_names

_ENDINGS = ("py", "txt", "md", "qmd", "rst", "doctest", "toml", "yaml", "yml", "json", "ini", "cfg", "sh")


def hidden_files(store: Store, record: Record) -> tuple[str, ...]:
    """The holdouts, and the files in which the orchestrator keeps its acceptance tests."""
    spec = record.spec
    sources = filter(None, (spec.accept, spec.draft))
    homes = [path for source in sources for path in _homes_of(source, store, record.base) if path not in spec.owns]
    return (*spec.holdout, *homes)


@functools.lru_cache(maxsize=1)  # a round asks several times
def _homes_of(source: str, store: Store, tree: str) -> list[str]:
    """The files that quote the tests. The project's code stays, even if it has the same doctest or assert."""
    telling = max((line.strip() for line in source.splitlines()), key=_how_telling)
    spellings = {telling, telling.replace('"', '\\"'), telling.replace("'", "\\'")}
    with store.start("grep", "-l", "-z", "-F", "-f", "-", tree, "--", *(f"*.{end}" for end in _ENDINGS)) as search:
        listing, errors = search.communicate("\n".join(spellings).encode(errors="replace"))
    if errors:  # its status cannot tell them from finding nothing
        raise store.damaged("it cannot be searched")
    homes = []
    for name in split_names(listing):
        path = name.removeprefix(f"{tree}:")
        text = store.text(tree, path).removeprefix("\ufeff")
        if text.split() == source.split() or not path.endswith(".py") or not _is_its_own(telling, text):
            homes.append(path)
    return homes


def _how_telling(line: str) -> tuple[bool, bool, int]:
    is_a_check = "assert" in line or line.startswith(">>>")
    return "import " not in line, is_a_check, len(line)


def _is_its_own(line: str, text: str) -> bool:
    """Whether a module has the line as code or in a docstring, and not in a comment or a string that it keeps."""
    module = parsed(text)
    if not module or not any(other.strip().startswith(line) for other in text.splitlines()):
        return False
    docstrings = {node.value for node in ast.walk(module) if isinstance(node, ast.Expr)}
    kept = (node.value for node in ast.walk(module) if isinstance(node, ast.Constant) and node not in docstrings)
    return not any(isinstance(value, str) and line in value for value in kept)
