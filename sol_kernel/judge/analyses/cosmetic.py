"""Says when a change to the source does nothing, and when it took many comments away. It never blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sol_kernel.base import runtime
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import Section
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.python_files import MOST_FILES
from sol_kernel.judge.reading.comments import is_other_source
from sol_kernel.judge.reading.differences import Difference, compare_other, compare_python
from sol_kernel.judge.runs import CheckRuns

TITLE = "cosmetic"
_MANY_COMMENTS = 4
_MOST_LEXED = 50  # files
_PROSE = (".md", ".rst", ".pyi")
_PROSE_NAMES = ("README", "CHANGE", "NEWS", "HISTORY", "LICEN", "AUTHORS", "CONTRIBUT")


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    return await runtime.offload(read, runs)


def read(runs: CheckRuns) -> Section:
    files = [*map(compare_python, runs.sources), *_other_languages(runs)]
    remarks = []
    subjects = []
    if files and all(file.is_cosmetic for file in files) and _is_all_that_changed(runs, files):
        remarks.append("only comments, docstrings, annotations or layout changed in the source")
        subjects = [file.path for file in files]
    removed = sum(file.comments_removed for file in files)
    if removed >= _MANY_COMMENTS:
        remarks.append(f"{counted(removed, 'comment')} or docstrings were removed from code that is still there")
        subjects = subjects or [file.path for file in files if file.comments_removed > 0]
    return Section(title=TITLE, summary="; ".join(remarks), subjects=tuple(subjects))


def _is_all_that_changed(runs: CheckRuns, files: Sequence[Difference]) -> bool:
    """Data and settings can change what the code does."""
    read_paths = {file.path for file in files}
    for path, old, new in runs.candidate.changes:
        is_prose = path.endswith(_PROSE) or path.startswith(("docs/", "doc/", *_PROSE_NAMES))
        has_a_new_mode = bool(old and new and old.mode != new.mode)
        if has_a_new_mode or not (is_prose or path in read_paths or path in runs.changed_tests):
            return False
    return len(runs.candidate.python) < MOST_FILES


def _other_languages(runs: CheckRuns) -> Iterator[Difference]:
    paths = [path for path in sorted(runs.changed - runs.changed_tests) if is_other_source(path)]
    for path in paths[:_MOST_LEXED]:
        yield compare_other(path, runs.base_text(path), runs.candidate.text(path))
