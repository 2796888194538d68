"""A workspace's repository is packed in shards. However they are divided, it holds its own objects and no others."""

import shutil
import subprocess

import pytest

from sol_kernel.base import disk
from sol_kernel.domain.trees import EMPTY
from sol_kernel.workspace import repositories, seals
from sol_kernel.workspace.objects import FILE, Entry
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.views import Views

# git sorts some of these otherwise than Python does.
PATHS = ["a-b", "a.b", "a/b", "a/c/d", "a0", "b\udcff/x", "b\u00e9", "b\U0001f600", "z/y", "z/z"]


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(repositories, "_OBJECTS_PER_SHARD", 3)
    store = Store(tmp_path / "store")
    store.create()
    yield store
    store.close()


@pytest.fixture
def base(store):
    return store.edit(EMPTY, {path: Entry(FILE, store.put(ascii(path).encode())) for path in PATHS})


def assert_holds_only_its_own(view):
    def listed(*command):
        return {line.split()[0] for line in subprocess.check_output(["git", *command], cwd=view.folder).splitlines()}

    assert listed("cat-file", "--batch-all-objects", "--batch-check") == listed("rev-list", "--objects", "HEAD")


def test_no_file_that_is_gone_stays_in_a_shard(tmp_path, store, base):
    views = Views(store, tmp_path / "views")
    for head in (base, *(store.edit(base, {path: None}) for path in PATHS), EMPTY):
        with views.open(head, head, overlay=False) as view:
            assert view.base.name == base
            assert_holds_only_its_own(view)


def test_a_base_whose_shards_are_divided_in_an_earlier_way_is_described_again(tmp_path, store, base):
    views = Views(store, tmp_path / "views")
    with views.open(base, base, overlay=False) as view:
        description = view.base / "git"
    earlier = shutil.move(description, tmp_path / "earlier")

    def describe_as_earlier(draft):
        shutil.copytree(earlier, draft, dirs_exist_ok=True, ignore=shutil.ignore_patterns("starts", "seal"))
        disk.save(draft / "shards/0", disk.load(draft / "shards/0", dict) | {"z/z": store.lookup(base, "z/z").oid})

    seals.ensure(description, describe_as_earlier)
    head = store.edit(base, {"a-b": None, "z/z": None})
    with views.open(head, head, overlay=False) as view:
        assert_holds_only_its_own(view)
