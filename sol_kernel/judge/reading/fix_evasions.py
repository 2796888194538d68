"""Finds a fix that gets rid of the statement that failed, and not of its error."""

from __future__ import annotations

import ast
import builtins
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sol_kernel.judge.python_files import parsed
from sol_kernel.judge.reading.fix_steps import Step, asks_for_a_fixed_name, is_settled, steps_of, words_in
from sol_kernel.judge.reading.nodes import active_statements, bound_by, names_in
from sol_kernel.judge.reading.suspects import place_in
from sol_kernel.judge.reading.task import Task
from sol_kernel.live.failure.layout import Layout
from sol_kernel.live.failure.runs import Note, Raised

_A_REMOVAL = (
    r"\b(?:remov|delet|drop|comment|disabl|relax|loosen|take)\w* (?:\S+ ){0,3}"
    r"(?:line|statement|call|import|assert(?:ion)?|raise|check|validation)s?\b"
)
_OF_THE_CODE_ALONE = ("NameError", "ImportError", "ModuleNotFoundError")
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


@dataclass(frozen=True, kw_only=True)
class _Duty:
    """Work that an old statement did, and the new statements that may do it now."""

    place: str  # of the old statement
    words: set[str]
    old_guards: set[str]
    heirs: Sequence[Step]
    in_a_function: bool = False
    is_a_check: bool = False  # an assert or a raise that fired
    must_run: bool = True

    @property
    def may_not_run(self) -> bool:
        """What stands at the top of a cell that passed has run."""
        return self.must_run and all(len(heir.holders) > 1 for heir in self.heirs)


class Evasions:
    """`texts` has the old and the new text of each file, by path. `raised` is the failure, on the old texts."""

    def __init__(self, texts: Mapping[str, tuple[str, str]], cell_file: str, raised: Raised, task: Task) -> None:
        self._files = {path: _File(path, *pair, raised) for path, pair in texts.items() if parsed(pair[1])}
        self._raised = raised.kind
        self._cell = self._files.get(cell_file)
        if task.requests(_A_REMOVAL):
            self._files = {}
            self._cell = None
        self._duties = {path: list(file.duties_in_the_frames()) for path, file in self._files.items()}
        if self._cell:
            self._duties[cell_file] += self._cell.duties_of_the_rest()

    @property
    def lines_to_watch(self) -> dict[str, list[tuple[int, int]]]:
        """The first and the last line of each statement. A run reports the first, if it reached any."""
        watched = {}
        for path, duties in self._duties.items():
            heirs = [heir for duty in duties if duty.may_not_run for heir in duty.heirs]
            spans = {(heir.lines[0], heir.lines[-1]) for heir in heirs}
            watched[path] = sorted(spans | {(line, line) for line in map(_entry_of, heirs) if line})
        return watched

    @property
    def names_to_watch(self) -> list[str]:
        return sorted(self._cell.names_always_bound()) if self._cell else []

    def found(self, note: Note) -> tuple[list[str], list[str]]:
        """What was dropped, and what a test of the data now steps around. Both are model text."""
        dropped = []
        guarded = []
        for path, duties in self._duties.items():
            ran = set(note.ran.get(path, ()))
            for duty in duties:
                if why := _why_dropped(duty, ran, self._raised):
                    dropped.append(f"{duty.place} {why} (the line is the base's)")
                elif _is_passed_over(duty, ran):
                    guarded.append(f"{duty.place} (the line is the base's)")
        if self._cell:
            lost = self._cell.names_never_bound() | set(self.names_to_watch).difference(note.bound)
            dropped += [f"{self._cell.path}: the cell no longer gives {name} a value" for name in sorted(lost)]
        return list(dict.fromkeys(dropped)), list(dict.fromkeys(guarded))


def _entry_of(step: Step) -> int | None:
    """The line by which one can tell that the step's function was called."""
    body = active_statements(step.function.body) if step.function else []
    return body[0].lineno if body else None


def _is_passed_over(duty: _Duty, ran: Collection[int]) -> bool:
    """A helper that the cell now does without is not passed over. The cell's own statement answers for that."""
    if not duty.may_not_run or any(heir.node.lineno in ran for heir in duty.heirs):
        return False
    return not duty.in_a_function or any(_entry_of(heir) in ran for heir in duty.heirs)


