import os
import shutil

import pytest

from sol_kernel.checks import shared_files
from sol_kernel.checks.dependencies import Dependencies
from sol_kernel.ledger.log import Log
from sol_kernel.sandbox.leases import redeem
from sol_kernel.sandbox.process import Sandbox

EVERYTHING = 1 << 40


class Cache:
    def __init__(self, root):
        self.root = root
        self.source = root / "checkout/node_modules"
        self.log = Log(root / "ledger.sqlite")
        self.dependencies = self.another_kernel()

    def another_kernel(self):
        return Dependencies(self.root / "cache", self.log)

    def take(self, **files):
        (self.source / "pkg").mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (self.source / "pkg" / name).write_text(text)
        return self.dependencies.snapshot(self.source, self.source.parent, {})

    def folder(self, digest):
        lease = self.dependencies.lease(digest, "test")
        path = redeem(lease, "test").path
        lease.release()
        return path / "pkg"


@pytest.fixture
def cache(tmp_path):
    cache = Cache(tmp_path)
    yield cache
    cache.log.close()


def overwrite_quietly(path):
    before = path.stat()
    path.write_bytes(b"!" * before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the clock has not ticked yet
        path.chmod(before.st_mode)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_an_unchanged_file_is_shared_and_not_read_again(cache, monkeypatch):
    monkeypatch.setattr(shared_files, "_TICK_NS", -(10**9))
    first = cache.take(old="old")
    read = []
    sha256_of = shared_files._sha256_of
    monkeypatch.setattr(shared_files, "_sha256_of", lambda path: read.append(path) or sha256_of(path))
    second = cache.take(new="new")
    assert (cache.folder(first) / "old").samefile(cache.folder(second) / "old")
    assert (cache.source / "pkg/old").stat().st_nlink == 1
    cache.dependencies.evict(EVERYTHING, {second})
    assert not cache.dependencies.is_intact(first)
    assert cache.another_kernel().is_intact(second)
    assert [os.path.basename(path) for path in read] == ["new"]


def test_a_file_that_the_user_changed_quietly_is_not_shared(cache):
    first = cache.take(old="old")
    overwrite_quietly(cache.source / "pkg/old")
    assert contents(cache.folder(cache.take(new="new"))) == {"old": "!!!", "new": "new"}
    assert contents(cache.folder(first)) == {"old": "old"}


def test_damage_is_noticed_by_each_copy_that_has_the_file(cache):
    without = cache.take(a="a")
    digests = [cache.take(b="b"), cache.take(c="c"), cache.take(d="d")]
    overwrite_quietly(cache.folder(digests[0]) / "b")
    cache.dependencies.evict(EVERYTHING, {without, *digests[1:]})  # removing a link must not excuse the damage
    assert not any(map(cache.dependencies.is_intact, digests))
    assert not any(map(cache.another_kernel().is_intact, digests))
    assert cache.dependencies.is_intact(without)
    assert cache.take() == digests[-1]
    assert contents(cache.folder(digests[-1]))["b"] == "b"


def test_a_crash_while_linking_loses_no_earlier_copy(cache, monkeypatch):
    first = cache.take(a="a")
    with monkeypatch.context() as patch:
        patch.setattr(shared_files, "_save", lambda *_: 1 / 0)
        patch.setattr(shared_files.Families, "remove", lambda *_: 0)
        with pytest.raises(ZeroDivisionError):
            cache.take(b="b")
    assert contents(cache.folder(cache.take())) == {"a": "a", "b": "b"}
    assert cache.another_kernel().is_intact(first)


def test_files_are_copied_where_links_cannot_be_made(cache, monkeypatch):
    def refuse(*_):
        raise PermissionError

    cache.take(a="a")
    monkeypatch.setattr(os, "link", refuse)
    assert contents(cache.folder(cache.take(b="b"))) == {"a": "a", "b": "b"}


def test_superseded_copies_go_without_any_excess(cache):
    digests = [cache.take(a="a" * size) for size in range(1, 7)]
    cache.dependencies.evict(0, {digests[0]})
    kept = list(filter(cache.dependencies.is_intact, digests))
    assert len(kept) == 4
    assert {digests[0], digests[-1]} < set(kept)


def test_a_copy_that_passes_has_its_files_whatever_happened(cache, rng):
    expected = {}
    for step in range(60):
        digest = cache.take(**{f"f{rng.randrange(6)}": "x" * (step + 1)})
        expected[digest] = contents(cache.source / "pkg")
        assert contents(cache.folder(digest)) == expected[digest]
        intact = list(filter(cache.dependencies.is_intact, expected))
        victim = cache.folder(rng.choice(intact))
        match rng.randrange(6):
            case 0:
                overwrite_quietly(rng.choice(sorted(victim.iterdir())))
            case 1:
                shutil.rmtree(victim.parent.parent)
            case 2:
                shutil.rmtree(cache.root / "cache/families", ignore_errors=True)
                cache.dependencies.evict(EVERYTHING, ())
            case _:
                needed = rng.sample(intact, k=min(3, len(intact)))
                cache.dependencies.evict(EVERYTHING, needed)
                assert all(map(cache.another_kernel().is_intact, needed))
        for other in filter(cache.dependencies.is_intact, expected):
            assert contents(cache.folder(other)) == expected[other]


@pytest.mark.parametrize("is_mended", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_a_check_that_read_a_damaged_copy_counts_for_nothing(quick, monkeypatch, is_mended):
    quick.write({"node_modules/a/index.js": "sound"})
    quick.check(["sh", "-c", "[ ! -e new ] || grep -q ! node_modules/a/index.js"])
    dependencies = quick.sol.services.workbench.dependencies
    run = Sandbox.run
    damaged = []

    async def run_on_damage(self, spec, argv, **options):
        if damaged or "grep" not in argv[-1] or not (spec.folder / "new").exists():
            return await run(self, spec, argv, **options)
        damaged.append(next(quick.home.rglob("copies/*/node_modules/a/index.js")))
        overwrite_quietly(damaged[0])
        result = await run(self, spec, argv, **options)
        if is_mended:  # as another kernel would
            dependencies.snapshot(quick.root / "node_modules", quick.root, {})
        return result

    monkeypatch.setattr(Sandbox, "run", run_on_damage)
    _, packet = await quick.run("touch new", owns=".")
    assert damaged
    assert packet.blockers == ["check-failed"]
