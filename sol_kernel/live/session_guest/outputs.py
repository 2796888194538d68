"""Gathers a cell's outputs as plain data of a bounded size. The host trusts none of it, and checks it again."""

from __future__ import annotations

import codecs
from typing import Any

from .tables import table_in

FIRST_OUTPUTS = 40
LAST_OUTPUTS = 20  # so that the error at the end of a flood is kept
END_CHARACTERS = 30_000  # of each end of a text
IMAGE_CHARACTERS = 8_000_000  # of all the images, in base64
_SHOWN = {"text/plain", "image/png"}


class Outputs:
    def __init__(self) -> None:
        self._kept: list[dict[str, Any]] = []
        self._skipped = 0
        self._clears_at_next = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def as_data(self) -> dict[str, Any]:
        return {"outputs": self._kept, "skipped": self._skipped}

    def take(self, kind: str, content: dict[str, Any]) -> None:
        """Take one of the kernel's broadcasts."""
        display_id = (content.get("transient") or {}).get("display_id")
        if kind == "stream":
            self._write(content["text"])
        elif kind == "error":
            self._add(_text("error", "\n".join(map(str, content["traceback"]))))
        elif kind in ("display_data", "execute_result"):
            self.show(content["data"], display_id)
        elif kind == "update_display_data":
            for position, output in enumerate(self._kept):
                if display_id and output.get("display_id") == display_id:
                    self._kept[position] = self._displayed(content["data"], display_id)
        elif kind == "clear_output":
            self._clears_at_next = True
            if not content.get("wait"):
                self._clear_if_asked()

    def show(self, bundle: dict[str, Any], display_id: str | None = None) -> None:
        self._clear_if_asked()
        self._add(self._displayed(bundle, display_id))

    def write_bytes(self, data: bytes) -> None:
        self._write(self._decoder.decode(data))

    def _write(self, text: str) -> None:
        if not text:
            return
        self._clear_if_asked()
        if not self._kept or self._kept[-1]["kind"] != "stream":
            self._add(_text("stream", ""))
        _extend(self._kept[-1], text)

    def _displayed(self, bundle: dict[str, Any], display_id: str | None) -> dict[str, Any]:
        output = _text("display", str(bundle.get("text/plain", "")))
        output["display_id"] = display_id
        image = bundle.get("image/png")
        room = IMAGE_CHARACTERS - sum(len(other.get("png", "")) for other in self._kept)
        table = table_in(str(bundle.get("text/html", "")))
        if isinstance(image, str) and len(image) <= room:
            output["png"] = _encodable(image)
        elif image:
            output["has_unfit_image"] = True
        elif table:
            output["table"] = table
        else:
            output["has_live_form"] = not _SHOWN.issuperset(bundle)
        return output

    def _add(self, output: dict[str, Any]) -> None:
        self._kept.append(output)
        if len(self._kept) > FIRST_OUTPUTS + LAST_OUTPUTS:
            del self._kept[FIRST_OUTPUTS]
            self._skipped += 1

    def _clear_if_asked(self) -> None:
        if self._clears_at_next:
            self._kept.clear()
            self._skipped = 0
            self._clears_at_next = False


def _text(kind: str, text: str) -> dict[str, Any]:
    output = {"kind": kind, "head": "", "dropped": 0, "tail": ""}
    _extend(output, text)
    return output


def _extend(output: dict[str, Any], text: str) -> None:
    """Add to a text of which only the two ends are kept."""
    text = _encodable(text)
    room = END_CHARACTERS - len(output["head"])
    output["head"] += text[:room]
    tail = output["tail"] + text[room:]
    output["dropped"] += max(0, len(tail) - END_CHARACTERS)
    output["tail"] = tail[-END_CHARACTERS:]


def _encodable(text: str) -> str:
    """Strict JSON has no place for a lone surrogate."""
    return text.encode(errors="backslashreplace").decode()