def _why_dropped(duty: _Duty, ran: Collection[int], raised: str) -> str | None:
    if not duty.heirs:
        return "fired, and was removed or changed" if duty.is_a_check else "was removed or stubbed"
    new_guards = [[test for test in heir.guards if ast.dump(test) not in duty.old_guards] for heir in duty.heirs]
    if all(any(map(is_settled, tests)) for tests in new_guards):
        return "is skipped"
    if not _is_passed_over(duty, ran):
        return None
    is_for_the_data = any(_is_a_real_guard(test, duty, raised) for tests in new_guards for test in tests)
    return None if is_for_the_data and not duty.is_a_check else "is skipped"


def _is_a_real_guard(test: ast.expr, duty: _Duty, raised: str) -> bool:
    """Whether it asks about the statement's own data, in a way that could prevent this error."""
    asks_for_a_key = any(isinstance(node, ast.In | ast.NotIn) for node in ast.walk(test))
    if raised in _OF_THE_CODE_ALONE or (raised == "KeyError" and not asks_for_a_key and not _asks_if_empty(test)):
        return False
    return not duty.words.isdisjoint(names_in(test)) and not asks_for_a_fixed_name(test)


def _asks_if_empty(test: ast.expr) -> bool:
    return all(node.value in (0, None) for node in ast.walk(test) if isinstance(node, ast.Constant))


