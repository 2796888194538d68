"""Which paths a pattern covers."""

import pytest
from support.seeded import seeds

from sol_kernel.base import globs


def random_pattern(rng):
    return "/".join(rng.choices(["a", "b", "*", "**", "a*", "**b", "?", "[a]"], k=rng.randint(1, 3)))


@seeds
def test_patterns_that_share_a_path_overlap(rng):
    for _ in range(2000):
        first = random_pattern(rng)
        second = random_pattern(rng)
        path = "/".join(rng.choices(["a", "b", "ab", "[a]"], k=rng.randint(1, 4)))
        if globs.matches(path, first) and globs.matches(path, second):
            assert globs.overlap([first], [second])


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
    for path in matching.split():
        assert globs.matches(path, pattern)
    for path in others.split():
        assert not globs.matches(path, pattern)
