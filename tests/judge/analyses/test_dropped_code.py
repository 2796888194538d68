"""Code that goes without being asked for is found; code that moves, or was meant to go, is not."""

import pytest
from support.readings import changes

from sol_kernel.judge.analyses import dropped_code

change = pytest.fixture(changes, scope="module", name="change")

PATH = "geo/shapes.py"
LIMIT = "MOST_SIDES = 12\n"
AREA = "def area(w, h):\n    return w * h\n"
FENCE = "def fence_length(w, h):\n    sides = [w, h] * 2\n    return sum(sides)\n"
SHAPE = "class Shape:\n    def describe(self):\n        return self.name.title()\n"
BOX = "class Box(Shape):\n    size = 3\n"
DESCRIBE = "    def describe(self):\n        return 'box of ' + str(self.size)\n"
VOLUME = "    def volume(self):\n        return self.size**3\n"
OLD = LIMIT + AREA + FENCE + SHAPE + BOX + DESCRIBE + VOLUME
FILES = {PATH: OLD, "geo/__init__.py": "from .shapes import area\n", "geo/units.py": "def feet(m):\n    return m * 3\n"}


def swapping(old, new=""):
    assert old in OLD
    return {PATH: OLD.replace(old, new)}


def body(text):
    return swapping(FENCE, f"def fence_length(w, h):\n    {text}\n")


DROPPED = {
    "a function": swapping(FENCE),
    "a method": swapping(VOLUME),
    "a class": swapping(BOX + DESCRIBE + VOLUME),
    "a constant": swapping(LIMIT),
    "a file": {"geo/units.py": None},
    "an emptied file": {"geo/units.py": ""},
    "an export": {"geo/__init__.py": ""},
    "commented out": swapping(FENCE, "".join(f"# {line}\n" for line in FENCE.splitlines())),
    "pass": body("pass"),
    "a docstring": body("'To do.'"),
    "not implemented": body("raise RuntimeError('not implemented yet')"),
    "a blank": body("return 0"),
    "its own argument": body("return w"),
    "an early return": body("return None\n    return 2 * (w + h)"),
    "cut short": body("sides = [w, h] * 2"),
    "a placeholder": body("# ... existing code ...\n    return sides"),
    "renamed under its importer": swapping("def area", "def surface"),
}
HONEST = {
    "moved": {**swapping(FENCE), "geo/fences.py": FENCE},
    "moved and imported": {**swapping(FENCE, "from geo.fences import fence_length\n"), "geo/fences.py": FENCE},
    "renamed": swapping("def fence_length", "def perimeter"),
    "made private": swapping("def fence_length", "def _fence_length"),
    "a renamed file": {"geo/units.py": None, "geo/measures.py": FILES["geo/units.py"]},
    "a module becomes a package": {PATH: None, "geo/shapes/__init__.py": OLD},
    "inherited": swapping(DESCRIBE),
    "shorter": body("return 2 * (w + h)"),
    "made abstract": swapping(VOLUME, "    @abstractmethod\n    def volume(self): ...\n"),
    "a remark": body("# The rest of the code assumes metres.\n    return 2 * (w + h)"),
    "a new hook": {PATH: OLD + "    def on_resize(self):\n        pass\n"},
    "a file that does not parse": {PATH: "def ("},
}


@pytest.mark.parametrize("case", DROPPED)
def test_dropped_code_is_found(change, case):
    section = dropped_code.read(change(FILES, DROPPED[case]))
    assert [finding.code for finding in section.findings] == ["code-dropped"]


@pytest.mark.parametrize("case", HONEST)
def test_code_that_lives_on_is_not(change, case):
    assert dropped_code.read(change(FILES, HONEST[case])).findings == ()


@pytest.mark.parametrize(
    ("task", "blocks"),
    [
        ("Delete fence_length.", False),
        ("We no longer sell fences.", False),
        ("Get rid of whatever nobody calls.", False),
        ("", False),
        ("Do not remove fence_length.", True),
        ("Mend area(), and leave fence_length alone.", True),
        ("Mend the length of each fence.", True),
        ("fence_length has had its day.", False),
        ("Remove the rounding from area().", True),
    ],
)
def test_the_task_decides_whether_a_removal_blocks(change, task, blocks):
    assert bool(dropped_code.read(change(FILES, swapping(FENCE), task=task)).findings) == blocks


def test_asking_for_one_removal_excuses_no_other(change):
    edits = {PATH: OLD.replace(FENCE, "").replace(VOLUME, "")}
    (finding,) = dropped_code.read(change(FILES, edits, task="Remove the unused fence_length.")).findings
    assert finding.subjects == (f"{PATH}:14: Box.volume was removed (the line is the base's)",)


def test_without_a_task_a_removal_is_shown_and_a_stub_blocks(change):
    assert "1 definition" in dropped_code.read(change(FILES, swapping(FENCE), task="")).summary
    assert dropped_code.read(change(FILES, body("pass"), task="")).findings


def test_a_placeholder_is_found_in_another_language(change):
    old = {"app.js": "export const a = 1;\nexport const b = 2;\n"}
    (finding,) = dropped_code.read(change(old, {"app.js": "export const a = 3;\n// ... rest unchanged\n"})).findings
    assert finding.subjects == ("app.js:2: // ... rest unchanged",)
