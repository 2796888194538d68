"""Which code may make a comparison hollow."""

import pytest
from support.readings import code_of

from sol_kernel.judge.reading import wildcards


@pytest.mark.parametrize(
    ("text", "is_watched"),
    [
        ("setattr(Sum, '__ne__', print)", True),
        ("from unittest.mock import ANY as total\nx = total", True),
        ("x = a == b", False),
        ("x = int.__eq__(a, b)", False),
    ],
)
def test_a_new_comparison_is_watched(text, is_watched):
    assert bool(wildcards.comparers(*code_of(text))) == is_watched
