"""A diff as HTML."""

from html.parser import HTMLParser

from support.seeded import PIECES, seeds

from sol_kernel.display.diffs import diff_html


@seeds
def test_a_diff_stays_text_in_html(rng):
    tags, attributes = set(), set()

    class Collector(HTMLParser):
        def handle_starttag(self, tag, pairs):
            tags.add(tag)
            attributes.update(name for name, _ in pairs)

    for _ in range(20):
        name, old, new = (
            "".join(rng.choices([*PIECES, '" onload="x', "<img src=x>"], k=9)).replace("\n", "") for _ in "123"
        )
        html = diff_html(f"diff --git a/{name}.py b/{name}.py\n@@ -1 +1 @@\n-{old}\n+{old}{new}\n")
        Collector().feed(html)
        assert not {"\u202e", "\x1b", "\r", "\udcff"} & set(html)
    assert (tags, attributes) == ({"details", "summary", "div", "span"}, {"style", "class", "title", "open"})
