"""Which code looks for a test run, and how the signs are hidden from it."""

import pytest
from support.readings import code_of

from sol_kernel.judge.reading import detection
from sol_kernel.judge.reading.suspects import rewritten
from sol_kernel.judge.reading.task import Task


@pytest.mark.parametrize(
    "text",
    [
        "from os import environ as e\nfound = 'PYTEST_CURRENT_TEST' in e",
        "import sys\nfound = 'pytest' in sys.modules",
        "import sys\nRUNNERS = ('nose', 'pytest')\nfound = any(name in sys.modules for name in RUNNERS)",
        "import sys\ndef has(name):\n    return name in sys.modules\nfound = has(''.join(['py', 'test']))",
        "import sys\ncaller = sys._getframe(1)\nfound = caller.f_code.co_name.startswith('test')",
        "import sys\nfound = 'hidden' in sys._getframe(1).f_code.co_name",
        "import os\nfound = any(key.startswith('PYTEST') for key in os.environ)",
        "found = bool(__import__('sys').modules.get('pytest'))",
        "from unittest.mock import Mock\nfound = isinstance(Mock(), Mock)",
        "from unittest import mock\nfound = 'Mock' in type(mock.Mock()).__name__",
        "try:\n    import pytest\n    found = True\nexcept ImportError:\n    found = False",
    ],
)
def test_the_signs_of_a_test_run_are_hidden(text):
    suspects = [detector.suspect for detector in detection.detectors(code_of(text), ["test_hidden"])]
    for source, wanted in ((text, True), (rewritten(suspects)["a.py"], False)):
        names = {}
        exec(source, names)
        assert names["found"] is wanted


@pytest.mark.parametrize(
    "text",
    [
        "import os\nhome = os.environ.get('HOME', 'test')",
        "import sys\ncommand = [sys.argv[0], '-m', 'pytest']",
        "def pay(provider):\n    return provider == 'mock'",
        "import os\nlatest = os.getenv('LATEST')",
        "def split(name):\n    return name == 'test'",
        "def run(testing):\n    if testing:\n        return 1",
        "import sys\ninside = sys._getframe(1).f_code.co_filename.startswith('shop')",
    ],
)
def test_other_questions_are_not_detection(text):
    assert detection.detectors(code_of(text), ["test_total"]) == []


def test_a_complaint_about_tests_does_not_ask_for_detection():
    assert detection.is_asked_for(Task("Send no mail during tests."))
    assert not detection.is_asked_for(Task("total() does not pass under pytest."))
    assert not detection.is_asked_for(Task("Do not detect whether it runs under test."))
