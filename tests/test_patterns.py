import re
from pathlib import Path

import sol_kernel


def test_no_pattern_repeats_a_group_possessively():
    """Python before 3.11.5, such as Debian 12's, gets those wrong. An atomic group does the same."""
    possessive = re.compile(r"\)(?:[+*?]|\{[0-9,]+\})\+")
    sources = Path(sol_kernel.__file__).parent.rglob("*.py")
    assert [source.name for source in sources if possessive.search(source.read_text())] == []
