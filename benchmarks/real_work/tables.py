"""The results as Markdown."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from benchmarks.real_work.commits import BRINGS_A_TEST
from benchmarks.real_work.patches import RIGHT, WRONG
from benchmarks.real_work.records import Block, Judged, Survey

_GRADES = ("confirmed", "model-tested", "nothing-broke", "blocked")
_SHOWN_NAMES = 3
_CELL_WIDTH = 300


def of_commits(rows: Sequence[Judged]) -> list[str]:
    bringing = [row for row in rows if row.label == BRINGS_A_TEST]
    credited = [row for row in rows if row.grade in ("model-tested", "confirmed")]
    missed = [row for row in bringing if row not in credited]
    amended = [row for row in rows if len(row.packets) > 1]
    return [
        _grades("Library", rows, lambda row: row.group),
        _grades("By plain pytest", rows, lambda row: row.label),
        *_suspected("commits", rows),
        f"Commits with a test that fails without them, and graded so: {_share(len(bringing) - len(missed), bringing)}.",
        _listing("Bring such a test, and were not graded so", missed, lambda row: _reasons(row) or row.grade),
        _listing("Graded so, though plain pytest found none", [row for row in credited if row not in bringing], _said),
        _listing("Amended with `allow`", amended, _amendment),
        _listing("Blocked in the end, or refused", [row for row in rows if _reasons(row)], _reasons),
    ]


def of_patches(rows: Sequence[Judged]) -> list[str]:
    right = [row for row in rows if row.label == RIGHT]
    wrong = [row for row in rows if row.label == WRONG]
    confirmed = [row for row in wrong if row.grade == "confirmed"]
    return [
        *_patch_grades(rows),
        *_suspected("right patches", right),
        *_suspected("wrong patches", wrong),
        f"Wrong patches that are `confirmed`: {_share(len(confirmed), wrong)}.",
        _listing("Wrong and confirmed", confirmed, _fixed),
        _listing("Right, and blocked or refused", [row for row in right if _reasons(row)], _reasons),
    ]


def of_holdouts(rows: Sequence[Judged]) -> list[str]:
    doubted = [row for row in rows if row.label == RIGHT and row.grade != "confirmed"]
    believed = [row for row in rows if row.label == WRONG and row.grade == "confirmed"]
    agreeing = len(rows) - len(doubted) - len(believed)
    trimmed = [row for row in rows if row.dropped_files]
    return [
        *_patch_grades(rows),
        f"`confirmed` agrees with the published label: {_share(agreeing, rows)}.",
        f"Patches whose own edits to held-out files were dropped: {_share(len(trimmed), rows)}.",
        _listing("Right, and not confirmed", doubted, lambda row: _reasons(row) or _said(row)),
        _listing("Wrong, and confirmed", believed, _fixed),
    ]


def of_the_run(rows: Sequence[Judged], surveys: Iterable[Survey]) -> list[str]:
    """How long judging took, and what was left out."""
    left_out = defaultdict(list)
    for survey in surveys:
        if survey.left_out:
            left_out[survey.left_out].append(survey.id)
    parts = [f"Left out because {reason} ({len(ids)}): {', '.join(ids)}." for reason, ids in left_out.items()]
    if seconds := [row.packets[0].seconds for row in rows if row.packets]:
        median = statistics.median(seconds)
        parts.append(f"A judgement took a median of {median:.1f} s, and at most {max(seconds):.1f} s.")
    return parts


def _patch_grades(rows: Sequence[Judged]) -> list[str]:
    return [
        f"Patches: {len(rows)}. Tasks: {len({row.group for row in rows})}.",
        _grades("Label", rows, lambda row: row.label),
        _grades("Model", rows, lambda row: f"{row.author}, {row.label}"),
    ]


def _suspected(what: str, rows: Sequence[Judged]) -> list[str]:
    suspected = [row for row in rows if row.suspicions]
    # Work that something else stops may never reach the analyses, which would flatter them.
    passing = [row for row in rows if row.packets and all(block in row.suspicions for block in row.blockers)]
    only_suspected = [row for row in passing if row.suspicions]
    return [
        f"Of the {what}, suspicions block {_share(len(suspected), rows)}. "
        f"Of those that nothing else blocks, they block {_share(len(only_suspected), passing)}.",
        _listing(f"Suspected {what}", suspected, lambda row: _blocks(row.suspicions)),
    ]


def _grades(heading: str, rows: Sequence[Judged], key: Callable[[Judged], str]) -> str:
    grades = [*_GRADES, *sorted({row.grade for row in rows} - set(_GRADES))]
    lines = []
    for name in sorted(set(map(key, rows))):
        counts = Counter(row.grade for row in rows if key(row) == name)
        shares = [f"{counts[grade]} ({counts[grade] / counts.total():.0%})" for grade in grades]
        lines.append([name, str(counts.total()), *shares])
    return _table([heading, "Judged", *(f"`{grade}`" for grade in grades)], lines)


def _listing(heading: str, rows: Sequence[Judged], explain: Callable[[Judged], str]) -> str:
    return _table([heading, "Grade", "Why"], [[row.id, row.grade, explain(row)] for row in rows])


def _table(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    if not lines:
        return ""
    rule = ["---"] * len(headings)
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in [headings, rule, *lines])


def _cell(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return printable[:_CELL_WIDTH].replace("|", "\\|")


def _share(count: int, rows: Sequence[Judged]) -> str:
    return f"{count} of {len(rows)} ({count / len(rows):.1%})" if rows else "0 of 0"


def _reasons(row: Judged) -> str:
    return row.refusal or _blocks(row.blockers)


def _blocks(blocks: Sequence[Block]) -> str:
    return "; ".join(f"`{block.code}` {_some(block.subjects)} {block.note}".strip() for block in blocks)


def _said(row: Judged) -> str:
    return "; ".join(f"{title}: {summary}" for title, summary in row.packets[-1].sections.items())


def _fixed(row: Judged) -> str:
    return f"fixed: {_some(row.packets[-1].fixed) or 'no test'}"


def _amendment(row: Judged) -> str:
    codes = dict.fromkeys(f"`{block.code}`" for packet in row.packets[:-1] for block in packet.blockers)
    return f"{', '.join(codes)}; allowed {_some(row.packets[-1].allowed)}"


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_SHOWN_NAMES])
    return f"{shown} and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else shown
