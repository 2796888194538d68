"""Seeded properties of merging, paths, the fence, masking and the ledger."""

import os
import random
import shutil
import sqlite3
import subprocess
import unicodedata
from html.parser import HTMLParser

import pytest

from sol_kernel import globs
from sol_kernel.display.diffs import diff_html
from sol_kernel.evidence.fence import Fence, clip
from sol_kernel.ledger.events import Stopped
from sol_kernel.ledger.log import Log
from sol_kernel.masking import Masker
from sol_kernel.spec import paths
from sol_kernel.vocabulary import Refusal
from sol_kernel.workspace import Conflict, Ignores, Journal, Scanner, Store, Views, capture, merge
from sol_kernel.workspace.store import EMPTY, FILE, LINK, RUNNABLE, Entry

seeds = pytest.mark.parametrize("rng", [random.Random(n) for n in range(3)], ids=range(3))
NAMES = ["a", "b", "a.b", "a-b", "é", "x y", "n\n", os.fsdecode(b"\xff")]
PIECES = [
    "\x1b[2J",
    "\r",
    "\u202e",
    "\u200b",
    "\u2028",
    "\x00",
    "\x85",
    "\udcff",
    "<script>",
    "&",
    '"',
    "$x$",
    "é",
    "\n",
    "a",
    "\ufe01",
]


@pytest.fixture
def store(tmp_path):
    (made := Store(tmp_path / "state/store")).create()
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


@seeds
def test_a_merge_keeps_both_sides_or_conflicts(rng, store):
    outcomes = set()
    for _ in range(15):
        base = mutate(rng, store, EMPTY, 8)
        ours, theirs = mutate(rng, store, base, 2), mutate(rng, store, base, 2)
        assert (merge(store, base, ours, base), merge(store, base, base, ours), merge(store, base, ours, ours)) == (
            ours,
        ) * 3
        try:
            merged = merge(store, base, ours, theirs)
        except Conflict:
            outcomes.add("conflict")
            with pytest.raises(Conflict):
                merge(store, base, theirs, ours)
            continue
        outcomes.add("merged")
        assert merged == merge(store, base, theirs, ours)
        original, result = files_of(store, base), files_of(store, merged)
        for side in (ours, theirs):
            for path, _, new in store.changes(base, side):
                assert (path in result) == bool(new)
                if new:
                    old_lines = set(store.read(original[path].oid).split()) if path in original else set()
                    assert set(store.read(new.oid).split()) - old_lines <= set(store.read(result[path].oid).split())
    assert outcomes == {"merged", "conflict"}
    store.git("fsck", "--strict", "--no-dangling")


@seeds
def test_what_is_written_is_what_a_snapshot_reads(rng, store, tmp_path):
    (checkout := tmp_path / "checkout").mkdir()
    subprocess.run(["git", "init", "-q", checkout], check=True)
    scanner, journal, tree = Scanner(checkout, store, []), Journal(checkout, store), EMPTY
    for _ in range(12):
        after = mutate(rng, store, tree, rng.choice([1, 4, 4]))
        if rng.random() < 0.3:  # enough to rewrite the private index
            after = store.edit(after, {f"bulk/{n}": Entry(FILE, store.put(rng.randbytes(4))) for n in range(70)})
        journal.apply(tree, after, lambda *_: None, {})
        if rng.random() < 0.5:
            subprocess.run(["git", "add", "-A"], cwd=checkout, check=True)
        assert scanner.snapshot(10).tree == after
        tree = after


@seeds
def test_a_pooled_view_shows_its_tree_and_captures_any_other(rng, store, tmp_path):
    views, tree = Views(store, tmp_path / "views"), EMPTY
    for _ in range(8):
        start = mutate(rng, store, tree)
        wanted = mutate(rng, store, start)
        with views.open(start, tree, overlay=False) as view:
            Journal(view.folder, store).apply(start, wanted, lambda *_: None, {})
            assert capture(store, view, start, Ignores(store, tree, tmp_path / "none"), ()).tree == wanted
        tree = start


