"""Picks from a check's output the few lines that a correction is written from. All of it is model text."""

from __future__ import annotations

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sol_kernel.base.excerpts import PASSING, clip_output
from sol_kernel.base.fence import clip, shown_size

_TITLE = re.compile(
    r"_+ (?P<pytest>(?!_ )\S.*) _+$"
    r"|(?:FAIL|ERROR): "  # unittest
    r"|[ \t]*+(?:not ok\b(?!.*# (?i:todo))"  # TAP
    r"|\u25cf (?!Console)|FAIL +\S.* [>\[] "  # jest and vitest
    r"|\u2716 (?!failing tests)|\d+\) \S"  # node and mocha
    r"|--- FAIL: |panic: |# \S+(?: \[\S+\])?$"  # go: a test, a panic, and a package that does not compile
    r"|---- .+ stdout ----$|error\[E\d+\])"  # cargo
)
_STARTS_BY_ITSELF = re.compile(r"[ \t]*+(?:Traceback \(most recent|thread '.+ panicked at )")
_GO_OUTPUT_OF = re.compile(r"=== (?:RUN|CONT|NAME) +(?P<test>\S+)")
_GO_FAILED = re.compile(r"[ \t]*+--- FAIL: (?P<test>\S+)")
_END = re.compile(
    r"={5}|-+ Captured |Ran \d+ tests? in |FAILED |FAIL\b|failures:$|Test Suites: |Summary of all failing"
    r"|stack backtrace:$|-+\|"
    r"|[ \t]*+(?:\u23af{5}|\u25cf Console|\u2139 |1\.\.\d|# Subtest: |test at \S+:\d+|Test Files |\d+ passing)"
)
_NOISE = re.compile(
    r"[-_^~=|.\s]*$"  # rules and carets
    r"|\s*+(?:\d+ ?\|"  # source around the line that failed
    r"|Traceback \(most recent|duration_ms: |failureType: |generatedMessage: |note: run with `RUST_BACKTRACE"
    r"|.*(?:\bnode:[\w/]+:\d|\(<anonymous>\)))"
    r"|E\s*$"
)
_OTHERS_FRAME = re.compile(
    r"\s*+(?:File \"|at |\u276f |(?=\S+:\d+: in ))"
    r".*(?:site-packages/|node_modules/|/lib/python3|<frozen )|<frozen "
)
_PYTEST_COULD_NOT_LOAD = "_ ERROR collecting "
_JEST_COULD_NOT_LOAD = "\u25cf Test suite failed to run"
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_PYTEST_SAYS = "E   "
_ERROR = re.compile(
    r"(?:E   )?\s*+(?:[\w.]*(?:[eE]rror|Exception)(?:[:\[]| \[|$)|\S+\.go:\d+:|expect\(|assertion )"
    r"|E   \s*+(?:assert |[\w.]+: )|(?:\w+\.)+[A-Z]\w+: "
)
_MARKED = re.compile(r">|\s*+> +\d+ \|")  # the line of source that failed
_PLACE = re.compile(r"\S+:\d+:(?: |$)|\s*+(?:File \"|at .*:\d+|\u276f \S|--> )")
_COMPARISON = re.compile(r"E?\s*+(?:[-+] |(?i:expected|received|actual|got|left|right)\b)")
_ONLY_SELF = re.compile(r"self = <[^,]*$")  # where pytest lists a function's arguments
_MOCHA_TITLE = re.compile(r"\d+\) ")  # it goes on for a line for each suite
_WORD = re.compile(r"\w+")

_MOST_SHOWN = 3
_MOST_TESTS_SOUGHT = 50
_LINE_BYTES = 240
_SHORT_OUTPUT_BYTES = 800
_LEAST_FAILURE_BYTES = 200
_END_BYTES = 300
_END_LINES = 4
_NEAR = 2  # lines from the error
_MOST_TITLE_LINES = 4
_GAP = "[...]"


@dataclass(kw_only=True)
class _Failure:
    title: str
    is_pytest: bool = False
    printed: list[str] = field(default_factory=list)


