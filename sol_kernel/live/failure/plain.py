"""Turns a cell into plain Python, line for line, and back. IPython's own syntax waits in comments meanwhile."""

from __future__ import annotations

import io
import re
import tokenize

from sol_kernel.base import python_syntax
from sol_kernel.base.refusal import bad_input

TAG = "# IPython: "

_CELL_MAGIC = re.compile(r"%%(\w+)")
_RUN_THEIR_BODY = ("time", "timeit", "prun", "capture")
_TARGETS = r"\w[\w., \[\]]*=\s*"
_IPYTHONS_OWN = re.compile(rf"\s*(?:(?:{_TARGETS})?(?:%[^\W\d]|!(?!=))|\?|[\w.*]+\?\??\s*$)")
_TIMED = re.compile(
    rf"(?P<indent>\s*)(?:(?P<targets>{_TARGETS})(?=%time\s))?"
    r"(?P<magic>%(?:time|timeit|prun)(?:\s+-[nrpls]\s*\w+|\s+-[qtc])*)\s+(?P<code>\S.*)"
)
_TAGGED = re.compile(rf"(?P<indent>\s*)(?P<code>.*?)\s*{TAG}(?P<magic>.*?)\s*")
_SKIPPED = "pass"
_AFTER_TARGETS = "= "


def blank_lines_above(text: str) -> int:
    return text[: len(text) - len(text.lstrip())].count("\n")


def as_python(cell: str) -> str:
    """The cell from its first line that is not blank. Raises a Refusal if a cell magic gives it to another language."""
    text = cell.removeprefix("\ufeff").replace("\r\n", "\n").rstrip()
    typed = text.split("\n")[blank_lines_above(text) :]
    margin = _indent_of(typed[0])
    pending = (line.removeprefix(margin) for line in typed)
    lines: list[str] = []
    for line in pending:
        magic = _CELL_MAGIC.match(line)
        if magic and not lines:
            if magic[1] not in _RUN_THEIR_BODY:
                raise bad_input(f"The cell is run by %%{magic[1]}, so it is not Python.", "Only Python can be fixed.")
            lines.append(TAG + line)
        elif _IPYTHONS_OWN.match(line) and _ends_a_statement(lines):
            whole = line
            while whole.endswith("\\"):
                whole = f"{whole[:-1]} {next(pending, '')}"
            lines.append(_without_the_magic(whole))
        else:
            lines.append(line)
    return "\n".join(lines) + "\n"


def is_skipped(line: str) -> bool:
    """Whether this line of plain Python stands for one that only IPython can run."""
    return line.lstrip().startswith(f"{_SKIPPED}  {TAG}")


def has_a_cell_magic(plain: str) -> bool:
    return plain.startswith(f"{TAG}%%")


def as_typed(plain: str, *, original: str) -> str:
    """With IPython's syntax again. Only that of the `original` comes back, since no check has run such a line."""
    known = {tagged["magic"] for tagged in map(_TAGGED.fullmatch, original.split("\n")) if tagged}
    first: list[str] = []
    lines = []
    for line in plain.split("\n"):
        tagged = _TAGGED.fullmatch(line)
        if not tagged or tagged["magic"] not in known:
            lines.append(line)
        elif tagged["magic"].startswith("%%") and not tagged["code"]:
            first = [tagged["magic"]]
        else:
            lines.append(tagged["indent"] + _with_the_magic(tagged["code"], tagged["magic"]))
    return "\n".join([*first, *lines])


def _without_the_magic(line: str) -> str:
    timed = _TIMED.fullmatch(line)
    if timed and _parses(timed["code"]):
        magic = _AFTER_TARGETS + timed["magic"] if timed["targets"] else timed["magic"]
        return f"{timed['indent']}{timed['targets'] or ''}{timed['code']}  {TAG}{magic}"
    return f"{_indent_of(line)}{_SKIPPED}  {TAG}{line.strip()}"


def _with_the_magic(code: str, magic: str) -> str:
    if code == _SKIPPED:
        return magic
    timed = _TIMED.fullmatch(f"{magic.removeprefix(_AFTER_TARGETS)} {_SKIPPED}")
    if not timed or timed["code"] != _SKIPPED or not code or not _parses(code):
        return code
    targets = re.match(_TARGETS, code)
    if magic.startswith(_AFTER_TARGETS) and targets:
        return f"{targets[0]}{timed['magic']} {code[targets.end() :]}"
    return f"{timed['magic']} {code}"


def _indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _parses(code: str) -> bool:
    try:
        python_syntax.parse(code)
    except python_syntax.UNPARSABLE:
        return False
    return True


def _ends_a_statement(lines: list[str]) -> bool:
    """False inside brackets or a string, where `%` and `!` mean what they do in Python."""
    text = "".join(f"{line.lstrip()}\n" for line in lines)
    try:
        for _ in tokenize.generate_tokens(io.StringIO(text).readline):
            pass
    except (tokenize.TokenError, SyntaxError):
        return False
    return True
