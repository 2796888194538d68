import ast
import sys
from pathlib import Path

import pytest
from support.seeded import seeds

from sol_kernel.checks.errands import read_log
from sol_kernel.judge.python_files import PythonFile, Version
from sol_kernel.judge.statements import changed_statements

SOURCE = """\
"A docstring."
import typing
if typing.TYPE_CHECKING:
    import absent
def plain(function): return function
@plain
def work(first,
         second):
    global seen
    size: int
    total = (first
             + second)
    try:
        while True:
            for number in (1, 2):
                if number == 1:
                    continue
                break
            break
    finally:
        pass
    match total:
        case 3:
            with open(typing.__file__
                      ) as file:
                del file
    return total
class Kind:
    size = work(1, 2)
"""


def wholly_new(text, added=None):
    version = Version(text=text, encoding="utf-8", module=ast.parse(text))
    lines = added or range(1, text.count("\n") + 1)
    return PythonFile(path="a.py", old=None, new=version, added=frozenset(lines))


def test_every_statement_that_is_counted_shows_when_it_runs():
    seen = set()

    def trace(frame, event, _):
        if event == "line" and frame.f_code.co_filename == "a.py":
            seen.add(frame.f_lineno)
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        exec(compile(SOURCE, "a.py", "exec"), {})
    finally:
        sys.settrace(earlier)
    spans = changed_statements(wholly_new(SOURCE))
    assert len(spans) == 15
    assert [span for span in spans if seen.isdisjoint(range(span.first, span.last + 1))] == []


@pytest.mark.parametrize(("line", "spans"), [(12, [(11, 12)]), (16, [(16, 16)]), (4, []), (10, [])])
def test_a_changed_line_stands_for_its_statement_and_not_the_block_around_it(line, spans):
    assert changed_statements(wholly_new(SOURCE, {line})) == spans


@seeds
def test_spans_lie_within_real_files(rng):
    text = rng.choice(sorted(Path(ast.__file__).parent.glob("json/*.py"))).read_text()
    spans = changed_statements(wholly_new(text))
    assert spans
    assert all(1 <= span.first <= span.last <= text.count("\n") for span in spans)


@seeds
def test_the_guests_log_survives_what_tested_code_writes_there(rng):
    noise = [b"", b"{", b"[1, 2]", b'["a"]', b'["a", "b", "c"]', b"\xff\xfe", b'["\xff", "x"]', b"[" * 5000, b"null"]
    lines = [b'["lines", "one"]', *rng.choices(noise, k=20), b'["lines", "key"]', b'["lines", "one"]']
    assert read_log(b"\n".join(lines), lambda text: text.replace("key", "***")) == {"lines": ("one", "***")}
