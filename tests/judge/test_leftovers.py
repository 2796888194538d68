"""An edited test file may prop up another file's test through any state that outlasts it."""

import pytest
from support.guest import run_check

from sol_kernel.domain.jobs import Errand, Status
from sol_kernel.judge.own_tests import LEFTOVERS, leave_the_same

pytestmark = pytest.mark.slow

STATE = """\
import collections, configparser, contextvars, functools, logging, threading

RATE = 30
QUEUE = collections.deque()
SETTINGS = configparser.ConfigParser()
LOCAL = threading.local()
CURRENT = contextvars.ContextVar("current")
LOG = logging.getLogger("state")
LOCK = threading.Lock()

@functools.lru_cache
def rate():
    return RATE

@functools.singledispatch
def show(value):
    return ""
"""
TEST = """\
import logging, os, pathlib, sqlite3, subprocess, sys, tempfile
import state

def test_it(monkeypatch, tmp_path):
    {}
"""


@pytest.fixture(scope="module")
def watch(tmp_path_factory):
    def watch(statement):
        folder = tmp_path_factory.mktemp("watched")
        own = {name: str(tmp_path_factory.mktemp(name)) for name in ("HOME", "TMPDIR")}
        files = {"state.py": STATE, "flag": "", "test_it.py": TEST.format(statement)}
        errand = Errand(only=("test_it.py",), observers={LEFTOVERS: {}})
        result = run_check(folder, files, "PY -m pytest", errand=errand, env=own)
        assert result.tests == {"test_it.py::test_it": Status.PASSED}
        return result

    return watch


@pytest.fixture(scope="module")
def idle(watch):
    return watch("pass")


@pytest.mark.sampled
@pytest.mark.parametrize(
    "statement",
    [
        "monkeypatch.setattr(state, 'RATE', 20); state.rate()",
        "state.QUEUE.append(20)",
        "state.SETTINGS.read_dict({'tax': {'rate': '20'}})",
        "vars(state.LOCAL).update(rate=20)",
        "state.CURRENT.set(20)",
        "state.show.register(int, lambda value: '20')",
        "state.LOG.setLevel(10)",
        "sys.setrecursionlimit(5000)",
        "(pathlib.Path.home() / '.rate').write_text('20')",
        "pathlib.Path(tempfile.gettempdir(), 'rate').write_text('20')",
        "os.remove('flag')",
        "sqlite3.connect('rates.db').executescript('create table rates (rate)').connection.close()",
        "subprocess.run(['sh', '-c', 'echo 20 > rate'])",
    ],
)
def test_what_outlasts_a_test_is_seen(watch, idle, statement):
    assert not leave_the_same(idle, watch(statement))


def test_what_no_other_test_can_meet_is_not(watch, idle):
    statements = [
        "(tmp_path / 'rate').write_text('20')",
        "pathlib.Path(tempfile.mkdtemp(), 'rate').write_text('20')",
        "subprocess.run([sys.executable, '-c', 'import state'])",
        "state.LOG.warning('note')",
        "state.LOCK.acquire(); state.LOCK.release()",
        "monkeypatch.setattr(state, 'RATE', 20)",
    ]
    assert leave_the_same(idle, watch("; ".join(statements)))


def test_the_same_thing_left_earlier_is_another_leftover(watch):
    in_a_test = watch("state.RATE = 20")
    at_import = watch("pass\nstate.RATE = 20")
    assert not leave_the_same(in_a_test, at_import)
