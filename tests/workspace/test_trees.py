"""Seeded properties of trees: merging, writing and capturing them."""

import os
import subprocess

import pytest
from support.seeded import one_seed_unless_slow, seeds

from sol_kernel.domain.trees import EMPTY
from sol_kernel.workspace.capture import capture
from sol_kernel.workspace.ignores import Ignores
from sol_kernel.workspace.journal import Journal
from sol_kernel.workspace.merge import Conflict, merge
from sol_kernel.workspace.objects import FILE, LINK, RUNNABLE, Entry
from sol_kernel.workspace.snapshot import Scanner
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.views import Views

NAMES = ["a", "b", "a.b", "a-b", "é", "x y", "n\n", os.fsdecode(b"\xff")]


@pytest.fixture
def store(tmp_path):
    made = Store(tmp_path / "state/store")
    made.create()
    yield made
    made.close()


def random_path(rng):
    return "/".join(rng.choices(NAMES, k=rng.randint(1, 3)))


def mutate(rng, store, tree, count=4):
    for _ in range(count):
        existing = store.paths(tree)
        path = rng.choice(existing) if existing and rng.random() < 0.6 else random_path(rng)
        lines = [f"{n}\n" for n in range(12)]
        lines[rng.choice([0, 5, 11])] = f"{rng.random()}\n"
        entry = Entry(rng.choice([FILE, FILE, RUNNABLE, LINK]), store.put("".join(lines).encode()))
        tree = store.edit(tree, {path: None if rng.random() < 0.25 else entry})
    return tree


def files_of(store, tree):
    return {change.path: change.new for change in store.changes(EMPTY, tree)}


def lines_of(store, entry):
    return set(store.read(entry.oid).split()) if entry else set()


def assert_holds_change(store, merged, *, base, side):
    result = files_of(store, merged)
    for path, old, new in store.changes(base, side):
        if new:
            added = lines_of(store, new) - lines_of(store, old)
            assert added <= lines_of(store, result[path])
        else:
            assert path not in result


@seeds
def test_a_merge_keeps_both_sides_or_conflicts(rng, store):
    outcomes = set()
    for _ in range(15):
        base = mutate(rng, store, EMPTY, 8)
        ours = mutate(rng, store, base, 2)
        theirs = mutate(rng, store, base, 2)
        assert merge(store, base, ours, base) == ours
        assert merge(store, base, base, ours) == ours
        assert merge(store, base, ours, ours) == ours
        try:
            merged = merge(store, base, ours, theirs)
        except Conflict:
            outcomes.add("conflict")
            with pytest.raises(Conflict):
                merge(store, base, theirs, ours)
            continue
        outcomes.add("merged")
        assert merged == merge(store, base, theirs, ours)
        assert_holds_change(store, merged, base=base, side=ours)
        assert_holds_change(store, merged, base=base, side=theirs)
    assert outcomes == {"merged", "conflict"}
    store.git("fsck", "--strict", "--no-dangling")


@one_seed_unless_slow
def test_what_is_written_is_what_a_snapshot_reads(rng, store, tmp_path):
    checkout = tmp_path / "checkout"
    checkout.mkdir()
    subprocess.run(["git", "init", "-q", checkout], check=True)
    scanner = Scanner(checkout, store, [])
    journal = Journal(checkout, store)
    tree = EMPTY
    for _ in range(12):
        after = mutate(rng, store, tree, rng.choice([1, 4, 4]))
        if rng.random() < 0.3:  # enough to rewrite the private index
            after = store.edit(after, {f"bulk/{n}": Entry(FILE, store.put(rng.randbytes(4))) for n in range(70)})
        journal.apply(tree, after, lambda *_: None, {})
        if rng.random() < 0.5:
            subprocess.run(["git", "add", "-A"], cwd=checkout, check=True)
        assert scanner.snapshot(10).tree == after
        tree = after


@one_seed_unless_slow
def test_a_pooled_view_shows_its_tree_and_captures_any_other(rng, store, tmp_path):
    views = Views(store, tmp_path / "views")
    tree = EMPTY
    for _ in range(8):
        start = mutate(rng, store, tree)
        wanted = mutate(rng, store, start)
        with views.open(start, tree, overlay=False) as view:
            Journal(view.folder, store).apply(start, wanted, lambda *_: None, {})
            ignores = Ignores(store, tree, tmp_path / "none")
            assert capture(store, view, start, ignores, foreign=()).tree == wanted
        tree = start
