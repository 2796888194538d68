"""Makes one result of the shards'. It passes only if each of them does."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sol_kernel.base.excerpts import excerpt
from sol_kernel.checks.outcomes import worst
from sol_kernel.checks.transcript import STORED_CHARACTERS
from sol_kernel.domain.jobs import Result, Tests

# Topics of the guest code.
_SHARED_OUT = "files shared out"
_WITHOUT_TESTS = "commands without tests"
_FAILED = 1
_NO_TESTS = 5  # pytest's exit status


def merged(parts: Sequence[Result], *, is_direct: bool) -> Result:
    """`is_direct` says that no wrapper stands before the test tool, so that no failure can cut a later step off."""
    output = _output(parts)
    whole = Result(
        status=_status(parts),
        stopped=next((part.stopped for part in parts if part.stopped), None),
        setup_failed=any(part.setup_failed for part in parts),
        seconds=max(part.seconds for part in parts),
        output=excerpt(output, STORED_CHARACTERS, lambda span: output[span.start : span.end]),
        is_cut=len(output) > STORED_CHARACTERS or any(part.is_cut for part in parts),
        root=parts[0].root,
        home=parts[0].home,
        bad_report=next((part.bad_report for part in parts if part.bad_report), None),
        altered=_distinct(part.altered for part in parts),
        rebuilt=_distinct(part.rebuilt for part in parts),
        drifted=any(part.drifted for part in parts),
        reasons=_distinct(part.reasons for part in parts),
        observed={
            topic: _distinct(part.observed.get(topic, ()) for part in parts)
            for topic in _distinct(part.observed for part in parts)
        },
        timings={file: time for part in parts for file, time in part.timings.items()},
        shards=1 if all(map(_ran_whole, parts)) else len(parts),
    )
    if whole.stopped or all(part.tests is None for part in parts):
        return whole
    if gap := _why_incomplete(parts, is_direct=is_direct):
        return replace(whole, status=whole.status or _FAILED, bad_report=whole.bad_report or gap)
    whole = replace(whole, tests=_tests(parts))
    return replace(whole, bad_report=whole.bad_report or _odd_exit(parts)) if whole.failing else whole


def _ran_whole(part: Result) -> bool:
    """Whether it ran its tests without the guest code that leaves the other shards' out."""
    return bool(part.tests) and _SHARED_OUT not in part.observed


def _status(parts: Sequence[Result]) -> int | None:
    if any(part.status is None for part in parts):
        return None
    failures = [part.status for part in parts if part.status]
    if failures:
        return next((status for status in failures if status != _FAILED), _FAILED)
    without_tests = set.intersection(*(set(part.observed.get(_WITHOUT_TESTS, ())) for part in parts))
    return _NO_TESTS if without_tests else 0


def _why_incomplete(parts: Sequence[Result], *, is_direct: bool) -> str | None:
    """Why some tests may have run in no shard."""
    met_by_any = set(_distinct(part.observed.get(_SHARED_OUT, ()) for part in parts))
    for number, part in enumerate(parts, 1):
        if part.tests is None:
            return f"shard {number} of {len(parts)} wrote no report"
        reached_every_step = is_direct or part.status == 0
        if reached_every_step and set(part.observed.get(_SHARED_OUT, ())) != met_by_any:
            return "the shards did not find the same test files"
    return None


def _odd_exit(parts: Sequence[Result]) -> str | None:
    """A failure that is tolerated in one shard must not excuse how another ended."""
    for number, part in enumerate(parts, 1):
        if bool(part.status) != bool(part.failing):
            return f"shard {number} of {len(parts)} had exit status {part.status} with {len(part.failing)} failing"
    if len({part.status for part in parts if part.status}) > 1:
        return "the shards failed with different exit statuses"
    return None


def _tests(parts: Sequence[Result]) -> Tests:
    """What several shards report, such as a folder that does not load, stands once."""
    tests: Tests = {}
    for part in parts:
        for test, status in (part.tests or {}).items():
            tests[test] = worst(tests[test], status) if test in tests else status
    return tests


def _output(parts: Sequence[Result]) -> str:
    """The shards that failed come last, since the end of an output is what is shown first."""
    first = parts[0]
    texts = []
    for number, part in sorted(enumerate(parts, 1), key=lambda numbered: numbered[1].status != 0):
        text = part.output.replace(part.root, first.root).replace(part.home, first.home) if part.root else part.output
        texts.append(f"[shard {number} of {len(parts)}]\n{text.rstrip()}\n")
    return "\n".join(texts)


def _distinct(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))
