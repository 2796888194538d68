"""What a worker is told of a cell's error. Unless the values are shared, that quotes none."""

from __future__ import annotations

import builtins
import keyword
import token
from collections.abc import Sequence

from sol_kernel.base.fence import one_line
from sol_kernel.judge.reading.suspects import place_in
from sol_kernel.lifecycle.live.bench import Bench
from sol_kernel.lifecycle.live.fix_running import text_in
from sol_kernel.live.failure.messages import GAP, Redactor
from sol_kernel.live.failure.plain import TAG
from sol_kernel.live.failure.runs import Failure, Raised

_MOST_FRAMES = 8
_LONGEST_MESSAGE = 600
_OF_THE_PARSER = ("SyntaxError", "IndentationError", "TabError")
_TOKENS = " ".join(map(repr, [*token.EXACT_TOKEN_TYPES, *keyword.kwlist]))
_RULES = (
    "{file} holds what the cell uses from earlier cells, then a marker line, and then the cell. You may edit both "
    "parts. The cell will be run again on the user's variables, and must reach its end. Correct the cause, with the "
    "smallest change. Do not catch or suppress the error, make up data or a default, or remove or skip a statement."
)
_ABOUT_MAGICS = f'A comment that starts with "{TAG.strip()}" stands for IPython\'s own syntax. Keep it on its line.'


def told(bench: Bench, tree: str, raised: Raised, failure: Failure) -> tuple[str, ...]:
    """The frames in the tree's own files, and then the exception. Lines are quoted from the tree, not from the run."""
    own = [frame for frame in raised.frames if frame.path]
    texts = {path: text_in(bench, tree, path) for path in {frame.path for frame in own}}
    places = dict.fromkeys(place_in(frame.path, texts[frame.path], frame.line) for frame in own if texts[frame.path])
    if bench.live.share:
        return (*list(places)[-_MOST_FRAMES:], one_line(f"{raised.kind}: {raised.message}", _LONGEST_MESSAGE))
    is_of_the_source = raised.kind in _OF_THE_PARSER and raised.frames[-1:] == tuple(own[-1:])
    redactor = Redactor("\n".join([failure.public, *texts.values(), _TOKENS if is_of_the_source else ""]))
    name = raised.kind.rpartition(".")[2]
    # A class's name could be made from the data.
    is_known = raised.kind == failure.raised.kind or isinstance(vars(builtins).get(raised.kind), type)
    if not is_known:
        name = redactor.redacted(name, wording=raised.wording)
    message = redactor.redacted(raised.message, wording=raised.wording)
    return (*list(places)[-_MOST_FRAMES:], f"{name}: {message}".removesuffix(": "))


def about_a_fix(bench: Bench, failure: Failure, *, variables: str, similar_files: Sequence[str]) -> str:
    live = bench.live
    rules = _RULES.format(file=live.file)
    if TAG in text_in(bench, live.reference, live.file):
        rules += f" {_ABOUT_MAGICS}"
    traceback = told(bench, live.reference, failure.raised, failure)
    parts = [rules, "\n".join(["The traceback, most recent call last:", *traceback])]
    if not live.share and GAP in traceback[-1]:
        parts.append(f'"{GAP}" stands for what may be the user\'s data, which is private.')
    if similar_files:
        parts.append(f"Files with a similar name, which the cell can read: {', '.join(similar_files)}")
    return "\n\n".join([*parts, variables])
