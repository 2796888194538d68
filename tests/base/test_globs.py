"""Which paths a pattern covers."""

import pytest
from support.seeded import seeds

from sol_kernel.base import globs


@seeds
def test_patterns_that_share_a_path_overlap(rng):
    for _ in range(2000):
        first, second = (
            "/".join(rng.choices(["a", "b", "*", "**", "a*", "**b", "?", "[a]"], k=rng.randint(1, 3))) for _ in "12"
        )
        path = "/".join(rng.choices(["a", "b", "ab", "[a]"], k=rng.randint(1, 4)))
        assert not (globs.matches(path, first) and globs.matches(path, second)) or globs.overlap([first], [second])


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("src", "src src/a/b.py", "src2/a lib/src"),
        ("*.py", "a.py .a.py", "src/a.py a.py/b"),
        ("src/**/*.py", "src/a.py src/b/c/a.py", "a.py src/a.js"),
        ("app/[id]/*.ts", "app/[id]/page.ts", "app/i/page.ts"),
        ("src/*", "src/a.py", "src/a/b.py"),
        ("src/**.py", "src/a.py src/a/b.py", "a.py src/a.js"),
        ("src/*/**/*", "src/a/b src/a/b/c", "src/a"),
        ("*/tests", "a/tests/x", "tests/x"),
    ],
)
def test_globs(pattern, matching, others):
    assert [path for path in f"{matching} {others}".split() if globs.matches(path, pattern)] == matching.split()
