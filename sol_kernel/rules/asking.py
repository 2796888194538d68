"""Asks a checkout's rules. Whatever goes wrong in one is an answer that fails closed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import Fence
from sol_kernel.base.masking import Masker
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.config import Config
from sol_kernel.domain.rules import RuleKind, RuleMark
from sol_kernel.rules import imports, printing, threads
from sol_kernel.rules.book import rules_of
from sol_kernel.rules.rule import Rule
from sol_kernel.rules.tracebacks import bounded

_LEAST_SECONDS_TO_LOAD = 60  # a module's imports may be slow

_callers: ContextVar[tuple[RuleMark, ...]] = ContextVar("calling_rules", default=())  # rules that called the API


@dataclass(frozen=True, kw_only=True)
class Answer:
    text: str = ""  # the reason, the selector or the traceback: it may quote model text. Empty for None
    failure: str = ""  # computed: how the rule failed, as the rest of a sentence that starts with its name


@dataclass(frozen=True, kw_only=True)
class InForce:
    """The rules as they stood at one moment."""

    checkout: Path
    rules: tuple[Rule, ...]
    seconds: float  # for each call

    @property
    def marks(self) -> tuple[RuleMark, ...]:
        return tuple(rule.mark for rule in self.rules)

    def of_kind(self, kind: RuleKind) -> list[Rule]:
        return [rule for rule in self.rules if rule.kind is kind]

    async def ask(self, rule: Rule, *arguments: object) -> Answer:
        if rule.mark in _callers.get():
            # It may plan or ask a question, and is not asked about that. Work must not ship unseen by it, though.
            return Answer(failure="started this work itself") if rule.kind is RuleKind.VERDICT else Answer()

        @contextmanager
        def setting() -> Iterator[None]:
            _callers.set((*_callers.get(), rule.mark))
            with printing.to_the_log(), ExitStack() as stack:
                if rule.module:
                    stack.enter_context(imports.outside_of(self.checkout, folder=rule.module.parent))
                yield

        ended = await threads.run(lambda: rule.function(*arguments), setting, seconds=self.seconds)
        if ended.timed_out:
            return Answer(text=ended.traceback, failure=f"ran past limits.rule_timeout, of {self.seconds:g} s")
        if ended.error is not None:
            return Answer(text=ended.traceback, failure="raised an error")
        return _read(rule, ended.value)


def _read(rule: Rule, value: object) -> Answer:
    """True and False are refused too: either could be meant as "fine"."""
    if value is None:
        return Answer()
    if isinstance(value, str) and (text := str.strip(value)):
        return Answer(text=text)
    wanted = "a selector" if rule.kind is RuleKind.ROUTE else "a reason"
    if isinstance(value, bool):
        given = str(value)
    else:
        given = "empty text" if isinstance(value, str) else f"a value of type {type(value).__name__}"
    return Answer(failure=f"returned {given}, and must return None or {wanted} as text")


async def in_force(checkout: Path, places: Places, config: Config) -> InForce:
    """Raises a Refusal if the module that the config names cannot be loaded."""
    book = rules_of(checkout, places)
    seconds = config.limits.rule_timeout
    if not config.rules:
        return InForce(checkout=checkout, rules=book.under(config), seconds=seconds)
    ended = await threads.run(lambda: book.under(config), nullcontext, seconds=max(seconds, _LEAST_SECONDS_TO_LOAD))
    if ended.error is not None:
        raise ended.error
    if ended.timed_out:
        problem = f"{places.config}: rules names {config.rules!r}, which takes too long to load."
        fenced = Fence().around(bounded(ended.traceback, Masker()))
        raise Refusal(RefusalCode.CONFIG_INVALID, problem, "Fix that module.", fenced)
    return InForce(checkout=checkout, rules=cast("tuple[Rule, ...]", ended.value), seconds=seconds)
