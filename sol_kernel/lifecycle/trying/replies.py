"""Turns what the sandbox says of a cell into outputs that can be shown. The tried code can forge all of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from sol_kernel.base.fence import clip
from sol_kernel.base.masking import Masker
from sol_kernel.base.terminal import plain_text
from sol_kernel.base.wording import counted
from sol_kernel.display.markup import plain_table
from sol_kernel.domain.tried import CellStatus, Output, Table
from sol_kernel.lifecycle.trying.pictures import MOST_BYTES, MOST_PIXELS, Gallery
from sol_kernel.live.session_guest import outputs, tables

TEXT_BYTES = 60_000  # of all of a cell's outputs
_TABLE_CHARACTERS = 400_000  # likewise
_MARKUP_OF_A_CELL = 50  # characters
_SHOWN_CELL_CHARACTERS = 200
_FROM_THE_END = 0.6

_End = Annotated[str, Meta(max_length=outputs.END_CHARACTERS)]
_Cell = Annotated[str, Meta(max_length=tables.CELL_CHARACTERS)]
_Row = Annotated[list[_Cell], Meta(min_length=1, max_length=tables.MOST_COLUMNS)]
_Count = Annotated[int, Meta(ge=0, le=1 << 62)]
_Small = Annotated[int, Meta(ge=0, le=255)]


class _RawTable(msgspec.Struct):
    rows: Annotated[list[_Row], Meta(min_length=1, max_length=tables.MOST_ROWS)]
    headings: _Count
    caption: _Cell
    is_cut: bool


class RawOutput(msgspec.Struct, kw_only=True):
    kind: Literal["stream", "display", "error"]
    head: _End
    dropped: _Count = 0
    tail: _End = ""
    png: str | None = None
    table: _RawTable | None = None
    has_unfit_image: bool = False
    has_live_form: bool = False


class Reply(msgspec.Struct, kw_only=True):
    """One line from the relay."""

    number: int
    status: CellStatus
    exit_status: _Small | None = None
    outputs: Annotated[list[RawOutput], Meta(max_length=outputs.FIRST_OUTPUTS + outputs.LAST_OUTPUTS)] = []
    skipped: _Count = 0
    way: str = ""  # by which ipykernel was imported
    version: tuple[_Small, _Small] = (0, 0)  # of the Python


def shown(replies: Sequence[Reply], masker: Masker) -> tuple[list[Output], list[str]]:
    """Returns the outputs, masked and bounded, and a note on each kind of thing that was left out."""
    raws = [raw for reply in replies for raw in reply.outputs]
    texts = [_masked(raw, masker) for raw in raws]
    limit = _fair_share([len(text.encode()) for text in texts], TEXT_BYTES)
    gallery = Gallery()
    table_room = _TABLE_CHARACTERS
    unfit_images = 0
    kept = []
    for raw, text in zip(raws, texts, strict=True):
        output = Output(text=text, is_error=raw.kind == "error")
        if raw.png or raw.has_unfit_image:
            output = replace(output, png=gallery.admit(raw.png or ""))
            if not output.png:
                unfit_images += 1
        elif raw.table:
            table_room -= _size_of(raw.table)
            if table_room >= 0:
                output = _with_table(output, raw.table, masker)
        kept.append(replace(output, text=clip(output.text, limit, tail=_FROM_THE_END)))
    notes = []
    if skipped := sum(reply.skipped for reply in replies):
        notes.append(f"Left out: {counted(skipped, 'output')} after the first {outputs.FIRST_OUTPUTS}.")
    if unfit_images:
        limits = f"{MOST_PIXELS:,} pixels and {MOST_BYTES:,} bytes in all"
        notes.append(f"Left out: {counted(unfit_images, 'image')}. They must be sound PNG files, of at most {limits}.")
    if any(raw.has_live_form for raw in raws):
        notes.append("Only text, tables and PNG images come back. Other output is shown as its plain text.")
    return kept, notes


def _masked(raw: RawOutput, masker: Masker) -> str:
    """Escapes go first, since colours within a secret would hide it from the masker."""
    if not raw.dropped:
        return masker.mask(plain_text(raw.head + raw.tail))
    return masker.mask_ends(plain_text(raw.head).encode(), raw.dropped, plain_text(raw.tail).encode())


def _fair_share(sizes: Sequence[int], total: int) -> int:
    """The most that each may have, so that the small ones stay whole and all fit in the total."""
    for position, size in enumerate(sorted(sizes)):
        share = total // (len(sizes) - position)
        if size > share:
            return share
        total -= size
    return total + max(sizes, default=0)


def _size_of(table: _RawTable) -> int:
    return sum(len(cell) + _MARKUP_OF_A_CELL for row in table.rows for cell in row)


def _with_table(output: Output, raw: _RawTable, masker: Masker) -> Output:
    def masked(cell: str) -> str:
        text = masker.mask(plain_text(cell))
        return text if len(text) <= _SHOWN_CELL_CHARACTERS else f"{text[:_SHOWN_CELL_CHARACTERS]}…"

    width = max(map(len, raw.rows))
    rows = tuple((*map(masked, row), *[""] * (width - len(row))) for row in raw.rows)
    table = Table(rows=rows, headings=raw.headings, caption=masked(raw.caption), is_cut=raw.is_cut)
    only_names_its_class = output.text.startswith("<") and "\n" not in output.text
    text = plain_table(rows[0], rows[1:]) if only_names_its_class or not output.text else output.text
    return replace(output, text=text, table=table)
