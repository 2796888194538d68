"""The places that an answer cites, in the ways that models write them."""

import pytest

from sol_kernel.base.code_blocks import as_code_block, code_blocks
from sol_kernel.lifecycle.asking_mentions import mentions_in
from sol_kernel.lifecycle.asking_names import FileNames

PRICE = "src/shop/price.py"
FILES = FileNames(
    [
        PRICE,
        "src/shop/__init__.py",
        "tests/__init__.py",
        "docs/release notes.md",
        "docs/说明.md",
        "app/(shop)/[id]/page.tsx",
        "Makefile",
        ".gitignore",
        ".env.local",
        "bin/test",
        "notes.md",
    ],
    roots=["/home/me/shop", "/cache/runs/ep-1/files"],
)


def cited(text, files=FILES):
    return [(mention.path, mention.line, mention.last_line) for mention in mentions_in(text, files)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"See {PRICE}:12.", [(PRICE, 12, 12)]),
        (f"({PRICE}:12:5)", [(PRICE, 12, 12)]),
        (f"{PRICE}:12:    return 3", [(PRICE, 12, 12)]),
        (f"{PRICE}:12, 3 times", [(PRICE, 12, 12)]),
        (f"`{PRICE}:3, 7-9`", [(PRICE, 3, 3), (PRICE, 7, 9)]),
        (f"{PRICE}:12 - 3 callers", [(PRICE, 12, 12)]),
        (f"{PRICE}#L12C3-L14C9", [(PRICE, 12, 14)]),
        (f'File "{PRICE}", line 12, in total', [(PRICE, 12, 12)]),
        (f"lines 3 and 7 of `{PRICE}`", [(PRICE, 3, 3), (PRICE, 7, 7)]),
        (f"Unlike notes.md, line 3 of {PRICE} rounds", [("notes.md", None, None), (PRICE, 3, 3)]),
        (f"{PRICE}, line 3 in the loop", [(PRICE, 3, 3)]),
        (f"| `{PRICE}` | line 3 |", [(PRICE, 3, 3)]),
        (f"| File | Line |\n|-|-|\n| `{PRICE}`  | 3-4 |", [(PRICE, 3, 4)]),
        (f"| File | Callers |\n|-|-|\n| `{PRICE}` | 30 |", [(PRICE, None, None)]),
        (f"{PRICE} (lines 3, 7 and 9 as well)", [(PRICE, 3, 3), (PRICE, 7, 7), (PRICE, 9, 9)]),
        (f"{PRICE} (line 3, 7 times)", [(PRICE, 3, 3)]),
        (f"It rounds.\u3010F:{PRICE}\u2020L3-L4\u3011", [(PRICE, 3, 4)]),
        (f"**File:** `{PRICE}`\n**Line:** 3", [(PRICE, 3, 3)]),
        (f"[price.py:12]({PRICE})", [(PRICE, 12, 12), (PRICE, None, None)]),
        (f"[line 12]({PRICE})", [(PRICE, 12, 12)]),
        ("[it](docs/release%20notes.md#L2)", [("docs/release notes.md", 2, 2)]),
        ("[it](file:///home/me/shop/notes.md#L2)", [("/home/me/shop/notes.md", 2, 2)]),
        (f"{PRICE}::test_total", [(PRICE, None, None)]),
        ("`docs/old notes.md:3`", [("docs/old notes.md", 3, 3)]),
        ("`old notes.md:3`", [("old notes.md", 3, 3)]),
        ("line 3 of `old notes.md`", [("old notes.md", 3, 3)]),
        (f"`pytest {PRICE}`", [(PRICE, None, None)]),
        (f"价格在{PRICE}:2中，见docs/说明.md:1。", [(PRICE, 2, 2), ("docs/说明.md", 1, 1)]),  # noqa: RUF001
        (f"_{PRICE}:2_", [(PRICE, 2, 2)]),
        ("in rounding.py and `lib/money.js`", [("rounding.py", None, None), ("lib/money.js", None, None)]),
        ("Dockerfile:3 and .gitignore:1", [("Dockerfile", 3, 3), (".gitignore", 1, 1)]),
        ("/etc/hosts:1 and ../other/a.py:2", [("/etc/hosts", 1, 1), ("../other/a.py", 2, 2)]),
        (f"```\nopen('out/a.csv')\n{PRICE}:4: x\n```", [(PRICE, 4, 4)]),
        (f"{PRICE}:{'9' * 5000}", [(PRICE, 999_999_999_999, 999_999_999_999)]),
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_ways_to_cite(text, expected):
    assert cited(text) == expected


