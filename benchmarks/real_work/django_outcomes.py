"""Settings for Django's own suite, with a runner that writes which tests passed and which failed.

It runs in the measured project's own Python.
"""

import json
import os
import re
import sys
import unittest

from test_sqlite import *  # noqa: F403

TEST_RUNNER = f"{__name__}.Runner"
passed = set()
failed = set()


def id_of(test):
    """As pytest writes it. A failed set-up is named by its class, and a module that did not load by its file."""
    test = getattr(test, "test_case", test)
    if type(test).__module__ == "unittest.loader":
        return f"{test._testMethodName.replace('.', '/')}.py"
    in_brackets = re.search(r"\((.*)\)", test.id())
    parts = (in_brackets[1] if in_brackets else test.id()).split(".")
    length = max((at for at in range(1, len(parts) + 1) if ".".join(parts[:at]) in sys.modules), default=0)
    if not length:
        return test.id()
    return "::".join([os.path.relpath(sys.modules[".".join(parts[:length])].__file__), *parts[length:]])


class Result(unittest.TextTestResult):
    def addSuccess(self, test):
        super().addSuccess(test)
        passed.add(id_of(test))

    def stopTestRun(self):
        failed.update(id_of(test) for test, _ in (*self.failures, *self.errors))
        failed.update(map(id_of, self.unexpectedSuccesses))
        with open(os.environ["OUTCOMES_FILE"], "w", encoding="utf-8") as file:
            json.dump({"passed": sorted(passed - failed), "failed": sorted(failed)}, file)


def __getattr__(name):
    """Django's runner cannot be imported while the settings load, so ours is made when it is asked for."""
    if name != "Runner":
        raise AttributeError(name)
    from django.test.runner import DiscoverRunner

    class Runner(DiscoverRunner):
        def get_resultclass(self):
            return Result

    return Runner
