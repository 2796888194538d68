"""A batch as a table, with a row for each task."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from sol_kernel.base.advice import Advice, Voice
from sol_kernel.base.codes import Grade
from sol_kernel.base.fence import harmless
from sol_kernel.base.money import Cost
from sol_kernel.display import markup as m
from sol_kernel.display.advising import advice_on, remedy_for
from sol_kernel.display.cards import replay_banner
from sol_kernel.display.grades import LOOKS, grade_badge
from sol_kernel.display.state import state_of
from sol_kernel.domain.evidence import BatchRow
from sol_kernel.domain.replay import Replay

_MOST_ROWS = 100
_MOST_FILES = 3
_MOST_NODES = 3
_TASK_WIDTH = 70
_SHARED_TASK_WIDTH = 200
_SHIP_THEM = "{ship} ships the {value} that nothing blocks."


def batch_table(
    name: str, tasks: Sequence[BatchRow], notice: Replay | None, *, shippable: int, voice: Voice = Voice.API
) -> dict[str, str]:
    """The table as plain text and as HTML, by MIME type."""
    finished = [task for task in tasks if _is_finished(task)]
    graded = Counter(map(_grade_of, tasks))
    shares = [f"{graded[grade]} {grade}" for grade in reversed(Grade) if graded[grade] or grade is Grade.BLOCKED]
    if not_run := [task for task in tasks if task.skipped and not task.evidence]:
        shares.append(f"{len(not_run)} not run")
    title = f"{name}: {len(finished)} of {len(tasks)} finished, {', '.join(shares)}; total cost {_total(tasks)}"
    the_rest = Advice("[... {value} more; see {batch_episodes} ...]", value=str(len(tasks) - _MOST_ROWS))
    more = the_rest.worded(voice) if len(tasks) > _MOST_ROWS else ""
    files = _files(tasks)
    shared, own_words = _split_texts([task.task for task in tasks])
    # With a template, the words that differ only repeat the file.
    words_tell_more = any(words.strip("`'\".,:;") not in file for words, file in zip(own_words, files, strict=True))
    lead = ["#", "file", *(["task"] if words_tell_more else [])]
    where = ["node"] if any(task.nodes.running or task.nodes.finished for task in tasks) else []

    text_rows = []
    html_rows = []
    for number in _numbers_to_show(tasks):
        task = tasks[number]
        grade = _grade_of(task)
        which = [str(number), files[number], *([own_words[number]] if words_tell_more else [])]
        state, cost, episode, model = _facts(task)
        nodes = [_nodes(task)] if where else []
        text_rows.append([*which, grade or "", state, *nodes, cost, episode, model, _next_step(task, voice)])
        standing = _stacked(grade_badge(grade), state)
        html_rows.append([*which, standing, *nodes, cost, _stacked(episode, model), _next_step(task, Voice.MAGICS)])

    def summary(voice: Voice) -> list[tuple[str, str]]:
        rows = [("task", shared)] if shared else []
        if shippable and len(finished) == len(tasks):
            rows.append(("next", Advice(_SHIP_THEM, episode=name, value=str(shippable)).worded(voice)))
        return rows

    lines = [title, f"replay: {notice}" if notice else ""]
    lines += [f"{label}: {harmless(text)}" for label, text in summary(voice)]
    lines += [m.plain_table([*lead, "grade", "state", *where, "cost", "episode", "model", "next"], text_rows), more]
    html = m.card(
        m.GREY,
        m.div(m.tag("b", title)),
        replay_banner(notice),
        m.tag("progress", value=str(len(finished)), max=str(len(tasks)), style="width:100%;"),
        m.fields(summary(Voice.MAGICS)),
        m.table([*lead, "grade", *where, "cost", "episode", "next"], html_rows),
        more,
    )
    return {"text/plain": "\n".join(filter(None, lines)), "text/html": html}


def _stacked(above: str, below: str) -> m.Html:
    """Two facts in one column, which leaves the width to the next step."""
    return m.join([m.div(above, style="white-space:nowrap;"), " ", m.div(below, style=m.FAINT)])


def _nodes(task: BatchRow) -> str:
    """Where its checks run now, or else where they ran."""
    running = () if _is_finished(task) else task.nodes.running
    names = running or task.nodes.finished
    more = f" and {len(names) - _MOST_NODES} more" if len(names) > _MOST_NODES else ""
    return ("running on " if running else "") + ", ".join(names[:_MOST_NODES]) + more


def _grade_of(task: BatchRow) -> Grade | None:
    return task.evidence.record.grade if task.evidence else None


def _is_finished(task: BatchRow) -> bool:
    if task.skipped:
        return True
    return task.evidence is not None and task.evidence.record.settled


def _total(tasks: Sequence[BatchRow]) -> Cost:
    costs = [task.evidence.task_cost for task in tasks if task.evidence]
    return Cost(known=sum(cost.known for cost in costs), complete=all(cost.complete for cost in costs))


def _numbers_to_show(tasks: Sequence[BatchRow]) -> list[int]:
    """In order. From a long batch, the tasks with the best grades are the first to be left out."""
    lowest_first = [Grade.BLOCKED, None, *Grade]
    by_urgency = sorted(range(len(tasks)), key=lambda number: lowest_first.index(_grade_of(tasks[number])))
    return sorted(by_urgency[:_MOST_ROWS])


def _files(tasks: Sequence[BatchRow]) -> list[str]:
    """What each task owns, without what they all own, unless that is all it has."""
    common = set(tasks[0].owns).intersection(*(task.owns for task in tasks))
    cells = []
    for task in tasks:
        paths = [path for path in task.owns if path not in common] or task.owns
        more = f" and {len(paths) - _MOST_FILES} more" if len(paths) > _MOST_FILES else ""
        cells.append(", ".join(paths[:_MOST_FILES]) + more)
    return cells


def _split_texts(texts: Sequence[str]) -> tuple[str, list[str]]:
    """The words that all the texts open and close with, and for each text the words in between."""
    split = [text.split() for text in texts]
    opening = _common_start(split)
    rests = [words[len(opening) :] for words in split]
    closing = _common_start([words[::-1] for words in rests])[::-1] if opening else []
    own = [_shortened(words[: len(words) - len(closing)], _TASK_WIDTH) for words in rests]
    gap = ["…"] if opening and any(own) else []
    return _shortened([*opening, *gap, *closing], _SHARED_TASK_WIDTH), own


def _common_start(texts: Sequence[Sequence[str]]) -> list[str]:
    alike = takewhile(lambda words: len(set(words)) == 1, zip(*texts, strict=False))
    return [words[0] for words in alike]


def _shortened(words: Sequence[str], width: int) -> str:
    return "".join(textwrap.wrap(" ".join(words[:width]), width, max_lines=1, placeholder=" …"))


def _facts(task: BatchRow) -> list[str]:
    if not task.evidence:
        return ["not run" if task.skipped else "waiting", "", "", ""]
    record = task.evidence.record
    return [state_of(record), str(task.evidence.task_cost), record.id, record.model]


def _next_step(task: BatchRow, voice: Voice) -> str:
    if task.skipped:
        return f"{task.skipped} {task.advice.worded(voice)}" if task.advice else task.skipped
    if not task.evidence:
        return ""
    record = task.evidence.record
    if record.findings:
        codes = ", ".join(finding.code for finding in record.findings)
        remedy = remedy_for(record, record.findings[0], voice)
        return f"{codes}. {remedy}" if remedy else codes
    return advice_on(record, LOOKS[record.grade].brief, voice) if record.grade else ""
