"""Reading a change: the parser, the views, and what a card leads with."""

import json
import re
from html.parser import HTMLParser
from types import SimpleNamespace

import nbformat
import pytest
from support.seeded import PIECES, seeds
from support.shop import PRICE, refused

from sol_kernel.base.codes import Blocker
from sol_kernel.display.diff_files import files_of, with_context
from sol_kernel.display.diffs import WHOLE
from sol_kernel.display.highlighting import within_triple_quotes
from sol_kernel.display.reading import PAGE_LINES, Reader
from sol_kernel.domain.findings import LINES_NOT_RUN, Finding, Judgement, Remark, Review, Section
from sol_kernel.domain.steps import Step
from sol_kernel.workspace import store as stores
from sol_kernel.workspace.objects import FILE, Entry

ROOM = 250_000
LOOK_ALIKES = ["", "x", "-- a/x", "++ b/x", "@@ -1 +1 @@", "diff --git a/x b/x", "\\ No newline", "é\f", "rename to y"]
NAMES = ["plain.py", "two words.py", 'a"quote', "tab\there", "new\nline", "back\\slash", "é b/é", "a:1"]


class Page(HTMLParser):
    """The elements of some HTML, each with its attributes and its text."""

    def __init__(self, html):
        super().__init__()
        self.elements = []
        self._open = []
        self.feed(html)
        assert self._open == []

    def handle_starttag(self, tag, pairs):
        self._open.append(SimpleNamespace(tag=tag, attributes=dict(pairs), text=""))
        self.elements.append(self._open[-1])

    def handle_endtag(self, tag):
        assert self._open.pop().tag == tag

    def handle_data(self, data):
        for element in self._open:
            element.text += data

    def of(self, name):
        return [element for element in self.elements if element.attributes.get("class") == name]

    def titles(self, name):
        return [element.attributes["title"] for element in self.of(name)]


@pytest.fixture
def diff(tmp_path):
    """Git's patch between two sets of files."""
    store = stores.Store(tmp_path / "store")
    store.create()

    def tree(files):
        return store.edit(stores.EMPTY, {path: Entry(FILE, store.put(text.encode())) for path, text in files.items()})

    yield lambda old, new: store.patch(tree(old), tree(new)).text.decode()
    store.close()


def reader_of(patch, texts=None, steps=(), **judged):
    record = SimpleNamespace(opened=SimpleNamespace(terms=SimpleNamespace(tests=())))
    sources = SimpleNamespace(new_text=(texts or {}).get, patch_since=lambda _: patch, steps=lambda: steps)
    return Reader(SimpleNamespace(record=record, judgement=Judgement(patch=patch, **judged)), sources)


def numbered(count, word="line"):
    return "".join(f"{word} {number}\n" for number in range(1, count + 1))


@seeds
def test_the_parser_gives_back_both_files(rng, diff):
    def text(lines):
        return "\n".join(lines) + rng.choice(["\nend", "\nend\n"])

    old = {}
    new = {}
    for name in NAMES:
        lines = [rng.choice([*LOOK_ALIKES, f"{number}", f"{number}."]) for number in range(rng.randrange(60))]
        old[name] = text(lines)
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(lines) + 1)
            lines[at : at + rng.randrange(3)] = rng.choices(LOOK_ALIKES, k=rng.randrange(3))
        new[name] = text(lines)

    files = files_of(diff(old, new))
    assert {file.path for file in files} == {name for name in NAMES if old[name] != new[name]}
    for file in files:
        whole = with_context(file, new[file.path], None)
        assert [(line.old, line.text) for line in whole if line.old] == list(enumerate(lines_of(old[file.path]), 1))
        assert [(line.new, line.text) for line in whole if line.new] == list(enumerate(lines_of(new[file.path]), 1))
        assert file.added == sum(1 for line in whole if line.sign == "+")
        assert file.removed == sum(1 for line in whole if line.sign == "-")
        again = with_context(file, new[file.path], 3)
        assert [line for line in again if line.sign != "@"] == [line for line in file.lines if line.sign != "@"]


def lines_of(text):
    return text.removesuffix("\n").split("\n")


