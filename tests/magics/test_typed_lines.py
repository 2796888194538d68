"""What follows `%correct` and `%verdict`, as people type it."""

import pytest
from IPython.core.error import UsageError
from sol_kernel_magics.flags import read_verdict, split_correction

from sol_kernel.base import ids

EPISODES = ("ep-c1533d88", "ep-fade0123", "ep-add45678", "ep-dcab9999", "ep-40412345")


def meant_by(word):
    return [episode for episode in EPISODES if episode.startswith(tuple(ids.starts_meant_by(word)))]


@pytest.mark.parametrize(
    ("line", "text", "flags"),
    [
        ("c1533d88 round it", "round it", "c1533d88"),
        ("C153: round it --bg", "round it", "C153 --bg"),
        ("ep-fade the colours", "the colours", "ep-fade"),
        ("dcab round it", "round it", "dcab"),
        ("c1544d88 is mistyped", "is mistyped", "c1544d88"),
        ("fade the colours", "fade the colours", ""),
        ("add a test", "add a test", ""),
        ("404 is the status", "404 is the status", ""),
        ("E501 again", "E501 again", ""),
        ("batch-size is wrong", "batch-size is wrong", ""),
        ("use the --strict flag", "use the --strict flag", ""),
        ("--strict isn't set --again --out ep", "--strict isn't set", "--again --out ep"),
        ("pass --bg to it", "pass --bg to it", ""),
        ('c153 "drop --again" --bg', "drop --again", "c153 --bg"),
        ("", "", ""),
    ],
)
def test_a_correction_keeps_its_words(line, text, flags):
    typed = split_correction(line, None, meant_by)
    assert typed.text == text
    assert typed.flags.split() == flags.split()


@pytest.mark.parametrize("line", ["ship c153", "c153 ship", "c153 ship --save-accept test_it.py"])
def test_a_verdict_takes_either_order(line):
    args = read_verdict(line)
    assert args.outcome == "ship"
    assert args.id == "c153"


def test_an_id_alone_is_no_verdict():
    with pytest.raises(UsageError, match="needs an outcome"):
        read_verdict("ep-c1533d88")
