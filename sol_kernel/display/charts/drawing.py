"""Shapes and text on a transparent image.

An image cannot see the notebook's theme, so every colour must read on white and on black.
"""

from __future__ import annotations

import base64
import unicodedata
from collections.abc import Sequence
from typing import Literal

from sol_kernel.base.fence import harmless
from sol_kernel.display import markup as m

WIDTH = 460  # fits a notebook that is 600 pixels wide, unscaled
LINE = 16  # the height of a line of text
GAP = 6
INK = "#7b7b7b"  # over 4 to 1 against both of JupyterLab's backgrounds
GRID = m.tint(m.GREY, 0.25)

_FONT_SIZE = 12
_FONTS = "Arial,Helvetica,'Liberation Sans',sans-serif"
_BASELINE = 4  # below the middle of a line
_DOT_RADIUS = 4
_ELLIPSIS = "…"
_LONGEST_LABEL = 80  # characters, which is more than ever fit
# Upper bounds on the widths of Arial's characters, in ems.
_EMS = {
    **dict.fromkeys(map(chr, range(128)), 0.59),
    **dict.fromkeys("ABCDEFGHKNOPQRSTUVXYZw&", 0.78),
    **dict.fromkeys("mMW%@", 1.02),
    **dict.fromkeys("fijlrtI .,:;/\\|!'()[]-", 0.34),
}
_OTHER_EMS = 1.25

Point = tuple[float, float]


def width_of(text: str) -> float:
    """Return about the most pixels that the text takes."""
    return _FONT_SIZE * sum(_EMS.get(char, _OTHER_EMS) for char in text)


def fitted(name: str, room: float) -> str:
    """Return the name on one line of at most `room` pixels. Names differ at both ends, so the middle is cut."""
    composed = unicodedata.normalize("NFC", " ".join(harmless(name).split()))
    # Stacked accents would reach into the lines above and below.
    text = "".join(char for char in composed if not unicodedata.combining(char))
    kept = min(len(text), _LONGEST_LABEL)
    label = text
    while kept and width_of(label) > room:
        kept -= 1
        from_end = kept // 3
        from_start = kept - from_end
        label = text[:from_start] + _ELLIPSIS + text[len(text) - from_end :]
    return label


def solid(colour: str) -> str:
    return f"rgb({colour})"


class Drawing:
    """Coordinates are pixels from the top left."""

    def __init__(self) -> None:
        self._shapes: list[m.Html] = []

    def _add(self, name: str, *children: str, **attributes: str | float) -> None:
        spelled = {key.replace("_", "-"): _spelled(value) for key, value in attributes.items()}
        self._shapes.append(m.tag(name, *children, **spelled))

    def text(self, x: float, y: float, text: str, anchor: Literal["start", "middle", "end"] = "start") -> None:
        """Write one line, whose middle is at the height `y`."""
        self._add("text", text, x=x, y=y + _BASELINE, text_anchor=anchor)

    def line(self, *points: Point, colour: str = INK, width: float = 1, dotted: bool = False) -> None:
        path = " ".join(f"{_spelled(x)},{_spelled(y)}" for x, y in points)
        dashes = {"stroke_dasharray": "1 3"} if dotted else {}
        self._add("polyline", points=path, fill="none", stroke=colour, stroke_width=width, **dashes)

    def box(self, x: float, y: float, *, width: float, height: float, colour: str) -> None:
        self._add("rect", x=x, y=y, width=width, height=height, fill=colour)

    def dot(self, x: float, y: float, colour: str, *, hollow: bool = False, radius: float = _DOT_RADIUS) -> None:
        self._add("circle", cx=x, cy=y, r=radius, fill="none" if hollow else colour, stroke=colour, stroke_width=1.5)

    def percent_axis(self, *, left: float, right: float, top: float, bottom: float, title: str) -> float:
        """Draw a horizontal axis from 0 to 100%, with its grid. Returns the height at which its title ends."""
        for share in (0, 0.25, 0.5, 0.75, 1):
            x = left + share * (right - left)
            self.line((x, top), (x, bottom + GAP / 2), colour=GRID)
            self.text(x, bottom + LINE - GAP / 2, f"{share:.0%}", "middle")
        self.line((left, bottom), (right, bottom))
        self.text((left + right) / 2, bottom + 2 * LINE, title, "middle")
        return bottom + 2.5 * LINE

    def dollar_axis(self, ticks: Sequence[tuple[float, str]], *, left: float, right: float, title: str) -> None:
        """Draw the grid and the labels of a vertical axis. Each tick is a height and its label."""
        self.text(0, LINE / 2, title)
        for y, label in ticks:
            self.line((left, y), (right, y), colour=GRID)
            self.text(left - GAP, y, label, "end")

    def image(self, *, height: float, alt: str) -> m.Html:
        frame = {
            "xmlns": "http://www.w3.org/2000/svg",
            "viewBox": f"0 0 {WIDTH} {height:.0f}",
            "width": str(WIDTH),
            "height": f"{height:.0f}",
            "font-family": _FONTS,
            "font-size": str(_FONT_SIZE),
            "fill": INK,
        }
        data = base64.b64encode(m.tag("svg", *self._shapes, **frame).encode()).decode()
        element = m.tag("img", src=f"data:image/svg+xml;base64,{data}", alt=alt, style="max-width:100%;height:auto;")
        return m.Html(element.removesuffix("</img>"))  # it is a void element


def _spelled(value: str | float) -> str:
    return value if isinstance(value, str) else f"{round(value, 1):g}"
