"""The manual's examples run, and its vocabularies are whole."""

import re
import shutil
import tomllib
from pathlib import Path

import pytest
from support.shop import PRICE, command

from sol_kernel.base import tomlfile
from sol_kernel.base.codes import Blocker, Degradation, RefusalCode
from sol_kernel.domain.config import Project
from sol_kernel.domain.config_files import read_config
from sol_kernel.packages.manifest import Manifest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem)
def test_python_examples_run(page, quick, server, kernel):
    shutil.copytree(ROOT / "examples", quick.root / "examples")
    script = f"grep -q docstring $SOL_PROMPT_FILE && echo '\"VAT.\"' >> src/shop/tax.py || {{ fix; echo >> {PRICE}; }}"
    quick.models({"local/script": command(script, price=0.01), "any/coder": server.entry()})
    for block in blocks(page, "python"):
        kernel.run(block)
    assert bool(quick.events("shipped")) == any("ship" in block for block in blocks(page, "python"))


def test_toml_examples_are_valid(tmp_path):
    for block in (block for page in PAGES for block in blocks(page, "toml")):
        (path := tmp_path / "example.toml").write_text(block)
        keys = tomllib.loads(block)
        assert (
            read_config(path) if "allowlist" in keys else tomlfile.read(path, Project if "checks" in keys else Manifest)
        )


def test_every_word_is_explained_and_every_link_leads_somewhere():
    manual = "".join(page.read_text() for page in PAGES)
    assert [word for word in (*Blocker, *RefusalCode, *Degradation) if f"`{word}`" not in manual] == []
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert [link for page, link in links if not (page.parent / link).exists()] == []
