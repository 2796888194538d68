"""Only the top-level statements that differ are left, and they still parse."""

import pytest

from sol_kernel.judge.python_files import Version, parsed
from sol_kernel.judge.reading.changed_part import changed_part


@pytest.mark.parametrize(
    "middle", ["b = 1", "@wrap\ndef b():\n    return 1", "z = 0; b = (\n1)", "z = 0; \\\nb = 1", "# b is 1\nb = 0"]
)
def test_statements_are_kept_whole(middle):
    changed = middle.replace("1", "2")
    texts = [f"a = 0\n{text}\nc = 0\n" for text in (middle, changed)]
    versions = [Version(text=text, encoding="utf-8", module=parsed(text)) for text in texts]
    assert changed_part(*versions) == (middle, changed)
