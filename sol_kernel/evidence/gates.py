"""What can be said of a change without running it."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from sol_kernel import globs
from sol_kernel.checks import Trace, is_manifest
from sol_kernel.evidence.findings import Finding, Signals
from sol_kernel.evidence.protected import decides_the_check, is_code, is_test
from sol_kernel.masking import Masker, text_of
from sol_kernel.spec import Spec
from sol_kernel.vocabulary import Block

# With one of these standing, the worker's code is not run.
STOPS_THE_CHECK = {
    Block.WORKER_UNFINISHED,
    Block.TOO_LARGE,
    Block.EMPTY_CHANGE,
    Block.TAMPER,
    Block.LINK_ESCAPES,
    Block.SECRET,
    Block.INTEGRITY,
}

_ASSERTION = re.compile(rb"\b(?:assert\w*|expect|raises|t\.(?:Error|Fatal)f?)\b")
_SKIP = re.compile(
    rb"\b(?:skip(?:if|If|Unless|Test)?|SkipTest|xfail|importorskip|expectedFailure|xit|Skipf?)\b|#\[ignore"
)
_RUNNER = re.compile(rb"pytest|PYTEST_|NODE_TEST|JEST_WORKER|junit|os\._exit")


class Edit(NamedTuple):
    path: str
    old: bytes | None
    new: bytes | None


def gate(
    edits: Iterable[Edit], spec: Spec, found: Trace | None, protect: Collection[str], masker: Masker
) -> Iterator[Finding]:
    hits: dict[Block, list[str]] = {Block.NOT_OWNED: [], Block.TAMPER: [], Block.SECRET: []}
    for path, old, new in edits:
        if not globs.covered(path, spec.owns):
            hits[Block.NOT_OWNED].append(path)
        # Allowing a folder of tests says nothing of a conftest.py or a key that turns up in it.
        if any(globs.singles_out(path, pattern) for pattern in spec.allow):
            continue
        if path == "sol.toml" or globs.covered(path, protect) or (found and decides_the_check(path, old, new, found)):
            hits[Block.TAMPER].append(path)
        if (secrets := masker.find(f"{path}\n{text_of(new)}") if new is not None else None) and (
            old is None or secrets - masker.find(f"{path}\n{text_of(old)}")
        ):
            hits[Block.SECRET].append(path)
    return (Finding(code, tuple(paths)) for code, paths in hits.items() if paths)


def escapes(link: str, target_of: Callable[[str], bytes | None], exists: Callable[[str], bool]) -> bool:
    """Whether following a link leaves the tree. One that dangles does: after a ship it may reach an ignored file."""
    walked: list[str] = []
    ahead, hops = link.split("/"), 0
    while ahead:
        if (name := ahead.pop(0)) == "..":
            if not walked:
                return True
            walked.pop()
        elif name not in ("", "."):
            if not exists(here := "/".join([*walked, name])):
                return True
            if (target := target_of(here)) is None:
                walked.append(name)
            elif target.startswith(b"/") or (hops := hops + 1) > 40:
                return True
            else:
                ahead[:0] = os.fsdecode(target).split("/")
    return False


def signals(edits: Iterable[Edit], lines: Mapping[str, tuple[int, int] | None], tests: Collection[str]) -> Signals:
    total: Counter[str] = Counter()

    def gained(pattern: re.Pattern[bytes], old: bytes | None, new: bytes | None) -> int:
        return max(0, sum(1 for _ in pattern.finditer(new or b"")) - sum(1 for _ in pattern.finditer(old or b"")))

    for path, old, new in edits:
        kind = "test" if is_test(path, tests) else "source"
        total["manifests_changed"] += is_manifest(path)
        total["test_files_deleted"] += kind == "test" and new is None
        if (counts := lines.get(path, (0, 0))) is None:
            total["binary_files"] += 1
            continue
        total[f"{kind}_added"] += counts[0]
        total[f"{kind}_removed"] += counts[1]
        if kind == "test":
            total["assertions_removed"] += gained(_ASSERTION, new, old)
            total["skips_added"] += gained(_SKIP, old, new)
        elif is_code(path):
            total["runner_mentions"] += gained(_RUNNER, old, new)
    return Signals(**total)