@seeds
def test_hostile_text_stays_text_in_every_view(rng):
    def hostile():
        return "".join(rng.choices([*PIECES, '" onload="x', "<img src=x>", "</div>"], k=9)).replace("\n", "")

    name = f"tests/test_{hostile()}.py"
    source = f"m{hostile()}.py"
    patch = (
        f"diff --git a/{name} b/{name}\n{hostile()}\n"
        f"@@ -1 +1 @@ {hostile()}\n-assert {hostile()}\n+assert {hostile()}\n"
        f"diff --git a/x b/x\nrename from {hostile()}.py\nrename to {source}\n@@ -1 +1,50 @@\n-def f({hostile()}):\n"
        + "".join(f"+def f({hostile()}):\n" for _ in range(50))
    )
    remarks = (Remark(severity=hostile(), text=hostile(), file=source, line=2), Remark(severity="", text=hostile()))
    reader = reader_of(
        patch,
        texts={name: f"\n{hostile()}\n"},
        steps=[Step(round=1, kind="call", tool=hostile(), text=f"{hostile()}\n{hostile()}")],
        findings=(Finding(code=Blocker.SWALLOWED_ERROR, subjects=(f"{source}:1: {hostile()}",)),),
        sections=(Section(title=LINES_NOT_RUN, subjects=(f"{source}:3-4",)),),
        review=Review(remarks=remarks),
    )
    views = [reader.change_html(room) for room in (2000, ROOM, WHOLE)] + [reader.since_html(""), reader.steps_html()]
    for title in Page(views[1]).titles("sol-file"):
        views += [reader.file_html(title, split=split, context=None) for split in (False, True)]
    html = "".join(views)
    page = Page(html)
    assert all(map(page.of, ["sol-findings", "sol-assertions", "sol-signatures", "sol-untested"]))
    assert {element.tag for element in page.elements} <= {"details", "summary", "div", "span", "b", "i"}
    assert {key for element in page.elements for key in element.attributes} == {"style", "class", "title", "open"}
    assert not {"\u202e", "\x1b", "\r", "\udcff", "\x00"} & set(html)


@pytest.mark.slow
@seeds
def test_a_damaged_patch_is_still_drawn(rng, diff):
    patch = diff(
        {"a.py": numbered(30), "b.py": numbered(9, "b")}, {"a.py": numbered(20, "x"), "c.py": numbered(9, "b")}
    )
    for _ in range(30):
        start = rng.randrange(12, len(patch))
        reader = reader_of(patch[:start] + rng.choice(PIECES) + patch[start + rng.randrange(99) :], {"a.py": "x\n"})
        assert Page(reader.change_html(ROOM)).of("sol-file")
        for file in reader.files:
            Page(reader.file_html(file.path, split=True, context=1))


def test_rows_have_both_numbers_and_renames_are_renames(diff):
    old = {"a.py": numbered(30), "gone.txt": "bye\n"}
    new = {"b.py": "top\n" + numbered(30).replace("line 20\n", "twenty\n")}
    reader = reader_of(diff(old, new), new)
    assert [(file.old_path, file.path) for file in reader.files] == [("a.py", "b.py"), ("gone.txt", "gone.txt")]
    card = Page(reader.change_html(ROOM))
    assert card.of("sol-listed")[0].text.split() == ["+2", "-1", "a.py", "→", "b.py", "(renamed)"]

    unified = Page(reader.file_html("b.py", context=1))
    assert unified.titles("sol-line") == ["b.py:1", "b.py:2", "b.py:20", "b.py:-20", "b.py:21", "b.py:22"]
    assert unified.of("sol-line")[2].text.split() == ["19", "20", "line", "19"]
    assert Page(reader.file_html("b.py", split=True, context=0)).titles("sol-line") == ["b.py:1", "b.py:-20", "b.py:21"]
    assert len(Page(reader.file_html("b.py", context=None)).of("sol-line")) == 32
    with refused("bad-input", "no such file"):
        reader.file_html("a.py")


