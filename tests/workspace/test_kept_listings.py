"""Kept listings only save time: after any change, a snapshot is that of a scanner which has kept nothing."""

import subprocess

import pytest

from sol_kernel.workspace import kept_listings, usergit
from sol_kernel.workspace.snapshot import Scanner
from sol_kernel.workspace.store import Store

SET_UP = """
git init -q; mkdir -p src/deep empty/inner build objects/below lib/__pycache__ ':(odd)'
printf 'build/\n*.o\n*_pb2.py\n' > .gitignore
touch src/a.py src/deep/b.py notes other build/c objects/below/d.o e.o lib/__pycache__/f.pyc
git add src
"""
CHANGES = [
    "touch src/deep/new.py",
    "touch empty/inner/new",
    "touch objects/below/new",
    "touch lib/new",
    "touch ':(odd)/new'",
    "touch src/api_pb2.py",
    "echo notes >> .gitignore",
    "echo b.py > src/deep/.gitignore; git rm -q --cached src/deep/b.py",
    "echo other >> .git/info/exclude",
    "echo new > ../rules; git config core.excludesFile $PWD/../rules",
    ": > ../rules",
    "git add -f e.o",
    "git add -f build/c",
    "rm src/a.py; mkdir src/a.py; touch src/a.py/inner",
    "mv src/deep src/moved",
    "git init -q empty; echo new > empty/.git/info/exclude",
    "rm -rf .git",
]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.setattr(kept_listings, "FEWEST_FILES", 0)
    monkeypatch.setattr(kept_listings, "_MOST_NAMES_PER_FILE", 100)
    monkeypatch.setattr(kept_listings, "_TICK_NS", 0)
    monkeypatch.setattr(kept_listings, "is_local", lambda _: True)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    folder = tmp_path / "checkout"
    folder.mkdir()
    sh(SET_UP, folder)
    return folder


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "state/store")
    yield store
    store.close()


@pytest.fixture
def scanner(checkout, store):
    """It has scanned once, so its next listings are kept."""
    scanner = Scanner(checkout, store, [])
    scanner.snapshot(10)
    return scanner


def sh(script, folder):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def test_every_change_to_a_listing_is_seen(checkout, store, scanner):
    before = scanner.snapshot(10)
    for change in CHANGES:
        assert scanner._listings._sources, change
        sh(change, checkout)
        after = scanner.snapshot(10)
        assert after != before, change
        assert after == Scanner(checkout, store, []).snapshot(10), change
        before = after


def test_a_save_and_a_build_need_no_new_listing(checkout, store, scanner, monkeypatch):
    scanner.snapshot(10)
    monkeypatch.setattr(usergit, "listing", lambda *_, **__: pytest.fail("git was asked"))
    sh("echo saved > src/draft; mv src/draft src/a.py; touch build/more lib/__pycache__/more.pyc", checkout)

    assert store.contents(scanner.snapshot(10).tree, "src/a.py") == b"saved\n"


def test_a_file_that_was_away_while_git_listed_comes_back(checkout, store, scanner, monkeypatch):
    listing = usergit.listing

    def list_during_a_save(*args, **options):
        sh("mv notes ../away", checkout)
        listed = listing(*args, **options)
        sh("sleep 0.02; mv ../away notes", checkout)  # the clock of the file system runs a tick behind
        return listed

    with monkeypatch.context() as patch:
        patch.setattr(usergit, "listing", list_during_a_save)
        assert not store.lookup(scanner.snapshot(10).tree, "notes")
    assert store.lookup(scanner.snapshot(10).tree, "notes")