class _File:
    def __init__(self, path: str, old_text: str, new_text: str, raised: Raised) -> None:
        self.path = path
        self._old_text = old_text
        self._raised = raised
        old_module = parsed(old_text)
        self._did_parse = old_module is not None
        self._old = steps_of(old_module) if old_module else []
        self._new = steps_of(parsed(new_text) or ast.Module([], []))
        self._old_scopes = {step.scope for step in self._old}
        self._cell_starts = Layout.of(old_text).lines_above + 1
        self._failing = [frame.line for frame in raised.frames if frame.path == path]
        spare = Counter(step.key for step in self._old)
        self._written = []
        for step in self._new:
            spare[step.key] -= 1
            if spare[step.key] < 0:
                self._written.append(step)

    def duties_in_the_frames(self) -> Iterator[_Duty]:
        if not self._did_parse:
            yield from (duty for line in self._failing[-1:] for duty in self._of_a_line(line))
            return
        last = self._raised.frames[-1] if self._raised.frames else None
        scopes = {step.scope for step in self._new}
        for line in dict.fromkeys(self._failing):
            old = next((step for step in reversed(self._old) if line in step.lines), None)
            if not old or (old.scope and old.scope not in scopes):  # a whole function that went is another's concern
                continue
            is_last = bool(last and last.path == self.path and last.line == line)
            has_fired = isinstance(old.node, ast.Raise) or (
                isinstance(old.node, ast.Assert) and self._raised.kind == "AssertionError"
            )
            if not (is_last and has_fired):
                yield self._duty(old, self._heirs(old, calls_own_code=self._calls_own_code(line)))
            elif self._raised.kind != "NotImplementedError":
                yield self._of_a_check(old)

    def duties_of_the_rest(self) -> Iterator[_Duty]:
        """The cell's statements that the error kept from running. An earlier one may be its cause, and so may go."""
        in_the_cell = [line for line in self._failing if line >= self._cell_starts]
        if not self._did_parse:
            lines = range(self._cell_starts, self._old_text.count("\n") + 1)
            yield from (duty for line in lines for duty in self._of_a_line(line))
            return
        for old in self._old if in_the_cell else ():
            is_work = not old.is_stub and not isinstance(old.node, ast.Import | ast.ImportFrom | ast.Try)
            if len(old.holders) == 1 and old.node.lineno > in_the_cell[0] and is_work:
                yield self._duty(old, self._later_heirs(old))

    def _later_heirs(self, old: Step) -> list[Step]:
        """Any word will do, but for those that it shares with another statement that changed."""
        kept = {new.key for new in self._new}
        shared = {word for other in self._old if other is not old and other.key not in kept for word in other.words}
        own_words = old.words - shared or old.words
        related = [new for new in self._candidates(old) if not own_words.isdisjoint(new.words)]
        return self._plain_heirs(old, self._candidates(old)) or related

    def _calls_own_code(self, line: int) -> bool:
        own = [frame for frame in self._raised.frames if frame.path and not frame.function.startswith("<")]
        return bool(own) and (own[-1].path != self.path or own[-1].line != line)

    def _duty(self, old: Step, heirs: Sequence[Step], *, is_a_check: bool = False) -> _Duty:
        return _Duty(
            place=place_in(self.path, self._old_text, old.node.lineno),
            words=old.words,
            old_guards=set(map(ast.dump, old.guards)),
            heirs=heirs,
            in_a_function=old.function is not None,
            is_a_check=is_a_check,
            must_run=not isinstance(old.node, ast.Raise),
        )

    def _candidates(self, old: Step) -> list[Step]:
        """The written statements that compute something, beside the old one or in a new function."""
        near = (new for new in self._written if new.scope == old.scope or new.scope not in self._old_scopes)
        is_a_test = isinstance(old.node, ast.If | ast.While | ast.Assert)
        working = (new for new in near if old.is_stub or not new.is_stub)
        return [new for new in working if is_a_test or not isinstance(new.node, ast.If | ast.While)]

    def _heirs(self, old: Step, *, calls_own_code: bool) -> list[Step]:
        candidates = [new for new in self._candidates(old) if not _hands_back(new, old, calls_own_code=calls_own_code)]
        return self._plain_heirs(old, candidates) or _covering(old.words, candidates)

    def _plain_heirs(self, old: Step, candidates: Sequence[Step]) -> list[Step]:
        same = [new for new in self._new if new.key == old.key]
        alike = [new for new in candidates if not old.results.isdisjoint(new.results) or old.is_like(new)]
        return [*same, *alike]

    def _of_a_check(self, old: Step) -> _Duty:
        """It must stand under the same tests, and no other. Its message may change."""

        def essence(step: Step) -> tuple[object, ...]:
            around = [ast.dump(holder.test) for holder in step.holders if isinstance(holder, ast.If)]
            test = ast.dump(step.node.test) if isinstance(step.node, ast.Assert) else None
            return type(step.node), step.scope, test, around

        return self._duty(old, [new for new in self._new if essence(new) == essence(old)], is_a_check=True)

    def _of_a_line(self, line: int) -> Iterator[_Duty]:
        """For a file that did not parse, where there are only lines to go by."""
        words = words_in("".join(self._old_text.split("\n")[line - 1 : line]).partition("#")[0])
        if not words:
            return
        tests = {test for step in self._new for test in step.guards if ast.unparse(test) in self._old_text}
        yield _Duty(
            place=place_in(self.path, self._old_text, line),
            words=words,
            old_guards=set(map(ast.dump, tests)),
            heirs=_covering(words, self._new),
            must_run=False,
        )

    def _names_to_keep(self) -> Iterator[tuple[Step, str]]:
        """Not the temporaries of a loop, what the cell deletes, nor a mistyped name that was put right."""
        deleted = {name for step in self._old if isinstance(step.node, ast.Delete) for name in names_in(step.node)}
        renamed = {ast.dump(new.value) for new in self._written if new.value and bound_by(new.node)}
        for old in (step for step in self._old if not step.scope and step.node.lineno >= self._cell_starts):
            was_mistyped = self._raised.kind == "NameError" and old.value and ast.dump(old.value) in renamed
            if not was_mistyped and not any(isinstance(holder, _LOOPS) for holder in old.holders):
                names = (name for name in bound_by(old.node) if name not in deleted and not name.startswith("_"))
                yield from ((old, name) for name in names if name != "*" and not hasattr(builtins, name))

    def names_always_bound(self) -> set[str]:
        return {name for old, name in self._names_to_keep() if len(old.holders) == 1}

    def names_never_bound(self) -> set[str]:
        """By the text, since the kernel's old value of a name would pass for a new one."""
        bound = {name for new in self._new if not new.scope for name in bound_by(new.node)}
        return {name for old, name in self._names_to_keep() if not self._may_be_the_cause(old, name)} - bound

    def _may_be_the_cause(self, old: Step, name: str) -> bool:
        """Such as `df = df.dropna(inplace=True)`. Without it, the name keeps the value that it came with."""
        failed_at = next((line for line in self._failing if line >= self._cell_starts), 0)
        return old.lines[-1] < failed_at and old.value is not None and name in names_in(old.value)


def _hands_back(new: Step, old: Step, *, calls_own_code: bool) -> bool:
    """Such as `df = df`, or `clean = df` in place of `clean = tidy(df)`."""
    if not isinstance(new.value, ast.Name) or new.value.id not in old.words:
        return False
    return calls_own_code or new.value.id in new.results


def _covering(words: set[str], steps: Sequence[Step]) -> list[Step]:
    """The steps that share any of the words, if together they have at least half."""
    sharing = [step for step in steps if not words.isdisjoint(step.words)]
    shared = words.intersection(word for step in sharing for word in step.words)
    return sharing if 2 * len(shared) >= len(words) else []
