"""Notebooks merge by cell."""

import copy
import json

import nbformat
import pytest
from support.seeded import seeds
from support.shop import PRICE, refused

from sol_kernel.workspace.notebook_files import read_notebook, source_of, written_like
from sol_kernel.workspace.notebook_merge import CellsClash, merge_notebooks


def code(source, **more):
    lines = source.splitlines(keepends=True)
    return {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": [], "source": lines, **more}


def run(cell, count):
    """The output names the source that made it."""
    output = {"name": "stdout", "output_type": "stream", "text": [f"{count}: {source_of(cell)}"]}
    return cell | {"execution_count": count, "outputs": [output], "metadata": {"execution": {"at": str(count)}}}


def notebook(cells, minor=4, **metadata):
    return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": minor}


def merged(old, mine, new):
    versions = [notebook([code(source) for source in sources]) for sources in (old, mine, new)]
    result = merge_notebooks(old=versions[0], mine=versions[1], new=versions[2])
    return [source_of(cell) for cell in result["cells"]]


def edited(cell, line, text):
    lines = source_of(cell).split("\n")
    lines[line] = text
    return cell | {"source": "\n".join(lines).splitlines(keepends=True)}


@seeds
@pytest.mark.parametrize("has_ids", [True, False])
def test_edits_that_do_not_meet_are_all_kept(rng, has_ids):
    def cell(name):
        source = "\n".join(f"{name}_{line} = é{name}{line}" for line in range(6))
        return code(source, **({"id": name} if has_ids else {}))

    for _ in range(60):
        base = [run(cell(f"c{number}"), 1) for number in range(6)]
        doomed = rng.sample(range(6), 2)
        wanted = {source_of(each).split("\n")[5]: each for at, each in enumerate(base) if at not in doomed}
        sides = []
        inserted = []
        for side, name in enumerate(["mine", "new"]):
            cells = copy.deepcopy(base)
            for at in set(rng.sample(range(6), 3)) - set(doomed):
                cells[at] = edited(cells[at], side, f"{name} = 1")
                key = source_of(base[at]).split("\n")[5]
                wanted[key] = edited(wanted[key], side, f"{name} = 1")
            del cells[doomed[side]]
            inserted.append(cell(name))
            cells.insert(rng.randrange(len(cells) + 1), inserted[-1])
            sides.append(cells)
        mover = rng.choice(sides)
        mover.insert(rng.randrange(len(mover)), mover.pop(rng.randrange(len(mover))))
        minor = 5 if has_ids else 4
        mine = notebook([run(each, 2) for each in sides[0]], minor, kernel="mine")
        versions = {"old": notebook(base, minor), "mine": mine, "new": notebook(sides[1], minor, note="new")}
        as_given = copy.deepcopy(versions)

        result = merge_notebooks(**versions)
        assert versions == as_given
        assert nbformat.validator.isvalid(nbformat.from_dict(result))
        assert result["metadata"] == {"kernel": "mine", "note": "new"}
        sources = [source_of(each) for each in result["cells"]]
        assert sorted(sources) == sorted(map(source_of, [*wanted.values(), *inserted]))
        last_lines = [source.split("\n")[5] for source in sources]
        moved_lines = [source_of(each).split("\n")[5] for each in mover]
        assert [line for line in last_lines if line in wanted] == [line for line in moved_lines if line in wanted]
        for each in result["cells"]:
            if as_run := [own for own in mine["cells"] if source_of(own) == source_of(each)]:
                assert [each] == as_run
            else:
                assert each["outputs"] == []
                assert each["execution_count"] is None
                assert each["metadata"] == {}


@pytest.mark.parametrize(
    ("old", "mine", "new"),
    [
        (["a = b + 1"], ["a = b + 2"], ["a = b + 3"]),
        (["a = b + 1", "z"], ["z"], ["a = b + 3", "z"]),
        (["a = b + 1", "z"], ["a = b + 3", "z"], ["z"]),
        (["one", "z"], ["two", "z"], ["three", "z"]),
        (["a\nb"], ["a\nx\nb"], ["a\ny\nb"]),
        (["a", "b", "c"], ["b", "a", "c"], ["a", "c", "b"]),
    ],
)
def test_a_clash_in_source_is_a_conflict(old, mine, new):
    with pytest.raises(CellsClash):
        merged(old, mine, new)


def test_both_may_add_cells_and_the_same_one_counts_once():
    assert merged(["a"], ["a", "same", ""], ["a", "same"]) == ["a", "same", ""]
    assert merged(["a"], ["a", ""], ["a", "b"]) == ["a", "b", ""]
    assert merged(["a"], ["a", ""], ["rewritten"]) == ["rewritten", ""]


def test_equal_cells_are_not_mixed_up():
    old = ["show(a)", "show(a)", "show(a)"]
    assert merged(old, [*old[:2], "show(a, 3)"], ["show(a, 1)", *old[1:]]) == ["show(a, 1)", "show(a)", "show(a, 3)"]


def test_outputs_that_came_with_the_new_source_are_kept():
    old = run(code("a = b + 1"), 1)
    new = run(code("a = b + 2"), 7)
    result = merge_notebooks(old=notebook([old]), mine=notebook([run(old, 2)]), new=notebook([new]))
    assert result["cells"] == [new]


def test_a_cell_that_was_rewritten_as_text_loses_its_outputs():
    old = run(code("before"), 1)
    new = old | {"source": ["after"]}
    result = merge_notebooks(old=notebook([old]), mine=notebook([run(old, 2)]), new=notebook([new]))
    assert result["cells"] == [code("after")]


def test_the_result_is_valid_when_one_side_gains_ids_or_changes_a_type():
    old = notebook([code("a = 1"), code("words")])
    mine = notebook([run(code("a = 1", id="x"), 1), run(code("words", id="y"), 2)], minor=5)
    new = notebook([code("a = 1"), code("b"), {"cell_type": "markdown", "metadata": {}, "source": ["words"]}])
    result = merge_notebooks(old=old, mine=mine, new=new)
    assert [cell["cell_type"] for cell in result["cells"]] == ["code", "code", "markdown"]
    assert len({cell["id"] for cell in result["cells"]}) == 3
    assert nbformat.validator.isvalid(nbformat.from_dict(result))


@seeds
def test_a_file_is_written_in_its_own_style(rng):
    document = notebook([code("é = '\\u00e9 \U0001f600'\n\x1b")])
    for _ in range(40):
        indent = rng.choice([None, 0, 1, 2, "\t"])
        separators = rng.choice([None, (",", ":")])
        text = json.dumps(document, indent=indent, separators=separators, ensure_ascii=rng.random() < 0.5)
        text = (text + rng.choice(["", "\n"])).replace("\n", rng.choice(["\n", "\r\n"]))
        content = text.encode(rng.choice(["utf-8", "utf-8-sig"]))
        assert written_like(read_notebook(content), content) == content


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"\xff", b'{"cells": [1]}', b'{"cells": [{"source": 1}]}', b"[" * 10**5]
)
def test_other_files_are_not_notebooks(content):
    assert read_notebook(content) is None


async def test_ship_and_undo_keep_what_was_run_meanwhile(quick):
    def save(*cells):
        quick.write({"n.ipynb": json.dumps(notebook(list(cells)), indent=1) + "\n"})

    def cells():
        return json.loads(quick.read("n.ipynb"))["cells"]

    first = code("print(old, a, b)") | {"execution_count": 1}
    other = code("other")
    save(first, other)
    episode, _ = await quick.run("fix; swap old new n.ipynb", owns=[PRICE, "n.ipynb"])
    save(run(first, 2), run(other, 3))
    await episode.close("ship")
    shipped = code("print(new, a, b)")
    assert cells() == [shipped, run(other, 3)]

    save(code("print(newer, a, b)"), other)
    with refused("conflict", "n.ipynb"):
        await episode.undo()
    save(run(shipped, 4), run(other, 5))
    await episode.undo()
    assert cells() == [run(first, 2), run(other, 5)]
    assert not quick.fixed
