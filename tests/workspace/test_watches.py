"""A watch only saves time: with one, a capture and a reused copy are what a walk would have given."""

import mmap
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from sol_kernel.domain.trees import EMPTY
from sol_kernel.workspace import inotify, manifests, watches
from sol_kernel.workspace.capture import altered, capture
from sol_kernel.workspace.ignores import Ignores
from sol_kernel.workspace.objects import FILE, Entry
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.views import Views

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")

FILES = {f"{folder}{name}": f"{folder}{name}".encode() for folder in ("", "a/", "a/a/", "b/", "b/a/") for name in "xy"}


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    store.create()
    yield store
    store.close()


@pytest.fixture
def views(tmp_path, store, monkeypatch):
    monkeypatch.setattr(watches, "FEWEST_FILES", 0)
    monkeypatch.setattr(manifests, "_MOST_RECENT", 5)
    monkeypatch.setattr(inotify, "limit_for", lambda _: 10_000)
    views = Views(store, tmp_path / "cache")
    yield views
    views.close()


def tree_of(store, files):
    return store.edit(EMPTY, {path: Entry(FILE, store.put(data)) for path, data in files.items()})


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def write_through_mmap(path):
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] ^= 1


def meddle(folder, rng):
    def any_path():
        return folder.joinpath(*rng.choices("abxy", k=rng.randint(1, 3)))

    path = any_path()
    actions = [
        lambda: path.write_bytes(rng.randbytes(3)),
        lambda: path.mkdir(parents=True),
        lambda: path.rename(any_path()),
        lambda: shutil.rmtree(path),
        lambda: write_through_mmap(path),
        lambda: os.truncate(path, 1),
        path.unlink,
    ]
    with suppress(OSError):
        rng.choice(actions)()


def test_random_writes_are_all_captured_and_all_undone(store, views, tmp_path, rng):
    base = tree_of(store, FILES)
    states = [FILES]
    for _ in range(25):
        files = rng.choice(states)
        tree = tree_of(store, files)
        with views.open(tree, base, overlay=False) as view:
            assert files_in(view.folder) == files
            folders = {path for path in view.folder.rglob("*") if path.is_dir() and ".git" not in path.parts}
            assert all(any(folder.iterdir()) for folder in folders)
            for _ in range(rng.randint(0, 40)):
                meddle(view.folder, rng)
            scope, _ = view.survey()
            assert scope is not None
            states.append(files_in(view.folder))
            work = capture(store, view, tree, Ignores(store, tree, tmp_path / "no checkout"), ())
            assert work.tree == tree_of(store, states[-1])
        (pooled,) = (tmp_path / "cache/pool").iterdir()
        meddle(pooled / "files", rng)


def overflow(folder):
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
        os.utime(folder / "xy"[number % 2])  # the same event twice in a row would count once


def replace_with_a_copy(folder):
    folder.parent.rename(folder.parent.with_name("old"))
    shutil.copytree(folder.parent.with_name("old"), folder.parent)


@pytest.mark.parametrize("blind", [overflow, replace_with_a_copy])
def test_a_watch_that_may_have_missed_a_write_gives_way_to_a_walk(store, views, blind):
    tree = tree_of(store, FILES)
    with views.open(tree, tree, overlay=False) as view:
        blind(view.folder)
        (view.folder / "b/a/x").write_text("changed")
        assert "b/a/x" in altered(store, view)
    with views.open(tree, tree, overlay=False) as view:
        assert files_in(view.folder) == FILES


def test_a_tree_with_too_many_folders_is_walked(store, views, monkeypatch):
    monkeypatch.setattr(inotify, "limit_for", lambda _: 8)
    tree = tree_of(store, FILES)
    with views.open(tree, tree, overlay=False) as view:
        (view.folder / "b/a/x").write_text("changed")
        assert view.survey()[0] is None
        assert altered(store, view) == ["b/a/x"]


@pytest.mark.parametrize("damage", [write_through_mmap, Path.unlink])
def test_damage_to_a_watched_base_is_found(store, views, damage):
    tree = tree_of(store, FILES)
    with views.open(tree, tree, overlay=True) as view:
        assert views.was_sound(view)
        assert views.was_sound(view)
        damage(view.base_files / "b/a/x")
        assert not views.was_sound(view)


async def test_a_write_through_a_hard_link_that_is_gone_again_is_captured(quick, backend, monkeypatch):
    monkeypatch.setattr(watches, "FEWEST_FILES", 0)
    quick.check(["true"])
    script = "mkdir new && ln README.md new/link && echo more >> new/link && rm -r new"
    episode, _ = await quick.run(script, owns="README.md")
    await episode.close("ship")
    assert quick.read("README.md") == "# shop\nmore\n"
