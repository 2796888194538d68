"""What a model is told when it drafts tests."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sol_kernel.base import globs
from sol_kernel.domain.filekinds import is_test
from sol_kernel.domain.record import Record
from sol_kernel.domain.spec import EVERYTHING
from sol_kernel.lifecycle.listings import MOST_FILES_SEARCHED, as_many_as_fit
from sol_kernel.workspace.store import Store

DRAFT_FILE = "test_sol_draft.py"

_BRIEF = """Write acceptance tests for the task below. Do not do the task: someone else will, and your tests judge that.

The task:
{task}

Write one to three pytest functions, about fifteen lines in all, for a person to read and approve.
- Each must fail on the code as it is now, and pass on any right solution. So assert only what the task states.
- Each should fail by an assertion, and not by an error. Import only what exists, or what the task names.
- Go through the public interface, with inputs of your own. Use no mocks, no network and no new dependencies."""
# A test that first passes on the fault has shown that it reaches it. One that fails at once may fail for any reason.
_WITH_TOOLS = f"""Read the code first. Write each test so that it passes on today's behaviour, and run it. Then turn \
its assertion into what the task asks for, and see it fail.

Write the tests to the file {DRAFT_FILE} in the current folder. No other change is kept. If you cannot write it, end \
with the tests in one fenced code block."""
_WITHOUT_TOOLS = f"Reply with the file {DRAFT_FILE}, in one fenced code block."

_DEFINED_NAME = re.compile(r"(?m)^[ \t]*(?:async +)?(?:def|class) +(\w+)")


def draft_prompt(store: Store, record: Record) -> str:
    spec = record.spec
    parts = [_BRIEF.format(task="\n".join([spec.task, *spec.interfaces, *spec.constraints]))]
    if EVERYTHING not in spec.owns:
        parts.append(f"The task concerns: {', '.join(spec.owns)}")
    if not record.opened.terms.model.tools:
        return "\n\n".join([*_listings(store, record), *parts, _WITHOUT_TOOLS])
    parts += [f"The project is checked with: {check.command}" for check in record.checks.values()]
    return "\n\n".join([*parts, _WITH_TOOLS])


def _listings(store: Store, record: Record) -> Iterator[str]:
    """For a model that cannot read files: as many as fit, those that the task says most about first."""
    spec = record.spec
    visible = [path for path in store.paths(record.base) if path not in spec.holdout]
    paths = [path for path in visible if path.endswith(".py") and globs.covered(path, spec.owns)]
    words = set(re.findall(r"\w+", spec.task))

    def read(path: str) -> str:
        return store.text(record.base, path)

    def relevance(path: str) -> tuple[bool, int, bool]:
        names = {*_DEFINED_NAME.findall(read(path)), *re.findall(r"\w+", path)}
        return path in spec.task, len(words & names), not is_test(path)

    named_first = sorted(paths, key=lambda path: path not in spec.task)
    best_first = sorted(named_first[:MOST_FILES_SEARCHED], key=relevance, reverse=True)
    return as_many_as_fit((path, read(path)) for path in best_first)
