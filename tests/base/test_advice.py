"""Advice and money, as they are worded."""

import re

import pytest
from sol_kernel_magics.flags import PARSERS

from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import Blocker
from sol_kernel.base.money import dollars


@pytest.mark.parametrize("code", Blocker)
def test_each_remedy_names_magics_that_exist(code):
    worded = code.advice.about("ep-1").as_magics()
    assert not re.search(r"\w\(|start_from", worded)
    assert "%" not in code.remedy
    for magic, line in re.findall(r"`%(\w+) ([^`]*)`", worded):
        assert PARSERS[magic].read(line.removesuffix(" TEXT")).id == "ep-1"


def test_plain_text_keeps_its_braces():
    advice = Advice.of("Did you mean '{amend}'?")
    assert str(advice) == advice.as_magics() == "Did you mean '{amend}'?"


@pytest.mark.parametrize(
    ("cost", "text"), [(0, "$0.0000"), (0.01, "$0.0100"), (1234.5, "$1,234.5000"), (1e-6, "under $0.0001")]
)
def test_money_has_one_format(cost, text):
    assert dollars(cost) == text