@seeds
def test_an_accepted_path_stays_inside(rng, tmp_path):
    for _ in range(300):
        typed = "/".join(rng.choices(["..", ".", "", "a", ".git", "*", tmp_path.name, " "], k=rng.randint(1, 5)))
        try:
            (path,) = paths(tmp_path, "owns", typed)
        except Refusal:
            continue
        assert not path.startswith("/") and not {"..", ".git"} & set(path.split("/"))


@seeds
def test_patterns_that_share_a_path_overlap(rng):
    for _ in range(2000):
        first, second = (
            "/".join(rng.choices(["a", "b", "*", "**", "a*", "**b", "?", "[a]"], k=rng.randint(1, 3))) for _ in "12"
        )
        path = "/".join(rng.choices(["a", "b", "ab", "[a]"], k=rng.randint(1, 4)))
        assert not (globs.matches(path, first) and globs.matches(path, second)) or globs.overlap([first], [second])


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
    assert [path for path in f"{matching} {others}".split() if globs.matches(path, pattern)] == matching.split()


@seeds
def test_nothing_leaves_the_fence(rng):
    for _ in range(200):
        fence = Fence()
        text = "".join(rng.choices([*PIECES, fence.closing, fence.opening, fence.token], k=30))
        first, *inner, last = fence.around(clip(text, rng.randint(40, 600), tail=rng.random())).splitlines()
        assert (first, last) == (fence.opening, fence.closing)
        assert fence.token not in "".join(inner)
        assert not [char for char in "".join(inner) if unicodedata.category(char)[0] == "C" or char == "\ufe01"]


@seeds
def test_a_diff_stays_text_in_html(rng):
    tags, attributes = set(), set()

    class Collector(HTMLParser):
        def handle_starttag(self, tag, pairs):
            tags.add(tag)
            attributes.update(name for name, _ in pairs)

    for _ in range(20):
        name, old, new = (
            "".join(rng.choices([*PIECES, '" onload="x', "<img src=x>"], k=9)).replace("\n", "") for _ in "123"
        )
        html = diff_html(f"diff --git a/{name}.py b/{name}.py\n@@ -1 +1 @@\n-{old}\n+{old}{new}\n")
        Collector().feed(html)
        assert not {"\u202e", "\x1b", "\r", "\udcff"} & set(html)
    assert (tags, attributes) == ({"details", "summary", "div", "span"}, {"style", "class", "title", "open"})


@seeds
def test_no_part_of_a_secret_survives_a_cut(rng):
    secret = "Zq7-" + "".join(rng.choices("ABCDEFGHJK", k=30))
    masker, stream = (
        Masker(environ={"SOME_TOKEN": secret, "KEY_DIR": "/usr/share"}),
        f"/usr/share/x {secret} ".encode() * 900,
    )
    for _ in range(50):
        head, tail = rng.randint(5000, 9000), rng.randint(5000, 9000)
        text = masker.mask_ends(stream[:head], 1, stream[-tail:]) + masker.mask_ends(stream[:head], 0, stream[head:])
        assert not any(secret[at : at + 4] in text for at in range(len(secret) - 3))
        assert "/usr/share/x [masked]" in text


@seeds
def test_any_edit_or_loss_in_the_ledger_is_reported(rng, tmp_path):
    log = Log(tmp_path / "ledger.sqlite")
    for n in range(20):
        log.write("e", event := Stopped("".join(rng.choices(PIECES, k=5))), key=str(n))
        assert log.latest(Stopped, str(n)) == event
    assert log.verify() == []
    log.close()
    for seq in (1, 20, *rng.sample(range(2, 20), 5)):
        column = rng.choice(["episode", "kind", "at", "data", "key"])
        for statement, word in (
            (f"UPDATE events SET {column} = 'x'", "was edited"),
            ("DELETE FROM events", "is missing"),
        ):
            copy = Log(shutil.copy(log.path, tmp_path / f"{seq}{word}"))
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                copy.query(f"{statement} WHERE seq = {seq}")
            for sql in ("DROP TRIGGER events_stay", "DROP TRIGGER events_remain", f"{statement} WHERE seq = {seq}"):
                copy.query(sql)
            assert copy.verify() == [f"event {seq} {word}"]
            copy.close()