LOOK_ALIKES = [
    "https://example.com/src/shop/price.py:12",
    "http://localhost:8080/a.html",
    "[docs](https://example.com/a/b.py#L3)",
    "www.example.com/guide.html",
    "example.com:443",
    "db.local:5432",
    "127.0.0.1:8000",
    "at 12:30:45",
    "2024-01-02T10:30",
    "v1.2.3",
    "python:3.11",
    "library/redis:7",
    "ghcr.io/team/shop:12",
    "numpy==1.26.4",
    "`shop.price.total`",
    "`decimal.ROUND_HALF_UP`",
    "`response.json`",
    "`os.path.join()`",
    "`rows[self.h:10]`",
    "e.g.",
    "i.e.:",
    "and/or",
    "1/2",
    "16:9",
    "application/json",
    "Node.js/Vue.js",
    "Node.js",
    "`*.py`",
    "`tests/test_*_io.py`",
    "`{name}_test.go`",
    "GET /api/users.json",
    "src/shop/",
    "the test",
    "line 4 of the function",
    "me@example.com",
]
FORMS = [
    "{path}:{lines}",
    "`{path}:{lines}`",
    "**{path}:{lines}**",
    "`{path}`:{lines}",
    "{path}#L{lines}",
    "[here](<{path}#L{lines}>)",
    "[`{path}:{lines}`](<{path}#L{lines}>)",
    "line {lines} of {path}",
    "Lines {lines} in `{path}`",
    "`{path}` (line {lines})",
    "{path}, lines {lines}",
    "`{path}` at line {lines}",
]
PATHS = [
    PRICE,
    f"./{PRICE}",
    f"/home/me/shop/{PRICE}",
    f"/cache/runs/ep-1/files/{PRICE}",
    "price.py",
    "shop/price.py",
    "docs/release notes.md",
    "/home/me/shop/docs/release notes.md",
    "app/(shop)/[id]/page.tsx",
    "Makefile",
    "src/shop/invented.py",
    "invented.ts",
    "app/[[...slug]]/invented.tsx",
]


@pytest.mark.parametrize("text", LOOK_ALIKES)
def test_what_only_looks_like_a_citation(text):
    assert cited(f"It uses {text} for that.") == []


@pytest.mark.parametrize("rng", range(10), indirect=True)
def test_each_planted_citation_is_found_and_nothing_else(rng):
    planted = []
    pieces = []
    for _ in range(100):
        path = rng.choice(PATHS)
        first = rng.randint(1, 5000)
        last = rng.choice([first, first + rng.randint(1, 40)])
        lines = str(first) if first == last else rng.choice("-\u2013").join([str(first), str(last)])
        planted.append((path, first, last))
        pieces.append(rng.choice(FORMS).format(path=path, lines=lines))
        pieces.append(rng.choice([". So ", ", with ", "; ", "\n- ", ".\r\n", " beside "]))
        pieces.append(rng.choice(LOOK_ALIKES))
        pieces.append(rng.choice([" then ", "\n\n", "; see "]))
    assert cited("".join(pieces)) == list(dict.fromkeys(planted))


@pytest.mark.parametrize("rng", range(10), indirect=True)
def test_any_text_can_be_read(rng):
    parts = [*"`*[]()<>:#L-,./\\% \n\0_", "```\n", "line ", " of ", "12", "\u0663", "%00", PRICE, "notes.md", "file://"]
    text = "".join(rng.choices(parts, k=3000))
    for path, first, last in cited(text):
        assert path
        assert (first is None) == (last is None)


def test_a_checkout_whose_path_has_spaces():
    files = FileNames([PRICE], roots=["/home/me/My Shop"])
    ((path, _, _),) = cited(f"See /home/me/My Shop/{PRICE}:2.", files)
    assert files.matching(path) == (PRICE,)


def test_a_code_block_holds_any_text():
    inner = "a\n```python\nb\n```\nc"
    text = f"Before\n{as_code_block(inner)}\n  ```sh\r\nls\r\n  ```\r\n```\nnever closed"
    assert [text[block] for block in code_blocks(text)] == [f"{inner}\n", "ls\r\n"]
