"""Reading JUnit XML."""

import pytest

from sol_kernel.checks.reports import BadReport, read_report
from sol_kernel.domain.jobs import Status


def test_a_later_report_cannot_improve_on_an_earlier_one():
    def document(body):
        case = f'<testcase classname="t.test_a.TestB" name="test_c[x.y]" file="t/base.py">{body}</testcase>'
        return f'<?xml version="1.0"?><testsuites><testsuite name="pytest">{case}</testsuite></testsuites>'.encode()

    tests = read_report(document("<failure/>") + document(""), "/root", ["t/test_a.py"])
    assert tests == {
        "t/test_a.py::TestB::test_c[x.y]": Status.FAILED,
        "t/test_a.py::TestB::test_c[x.y] #2": Status.PASSED,
    }


@pytest.mark.parametrize(
    "data", [b"<testsuite>", b'<!DOCTYPE a [<!ENTITY b "c">]><testsuite/>', b"<testsuite><testcase/></testsuite>"]
)
def test_unsound_reports(data):
    with pytest.raises(BadReport):
        read_report(data, "/root", ())
