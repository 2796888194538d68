"""A notebook or a page that reads without a kernel. Model text stands only in escaped outputs."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from sol_kernel.base.fence import harmless
from sol_kernel.base.refusal import bad_input
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.display.history import History
from sol_kernel.display.state import state_of
from sol_kernel.domain.record import Record
from sol_kernel.domain.trees import REVIEW_PAGE_MARK

_PAGE = f"""<!doctype html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
{REVIEW_PAGE_MARK}
{{title}}
<body style="font-family:system-ui,sans-serif;margin:16px">{{body}}</body>
"""
_VERDICT = """# To decide, take the # from one line. As it stands, this cell does nothing.
# await sol.episode({id!a}).close("ship")
# await sol.episode({id!a}).correct("...")
# await sol.episode({id!a}).close("rethink")
# await sol.episode({id!a}).close("abandon")"""
_TASK_LENGTH = 160


class Displayable(Protocol):
    def _repr_mimebundle_(self) -> dict[str, str]: ...


class Reviewable(Protocol):
    id: str

    @property
    def record(self) -> Record: ...

    def whole(self) -> Displayable: ...

    def history(self) -> History: ...


def write_review(episodes: Sequence[Reviewable], out: Path, *, project: str) -> Path:
    """Write a notebook or a page, by the suffix of `out`. Raises a Refusal if it exists, or cannot be written."""
    kind = out.suffix.lower()
    if kind not in (".ipynb", ".html"):
        raise bad_input(f"{out} is no notebook, page or patch.", "End its name with .ipynb, .html or .patch.")
    text = _notebook(episodes, project) if kind == ".ipynb" else _page(episodes, project)
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise bad_input(f"{out} cannot be written: {error.strerror}.", "Choose another name.") from None
    return out


def _title(episodes: Sequence[Reviewable], project: str) -> str:
    return f"Review of {counted(len(episodes), 'episode')} in {project}"


def _anchor(episode: Reviewable) -> str:
    return re.sub(r"[^A-Za-z0-9-]", "", episode.id)  # an imported id could hold Markdown


def _standing(record: Record) -> str:
    return ", ".join(filter(None, [record.grade, state_of(record)]))


def _size(record: Record) -> str:
    if not record.judgement:
        return ""
    signals = record.judgement.signals
    files = counted(len(record.judgement.files) - signals.files_renamed, "file")
    return f"{files}, +{signals.source_added + signals.test_added} -{signals.source_removed + signals.test_removed}"


def _index(episodes: Sequence[Reviewable]) -> m.Html:
    rows = []
    for episode in episodes:
        record = episode.record
        link = m.tag("a", episode.id, href=f"#{_anchor(episode)}", style="white-space:nowrap;")
        task = textwrap.shorten(record.spec.task, _TASK_LENGTH, placeholder=" …")
        rows.append([link, task, _standing(record), _size(record)])
    return m.card(m.GREY, m.table(("episode", "task", "state", "change"), rows))


def _page(episodes: Sequence[Reviewable], project: str) -> str:
    title = _title(episodes, project)
    parts = [m.tag("h1", title), _index(episodes)]
    for episode in episodes:
        parts.append(m.tag("h2", episode.id, id=_anchor(episode)))
        for shown in (episode.whole(), episode.history()):
            card = m.Html(shown._repr_mimebundle_()["text/html"])
            parts.append(m.div(card, style="margin-bottom:12px;"))
    return _PAGE.format(title=m.tag("title", title), body=m.join(parts))


def _notebook(episodes: Sequence[Reviewable], project: str) -> str:
    import nbformat

    new: Any = nbformat.v4

    def code(source: str, shown: Displayable | None = None) -> Any:
        outputs = []
        if shown:
            bundle = {mime_type: str(text) for mime_type, text in shown._repr_mimebundle_().items()}
            outputs.append(new.new_output("display_data", bundle))
        return new.new_code_cell(source, outputs=outputs)

    title = _title(episodes, re.sub(r"[^\w .-]", "-", harmless(project)))  # a folder's name could hold Markdown
    opening = [f"# {title}", "Running this notebook spends nothing and ships nothing.", ""]
    for episode in episodes:
        record = episode.record
        facts = "; ".join(filter(None, [_standing(record), _size(record)]))
        opening.append(f"- [{_anchor(episode)}](#{_anchor(episode)}): {facts}")
    attaching = code("import sol_kernel\n\nsol = sol_kernel.attach()")
    # Tasks may hold Markdown, so the index that quotes them is an output.
    attaching.outputs.append(new.new_output("display_data", {"text/html": str(_index(episodes))}))
    cells = [new.new_markdown_cell("\n".join(opening)), attaching]
    for episode in episodes:
        cells += [
            new.new_markdown_cell(f"## {_anchor(episode)}"),
            code(f"sol.episode({episode.id!a}).whole()", episode.whole()),
            code(f"sol.episode({episode.id!a}).history()", episode.history()),
            code(_VERDICT.format(id=episode.id)),
        ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return str(new.writes(new.new_notebook(cells=cells, metadata={"kernelspec": kernel, "title": title})))
