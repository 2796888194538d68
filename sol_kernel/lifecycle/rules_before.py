"""The user's rules before anything is spent or judged: those that refuse, those that route, and those that lack."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import Blocker, RefusalCode
from sol_kernel.base.fence import Fence
from sol_kernel.base.masking import Masker
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal, bad_input, choose
from sol_kernel.domain import events as ev
from sol_kernel.domain.config import Config, Limits
from sol_kernel.domain.config_files import read_settings
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel.domain.rules import WAIVER_PREFIX, RuleKind, RuleMark, RuleOutcome
from sol_kernel.domain.spec import Spec
from sol_kernel.lifecycle.maskers import masker_of
from sol_kernel.rules.arguments import Task
from sol_kernel.rules.asking import Answer, InForce, in_force
from sol_kernel.rules.rule import Rule
from sol_kernel.rules.tracebacks import bounded

_FIX_THE_RULE = "Fix the rule, and define it again."


async def rules_now(checkout: Path, places: Places, limits: Limits) -> InForce:
    """For an episode that is already open. Raises a Refusal if the module of rules cannot be loaded.

    A mistake in config.toml stops no open episode. Its rules are then missing, which fails closed.
    """
    config = Config(limits=limits)
    with suppress(Refusal):
        config = read_settings(places.config)
    return await in_force(checkout, places, config)


async def require_consent(
    rules: InForce, spec: Spec, origin: Origin, masker: Masker, *, asked: Collection[RuleMark] = ()
) -> None:
    """Ask each preflight rule but those already `asked`. Raises a Refusal for the first that objects or fails."""
    for rule in rules.of_kind(RuleKind.PREFLIGHT):
        if rule.mark in asked:
            continue
        answer = await rules.ask(rule, Task.of(spec, origin))
        if answer.failure:
            raise _refusal(rule, answer, answer.failure, _FIX_THE_RULE, masker)
        if answer.text:
            raise _refusal(rule, answer, "refuses this task", "Read its reason, and change the task.", masker)


async def chosen_by_rule(
    rules: InForce, spec: Spec, origin: Origin, models: Sequence[str], masker: Masker
) -> tuple[str, str] | None:
    """The first choice that a routing rule makes, and that rule's name. Raises a Refusal if one fails."""
    for rule in rules.of_kind(RuleKind.ROUTE):
        answer = await rules.ask(rule, Task.of(spec, origin), list(models))
        if answer.failure:
            raise _refusal(rule, answer, answer.failure, _FIX_THE_RULE, masker)
        if answer.text:
            with suppress(Refusal):
                return choose("model", answer.text, models), rule.name
            remedy = f"Have it return None, or one of its `models`: {', '.join(models)}."
            raise _refusal(rule, answer, "chose a model that cannot take this task now", remedy, masker)
    return None


def _refusal(rule: Rule, answer: Answer, what: str, remedy: str, masker: Masker) -> Refusal:
    fenced = Fence().around(bounded(answer.text, masker)) if answer.text else ""
    return Refusal(RefusalCode.RULE, f"The rule {rule.name} {what}.", remedy, fenced)


def lacking(record: Record, rules: InForce, kinds: Collection[RuleKind]) -> list[RuleMark]:
    """The episode's rules of these kinds that are not in force, waived or not."""
    defined = {mark.key for mark in rules.marks}
    return [mark for mark in record.latest_rules if mark.kind in kinds and mark.key not in defined]


