"""The manual's examples run, and its vocabularies, links and quoted messages match the source."""

import ast
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from support.shop import PRICE, command

from sol_kernel.base import tomlfile
from sol_kernel.base.codes import Blocker, Degradation, RefusalCode
from sol_kernel.domain import events
from sol_kernel.domain.config import Project
from sol_kernel.domain.config_files import read_config
from sol_kernel.packages.manifest import Manifest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = [*ROOT.glob("sol_kernel/**/*.py"), *ROOT.glob("magics/**/*.py")]
VARIES = "…"  # in a quoted message, a part such as a path or an id


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem)
@pytest.mark.slow
def test_python_examples_run(page, quick, server, kernel):
    shutil.copytree(ROOT / "examples", quick.root / "examples")
    script = f"grep -q docstring $SOL_PROMPT_FILE && echo '\"VAT.\"' >> src/shop/tax.py || {{ fix; echo >> {PRICE}; }}"
    quick.models({"local/script": command(script, price=0.01), "any/coder": server.entry()})
    for block in blocks(page, "python"):
        kernel.run(block)
    example_ships = any("ship" in block for block in blocks(page, "python"))
    assert bool(quick.events("shipped")) == example_ships


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=lambda page: page.stem)
def test_toml_examples_are_valid(page, tmp_path):
    path = tmp_path / "example.toml"
    for block in blocks(page, "toml"):
        path.write_text(block)
        keys = tomllib.loads(block)
        if "allowlist" in keys:
            assert read_config(path)
        elif "checks" in keys:
            assert tomlfile.read(path, Project)
        elif "mcp_servers" in keys:  # for Codex
            assert keys["mcp_servers"]["sol"]["args"] == ["mcp"]
        else:
            assert tomlfile.read(path, Manifest)


def test_every_code_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    assert [word for word in (*Blocker, *RefusalCode, *Degradation) if f"`{word}`" not in manual] == []


def first_cells(page):
    """The first cell of each table row that starts with one piece of code."""
    return re.findall(r"(?m)^\| `([^`]+)` \|", (ROOT / "docs" / page).read_text())


def test_every_event_kind_has_its_own_row():
    kinds = {event.kind() for event in events.Event.__subclasses__()}
    assert kinds - set(first_cells("formats.md")) == set()


def anchors(page):
    """The anchor that GitHub gives each heading."""
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            assert anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name})" not in readme] == []


def strings_in(source):
    """Each string of a Python file, except docstrings. An f-string has `VARIES` in place of each of its fields."""
    nodes = list(ast.walk(ast.parse(source.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else VARIES for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
            yield node.value


def test_each_message_in_troubleshooting_is_in_the_source():
    strings = [string for source in SOURCES for string in strings_in(source)]
    messages = first_cells("troubleshooting.md")
    assert messages
    for message in messages:
        quoted = message.removeprefix(f"{VARIES} ")
        assert any(quoted in string for string in strings), message


def test_troubleshooting_is_in_alphabetical_order():
    def words(message):
        return re.findall(r"[a-z]+", message.casefold())

    messages = first_cells("troubleshooting.md")
    assert messages == sorted(messages, key=words)
