"""Gathered code, added to a file."""

import pytest

from sol_kernel.base.refusal import Refusal
from sol_kernel.live.gather.handover import Handover
from sol_kernel.live.gather.moving import moved

F = "# New.\ndef f():\n    return math.pi * K\n"
SOURCE = f"import math\n\nK = 2\n\n\n{F}"
MAIN = 'if __name__ == "__main__":\n    f()\n'


def move(existing, source=SOURCE, **variables):
    handover = Handover(source=source, name="f", variables=variables, modules={}, private_files={}, origin=None, size=0)
    return moved(handover, existing, module_name="shop.features")


@pytest.mark.parametrize(
    ("existing", "expected"),
    [
        (None, SOURCE),
        (SOURCE, SOURCE),
        ('"""Doc."""', f'"""Doc."""\n\n{SOURCE}'),
        ("# Licence\n", f"# Licence\n\n{SOURCE}"),
        ("import os\n\nimport yaml\n", f"import math\nimport os\n\nimport yaml\n\n\nK = 2\n\n\n{F}"),
        ("import yaml\nK = 2  # same\n", f"import math\n\nimport yaml\nK = 2  # same\n\n\n{F}"),
        ("import math\nK = 2\n\n\n@a\ndef f(): pass\n\n\nX = f()\n", f"import math\nK = 2\n\n\n{F}\n\nX = f()\n"),
        (f"import math\n\n\n{MAIN}", f"import math\n\n\nK = 2\n\n\n{F}\n\n{MAIN}"),
        ("\ufeffimport ast\r\n", "\ufeff" + f"import ast\nimport math\n\n\nK = 2\n\n\n{F}".replace("\n", "\r\n")),
    ],
)
def test_where_the_code_goes(existing, expected):
    assert move(existing) == expected


def test_the_file_does_not_import_itself():
    imports = "import shop.features as ft\nfrom shop.features import a as b\nfrom shop.tax import tax\n"
    existing = "from .tax import tax\n\na = 1\n"
    text = move(existing, f"{imports}\n\ndef f():\n    return tax(ft.a.real + b)\n")
    assert text == f"{existing}\n\ndef f():\n    return tax(a.real + a)\n"


@pytest.mark.parametrize(
    ("existing", "words"),
    [
        ("K = 3\n", "'K'"),
        ("f = 1; g = 2\n", "'f'"),
        ("import cmath as math\n", "'math'"),
        ("from old import f\n", "'f'"),
        ("def (", "not parse"),
    ],
)
def test_a_file_that_cannot_take_it(existing, words):
    with pytest.raises(Refusal, match=words):
        move(existing)


def test_data_cannot_move():
    with pytest.raises(Refusal, match=r"'df'.*argument"):
        move("", df=[1])