def require_rules(
    record: Record,
    rules: InForce,
    kinds: Collection[RuleKind] = (RuleKind.VERDICT,),
    *,
    excused: Collection[str] | None = None,
) -> None:
    """Raises a Refusal if this kernel lacks one of the episode's rules, and that was not waived."""
    excused = record.excused_rules if excused is None else excused
    missing = [mark for mark in lacking(record, rules, kinds) if mark.name not in excused]
    if not missing:
        return
    names = ", ".join(mark.name for mark in missing)
    problem = f"{record.id} is held to rules that are not defined here: {names}. Its recorded result stands."
    waiver = missing[0].waiver if len(missing) == 1 else str(Blocker.RULE)
    remedy = Advice("{Define_them}, or {waive_rule} to go on without them, on the record.", record.id, waiver)
    if record.closed:
        remedy = Advice("{Define_them}, or delegate with {start_from_it}.", record.id)
    raise Refusal(RefusalCode.RULE_MISSING, problem, remedy)


def inherited(earlier: Iterable[Record], rules: InForce) -> tuple[list[RuleMark], list[str]]:
    """The rules of the unshipped work that an episode starts from, and the names of those that were waived.

    Raises a Refusal if a verdict rule is missing. Closed work can get no waiver, so its rule blocks the new episode.
    """
    marks: list[RuleMark] = []
    excused: list[str] = []
    for record in earlier:
        if record.landed:
            continue
        if not record.closed:
            require_rules(record, rules)
        marks += [mark for mark in record.rules if mark.kind is not RuleKind.ROUTE]
        excused += record.excused_rules
    return marks, excused


def with_named_waivers(changes: Mapping[str, Any], record: Record, rules: InForce) -> Mapping[str, Any]:
    """The changes, with each rule that they waive named. Raises a Refusal for a name that is no rule's.

    A bare `rule` stands for those that block now or are missing, and so never for one that is defined later.
    """
    waivers = list(changes.get("waive", ()))
    missing = lacking(record, rules, (RuleKind.PREFLIGHT, RuleKind.VERDICT))
    known = {mark.name for mark in (*missing, *rules.marks) if mark.kind is RuleKind.VERDICT or mark in missing}
    results = record.judgement.rules if record.judgement else ()
    for waiver in tuple(waivers):
        if waiver == Blocker.RULE:
            waivers += [result.rule.waiver for result in results if result.outcome is not RuleOutcome.PASSED]
            waivers += [mark.waiver for mark in missing]
        elif waiver.startswith(WAIVER_PREFIX):
            if not known:
                raise bad_input(f"{record.id} is held to no rule that can be waived.", "Leave that waiver out.")
            waivers.append(WAIVER_PREFIX + choose("rule", waiver.removeprefix(WAIVER_PREFIX), known))
    return {**changes, "waive": tuple(dict.fromkeys(waivers))} if waivers else changes


async def before_going_on(
    record: Record, rules: InForce, *, spec: Spec | None = None, spends: bool = False, keeps_waivers: bool = True
) -> list[ev.Event]:
    """Raises a Refusal unless the rules let the work be judged again. Returns what is to be recorded of them.

    `spec` is the amended one. If it asks for other work, or if a round `spends`, preflight rules have a say.
    """
    waivers = spec.waive if spec else ()
    is_altered = spec is not None and {**spec.given, "waive": ()} != {**record.spec.given, "waive": ()}
    kinds = [RuleKind.VERDICT, RuleKind.PREFLIGHT] if is_altered else [RuleKind.VERDICT]
    excused = list(record.excused_rules) if keeps_waivers else []
    missing = lacking(record, rules, (RuleKind.PREFLIGHT, RuleKind.VERDICT))
    excused += [mark.name for mark in missing if mark.waiver in waivers and mark.name not in excused]
    require_rules(record, rules, kinds, excused=excused)
    if (is_altered or spends) and rules.of_kind(RuleKind.PREFLIGHT):
        asked = () if is_altered else record.latest_rules
        await require_consent(rules, spec or record.spec, record.origin, masker_of(record), asked=asked)
        kinds.append(RuleKind.PREFLIGHT)
    marks = tuple(mark for mark in rules.marks if mark.kind in kinds and mark not in record.latest_rules)
    if not marks and tuple(excused) == record.excused_rules:
        return []
    return [ev.Ruled(rules=marks, excused=tuple(excused))]
