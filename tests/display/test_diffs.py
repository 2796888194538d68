"""A diff as HTML."""

from html.parser import HTMLParser

from support.seeded import PIECES, seeds

from sol_kernel.display.diffs import diff_html


@seeds
def test_a_diff_stays_text_in_html(rng):
    tags = set()
    attributes = set()

    class Collector(HTMLParser):
        def handle_starttag(self, tag, pairs):
            tags.add(tag)
            attributes.update(name for name, _ in pairs)

    def hostile_line():
        pieces = rng.choices([*PIECES, '" onload="x', "<img src=x>"], k=9)
        return "".join(pieces).replace("\n", "")

    for _ in range(20):
        name = hostile_line()
        old = hostile_line()
        new = hostile_line()
        html = diff_html(f"diff --git a/{name}.py b/{name}.py\n@@ -1 +1 @@\n-{old}\n+{old}{new}\n")
        Collector().feed(html)
        assert not {"\u202e", "\x1b", "\r", "\udcff"} & set(html)
    assert tags == {"details", "summary", "div", "span", "b"}
    assert attributes == {"style", "class", "title", "open"}
