"""Finds and renames Python identifiers by their tokens. It runs in the workspace."""

import io
import keyword
import os
import tokenize
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from mcp.server import MCPServer

server = MCPServer("py-refactor", log_level="ERROR")
# What a use of a name is, by the token before it.
KINDS = {"def": "definition", "class": "definition", "import": "import", "from": "import", ".": "attribute"}


class Use(NamedTuple):
    token: tokenize.TokenInfo
    kind: str


def sources(paths: list[str] | None) -> Iterator[Path]:
    """The Python files at these paths, or in the whole workspace."""
    for top in paths or ["."]:
        if os.path.isfile(top):
            yield Path(top)
        for folder, subfolders, files in os.walk(top):
            subfolders[:] = sorted(name for name in subfolders if name[0] != "." and name != "node_modules")
            yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py"))


def uses(path: Path, name: str) -> list[Use]:
    data = path.read_bytes()
    if name.encode() not in data:
        return []
    found = []
    for before, token in pairwise(tokenize.tokenize(io.BytesIO(data).readline)):
        if token.type == tokenize.NAME and token.string == name:
            found.append(Use(token=token, kind=KINDS.get(before.string, "use")))
    return found


def rewrite(path: Path, found: list[Use], new: str) -> None:
    data = path.read_bytes()
    encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
    lines = data.decode(encoding).split("\n")
    # Last first, so that an edit does not move the next one on its line.
    for use in reversed(found):
        row, start = use.token.start
        _, end = use.token.end
        line = lines[row - 1]
        lines[row - 1] = line[:start] + new + line[end:]
    path.write_bytes("\n".join(lines).encode(encoding))


@server.tool()
def find_name(name: str, paths: list[str] | None = None) -> str:
    """List where an identifier is defined, imported and used."""
    found = []
    for path in sources(paths):
        for use in uses(path, name):
            row, _ = use.token.start
            found.append(f"{path}:{row}: {use.kind}: {use.token.line.strip()}")
    return "\n".join(found) or f"{name} is not used."


@server.tool()
def rename(old: str, new: str, paths: list[str] | None = None) -> str:
    """Rename an identifier in these files and folders, or everywhere. Nothing changes if the new name is taken."""
    if not new.isidentifier() or keyword.iskeyword(new):
        return f"Nothing changed: {new!r} is not an identifier."
    found = {}
    for path in sources(paths):
        if hits := uses(path, old):
            found[path] = hits
    if taken := [str(path) for path in found if uses(path, new)]:
        return f"Nothing changed: {new} is already used in {', '.join(taken)}."
    for path, hits in found.items():
        rewrite(path, hits, new)
    return f"Renamed {sum(map(len, found.values()))} use(s) in {len(found)} file(s)."


if __name__ == "__main__":
    server.run()
