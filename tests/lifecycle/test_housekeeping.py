import shutil

import pytest
from support.shop import until

from sol_kernel.base import disk
from sol_kernel.lifecycle import housekeeping


@pytest.mark.parametrize("cause", ["bound", pytest.param("room", marks=pytest.mark.slow)])
async def test_the_cache_shrinks_by_itself_and_spares_what_is_needed(quick, monkeypatch, cause):
    dependencies = quick.sol.services.workbench.dependencies
    quick.write({"node_modules/a/index.js": "first"})
    undecided, _ = await quick.run()
    (needed,) = undecided.record.environment.copies

    quick.write({"node_modules/a/index.js": "the second"})
    leased = dependencies.snapshot(quick.root / "node_modules", quick.root, {})
    lease = dependencies.lease(leased, "me")
    quick.write({"node_modules/a/index.js": "and a third"})
    unused = dependencies.snapshot(quick.root / "node_modules", quick.root, {})
    leftover = quick.home / "cache/checkouts/another/pool/slot"
    leftover.mkdir(parents=True)

    if cause == "bound":
        monkeypatch.setattr(housekeeping, "CACHE_BOUND_BYTES", 0)
    else:
        full = shutil.disk_usage(quick.home)._replace(free=0)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    quick.write({"node_modules/a/index.js": "at last, the fourth"})
    latest, _ = await quick.run()
    until(lambda: not (quick.home / "cache/dependencies/copies" / unused).exists())
    with disk.Lock(quick.home / "cache/upkeep.lock"):
        assert not leftover.exists()
        assert all(map(dependencies.is_intact, [needed, leased, *latest.record.environment.copies]))
    lease.release()
