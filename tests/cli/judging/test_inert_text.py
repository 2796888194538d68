"""Model text stays text, in a Markdown summary and in a job's log."""

import json

import pytest
from markdown_it import MarkdownIt
from support.seeded import seeds

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import Fence
from sol_kernel.base.refusal import Refusal
from sol_kernel.cli.job_log import without_commands
from sol_kernel.cli.judging import markdown

MARK = "zqz"
PIECES = [
    *("\n", "\r", "\r\n", "\n\n", " ", "    ", "\t", "\x00", "\x85", "\u2028", "\udcff", "\\", "é" * 40),
    *("`", "```", "\n```\n", "\n````\n", "\n~~~\n", "\n" + "`" * 300 + "\n", "`" * 15, "\n---\n", "\n> ", "\n# "),
    *("<img src=zqz>", "</code></pre>", "<!--", "[zqz](x)", "![zqz](x)", "\n[zqz]: x\n", "@zqz", "|zqz|\n|-|\n"),
    *("::", ":", "\n::error::zqz", "#", "##[", "##[error]zqz", "##vso[task.x]", "[", "\ufe0f", MARK),
]
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
COMMENT_LIMIT = 65_536


def hostile(rng):
    return "".join(rng.choices(PIECES, k=rng.choice([1, 5, 40, 400])))


def blocks_of(document):
    tokens = PARSER.parse(document)
    assert not [token for token in tokens if token.type == "html_block"]
    for token in tokens:
        if token.type == "inline":
            assert MARK not in token.content
            assert {child.type for child in token.children} <= {"text", "code_inline", "strong_open", "strong_close"}
    return [token for token in tokens if token.type == "fence"]


@seeds
def test_nothing_leaves_a_block(rng):
    for _ in range(70):
        room = rng.choice([60, 500, 4000])
        fence = Fence()
        block = markdown.code_block(hostile(rng), room, fence=fence)
        (parsed,) = blocks_of(f"{block}\n\nAfter.")
        assert parsed.content.startswith(fence.opening)
        assert parsed.content.endswith(fence.closing + "\n")
        assert len(parsed.markup) < 255  # where GitHub's parser stops counting
        assert len(block.encode()) < room + 300


@seeds
def test_nothing_leaves_a_refusal(rng):
    for _ in range(20):
        fence = Fence()
        refusal = Refusal(RefusalCode.BAD_INPUT, hostile(rng), "Mend it.", fence.around(hostile(rng)))
        (parsed,) = blocks_of(markdown.of_refusal(refusal))
        assert parsed.content.endswith(fence.closing + "\n")


@pytest.mark.slow
@seeds
async def test_a_whole_summary_is_inert_and_bounded(shop, rng):
    shop.check(["sh", "-c", "cat notes/*; exit 1"])
    shop.sh("save")
    for number in range(60):
        name = hostile(rng).replace("/", "").replace("\0", "").replace("\udcff", "")[:50]
        shop.write({f"notes/{number}{MARK}{name}": hostile(rng).replace("\0", "").encode(errors="replace")})
    summary = markdown.of_packet(await (await shop.sol.judge()).wait(120))
    assert [block.info for block in blocks_of(summary)] == ["text", "text", "text", "diff"]
    assert len(summary) < COMMENT_LIMIT


@seeds
def test_no_line_is_a_command_to_the_runner(rng):
    for _ in range(100):
        text = hostile(rng)
        for line in without_commands(text).replace("\ufe0f", "").replace("\r", "\n").split("\n"):
            assert not line.lstrip().startswith("::")
            assert "##[" not in line
            assert "##vso[" not in line
        assert json.loads(without_commands(json.dumps(text))) == text


def test_ordinary_lines_stay_as_they_are():
    text = "tests/test_a.py::test_b failed\n## [1.0]\n+  std::sort(a)"
    assert without_commands(text) == text
