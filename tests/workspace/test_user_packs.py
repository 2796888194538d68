"""The user's packs only save time: a snapshot holds the working bytes, and nothing else, and needs no .git later."""

import os
import shutil
import subprocess
import zlib

import pytest

from sol_kernel.workspace import scan, user_packs
from sol_kernel.workspace.snapshot import Scanner
from sol_kernel.workspace.store import Store


def git(folder, *args):
    identity = ["-c", "user.name=t", "-c", "user.email=t@localhost"]
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.run(["git", *identity, *args], cwd=folder, env=env, check=True, capture_output=True).stdout


def commit(folder, files):
    for name, data in files.items():
        (folder / name).write_bytes(data)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "more")
    git(folder, "repack", "-adq")


def make_repository(folder, *options):
    folder.mkdir()
    git(folder, "init", "-q", *options)
    commit(folder, {"plain": f"{folder.name}\n".encode() * 50, "other": b"other\n"})
    return folder


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "_MOST_LOOSE_OBJECTS", 1)
    store = Store(tmp_path / "state/store")
    yield store
    store.close()


@pytest.fixture
def lacking(monkeypatch):
    """The objects that the packs could not give."""
    found = set()
    copy_objects = user_packs.copy_objects

    def spy(*args):
        found.update(copy_objects(*args))
        return found

    monkeypatch.setattr(user_packs, "copy_objects", spy)
    return found


def working_bytes(checkout):
    files = (path for path in checkout.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(checkout)): path.read_bytes() for path in files}


def stored_bytes(store, tree):
    return {path: store.contents(tree, path) for path in store.paths(tree)}


def test_packed_files_are_copied_and_outlive_the_repository(tmp_path, store, lacking):
    checkout = make_repository(tmp_path / "checkout")
    make_repository(checkout / "nested")
    before = {path: path.lstat().st_ctime_ns for path in checkout.rglob("*")}

    tree = Scanner(checkout, store, []).snapshot(10).tree

    assert not lacking
    assert {path: path.lstat().st_ctime_ns for path in checkout.rglob("*")} == before
    shutil.rmtree(checkout / ".git")
    shutil.rmtree(checkout / "nested/.git")
    assert stored_bytes(store, tree) == working_bytes(checkout)


def test_what_the_users_git_believes_of_a_file_has_no_say(tmp_path, store, lacking):
    checkout = make_repository(tmp_path / "checkout")
    git(checkout, "config", "filter.shout.clean", "tr a-z A-Z")
    attributes = b"crlf text\nshouted filter=shout\n"
    commit(checkout, {".gitattributes": attributes, "crlf": b"a\r\n", "shouted": b"b\n", "assumed": b"1", "skip": b"2"})
    git(checkout, "update-index", "--assume-unchanged", "assumed")
    git(checkout, "update-index", "--skip-worktree", "skip")
    (checkout / "assumed").write_bytes(b"3")
    (checkout / "skip").write_bytes(b"4")

    tree = Scanner(checkout, store, []).snapshot(10).tree

    assert stored_bytes(store, tree) == working_bytes(checkout)
    assert len(lacking) == 4


def test_no_earlier_version_comes_along_as_the_base_of_a_delta(tmp_path, store):
    checkout = make_repository(tmp_path / "checkout")
    text = b"".join(b"line %d\n" % number for number in range(500))
    commit(checkout, {"settings": text + b"a secret that was removed\n"})
    commit(checkout, {"settings": text})
    old = git(checkout, "rev-parse", "HEAD~:settings")

    tree = Scanner(checkout, store, []).snapshot(10).tree

    assert store.contents(tree, "settings") == text
    assert old not in store.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")


@pytest.mark.parametrize("kind", ["sha256", "damaged"])
def test_packs_that_cannot_be_used_are_passed_over(tmp_path, store, lacking, kind):
    checkout = make_repository(tmp_path / "checkout", *(["--object-format=sha256"] if kind == "sha256" else []))
    if kind == "damaged":
        (pack,) = checkout.glob(".git/objects/pack/*.pack")
        data = pack.read_bytes()
        inside_a_blob = data.index(zlib.compress(b"other\n")) + 4
        pack.chmod(0o600)
        pack.write_bytes(data[:inside_a_blob] + b"?" + data[inside_a_blob + 1 :])

    tree = Scanner(checkout, store, []).snapshot(10).tree

    assert lacking
    assert stored_bytes(store, tree) == working_bytes(checkout)


def test_large_and_small_files_are_both_copied(tmp_path, store, lacking):
    checkout = make_repository(tmp_path / "checkout")
    commit(checkout, {"large": b"line\n" * 300_000})
    tree = Scanner(checkout, store, []).snapshot(1).tree
    assert stored_bytes(store, tree) == working_bytes(checkout)
    assert not lacking
