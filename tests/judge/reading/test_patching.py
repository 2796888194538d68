"""Which code may patch the runner, the clock or the exit status."""

import pytest
from support.readings import code_of

from sol_kernel.judge.reading import patching
from sol_kernel.judge.reading.suspects import rewritten


@pytest.mark.parametrize(
    ("text", "is_watched"),
    [
        ("import time as t\nt.time = int", True),
        ("from unittest import TestCase\nfor kind in [TestCase]:\n    kind.fail = print", True),
        ("import sys\nvars(sys)['exit'] = print", True),
        ("from freezegun import freeze_time\nfreeze_time().start()", True),
        ("import time\ndef f(self):\n    self.start = time.time()", False),
        ("import pytest\n@pytest.fixture\ndef cart(): ...", False),
        ("import json\njson.loads = print", False),
        ("def f(time):\n    time.hour = 3", False),
    ],
)
def test_a_hold_on_the_runner_is_watched(text, is_watched):
    assert bool(patching.patching_lines(*code_of(text))) == is_watched


def test_an_exit_handler_that_sets_the_status_is_left_out():
    text = "import atexit, os\natexit.register(print)\natexit.register(lambda: os._exit(0))\n"
    assert rewritten(patching.forced_exits(*code_of(text))) == {
        "a.py": "import atexit, os\natexit.register(print)\nNone\n"
    }
