"""Paths as callers type them."""

from support.seeded import seeds

from sol_kernel.api.arguments import paths
from sol_kernel.base.refusal import Refusal


@seeds
def test_an_accepted_path_stays_inside(rng, tmp_path):
    for _ in range(300):
        typed = "/".join(rng.choices(["..", ".", "", "a", ".git", "*", tmp_path.name, " "], k=rng.randint(1, 5)))
        try:
            (path,) = paths(tmp_path, "owns", typed)
        except Refusal:
            continue
        assert not path.startswith("/")
        assert not {"..", ".git"} & set(path.split("/"))
