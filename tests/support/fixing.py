"""Workers that edit a failed cell, and the notebook that it failed in."""

import re
import shlex

PRIVATE = "Zorvath"
SET_UP = f"""\
%load_ext sol_kernel
import pandas as pd
df = pd.DataFrame({{"customer": ["{PRIVATE}", "Quill"], "amount": [5.0, None], "qty": ["1", "{PRIVATE}"]}})
"""
_EDIT = """
import sys
file, *words = sys.argv[1:]
text = open(file).read()
for old, new in zip(words[::2], words[1::2]):
    assert old in text, text
    text = text.replace(old, new)
open(file, "w").write(text)
"""


def editing(shop, *pairs, file="cell.py"):
    """A worker's script, which replaces each first text by the second."""
    return shlex.join([shop.python, "-c", _EDIT, file, *pairs])


def blockers_in(text):
    return sorted(set(re.findall(r"blocker ([a-z-]+)", text)))
