"""A notebook or a page that reads without a kernel. Model text stands only in escaped outputs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from sol_kernel.base.refusal import bad_input
from sol_kernel.display import markup as m
from sol_kernel.display.history import History
from sol_kernel.domain.trees import REVIEW_PAGE_TITLE

_PAGE = f"""<!doctype html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
{REVIEW_PAGE_TITLE}
<body style="font-family:system-ui,sans-serif;margin:16px">{{}}</body>
"""
_VERDICT = """# To decide, take the # from one line. As it stands, this cell does nothing.
# await sol.episode({id!a}).close("ship")
# await sol.episode({id!a}).correct("...")
# await sol.episode({id!a}).close("rethink")
# await sol.episode({id!a}).close("abandon")"""


class Displayable(Protocol):
    def _repr_mimebundle_(self) -> dict[str, str]: ...


class Reviewable(Displayable, Protocol):
    id: str

    def history(self) -> History: ...


def write_review(episodes: Sequence[Reviewable], out: Path) -> Path:
    """Write a notebook or a page, by the suffix of `out`. Raises a Refusal if it exists, or cannot be written."""
    kind = out.suffix.lower()
    if kind not in (".ipynb", ".html"):
        raise bad_input(f"{out} is neither a notebook nor a page.", "End its name with .ipynb or .html.")
    text = _notebook(episodes) if kind == ".ipynb" else _page(episodes)
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise bad_input(f"{out} cannot be written: {error.strerror}.", "Choose another name.") from None
    return out


def _page(episodes: Sequence[Reviewable]) -> str:
    parts = []
    for episode in episodes:
        for shown in (episode, episode.history()):
            card = m.Html(shown._repr_mimebundle_()["text/html"])
            parts.append(m.div(card, style="margin-bottom:12px;"))
    return _PAGE.format(m.join(parts))


def _notebook(episodes: Sequence[Reviewable]) -> str:
    import nbformat

    new: Any = nbformat.v4

    def code(source: str, shown: Displayable | None = None) -> Any:
        outputs = []
        if shown:
            bundle = {mime_type: str(text) for mime_type, text in shown._repr_mimebundle_().items()}
            outputs.append(new.new_output("display_data", bundle))
        return new.new_code_cell(source, outputs=outputs)

    cells = [
        new.new_markdown_cell("# Review\nRunning this notebook spends nothing and ships nothing."),
        code("import sol_kernel\n\nsol = sol_kernel.attach()"),
    ]
    for episode in episodes:
        heading = re.sub(r"[^A-Za-z0-9-]", "", episode.id)  # an imported id could hold Markdown
        cells += [
            new.new_markdown_cell(f"## {heading}"),
            code(f"sol.episode({episode.id!a})", episode),
            code(f"sol.episode({episode.id!a}).history()", episode.history()),
            code(_VERDICT.format(id=episode.id)),
        ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return str(new.writes(new.new_notebook(cells=cells, metadata={"kernelspec": kernel})))
