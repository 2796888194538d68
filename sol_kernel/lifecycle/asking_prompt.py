"""What a model is told when it is asked a question."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from sol_kernel.base.masking import Masker
from sol_kernel.domain.filekinds import is_code, is_test
from sol_kernel.domain.record import Record
from sol_kernel.lifecycle.briefing import briefing
from sol_kernel.lifecycle.listings import MOST_CHARACTERS_SHOWN, MOST_FILES_SEARCHED, as_many_as_fit
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.workers.builtin.files import TextFile
from sol_kernel.workers.builtin.reading import numbered
from sol_kernel.workers.kinds import worker_of
from sol_kernel.workspace.store import Store

ANSWER_FILE = "SOL_ANSWER.md"

_BRIEF = """Answer this question about the project. You may read its files, and may change nothing.

The question:
{question}

Whoever asks will not read the files, so make the answer complete in itself, and no longer than it needs to be. \
Support each claim with the place where you saw it, as PATH:LINE or PATH:FIRST-LAST, with the path from the project's \
root. For a notebook, give its path and name the cell. Every place that you cite is checked. If the files do not \
answer the question, say so, and do not guess."""
# Small models guess, unless the call to use their tools is the last thing that they read.
_WITH_TOOLS = "Only your last message is passed on, so put the whole answer there. Start now, by searching the files."
_THROUGH_A_FILE = f"Search and read first. Write the whole answer to {ANSWER_FILE}, the only file that you may write."
_WITHOUT_TOOLS = "The files above are all that you can see, and the project may have more."

_WORD = re.compile(r"[^\W_]{3,}")
_STEM_LENGTH = 5  # so that "rounded" finds "round"
_MOST_FILES_OFFERED = 200
_MOST_CHARACTERS_OF_A_FILE = MOST_CHARACTERS_SHOWN // 2


def question_prompt(store: Store, record: Record) -> str:
    brief = _BRIEF.format(question=record.spec.task)
    if worker_of(record).reply_reaches_orchestrator:  # where the answer would arrive unfenced
        return f"{brief}\n\n{_THROUGH_A_FILE}"
    if record.opened.terms.model.tools:
        return f"{brief}\n\n{_WITH_TOOLS}"
    masker = masker_of(record)
    listings = as_many_as_fit(_best_matches(store, record, masker))
    return "\n\n".join([briefing(store, record, [], masker), *listings, brief, _WITHOUT_TOOLS])


def _best_matches(store: Store, record: Record, masker: Masker) -> Iterator[tuple[str, str]]:
    """Paths with their numbered lines: first the files that the question names, then those with its rarest words."""
    question = record.spec.task
    stems = {word[:_STEM_LENGTH] for word in _WORD.findall(question.casefold())}

    def read(path: str) -> str:
        text = TextFile.of(store.contents(record.base, path) or b"").text
        return "" if "\0" in text else text[:MOST_CHARACTERS_SHOWN]

    def stems_in(text: str) -> set[str]:
        return stems.intersection(word[:_STEM_LENGTH] for word in _WORD.findall(text.casefold()))

    def promise(path: str) -> tuple[bool, int, bool, bool]:
        return path in question, len(stems_in(path)), is_code(path), not is_test(path)

    paths = sorted(store.paths(record.base), key=promise, reverse=True)[:MOST_FILES_SEARCHED]
    matched = {path: stems_in(f"{path} {read(path)}") for path in paths}
    files_with = Counter(stem for found in matched.values() for stem in found)

    def relevance(path: str) -> tuple[bool, float]:
        return path in question, sum(1 / files_with[stem] for stem in matched[path])

    for path in sorted(paths, key=relevance, reverse=True)[:_MOST_FILES_OFFERED]:
        if text := read(path):
            lines = numbered(text, range(1, len(text) + 1), masker, room=_MOST_CHARACTERS_OF_A_FILE)
            is_whole = len(lines) > text.removesuffix("\n").count("\n")
            yield path, "\n".join(lines if is_whole else [*lines, "[the rest is not shown]"])
