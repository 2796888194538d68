"""A pytest plugin that writes which tests passed and which failed. It runs in the measured project's own Python."""

import json
import os

passed = set()
failed = set()


def pytest_collectreport(report):
    if report.failed:
        failed.add(report.nodeid)


def pytest_runtest_logreport(report):
    if report.failed:
        failed.add(report.nodeid)
    elif report.passed and report.when == "call" and not hasattr(report, "wasxfail"):
        passed.add(report.nodeid)


def pytest_sessionfinish():
    with open(os.environ["OUTCOMES_FILE"], "w", encoding="utf-8") as file:
        json.dump({"passed": sorted(passed - failed), "failed": sorted(failed)}, file)
