"""Code from modules and from inside functions, with its values and its files."""

import importlib
import subprocess
import sys
import textwrap
import threading

import pytest

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.live.gather import handover as handing
from sol_kernel.live.guest import loading


class Project:
    def __init__(self, folder):
        self.root = folder / "project"
        self.inputs = folder / "inputs"
        self.root.mkdir()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(textwrap.dedent(text))
        importlib.invalidate_caches()

    def hand_over(self, code, values=None, **more):
        return handing.hand_over({"f": code}, values or {}, self.inputs, checkout=self.root, **more)

    def load(self, handover):
        (self.inputs / "cell.py").write_text(handover.source)
        return getattr(loading.load_module(self.inputs, self.inputs / "cell.py", "till_cell"), handover.name)


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.syspath_prepend(project.root)
    monkeypatch.chdir(project.root)
    yield project
    forget_modules()


def forget_modules():
    for name in [name for name in sys.modules if name.startswith("till")]:
        del sys.modules[name]


PACKAGE = {
    "till/__init__.py": "from .price import total\n",
    "till/tax.py": "from . import rates\ndef tax(x):\n    return x * rates.RATE\n",
    "till/rates.py": "RATE = 2\n",
    "till/late.py": "ONE = 1\n",
    "till/unused.py": "",
    "till/price.py": """
        from .tax import tax
        FEE = 3
        def _fee():
            from .late import ONE
            return FEE * ONE
        def total(x, times=1):
            return tax(x) + _fee()
    """,
}


def test_a_function_of_a_package(project):
    project.write(PACKAGE)
    handover = project.hand_over(importlib.import_module("till").total)
    assert handover.name == "total"
    assert handover.origin == project.root / "till/price.py"
    assert handover.source.startswith("from till.tax import tax\n\nFEE = 3\n")
    assert set(handover.modules) == set(PACKAGE) - {"till/unused.py"}
    assert project.load(handover)(5) == 13


def test_for_a_failed_cell_the_projects_functions_stay_imports(project):
    project.write({**PACKAGE, "a.csv": "1"})
    handover = project.hand_over(importlib.import_module("till").total, also_source="import till.unused\nopen('a.csv')")
    assert handover.source == "from till import total as f\n"
    assert "till/unused.py" in handover.modules
    assert list(handover.private_files) == ["a.csv"]


def test_a_module_is_loaded_once_when_its_package_imports_it(project):
    project.write({**PACKAGE, "new.py": "from .tax import tax\ndef total(x):\n    return tax(x) + extra\n"})
    handing.hand_over({"extra": int("1000")}, {}, project.inputs, checkout=project.root)
    module = loading.load_module(project.inputs, project.root / "new.py", "till.price")
    assert module.total(1) == 1002
    assert sys.modules["till"].total is module.total


@pytest.mark.parametrize(("old", "new"), [("+ _fee", "- _fee"), ("times=1", "times=2"), ("def total", "def sum_up")])
def test_a_module_that_was_edited_since(project, old, new):
    project.write(PACKAGE)
    total = importlib.import_module("till").total
    project.write({"till/price.py": PACKAGE["till/price.py"].replace(old, new)})
    with pytest.raises(Refusal, match="no longer the code"):
        project.hand_over(total)


def test_edits_elsewhere_in_the_module_do_no_harm(project):
    project.write(PACKAGE)
    total = importlib.import_module("till").total
    project.write({"till/price.py": "\n\n\n" + PACKAGE["till/price.py"].replace("FEE = 3", "FEE = 4")})
    handover = project.hand_over(total)
    assert handover.variables == {"FEE": 3}
    assert project.load(handover)(5) == 13


def test_closures_that_share_names(project):
    def counter(step):
        count = 0

        def advance():
            nonlocal count
            count += step
            return f"{count}"

        return advance

    slow = counter(1)
    fast = counter(1000)
    fast()

    def both():
        assert slow
        return (
            slow(),
            fast(),
            """a
            b""",
        )

    assert project.load(project.hand_over(both))() == both()


def test_locals_that_only_the_header_uses(project):
    import dataclasses as dc

    least = 2

    def doubled(function):
        return lambda *arguments: 2 * function(*arguments)

    class Base:
        pass

    @dc.dataclass
    class Box(Base):
        size: int = least

    @doubled
    def measure(box: Box):
        return box.size

    handover = project.hand_over(measure, {"box": Box()})
    function = project.load(handover)
    assert function(loading.load_value(project.inputs, "box", vars(sys.modules["till_cell"]))) == 4


def test_files_that_no_worker_gets(project):
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    (project.root.parent / "outside.csv").write_text("1")
    (project.root / "link.csv").symlink_to("../outside.csv")
    code = """
        import os, till_local, till_login, till_plain
        def read(year):
            names = ["sales.csv", ".env", "link.csv", "../outside.csv"]
            names += [f"years/{year}.csv", os.path.join("raw", "a.txt")]
            return names, till_local, till_login, till_plain
    """
    data = dict.fromkeys(["sales.csv", "years/2020.csv", "raw/a.txt", "given.csv", "till_plain/words.txt"], "1")
    hidden = {"till_local.py": "", "till_login.py": "URL = 'postgres://app:h7Gq0Zr4xLp@db/shop'"}
    project.write({"till.py": code, "till_plain/__init__.py": "", ".gitignore": "till_local.py", **data, **hidden})
    project.write({".env": "A=1", "other.csv": "1", "till_plain/secrets.json": "{}"})
    handover = project.hand_over(importlib.import_module("till").read, {"0": (project.root / "given.csv",)})
    assert set(handover.private_files) == {*data, *hidden}
    assert list(handover.modules) == ["till_plain/__init__.py"]


def test_a_file_beside_the_module_is_still_found(project):
    code = "from pathlib import Path\ndef read():\n    return (Path(__file__).parent / 'a.txt').read_text()"
    project.write({"till/reading.py": code, "till/a.txt": "A"})
    handover = project.hand_over(importlib.import_module("till.reading").read)
    assert list(handover.private_files) == ["till/a.txt"]
    assert project.load(handover)() == "A"


def test_what_has_no_source(project):
    namespace = {}
    exec("def made(): pass", namespace)
    for code, words in [(len, "built in"), (project.load, "bound method"), (namespace["made"], "cannot be found")]:
        with pytest.raises(Refusal, match=words):
            project.hand_over(code)


def test_values_that_cannot_go(project, monkeypatch):
    with pytest.raises(Refusal, match="'second' cannot be pickled"):
        project.hand_over(lambda: 1, {"first": 1, "second": threading.Lock()})
    monkeypatch.setattr(handing, "MOST_BYTES", 1000)
    with pytest.raises(Refusal, match="sample") as raised:
        project.hand_over(lambda: 1, {"first": bytes(600), "second": bytes(600)})
    assert raised.value.code is RefusalCode.TOO_LARGE
    assert not list(project.inputs.iterdir())


def test_values_alone(project):
    handover = handing.hand_over({}, {"rows": [[1]]}, project.inputs, checkout=project.root)
    assert handover.name == ""
    assert handover.source == ""
    assert handover.size == (project.inputs / "rows.pickle").stat().st_size
    loading.load_value(project.inputs, "rows", {})[0].clear()
    assert loading.load_value(project.inputs, "rows", {}) == [[1]]
