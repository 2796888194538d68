"""Finds and renames Python identifiers by their tokens. It runs in the workspace."""

import io
import keyword
import os
import tokenize
from collections.abc import Iterator
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("py-refactor", log_level="ERROR")
KINDS = {"def": "definition", "class": "definition", "import": "import", "from": "import", ".": "attribute"}


def sources(paths: list[str] | None) -> Iterator[Path]:
    for top in paths or ["."]:
        if os.path.isfile(top):
            yield Path(top)
        for folder, subfolders, files in os.walk(top):
            subfolders[:] = sorted(name for name in subfolders if name[0] != "." and name != "node_modules")
            yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py"))


def uses(path: Path, name: str) -> list[tuple[tokenize.TokenInfo, str]]:
    data = path.read_bytes()
    tokens = list(tokenize.tokenize(io.BytesIO(data).readline)) if name.encode() in data else []
    pairs = zip(tokens[1:], tokens, strict=False)
    return [(t, KINDS.get(before.string, "use")) for t, before in pairs if t.type == tokenize.NAME and t.string == name]


@server.tool()
def find_name(name: str, paths: list[str] | None = None) -> str:
    """List where an identifier is defined, imported and used."""
    found = [
        f"{path}:{t.start[0]}: {kind}: {t.line.strip()}" for path in sources(paths) for t, kind in uses(path, name)
    ]
    return "\n".join(found) or f"{name} is not used."


@server.tool()
def rename(old: str, new: str, paths: list[str] | None = None) -> str:
    """Rename an identifier in these files and folders, or everywhere. Nothing changes if the new name is taken."""
    if not new.isidentifier() or keyword.iskeyword(new):
        return f"Nothing changed: {new!r} is not an identifier."
    found = {path: hits for path in sources(paths) if (hits := uses(path, old))}
    if taken := [str(path) for path in found if uses(path, new)]:
        return f"Nothing changed: {new} is already used in {', '.join(taken)}."
    for path, hits in found.items():
        data = path.read_bytes()
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        lines = data.decode(encoding).split("\n")
        for token, _ in reversed(hits):
            (row, start), (_, end) = token.start, token.end
            lines[row - 1] = lines[row - 1][:start] + new + lines[row - 1][end:]
        path.write_bytes("\n".join(lines).encode(encoding))
    return f"Renamed {sum(map(len, found.values()))} use(s) in {len(found)} file(s)."


if __name__ == "__main__":
    server.run()
