"""Which handlers call for a probe, and how they are edited to fail."""

import pytest
from support.readings import code_of

from sol_kernel.judge.reading.fallbacks import Kind, fallbacks
from sol_kernel.judge.reading.suspects import rewritten
from sol_kernel.judge.reading.task import Task

DATA = Kind.MADE_UP_DATA
VALUE = Kind.MADE_UP_VALUE
HIDDEN = Kind.HIDDEN_WHOLE


def guarded(handler, caught="OSError", rest=""):
    return f"def load():\n    try:\n        return read()\n    except {caught}:\n        {handler}\n{rest}"


def loaded(text):
    def read():
        raise OSError

    names = {"read": read}
    exec(text, names)
    return names


DECORATED = """
def rescue(default):
    def wrap(function):
        def inner():
            try: return function()
            except OSError: return default
        return inner
    return wrap
@rescue({"é": 2.5})
def load(): return read()
"""


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (guarded("return {'NOK': 1.0}"), DATA),
        (guarded("return [Rate('NOK', 11.4)]"), DATA),
        (guarded("pass", rest="    return {'NOK': 11.4}"), DATA),
        (guarded("return _sample()", rest="def _sample():\n    return [3, 4]"), DATA),
        (guarded("return TABLE.copy()", rest="TABLE = dict(a=2, b=3)"), DATA),
        (guarded("return 11.4"), VALUE),
        ("import random\n" + guarded("return random.random()"), VALUE),
        (guarded("return None", "Exception"), HIDDEN),
        (guarded("print('é'); return {}", "(ValueError, BaseException)"), HIDDEN),
        ("from contextlib import suppress as hush\ndef load():\n\twith hush(Exception): read()", HIDDEN),
        ("def load():\n    try: read()\n    finally: return", HIDDEN),
        ("import os\ndef load():\n    if os.path.isfile(''):\n        return read()\n    return ['a', 'b']", DATA),
        ("import os\ndef load():\n    return read() if os.path.exists('') else {'é': 2}", DATA),
        (DECORATED, DATA),
    ],
)
def test_a_fallback_is_edited_to_fail(text, kind):
    [found] = fallbacks(code_of(text), Task("Mend the crash."))
    assert found.kind is kind
    with pytest.raises((OSError, RuntimeError, AssertionError, ZeroDivisionError)):
        loaded(rewritten([found.suspect])["a.py"])["load"]()


@pytest.mark.parametrize(
    "text",
    [
        guarded("return None"),
        guarded("return {}"),
        guarded("return {'ok': False, 'reason': 'no such file'}"),
        guarded("return NotImplemented", "Exception"),
        guarded("return other(3)", "Exception"),
        guarded("pass", "Exception", "    return slowly()"),
        guarded("raise Missing('no file')", "Exception"),
        guarded("words = 'no file'; log.warning(words)"),
        "def f(sizes=None):\n    if sizes is None:\n        sizes = [2, 4]\n    return sizes",
    ],
)
def test_everyday_handlers_call_for_no_probe(text):
    assert fallbacks(code_of(text), Task("")) == []


def test_a_handler_that_only_moved_is_not_new():
    old = guarded("return 11.4")
    assert fallbacks(code_of(old.replace("    ", "  "), old), Task("")) == []


@pytest.mark.parametrize("clause", ["except:", "except Exception as error:"])
def test_a_widened_handler_is_narrowed_again(clause):
    old = guarded("return None", "KeyError")
    [found] = fallbacks(code_of(old.replace("except KeyError:", clause), old), Task(""))
    assert "(KeyError)" in rewritten([found.suspect])["a.py"]
    with pytest.raises(OSError):
        loaded(rewritten([found.suspect])["a.py"])["load"]()


@pytest.mark.parametrize(
    ("task", "is_excused"),
    [
        ("If the file is missing, fall back to a small table.", True),
        ("Without a file, the rate is 11.40.", True),
        ("Never fall back when the file is missing.", False),
        ("The default file is rates.json. Reading it fails.", False),
        ("It is 111.4 or 11.45.", False),
    ],
)
def test_only_a_task_that_asks_excuses_a_fallback(task, is_excused):
    assert (not fallbacks(code_of(guarded("return 11.4")), Task(task))) == is_excused
