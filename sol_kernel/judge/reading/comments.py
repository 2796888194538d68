"""Tells comments from code: in Python by its own tokenizer, in other languages by pygments' lexers."""

from __future__ import annotations

import io
import posixpath
import re
import time
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

LARGEST_LEXED = 200_000  # characters
# Of processor time. Real code of that size takes a tenth of it, but a lexer is quadratic on what never closes.
_MOST_LEXING_SECONDS = 3
_NOT_PYTHON = (tokenize.TokenError, SyntaxError, ValueError)
# The languages other than Python that count as source, by their files' endings, with the names of their lexers.
_LEXERS = {
    **dict.fromkeys((".js", ".mjs", ".cjs"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".hpp", ".h"), "cpp"),
    ".c": "c",
    ".cs": "csharp",
    ".go": "go",
    ".java": "java",
    ".kt": "kotlin",
    ".rs": "rust",
    ".swift": "swift",
}
# Their lexers may take code for a comment or a string, or their layout has a meaning.
_NOT_LEXED = re.compile(r"\.(?:[jt]sx|vue|svelte|rb|sh|bash|php|pl|lua|scala|dart|exs?|hs|jl|[rR]|sql|pyx|pxd|ipynb)$")


class Kind(Enum):
    CODE = auto()
    STRING = auto()
    COMMENT = auto()


class Token(NamedTuple):
    kind: Kind
    text: str
    line: int


def is_other_source(path: str) -> bool:
    """Whether a file is code, but not a Python module."""
    return posixpath.splitext(path)[1] in _LEXERS or bool(_NOT_LEXED.search(path))


def python_comments(text: str) -> list[Token]:
    """Up to the point where the text cannot be read as Python."""
    found = []
    with suppress(*_NOT_PYTHON):
        for token in _comment_tokens(text):
            found.append(Token(Kind.COMMENT, token.string, token.start[0]))
    return found


def comment_columns(text: str) -> dict[int, int] | None:
    """The column at which each line's comment starts; None if the text cannot be read as Python."""
    with suppress(*_NOT_PYTHON):
        return dict(token.start for token in _comment_tokens(text))
    return None


def _comment_tokens(text: str) -> Iterator[tokenize.TokenInfo]:
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    return (token for token in tokens if token.type == tokenize.COMMENT)


def lexed(path: str, text: str) -> list[Token] | None:
    """The tokens of a file in another language, without the space between them. None if it cannot be read so."""
    name = _LEXERS.get(posixpath.splitext(path)[1])
    if not name or len(text) > LARGEST_LEXED:
        return None
    deadline = time.thread_time() + _MOST_LEXING_SECONDS
    tokens = []
    for token in _tokens(name, text):
        if time.thread_time() > deadline:
            return None
        tokens.append(token)
    return tokens


def _tokens(lexer: str, text: str) -> Iterator[Token]:
    from pygments.lexers import get_lexer_by_name

    line = 1
    for kind, piece in get_lexer_by_name(lexer, stripnl=False).get_tokens(text):
        name = str(kind)
        is_directive = name.startswith("Token.Comment.Preproc") or piece.startswith(("//go:", "#!"))
        if name.startswith(("Token.Comment", "Token.Literal.String.Doc")) and not is_directive:
            yield Token(Kind.COMMENT, piece, line)
        elif name.startswith("Token.Literal.String"):
            yield Token(Kind.STRING, piece, line)
        elif piece.strip():
            yield Token(Kind.CODE, piece.strip(), line)
        line += piece.count("\n")