def telling(output: str, limit: int, *, tests: Sequence[str] = (), root: str = "") -> str:
    """About `limit` bytes at most: a few failures, those of `tests` if it has any, without what tells nothing.

    The first of `tests` come first. The frames of a traceback lose the folder `root`.
    Output that is short stays whole. If it has no failure in a known form, it loses its passes and is cut.
    """
    output = output.strip("\n")
    if shown_size(output) <= min(limit, _SHORT_OUTPUT_BYTES):
        return output
    failures = list(_failures(_with_short_frames(output, root)))
    concerned = _of_tests(failures, tests)
    # Where no failure is known to be the cause, the cause may be in the last lines.
    end = [] if concerned else _last_lines(output, min(_END_BYTES, limit // 4))
    chosen = _varied(concerned or failures)
    if not chosen:
        others = "\n".join(line for line in output.split("\n") if not PASSING.match(line))
        return clip_output(others or output, limit)
    room = limit - shown_size("\n".join(end))
    pieces: list[str] = []
    for number, (title, lines) in enumerate(chosen, 1):
        if pieces and room < _LEAST_FAILURE_BYTES:
            break
        piece = _fitted(title, lines, room if number == len(chosen) else room * 2 // 3)
        pieces.append(piece)
        room -= shown_size(piece) + 1
    shown = "\n".join(pieces)
    end = [line for line in end if line.strip() not in shown]
    return "\n".join([shown, _GAP, *end]) if end else shown


def _with_short_frames(output: str, root: str) -> str:
    """Only frames are changed, since a path in a message may be the very thing that is wrong."""
    frame = rf"(?m)^([ \t]*+(?:(?:E +)?File \"|at (?:[^(\n]{{1,200}}\()?)){re.escape(root)}/"
    return re.sub(frame, r"\1", output) if root else output


def _last_lines(output: str, room: int) -> list[str]:
    _in_part, *lines = output[len(output) - room :].split("\n")
    return [line for line in lines if not _NOISE.match(line)][-_END_LINES:]


def _failures(output: str) -> Iterator[_Failure]:
    """Each is yielded when it starts, and is complete once the output is read."""
    go_tests: dict[str, _Failure] = {}  # with -v, a test's lines come before the word that it failed
    current: _Failure | None = None
    for whole_line in output.split("\n"):
        line = clip(whole_line.rstrip(), _LINE_BYTES).replace("\n", " ")
        if running := _GO_OUTPUT_OF.match(line):
            current = go_tests.setdefault(running["test"], _Failure(title=line))
        elif failed := _GO_FAILED.match(line):
            earlier = go_tests.pop(failed["test"], None)
            current = _Failure(title=line.strip(), printed=earlier.printed if earlier else [])
            yield current
        elif title := _TITLE.match(line):
            current = _Failure(title=f"_ {title['pytest']} _" if title["pytest"] else line.strip())
            current.is_pytest = bool(title["pytest"])
            yield current
        elif _END.match(line) or (PASSING.match(line) and not (current and current.is_pytest)):
            current = None
        elif current:
            current.printed.append(line)
        elif _STARTS_BY_ITSELF.match(line):
            current = _Failure(title=line.strip())
            yield current


def _of_tests(failures: Sequence[_Failure], tests: Sequence[str]) -> list[_Failure]:
    """Those whose title has every word of one test's name. Each runner joins the words in its own way."""
    names = [set(_WORD.findall(test.partition("::")[2] or test)) for test in tests[:_MOST_TESTS_SOUGHT]]
    by_position = defaultdict(list)
    for failure in failures:
        rest_of_title = failure.printed[:_MOST_TITLE_LINES] if _MOCHA_TITLE.match(failure.title) else []
        words = set(_WORD.findall(" ".join([failure.title, *rest_of_title])))
        position = next((number for number, name in enumerate(names) if name and name <= words), None)
        if position is not None:
            by_position[position].append(failure)
    found = [failure for position in sorted(by_position) for failure in by_position[position]]
    # A title alone tells less than the other failures may, as where a test of Go's panics.
    return found if any(map(_useful_lines, found)) else []


def _varied(failures: Sequence[_Failure]) -> list[tuple[str, list[str]]]:
    """The titles and lines of a few. One of each kind comes before a second of any, and none repeats another."""
    ranked = []
    said: set[tuple[str, ...]] = set()
    kinds: Counter[str] = Counter()
    for failure in failures:
        lines = _useful_lines(failure)
        messages = tuple(line.strip() for line in lines if not _PLACE.match(line))
        if failure.title.startswith(_PYTEST_COULD_NOT_LOAD):  # each file reaches the same error by its own imports
            messages = messages[-1:]
        if lines and messages not in said:
            said.add(messages)
            kind = next((line for line in reversed(lines) if _PLACE.match(line)), lines[0])
            kinds[kind] += 1
            ranked.append((kinds[kind], failure.title, lines))
    ranked.sort(key=lambda entry: entry[0])
    return [(title, lines) for _, title, lines in ranked[:_MOST_SHOWN]]


def _useful_lines(failure: _Failure) -> list[str]:
    lines = [line for line in _without_others_frames(failure.printed) if not _NOISE.match(line)]
    if failure.title == _JEST_COULD_NOT_LOAD:  # a page of general advice comes before the error
        start = next((number + 1 for number, line in enumerate(lines) if line.strip() == "Details:"), 0)
        lines = lines[start:]
    lines = _with_causes_in_brief(lines)
    if failure.is_pytest and any(line.startswith(_PYTEST_SAYS) for line in lines):
        lines = list(_without_listings(lines))
    return textwrap.dedent("\n".join(lines)).split("\n") if lines else []


def _with_causes_in_brief(lines: Sequence[str]) -> list[str]:
    """Of each exception that led to the last, only the message is kept."""
    causes = []
    traceback: list[str] = []
    for line in lines:
        if not line.startswith(_CHAINED):
            traceback.append(line)
            continue
        messages = [said for said in traceback if said.startswith(_PYTEST_SAYS)] or traceback[-1:]
        causes += [f"after: {said.removeprefix(_PYTEST_SAYS).strip()}" for said in messages[:1]]
        traceback = []
    return [*traceback, *causes]


def _without_others_frames(lines: Sequence[str]) -> Iterator[str]:
    """Leaves out each frame of a library or of a recursion, and the source that is indented below it."""
    frame_indent = None
    last_place = ""
    for line in lines:
        indent = len(line) - len(line.lstrip())
        if _OTHERS_FRAME.match(line) or (last_place and line == last_place):
            frame_indent = indent
        elif frame_indent is None or indent <= frame_indent:
            frame_indent = None
            if _PLACE.match(line):
                last_place = line
            yield line


def _without_listings(lines: Sequence[str]) -> Iterator[str]:
    """Pytest lists each function down to the line that failed. Only that line, and what is said of it, is kept."""
    follows_a_place = False  # in a short traceback, the line of source comes after its place
    for line in lines:
        is_source = line.startswith(" ")
        if (is_source and follows_a_place) or not (is_source or _ONLY_SELF.match(line)):
            yield line
        follows_a_place = bool(_PLACE.match(line)) and ": in " in line


def _fitted(title: str, lines: Sequence[str], room: int) -> str:
    """The lines that tell most, in their order. Those nearest to the error win a tie."""
    error = next((number for number, line in enumerate(lines) if _ERROR.match(line)), 0)

    def rank(number: int) -> tuple[int, int]:
        line = lines[number]
        distance = abs(number - error)
        if number == error or _MARKED.match(line):
            return (0, distance)
        is_telling = distance <= _NEAR or _COMPARISON.match(line) or _PLACE.match(line) or _ERROR.match(line)
        return (1 if is_telling else 2, distance)

    room -= shown_size(title) + 1
    kept: set[int] = set()
    for number in sorted(range(len(lines)), key=rank):
        starts_a_gap = number - 1 not in kept and number + 1 not in kept
        room -= shown_size(lines[number]) + 1 + (len(_GAP) + 1 if starts_a_gap else 0)
        if room < 0 and kept:
            break
        kept.add(number)
    shown = [title]
    for number, line in enumerate(lines):
        if number in kept:
            shown.append(line)
        elif shown[-1] != _GAP:
            shown.append(_GAP)
    return "\n".join(shown)
