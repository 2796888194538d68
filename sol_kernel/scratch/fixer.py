"""The demo's real worker: a program that finds `raise NotImplemented` in Python files, and corrects it.

`NotImplemented` is a value and not an exception, so raising it gives a TypeError. The fixer parses each file under the
current folder, which leaves strings, comments and `return NotImplemented` alone.

It runs as a script in the worker's sandbox, so it imports only the standard library.
"""

from __future__ import annotations

import ast
import codecs
from collections.abc import Iterator
from pathlib import Path

WRONG = "NotImplemented"
RIGHT = "NotImplementedError"


def _wrongly_raised(tree: ast.AST) -> Iterator[ast.Name]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Raise):
            raised = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
            if isinstance(raised, ast.Name) and raised.id == WRONG:
                yield raised


def fix(path: Path) -> int:
    """Correct one file, and return the number of corrections. Raises SyntaxError or ValueError if it does not parse."""
    data = path.read_bytes()
    byte_order_mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    source = data.removeprefix(byte_order_mark)
    names = list(_wrongly_raised(ast.parse(source.decode())))
    if not names:
        return 0
    lines = source.splitlines(keepends=True)
    # From right to left, so that an edit does not move the next one on its line. Columns count bytes.
    for name in sorted(names, key=lambda name: name.col_offset, reverse=True):
        line = lines[name.lineno - 1]
        lines[name.lineno - 1] = line[: name.col_offset] + RIGHT.encode() + line[name.end_col_offset :]
    path.write_bytes(byte_order_mark + b"".join(lines))
    return len(names)


def main() -> None:
    total = 0
    for path in sorted(Path().rglob("*.py")):
        is_hidden = any(part.startswith(".") for part in path.parts)
        if is_hidden or not path.is_file():
            continue
        try:
            corrections = fix(path)
        except (SyntaxError, ValueError) as error:
            print(f"{path}: skipped: {error}")
            continue
        if corrections:
            print(f"{path}: now raises {RIGHT}, in place of {WRONG}")
        total += corrections
    print(f"Corrections made: {total}.")


if __name__ == "__main__":
    main()