@pytest.mark.parametrize("split", [False, True])
def test_pages_hold_each_line_once(diff, split):
    count = PAGE_LINES * 3 // 4
    reader = reader_of(diff({"a.txt": numbered(count)}, {"a.txt": numbered(count, "row")}))
    first = Page(reader.file_html("a.txt", split=split))
    [start] = first.titles("sol-more")
    second = Page(reader.file_html("a.txt", split=split, start=int(start)))
    assert second.of("sol-more") == []
    expected = [f"a.txt:{sign}{number}" for sign in ("", "-") for number in range(1, count + 1)]
    assert sorted(first.titles("sol-line") + second.titles("sol-line")) == sorted(expected)


@pytest.mark.parametrize("files", [1, 100, 2000])
def test_a_card_counts_what_it_leaves_out(files):
    lines = 6000 // files
    body = f"@@ -0,0 +1,{lines} @@\n" + '+say("é")\n' * lines
    patch = "".join(f"diff --git a/f{number}.txt b/f{number}.txt\n{body}" for number in range(files))
    html = reader_of(patch).change_html(ROOM)
    assert len(json.dumps(html)) < ROOM * 1.02
    page = Page(html)
    left_out = 6000 - len(page.of("sol-line"))
    assert f"leaves out {left_out:,} of 6,000 changed lines" in page.of("sol-left-out")[0].text
    counts = [re.search(r"([\d,]+) changed lines? not shown", part.text)[1] for part in page.of("sol-more")]
    counts += [re.search(r"with ([\d,]+)", part.text)[1] for part in page.of("sol-unfolded-files")]
    assert sum(int(count.replace(",", "")) for count in counts) == left_out


def test_a_late_signature_leads_among_many_annotations(diff):
    old = "".join(f"def f{number}(a, b=1):\n    return a + b\n\n\n" for number in range(400))
    new = old.replace("b=1):", "b: int = 1) -> int:").replace("f390(a, b: int = 1", "f390(a, b: int = 2")
    [lead] = Page(reader_of(diff({"m.py": old}, {"m.py": new})).change_html(ROOM)).of("sol-signatures")
    assert re.findall(r"def (\w+)", lead.text)[:2] == ["f390", "f390"]


def test_the_one_signature_that_changed_otherwise_leads(diff):
    old = "".join(f"function f{number}(a) {{\n}}\n" for number in range(400))
    new = old.replace("(a)", "(a: number)").replace("f390(a: number", "f390(a: number, b: number")
    [lead] = Page(reader_of(diff({"m.ts": old}, {"m.ts": new})).change_html(ROOM)).of("sol-signatures")
    assert re.findall(r"function (\w+)", lead.text)[:2] == ["f390", "f390"]


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("m.py", "def f(\n    a,\n    b,\n):\n    pass\n", "def f(\n    a,\n    c,\n):\n    pass\n"),
        ("m.py", "def f(\n" + "    a,\n" * 9 + "    b,\n):\n", "def f(\n" + "    a,\n" * 9 + "    c,\n):\n"),
        ("m.go", "func (s *S) F(a int) error {\n}\n", "func (s *S) F(c int) error {\n}\n"),
        ("m.rs", "pub fn f<T>(a: T) {\n}\n", "pub fn f<T>(c: T) {\n}\n"),
        ("m.ts", "class A {\n  async f(a: T): U {\n  }\n}\n", "class A {\n  async f(c: T): U {\n  }\n}\n"),
    ],
)
def test_signatures_of_each_shape(diff, path, old, new):
    reader = reader_of(diff({path: old}, {path: new, "notes.txt": numbered(50)}))
    [lead] = Page(reader.change_html(ROOM)).of("sol-signatures")
    assert re.search(r"\+.*\bc\b", lead.text)


@pytest.mark.parametrize(
    ("new", "is_changed"),
    [
        ("assert f(1) == 3\nassert g() == [\n    1,\n    2,\n]\n", True),
        ("assert f(1) == 2\nassert g() == [\n    1,\n    2,\n    3,\n]\n", True),
        ("assert f(1) == 2\n", True),
        ("assert g() == [1, 2]\nassert f(1) == 2\nassert h()\n", False),
    ],
)
def test_changed_assertions(diff, new, is_changed):
    old = "assert f(1) == 2\nassert g() == [\n    1,\n    2,\n]\n"
    reader = reader_of(diff({"test_a.py": old, "a.py": old}, {"test_a.py": new, "a.py": new}))
    assert reader.changed_assertions == (["test_a.py"] if is_changed else [])
    assert bool(Page(reader.change_html(ROOM)).of("sol-assertions")) == is_changed


