"""The private index only saves time: whatever it holds, a snapshot shows the files as they are."""

import os
import subprocess

import pytest

from sol_kernel.workspace import store as store_module
from sol_kernel.workspace.snapshot import Scanner
from sol_kernel.workspace.store import Store


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    subprocess.run(["git", "init", "-q", folder], check=True)
    return folder


@pytest.fixture
def snapshot(checkout, tmp_path):
    """Give a function that takes a snapshot, and returns the text of each file in it."""
    store = Store(tmp_path / "state/store")
    scanner = Scanner(checkout, store, [])

    def take():
        tree = scanner.snapshot(10).tree
        return {path: store.contents(tree, path).decode() for path in store.paths(tree)}

    yield take
    store.close()


def git(checkout, *args):
    subprocess.run(["git", *args], cwd=checkout, check=True)


@pytest.mark.parametrize("name", ["notes", "docs/notes"])
def test_a_folder_that_took_a_tracked_files_name_stays_in_every_snapshot(checkout, snapshot, name):
    path = checkout / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("a file")
    git(checkout, "add", name)
    path.unlink()
    path.mkdir()
    (path / "first").write_text("in a folder")

    assert snapshot() == {f"{name}/first": "in a folder"}  # writes the private index
    assert snapshot() == {f"{name}/first": "in a folder"}  # reads it
    (path / "second").write_text("new")
    assert snapshot() == {f"{name}/first": "in a folder", f"{name}/second": "new"}


def test_a_file_that_leaves_the_listing_is_read_again_when_it_returns(checkout, snapshot, monkeypatch):
    # git misses a write that keeps a file's size and falls in the second of the last one. This makes it miss any such.
    monkeypatch.setattr(store_module, "_CONFIG", store_module._CONFIG + "trustctime = false\n")
    path = checkout / "value"
    path.write_text("old")
    written = path.stat()
    assert snapshot() == {"value": "old"}

    path.write_text("new")
    os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))
    (checkout / ".gitignore").write_text("value\n")
    assert "value" not in snapshot()

    (checkout / "other").touch()
    assert "value" not in snapshot()

    git(checkout, "add", "--force", "value")
    assert snapshot()["value"] == "new"


def test_an_old_file_that_is_written_while_it_is_indexed_is_read_again(checkout, snapshot, monkeypatch):
    monkeypatch.setattr(store_module, "_CONFIG", store_module._CONFIG + "trustctime = false\n")
    monkeypatch.setattr("sol_kernel.workspace.scan._RECENT_NS", 0)  # so every file counts as old
    path = checkout / "value"
    path.write_text("old")
    written = path.stat()
    real_git = Store.git

    def git_then_write(store, *args, **where):
        output = real_git(store, *args, **where)
        if "write-tree" in args:
            while path.stat().st_ctime_ns == written.st_ctime_ns:  # the clock is coarse
                path.write_text("new")
                os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))
        return output

    monkeypatch.setattr(Store, "git", git_then_write)
    assert snapshot() == {"value": "old"}
    assert snapshot() == {"value": "new"}
