import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

from sol_kernel.base import python_syntax


class Litter:
    """Its finaliser runs when the parser's allocations start a collection, and lets another thread in."""

    def __init__(self):
        self.cycle = self

    def __del__(self):
        sum(range(2000))


def parse_at_depth(depth):
    if depth:
        return parse_at_depth(depth - 1)
    Litter()
    return len(python_syntax.parse("x = [(1, 2)]\n" * 100).body)


def test_many_threads_can_parse_at_once():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(parse_at_depth, range(60))) == [100] * 60
    finally:
        sys.setswitchinterval(interval)


def test_doubtful_code_neither_warns_nor_fails_where_warnings_are_errors():
    with warnings.catch_warnings(action="error"):
        python_syntax.require_it_compiles("x = '\\d' is 1")
        assert python_syntax.parse("x = '\\d'").body