def test_a_changed_table_of_cases_counts_once_the_old_tests_fail(diff):
    patch = diff({"test_a.py": "CASES = [(1, 2)]\n"}, {"test_a.py": "CASES = [(1, 3)]\n"})
    failing = Finding(code=Blocker.ORIGINALS_FAIL, subjects=("test_a.py::test_cases",))
    assert reader_of(patch).changed_assertions == []
    assert reader_of(patch, findings=(failing,)).changed_assertions == ["test_a.py"]


def test_marks_stand_on_their_lines(diff):
    reader = reader_of(
        diff({}, {"a.py": numbered(4)}),
        findings=(Finding(code=Blocker.SWALLOWED_ERROR, subjects=("a.py:1: line 1",)),),
        sections=(Section(title=LINES_NOT_RUN, subjects=("a.py:2-3",)),),
        review=Review(remarks=(Remark(severity="low", text="Why?", file="a.py", line=4),)),
    )
    html = reader.change_html(ROOM)
    labels = [row.text.partition("line ")[2] for row in Page(html).of("sol-line")]
    assert labels == ["1 swallowed-error", "2 not run", "3 not run", "4"]
    assert html.count("Why?") == 1


def test_the_words_of_a_docstring_are_not_code():
    assert list(within_triple_quotes(["def f():", '"""', "if so", '"""', "pass"])) == [2, 3]
    assert list(within_triple_quotes(["if so", '"""', "pass"])) == [0, 1]
    assert list(within_triple_quotes(['"""', "pass"])) == []


@pytest.mark.slow
async def test_reading_an_episode_across_its_successor(quick):
    key = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
    quick.write({"notes.txt": f"token = {key}\n{numbered(20)}"})
    quick.sh("git add notes.txt")
    first, packet = await quick.run("echo first >> notes.txt", owns=["notes.txt", PRICE])
    whole_file = packet.reader.file_html("notes.txt", context=None)
    assert "token = " in whole_file
    assert key not in whole_file
    assert f"notes.txt, {PRICE}" in packet.card()

    quick.write({"mine.txt": "mine\n"})
    quick.worker("echo second >> notes.txt")
    second = await first.correct("More.")
    later = await second.wait()
    assert Page(later.reader.since_html(packet.record.version)).of("sol-body")[0].text.count(" + ") == 1
    assert "mine" not in later.reader.since_html(packet.record.version)
    with refused("bad-input", "no version of this task"):
        later.reader.since_html(f"ep-00000000-1-{packet.record.tree}")


@pytest.mark.slow
async def test_a_review_is_whole_even_where_the_stored_patch_is_cut(quick, monkeypatch):
    monkeypatch.setattr(stores, "MAX_PATCH", 1_200_000)
    wide = "x" * 999
    script = f"for n in a b c; do seq 700 | sed s/$/{wide}$n/ > $n.txt; done; echo last > d.txt"
    episode, packet = await quick.run(script, owns=".")
    assert "+last" not in packet.diff
    assert [file.added for file in packet.reader.files] == [700, 700, 700, 1]
    assert "of 2,101 changed lines" in packet.card()
    assert Page(packet.reader.file_html("d.txt")).titles("sol-line") == ["d.txt:1"]

    page = quick.sol.review(out=quick.outside / "review.html").read_text()
    notebook = nbformat.read(quick.sol.review(out=quick.outside / "review.ipynb"), 4)
    outputs = "".join(output.data["text/html"] for cell in notebook.cells for output in cell.get("outputs", ()))
    for html in (page, outputs):
        assert html.count('class="sol-line"') == 2101
        assert "not shown" not in html
        assert f'href="#{episode.id}"' in html
    assert f"<title>Review of 1 episode in {quick.root.name}</title>" in page
    assert notebook.cells[0].source.startswith(f"# Review of 1 episode in {quick.root.name}")
