"""What is stopped without running it."""

import pytest

from sol_kernel.judge.gates import escapes


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (b"../file", False),
        (b"..", False),
        (b"../..", True),
        (b"/file", True),
        (b"../data/x", True),
        (b"link", True),
        (b"../up/..", True),
    ],
)
def test_links(target, expected):
    links = {"src/link": target, "data": b"/mnt", "up": b"."}
    assert escapes("src/link", links.get, {"src", "file", *links}.__contains__) == expected
